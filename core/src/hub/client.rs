//! A client's life, from its opening to its end.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};
use core::time::Duration;

use super::delivery::Batch;
use super::handshake::Relay;
use super::seating::Seat;
use super::{Command, Hub, Open, Role, Sharing};
use crate::lazy::{Empty, Lazy};
use crate::message::Message;
use crate::router::{self, Interests, Memory};
use crate::{
    AcquireError, CallError, ClientId, EntryId, Era, Filter, Key, KeyId, LeaseId, Profile,
    SessionId, pool,
};

#[derive(Clone, Hash)]
pub(super) struct Client {
    pub(super) session: SessionId,
    pub(super) key: KeyId,
    pub(super) sharing: Sharing,
    pub(super) filter: Filter,

    /// Where its messages go.
    pub(super) seat: Option<Seat>,
    pub(super) acquiring: Option<LeaseId>,
    pub(super) has_changed_era: bool,
    activity: Lazy<Activity>,
    /// `None` for a hosted client.
    pub(super) relay: Option<Box<Relay>>,
}

/// What a client has only once it has sent something, has moved, or differs from the default.
#[derive(Clone, Default, Hash)]
pub(super) struct Activity {
    pub(super) start_timeout: Option<Duration>,
    /// Seats that it has moved away from, kept while it has calls or tasks there.
    pub(super) former: Vec<Seat>,
    /// What it takes to its next seat.
    pub(super) luggage: Option<Box<Interests>>,
    /// What its entry is answered from, if that entry begins parked.
    pub(super) inheritance: Option<Box<Memory>>,
    /// Messages that wait for a seat.
    pub(super) held: VecDeque<Message>,
    pub(super) held_bytes: usize,
    /// Requests that have been neither answered nor cancelled.
    pub(super) open_requests: usize,
    pub(super) batches: Vec<Batch>,
}

impl Empty for Activity {
    const EMPTY: &Self = &Self {
        start_timeout: None,
        former: Vec::new(),
        luggage: None,
        inheritance: None,
        held: VecDeque::new(),
        held_bytes: 0,
        open_requests: 0,
        batches: Vec::new(),
    };
}

impl Deref for Client {
    type Target = Activity;
    fn deref(&self) -> &Activity {
        &self.activity
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Activity {
        &mut self.activity
    }
}

impl Client {
    pub(super) fn seats(&self) -> impl Iterator<Item = Seat> {
        self.seat
            .into_iter()
            .chain(self.former.iter().rev().copied())
    }

    /// Its entry, or during a move the one that it is leaving.
    pub(super) fn latest_entry(&self) -> Option<EntryId> {
        self.seats().next().map(|seat| seat.entry)
    }

    /// Whether its key is settled, so that its messages may be sent.
    pub(super) fn is_running(&self) -> bool {
        self.relay.as_ref().is_none_or(|relay| relay.is_running())
    }
}

impl Hub {
    pub(super) fn client(&mut self, id: ClientId) -> &mut Client {
        self.clients
            .get_mut(&id)
            .expect("the caller found the client")
    }

    pub(super) fn open_all(&mut self, opens: Vec<Open>, out: &mut Vec<Command>) {
        let acquires: Vec<_> = opens
            .into_iter()
            .filter_map(|open| self.open(open, out))
            .collect();
        if !acquires.is_empty() {
            self.for_pool.push_back(pool::Event::AcquireAll(acquires));
        }
    }

    fn open(&mut self, open: Open, out: &mut Vec<Command>) -> Option<pool::Acquire> {
        let Open {
            client: id,
            session,
            name,
            launch,
            sharing,
            filter,
            start_timeout,
            role,
        } = open;
        if self.clients.contains_key(&id) {
            return None;
        }
        let Some(clients) = self
            .sessions
            .get_mut(&session)
            .filter(|_| !self.pool.is_draining())
        else {
            let error = if self.pool.is_draining() {
                AcquireError::Draining
            } else {
                AcquireError::SessionClosed
            };
            out.push(Command::Ended(id, error));
            return None;
        };
        clients.push(id);
        let (profile, relay, resume) = match role {
            Role::Hosted(profile) => (profile, None, None),
            Role::Relayed(resume) => (Profile::default(), Some(Box::default()), resume),
        };
        let is_hosted = relay.is_none();
        let mut client = Client {
            session,
            key: self.keys.intern(Key {
                name,
                launch,
                profile,
                serial: sharing.serial,
            }),
            sharing,
            filter,
            seat: None,
            acquiring: None,
            has_changed_era: false,
            activity: Lazy::default(),
            relay,
        };
        if start_timeout.is_some() {
            client.start_timeout = start_timeout;
        }
        self.clients.insert(id, client);
        if let Some(resume) = resume {
            self.resume(id, &resume);
        }
        if self.era(id) == Era::Stateless && self.lacks_stateless_era(self.clients[&id].key) {
            self.change_era(id);
        }
        is_hosted.then(|| self.prepare_acquire(id, out))?
    }

    /// Answers the client's open requests with `error`, and tells it that it is no more.
    pub(super) fn end(&mut self, id: ClientId, error: AcquireError, out: &mut Vec<Command>) {
        if self.clients.contains_key(&id) {
            self.remove_client(id, Some(CallError::Unavailable(error.clone())), out);
            out.push(Command::Ended(id, error));
        }
    }

    pub(super) fn remove_client(
        &mut self,
        id: ClientId,
        error: Option<CallError>,
        out: &mut Vec<Command>,
    ) {
        let Some(client) = self.clients.get_mut(&id) else {
            return;
        };
        let (seats, acquiring): (Vec<_>, _) = (client.seats().collect(), client.acquiring.take());
        for seat in seats {
            self.vacate(id, seat, error.clone(), out);
        }
        if let Some(error) = &error {
            self.fail_greeting(id, error, out);
            self.fail_held(id, error, out);
        }
        acquiring
            .into_iter()
            .for_each(|lease| self.release(lease, true));
        self.end_handshake(id);
        let client = self.clients.remove(&id).expect("it was there a moment ago");
        self.keys.release(client.key);
        if let Some(clients) = self.sessions.get_mut(&client.session) {
            clients.retain(|other| *other != id);
        }
    }

    pub(super) fn refilter(&mut self, id: ClientId, filter: Filter, out: &mut Vec<Command>) {
        let Some(client) = self
            .clients
            .get_mut(&id)
            .filter(|client| client.filter != filter)
        else {
            return;
        };
        client.filter = filter.clone();
        for seat in client.seats().collect::<Vec<_>>() {
            self.route(seat.entry, router::Event::Refilter(id, filter.clone()), out);
        }
    }

    pub(super) fn era(&self, id: ClientId) -> Era {
        self.keys.get(self.clients[&id].key).profile.era
    }
}
