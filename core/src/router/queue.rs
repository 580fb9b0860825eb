//! Fair turns: a session that floods waits in its own lane, not in front of the others.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use super::{Command, Router, Stage};
use crate::message::{Kind, Message, RawId};
use crate::{ClientId, Time};

/// How many requests a session has at the server at once, while they are being answered.
const WINDOW: usize = 64;
/// A full window with no reply for this long holds slow calls, not a flood, and is widened.
const WIDEN_AFTER: Duration = Duration::from_millis(250);
/// Past this many unwritten bytes, requests stay in their lanes, where they can take turns.
pub(super) const MAX_BACKLOG: usize = 1 << 20;
/// How long a serial server is left to wind up a cancelled call. Many never answer one.
const SERIAL_PAUSE: Duration = Duration::from_secs(10);

/// One client's messages that have not been sent.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Lane {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    widened_by: usize,
    was_answered: bool,
    has_turn: bool,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Waiting {
    pub(super) message: Message,
    pub(super) deadline: Option<Time>,
}

impl Lane {
    pub(super) const EMPTY: Self = Self {
        waiting: VecDeque::new(),
        bytes: 0,
        widened_by: 0,
        was_answered: false,
        has_turn: false,
    };

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn earliest_deadline(&self) -> Option<Time> {
        self.waiting.iter().find_map(|waiting| waiting.deadline)
    }

    /// Removes the messages that match, and returns the ids of the requests among them.
    pub(super) fn remove_all(&mut self, mut matches: impl FnMut(&Waiting) -> bool) -> Vec<RawId> {
        let mut ids = Vec::new();
        self.waiting.retain(|waiting| {
            if !matches(waiting) {
                return true;
            }
            self.bytes -= waiting.message.text().len();
            ids.extend((waiting.message.kind() == Kind::Request).then(|| waiting.message.id()));
            false
        });
        ids
    }
}

/// Whose turn it is, and what holds everyone up.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Turns {
    pub(super) backlog: usize,
    order: VecDeque<ClientId>,
    /// Clients with something to send and a full window.
    blocked: BTreeSet<ClientId>,
    widen_at: Option<Time>,
    /// A cancelled call that a serial server may still be running.
    paused_for: Option<(u64, Time)>,
}

impl Turns {
    pub(super) fn deadline(&self) -> Option<Time> {
        Time::earliest([self.widen_at, self.paused_for.map(|(_, until)| until)])
    }

    pub(super) fn pause_for(&mut self, id: u64, now: Time) {
        self.paused_for = Some((id, now + SERIAL_PAUSE));
    }

    pub(super) fn resume_after(&mut self, id: u64) {
        self.paused_for.take_if(|(paused_for, _)| *paused_for == id);
    }

    pub(super) fn forget(&mut self, client: ClientId) {
        self.order.retain(|other| *other != client);
        self.blocked.remove(&client);
    }

    pub(super) fn disconnect(&mut self) {
        (self.backlog, self.paused_for) = (0, None);
    }
}

impl Router {
    /// How many bytes of the client's wait to be sent.
    pub(crate) fn waiting_bytes(&self, client: ClientId) -> usize {
        self.seats.get(&client).map_or(0, |seat| seat.lane.bytes)
    }

    pub(super) fn enqueue(&mut self, client: ClientId, waiting: Waiting, out: &mut Vec<Command>) {
        let may_send = self.may_send();
        let seat = self.seat(client);
        if may_send && seat.lane.is_empty() && seat.open.len() < WINDOW {
            return self.dispatch(client, waiting, out);
        }
        seat.lane.bytes += waiting.message.text().len();
        seat.lane.waiting.push_back(waiting);
        self.line_up(client);
    }

    /// A subscription or a list that was dealt with here would be unknown at the client's next seat.
    pub(super) fn withdraw(&mut self, client: ClientId, out: &mut Vec<Command>) {
        let Some(seat) = self.seats.get_mut(&client) else {
            return;
        };
        seat.lane.bytes = 0;
        let mut messages: Vec<_> = seat.lane.waiting.drain(..).map(|it| it.message).collect();
        let lists = self.remove_list_waiters(|waiter| waiter.client == client, out);
        messages.extend(lists.into_iter().map(|waiter| waiter.request));
        out.push(Command::Returned(client, messages));
    }

    /// One of the client's requests has left the server, so it may have room for another.
    pub(super) fn make_room(&mut self, client: ClientId) {
        let seat = self.seat(client);
        if seat.lane.is_empty() {
            (seat.lane.widened_by, seat.lane.was_answered) = (0, false);
        } else {
            seat.lane.was_answered = true;
            self.line_up(client);
        }
    }

    fn line_up(&mut self, client: ClientId) {
        if !replace(&mut self.seat(client).lane.has_turn, true) {
            self.turns.order.push_back(client);
        }
    }

    fn may_send(&self) -> bool {
        let is_busy = self.open_calls > 0 || self.turns.paused_for.is_some();
        self.stage == Stage::Running
            && self.roots.deadline().is_none()
            && self.turns.backlog < MAX_BACKLOG
            && !(self.key.serial && is_busy)
    }

    pub(super) fn take_turns(&mut self, out: &mut Vec<Command>) {
        while !self.turns.order.is_empty() && self.may_send() {
            let client = self.turns.order.pop_front().expect("it is not empty");
            let seat = self.seat(client);
            seat.lane.has_turn = false;
            if !seat.lane.is_empty() && seat.open.len() >= WINDOW + seat.lane.widened_by {
                self.turns.blocked.insert(client);
                self.turns.widen_at.get_or_insert(self.now + WIDEN_AFTER);
            } else if let Some(waiting) = seat.lane.waiting.pop_front() {
                seat.lane.bytes -= waiting.message.text().len();
                self.line_up(client);
                self.dispatch(client, waiting, out);
            }
        }
    }

    pub(super) fn expire_turns(&mut self) {
        let now = self.now;
        self.turns.paused_for.take_if(|(_, until)| *until <= now);
        if self.turns.widen_at.take_if(|at| *at <= now).is_none() {
            return;
        }
        for client in take(&mut self.turns.blocked) {
            let lane = &mut self.seat(client).lane;
            if !take(&mut lane.was_answered) {
                lane.widened_by += WINDOW;
            }
            self.line_up(client);
        }
    }
}
