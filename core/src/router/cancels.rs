//! How a request ends without a reply: it is cancelled, or its time runs out.

use alloc::vec::Vec;
use core::time::Duration;

use super::{Call, Command, Errand, Fate, Listener, Router, reply};
use crate::message::{Answer, Frame, Message};
use crate::{CallError, ClientId, Time};

/// Some servers never answer a cancelled call, so it counts as open for only this long.
pub(crate) const ABANDONED_FOR: Duration = Duration::from_secs(300);

impl Router {
    /// A cancel reaches only its sender's own requests.
    pub(super) fn cancel(&mut self, client: ClientId, message: &Message, out: &mut Vec<Command>) {
        let Some(id) = message.cancels() else {
            return;
        };
        let seat = self.seat(client);
        let open = seat.open.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        let open: Vec<u64> = open.map(|(_, upstream)| *upstream).collect();
        let unsent = seat
            .lane
            .remove_all(|waiting| waiting.message.raw_id() == Some(id.as_json()));
        let lists =
            self.remove_list_waiters(|waiter| waiter.client == client && waiter.id == id, out);
        let listener = Listener::Client(client, id.clone());
        let listens = self.stop_listening(|other| *other == listener, out);
        for _ in 0..open.len() + unsent.len() + lists.len() + listens.len() {
            out.push(Command::Cancelled(client, id.clone()));
        }
        for upstream in open {
            let frame = Frame::of(message).patch(message.get(&["requestId"]), upstream.into());
            self.abandon(upstream, Some(frame), out);
        }
    }

    /// Cancels a request at the server, with the session's own notice if there is one.
    pub(super) fn abandon(&mut self, upstream: u64, notice: Option<Frame>, out: &mut Vec<Command>) {
        let client = match self.sent.remove(&upstream) {
            Some(Fate::Forward(call)) => {
                self.retire_call(&call, Some(upstream));
                if self.key.serial {
                    self.turns.pause_for(upstream, self.now);
                }
                Some(call.client)
            }
            Some(Fate::Internal(Errand::Page(_))) => None,
            _ => unreachable!("only open calls and page requests are abandoned"),
        };
        self.sent.insert(upstream, Fate::Swallow(client));
        self.abandoned
            .push_back((self.now + ABANDONED_FOR, upstream));
        let ours = || Frame::cancel(&upstream.into(), "the client no longer waits for it");
        self.send(notice.unwrap_or_else(ours), out);
        self.send_probe(out);
    }

    /// Every request has the same timeout, so one check at the oldest one's deadline is enough,
    /// and a call that is answered in time never touches a timer.
    pub(super) fn expire_calls(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        while let Some((_, upstream)) = self.abandoned.pop_front_if(|(until, _)| *until <= now) {
            self.sent.remove(&upstream);
        }
        if self.timeout_check.take_if(|at| *at <= now).is_none() {
            return;
        }
        let is_due = |deadline: Option<Time>| deadline.is_some_and(|deadline| deadline <= now);
        let mut expired = Vec::new();
        let calls = self.calls().filter(|(_, call)| is_due(call.deadline));
        for (upstream, call) in calls
            .map(|(id, call)| (id, call.clone()))
            .collect::<Vec<_>>()
        {
            self.abandon(upstream, None, out);
            expired.push((call.client, call.id));
        }
        for client in self.seats.sorted_keys() {
            let ids = self
                .seat(client)
                .lane
                .remove_all(|waiting| is_due(waiting.deadline));
            expired.extend(ids.into_iter().map(|id| (client, id)));
        }
        let waiters = self.remove_list_waiters(|waiter| is_due(waiter.deadline), out);
        expired.extend(waiters.into_iter().map(|waiter| (waiter.client, waiter.id)));
        let after = self.key.launch.timeout.unwrap_or_default();
        for (client, id) in expired {
            let error = CallError::TimedOut {
                server: self.key.name.clone(),
                after,
            };
            reply(client, id, Answer::Failed(error), out);
        }
        let sent = self.calls().map(|(_, call)| call.deadline);
        let unsent = self
            .seats
            .values()
            .map(|seat| seat.lane.earliest_deadline());
        let lists = self.lists.iter().map(|list| list.earliest_deadline());
        self.timeout_check = Time::earliest(sent.chain(unsent).chain(lists));
    }

    fn calls(&self) -> impl Iterator<Item = (u64, &Call)> {
        self.sent.iter().filter_map(|(id, fate)| match fate {
            Fate::Forward(call) => Some((*id, call)),
            _ => None,
        })
    }
}
