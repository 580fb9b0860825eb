//! Which entry a client uses: acquiring one, using it and losing it.

use alloc::vec::Vec;
use core::time::Duration;

use super::eras::is_other_era;
use super::handshake::State;
use super::{Command, Hub, Sharing};
use crate::ids::next;
use crate::message::{Kind, Message};
use crate::pool::{self, Refusal, Target};
use crate::router::{self, Company, is_call};
use crate::{AcquireError, CallError, ClientId, EntryId, Era, KeyId, LeaseId, Roots};

/// A lease, and the place in its entry's router that goes with it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Seat {
    lease: LeaseId,
    pub(super) entry: EntryId,
    /// No other client can call the process.
    pub(super) is_private: bool,
}

impl Hub {
    pub(super) fn target(
        &self,
        id: KeyId,
        sharing: Sharing,
        start_timeout: Option<Duration>,
    ) -> Target {
        let key = self.keys.get(id);
        let private = !self.may_share(id, sharing) || sharing.private;
        Target {
            name: key.name.clone(),
            key: id,
            transport: key.launch.transport,
            private,
            start_timeout,
        }
    }

    /// A server that asks is shared only at the user's wish, or in the era that names the call.
    pub(super) fn may_share(&self, key: KeyId, sharing: Sharing) -> bool {
        sharing.insists || self.options.askers.is_empty() || {
            let key = self.keys.get(key);
            key.profile.era == Era::Stateless || !self.options.askers.contains(&key.name)
        }
    }

    pub(super) fn acquire(&mut self, id: ClientId, out: &mut Vec<Command>) {
        let acquire = self.prepare_acquire(id, out);
        let Some(acquire) = acquire else {
            return;
        };
        let memory = self.memory_for(id, &acquire);
        let event = if memory.is_some() {
            pool::Event::AcquireParked
        } else {
            pool::Event::Acquire
        };
        self.client(id).inheritance = memory;
        self.for_pool.push_back(event(acquire));
    }

    pub(super) fn prepare_acquire(
        &mut self,
        id: ClientId,
        out: &mut Vec<Command>,
    ) -> Option<pool::Acquire> {
        let client = &self.clients[&id];
        if client.seat.is_some() || client.acquiring.is_some() {
            return None;
        }
        let target = self.target(client.key, client.sharing, client.start_timeout);
        let adopt = client.relay.as_ref().and_then(|relay| relay.lobby);
        let would_start =
            adopt.is_none() && (target.private || !self.pool.has_entry_for(target.key));
        if would_start && let Some(failure) = self.recent_failure(client.key) {
            self.turn_away(id, AcquireError::Start(failure), out);
            return None;
        }
        let (lease, session) = (LeaseId(next(&mut self.last_lease)), client.session);
        self.leases.insert(lease, id);
        self.client(id).acquiring = Some(lease);
        Some(pool::Acquire {
            lease,
            session,
            target,
            adopt,
        })
    }

    pub(super) fn release(&mut self, lease: LeaseId, linger: bool) {
        if self.leases.remove(&lease).is_some() {
            self.for_pool
                .push_back(pool::Event::Release { lease, linger });
        }
    }

    pub(super) fn granted(&mut self, lease: LeaseId, entry: EntryId, out: &mut Vec<Command>) {
        let Some(&id) = self.leases.get(&lease) else {
            return;
        };
        let client = self
            .clients
            .get_mut(&id)
            .expect("a client's leases go before it does");
        client.acquiring = None;
        let has_luggage = client.luggage.is_some() || client.inheritance.is_some();
        self.to_advance.push_back(id);
        if self.keys.get(client.key).profile.roots == Roots::Pending {
            return self.wait_in_lobby(id, lease, entry, out);
        }
        let is_first = client.relay.is_none() && client.luggage.is_none();
        // Taking nothing would still allocate the place for it.
        let interests = has_luggage.then(|| {
            client.inheritance = None;
            client.luggage.take()
        });
        let interests = interests
            .flatten()
            .map_or_else(Default::default, |interests| *interests);
        let is_private = !self.pool.is_pooled(entry) && self.upstreams[&entry].owner.is_none();
        client.seat = Some(Seat {
            lease,
            entry,
            is_private,
        });
        // Its roots may have changed back, to those of a seat that it has not yet left.
        if let Some(at) = client.former.iter().position(|seat| seat.entry == entry) {
            let (former, filter) = (client.former.remove(at), client.filter.clone());
            self.release(former.lease, true);
            self.route(entry, router::Event::Join(id, filter, interests), out);
        } else {
            let (
                filter,
                Sharing {
                    insists, keep_warm, ..
                },
            ) = (client.filter.clone(), client.sharing);
            self.upstream(entry).insisting += usize::from(insists);
            self.route(entry, router::Event::Join(id, filter, interests), out);
            if keep_warm {
                self.route(entry, router::Event::KeepWarm, out);
            }
        }
        self.greet(id, entry, out);
        if is_first {
            out.push(Command::Ready(id));
        }
    }

    pub(super) fn refused(&mut self, lease: LeaseId, refusal: Refusal, out: &mut Vec<Command>) {
        let Some(id) = self.leases.remove(&lease) else {
            return;
        };
        let server = self.keys.get(self.clients[&id].key).name.clone();
        let error = match refusal {
            Refusal::Draining => AcquireError::Draining,
            Refusal::Untrusted => AcquireError::Untrusted,
            Refusal::SessionClosed => AcquireError::SessionClosed,
            Refusal::Disabled => AcquireError::Disabled(server),
            Refusal::Budget { limit, reserved } => AcquireError::BudgetExhausted {
                server,
                limit,
                reserved,
            },
            Refusal::Failed(entry) => self.why_lost(entry),
        };
        self.client(id).acquiring = None;
        self.turn_away(id, error, out);
    }

    /// There is no entry for the client. A relayed one tries again with its next request.
    fn turn_away(&mut self, id: ClientId, error: AcquireError, out: &mut Vec<Command>) {
        let Some(relay) = &self.clients[&id].relay else {
            if !self.try_other_era(id, &error, out) {
                self.end(id, error, out);
            }
            return;
        };
        if relay.is_stateless() {
            let is_suspect = matches!(error, AcquireError::Start(_))
                && self.lacks_stateless_era(self.clients[&id].key);
            if is_other_era(&error) || is_suspect && relay.can_fall_back() {
                return self.close_stateless(id, out);
            }
            self.enter_stateless(id, false);
        }
        let error = CallError::Unavailable(error);
        self.fail_greeting(id, &error, out);
        self.fail_held(id, &error, out);
    }

    pub(super) fn detached(&mut self, lease: LeaseId, out: &mut Vec<Command>) {
        let Some(id) = self.leases.remove(&lease) else {
            return;
        };
        let client = self.client(id);
        let Some(seat) = client.seats().find(|seat| seat.lease == lease) else {
            return client.relay.iter_mut().for_each(|relay| relay.lobby = None);
        };
        let (is_current, is_hosted) = (client.seat == Some(seat), client.relay.is_none());
        let error = self.why_lost(seat.entry);
        if is_current {
            self.stand_up(id);
        }
        self.vacate(id, seat, Some(CallError::Unavailable(error.clone())), out);
        if is_current && is_hosted {
            self.end(id, error, out);
        }
    }

    pub(super) fn vacate(
        &mut self,
        id: ClientId,
        seat: Seat,
        error: Option<CallError>,
        out: &mut Vec<Command>,
    ) {
        self.route(seat.entry, router::Event::Leave(id, error), out);
        let client = self.client(id);
        client.seat.take_if(|current| *current == seat);
        if client.former.contains(&seat) {
            client.former.retain(|former| *former != seat);
        }
        let sharing = client.sharing;
        let upstream = self.upstream(seat.entry);
        upstream.insisting -= usize::from(sharing.insists);
        let was_called = upstream.router.callers() != Company::Nobody;
        // Nobody can attach to a server that asks, so there is no reason to keep it.
        let key = upstream.key;
        let is_wanted = self.may_share(key, sharing);
        self.release(
            seat.lease,
            is_wanted && !(sharing.starts_fresh && was_called),
        );
    }

    /// Gives a message to the client's router, or hands it back if it must wait for a seat.
    pub(super) fn forward(
        &mut self,
        id: ClientId,
        message: Message,
        out: &mut Vec<Command>,
    ) -> Option<Message> {
        let client = &self.clients[&id];
        let has_task = |seat: &&Seat| {
            self.upstreams[&seat.entry]
                .router
                .has_task_for(id, &message)
        };
        let entry = if let Some(seat) = client.former.iter().find(has_task) {
            seat.entry
        } else if message.kind() == Kind::Request && is_call(&message.method()) {
            if client
                .relay
                .as_ref()
                .is_some_and(|relay| relay.state == State::Lost)
            {
                let name = self.keys.get(client.key).name.clone();
                self.set_state(id, State::None, out);
                self.fail(id, &message, CallError::StateLost(name), out);
                return None;
            }
            let Some(seat) = self.seat_for_call(id, out) else {
                return Some(message);
            };
            if seat.is_private {
                self.set_state(id, State::Held, out);
            }
            seat.entry
        } else if let Some(seat) = client.seat {
            seat.entry
        } else {
            return Some(message);
        };
        let message = self.in_era_of(id, message);
        self.route(entry, router::Event::FromClient(id, message), out);
        None
    }

    /// A hosted client writes the same requests in either era, and the hub adds what is missing.
    fn in_era_of(&self, id: ClientId, message: Message) -> Message {
        let client = &self.clients[&id];
        if client.relay.is_some() || message.kind() != Kind::Request {
            return message;
        }
        let profile = &self.keys.get(client.key).profile;
        if profile.era == Era::Handshake || message.is_stateless() {
            return message;
        }
        message.with_meta(&profile.meta()).unwrap_or(message)
    }

    /// The entry's process is going. Its private caller must not mistake the next for the same.
    pub(super) fn lose_state(&mut self, entry: EntryId, out: &mut Vec<Command>) {
        let router = &self.upstreams[&entry].router;
        let Company::Only(id) = router.callers() else {
            return;
        };
        let is_theirs = |seat: Seat| seat.is_private && seat.entry == entry;
        if self
            .clients
            .get(&id)
            .is_some_and(|client| client.seat.is_some_and(is_theirs))
        {
            // An interrupted call tells the client already.
            let state = if router.has_open_call(id) {
                State::None
            } else {
                State::Lost
            };
            self.set_state(id, state, out);
        }
    }
}
