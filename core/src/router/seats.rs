//! Each client's place on the connection, from joining to leaving.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use super::queue::Lane;
use super::{Command, Interests, Router, Stage, reply};
use crate::lazy::{Empty, Lazy};
use crate::message::{Answer, RawId};
use crate::{CallError, ClientId, Filter};

/// One client's place on the connection.
#[derive(Clone, Debug, Hash)]
pub(super) struct Seat {
    pub(super) filter: Filter,
    activity: Lazy<Activity>,
}

impl Deref for Seat {
    type Target = Activity;
    fn deref(&self) -> &Activity {
        &self.activity
    }
}

impl DerefMut for Seat {
    fn deref_mut(&mut self) -> &mut Activity {
        &mut self.activity
    }
}

/// What a seat has once its client has sent something.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Activity {
    pub(super) interests: Interests,
    /// Its requests at the server, by its own id and ours. It may use one id twice.
    pub(super) open: BTreeSet<(RawId, u64)>,
    pub(super) lane: Lane,
    /// The lists that it was last given while the server was parked, in the stateless era.
    pub(super) recalled: [bool; 4],
}

impl Empty for Activity {
    const EMPTY: &Self = &Self {
        interests: Interests::NONE,
        open: BTreeSet::new(),
        lane: Lane::EMPTY,
        recalled: [false; 4],
    };
}

impl Router {
    /// The clients that have a seat.
    pub fn clients(&self) -> Vec<ClientId> {
        self.seats.sorted_keys()
    }

    /// Whether the server has a request of the client's.
    pub(crate) fn has_open_call(&self, client: ClientId) -> bool {
        self.seats
            .get(&client)
            .is_some_and(|seat| !seat.open.is_empty())
    }

    /// Whether no other client has called the current process, or is waiting to.
    pub(crate) fn is_used_only_by(&self, client: ClientId) -> bool {
        let mut others = self.seats.iter().filter(|(other, _)| **other != client);
        self.callers.is_at_most(client) && others.all(|(_, seat)| seat.lane.is_empty())
    }

    /// Whether the client would lose something by leaving now.
    pub(crate) fn is_needed_by(&self, client: ClientId) -> bool {
        self.has_open_call(client)
            || self
                .seats
                .get(&client)
                .is_some_and(|seat| !seat.lane.is_empty())
            || self.lists.iter().any(|list| list.is_awaited_by(client))
            || self.listeners.values().any(|listener| listener.is(client))
            || self.tasks.any_of(client)
            || self.asks.any_at(client)
    }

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
