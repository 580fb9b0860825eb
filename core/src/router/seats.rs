//! Clients taking and leaving their seats.

use alloc::vec::Vec;

use super::{Command, Interests, Router, Seat, Stage, reply};
use crate::message::Answer;
use crate::{CallError, ClientId, Filter};

impl Router {
    pub(super) fn join(
        &mut self,
        client: ClientId,
        filter: Filter,
        interests: Interests,
        out: &mut Vec<Command>,
    ) {
        if self.seats.contains_key(&client) {
            return self.replace_interests(client, interests, out);
        }
        self.joined = self.joined.with(client);
        let mut seat = Seat {
            filter,
            activity: Default::default(),
        };
        if interests != Interests::NONE {
            seat.interests = interests;
        }
        self.seats.insert(client, seat);
        self.add_interests(client, out);
        if self.is_parked() && !self.subscriptions.is_empty() {
            out.push(Command::Demand);
        }
        // A server that found no seat when it was due is looked at again.
        if self.stage == Stage::Running && self.parking.at.is_none() && self.seats.len() == 1 {
            self.plan_parking();
        }
        self.compare_lists(client, out);
    }

    pub(super) fn leave(
        &mut self,
        client: ClientId,
        error: Option<&CallError>,
        out: &mut Vec<Command>,
    ) {
        let Some(seat) = self.seats.get(&client) else {
            return;
        };
        for (id, upstream) in seat.open.clone() {
            self.abandon(upstream, None, out);
            if let Some(error) = error {
                reply(client, id, Answer::Failed(error.clone()), out);
            }
        }
        for (_, id) in self.stop_listening(|listener| listener.is(client), out) {
            if let Some(error) = error {
                reply(client, id, Answer::Failed(error.clone()), out);
            }
        }
        self.drop_waiting(client, error, out);
        self.refuse_asks_at(client, out);
        self.cancel_tasks_of(client, out);
        self.turns.forget(client);
        if let Some(seat) = self.seats.remove(&client) {
            self.remove_interests(client, seat.interests.clone(), out);
        }
    }

    /// Drops the client's requests that are not at the server.
    pub(super) fn drop_waiting(
        &mut self,
        client: ClientId,
        error: Option<&CallError>,
        out: &mut Vec<Command>,
    ) {
        let seat = self.seat(client);
        let mut ids = if seat.lane.is_empty() {
            Vec::new()
        } else {
            seat.lane.remove_all(|_| true)
        };
        ids.extend(
            self.remove_list_waiters(|waiter| waiter.client == client, out)
                .into_iter()
                .map(|waiter| waiter.id),
        );
        if let Some(error) = error {
            for id in ids {
                reply(client, id, Answer::Failed(error.clone()), out);
            }
        }
    }

    pub(super) fn seat(&mut self, client: ClientId) -> &mut Seat {
        self.seats
            .get_mut(&client)
            .expect("a client's requests go when its seat does")
    }
}
