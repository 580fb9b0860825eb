//! The hub: the pool, a router for each entry, and each client's way between them.
//!
//! This is the reducer that a driver runs. It adds the decisions that need both sides: which key
//! a client's handshake leads to, and when a client moves to another process.

mod backoff;
mod client;
mod delivery;
mod eras;
mod handshake;
mod intake;
mod moves;
mod output;
mod parking;
mod protocol;
mod report;
mod resume;
mod roots;
mod seating;
mod upstream;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem::take;

use smallvec::SmallVec;

use self::backoff::Backoff;
use self::client::Client;
use self::eras::HandshakeOnly;
use self::upstream::Upstream;
use crate::key::Keyring;
use crate::pool::record::Recorder;
use crate::pool::{self, Pool, Standing, Status};
use crate::table::Table;
use crate::time::Deadlines;
use crate::{
    AcquireError, ClientId, EntryId, Key, KeyId, LeaseId, Name, SessionId, SpawnId, Ticket, Time,
    router,
};

pub use protocol::*;
pub use report::{
    Connection, EntryEvent, EntryEventKind, EntryRestart, RestartOutcome, RestartResult,
};

/// The hub's reducer.
#[derive(Clone, Hash)]
pub struct Hub {
    options: Options,
    now: Time,
    pool: Pool,
    recorder: Recorder,
    keys: Keyring,
    sessions: Table<SessionId, SmallVec<[ClientId; 2]>>,
    clients: Table<ClientId, Client>,
    leases: Table<LeaseId, ClientId>,
    last_lease: u64,
    last_ask: u64,
    upstreams: Table<EntryId, Upstream>,
    spawns: Table<SpawnId, EntryId>,
    backoffs: Table<KeyId, Backoff>,
    handshake_only: HandshakeOnly,
    catalog: Option<BTreeMap<Name, Option<KeyId>>>,
    /// Restarts under way: how many entries each touches, and those that are done.
    restarts: BTreeMap<Ticket, (usize, Vec<EntryRestart>)>,
    deadlines: Deadlines<Sleeper>,
    /// Work that a step has caused, done before the step returns. No reducer is entered twice.
    for_pool: VecDeque<pool::Event>,
    to_advance: VecDeque<ClientId>,
    /// Kept only so that a call allocates nothing for the router's output.
    spare: Spare,
}

/// The owner of a deadline, other than the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Sleeper {
    Router(EntryId),
    Client(ClientId),
    Backoff(KeyId),
}

/// An empty buffer, and no part of the state.
#[derive(Clone, Default)]
struct Spare(Vec<router::Command>);

impl core::hash::Hash for Spare {
    fn hash<H: core::hash::Hasher>(&self, _: &mut H) {}
}

impl Hub {
    /// An empty hub.
    pub fn new(options: Options) -> Self {
        Self {
            now: Time::ZERO,
            pool: Pool::new(options.pool.clone()),
            recorder: Recorder::new(options.record_events),
            keys: Keyring::new(options.secret),
            sessions: Table::default(),
            clients: Table::default(),
            leases: Table::default(),
            last_lease: 0,
            last_ask: 0,
            upstreams: Table::default(),
            spawns: Table::default(),
            backoffs: Table::default(),
            handshake_only: HandshakeOnly::default(),
            catalog: None,
            restarts: BTreeMap::new(),
            deadlines: Deadlines::new(),
            for_pool: VecDeque::new(),
            to_advance: VecDeque::new(),
            spare: Spare::default(),
            options,
        }
    }

    /// Applies one event, and appends what must be done to `out`.
    pub fn step(&mut self, now: Time, event: Event, out: &mut Vec<Command>) {
        self.now = self.now.max(now);
        match event {
            Event::OpenSession(session) => {
                self.sessions.entry(session).or_default();
                self.for_pool.push_back(pool::Event::OpenSession(session));
            }
            Event::CloseSession(session) => {
                for client in self.sessions.remove(&session).unwrap_or_default() {
                    self.end(client, AcquireError::SessionClosed, out);
                }
                self.for_pool
                    .push_back(pool::Event::ReleaseSession(session));
            }
            Event::Open(opens) => self.open_all(opens, out),
            Event::Close(client) => self.remove_client(client, None, out),
            Event::FromClient(client, incoming) => self.take_from_client(client, incoming, out),
            Event::ClientBacklog(client, bytes) => self.note_backlog(client, bytes),
            Event::Refilter(client, filter) => self.refilter(client, filter, out),
            Event::SetRoots(client, roots) => self.set_roots(client, roots, out),
            Event::Spawned(spawn, pid) => self.spawned(spawn, pid, out),
            Event::FromServer(spawn, incoming) => {
                self.route_spawn(spawn, router::Event::FromServer(incoming), out)
            }
            Event::FromCall(spawn, call, incoming) => {
                self.route_spawn(spawn, router::Event::FromCall(call, incoming), out)
            }
            Event::CallFailed(spawn, call, error) => {
                self.route_spawn(spawn, router::Event::CallFailed(call, error), out)
            }
            Event::Renewed(spawn) => self.route_spawn(spawn, router::Event::Renewed, out),
            Event::ServerBacklog(spawn, bytes) => {
                self.route_spawn(spawn, router::Event::Backlog(bytes), out)
            }
            Event::Stderr(spawn, bytes) => self.take_stderr(spawn, &bytes, out),
            Event::Lost(spawn, cause) => self.lose(spawn, cause),
            Event::Gone(spawn) => {
                self.forget_spawn(spawn, out);
                self.for_pool
                    .push_back(pool::Event::Status(spawn, Status::Gone));
            }
            Event::Configure(servers) => self.configure(servers),
            Event::Restart(ticket, name, index) => self.restart(ticket, name, index),
            Event::Drain(ticket, timeout) => {
                self.for_pool
                    .push_back(pool::Event::Drain { ticket, timeout });
                self.settle(out);
                for client in self.clients.sorted_keys() {
                    self.end(client, AcquireError::Draining, out);
                }
            }
            Event::Timer => self.wake(out),
        }
        self.settle(out);
    }

    /// When the next [`Event::Timer`] is needed.
    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.pool.next_deadline(), self.deadlines.next()])
    }

    /// The pool goes first, so that a client always decides on the pool's current state.
    fn settle(&mut self, out: &mut Vec<Command>) {
        loop {
            if let Some(event) = self.for_pool.pop_front() {
                let mut commands = Vec::new();
                self.recorder
                    .step(&mut self.pool, self.now, event, &mut commands);
                for command in commands {
                    self.obey_pool(command, out);
                }
            } else if let Some(client) = self.to_advance.pop_front() {
                self.advance(client, out);
            } else {
                return;
            }
        }
    }

    fn wake(&mut self, out: &mut Vec<Command>) {
        if self
            .pool
            .next_deadline()
            .is_some_and(|deadline| deadline <= self.now)
        {
            self.for_pool.push_back(pool::Event::Timer);
            self.settle(out);
        }
        while let Some(sleeper) = self.deadlines.due(self.now) {
            match sleeper {
                Sleeper::Router(entry) => self.route(entry, router::Event::Timer, out),
                Sleeper::Client(client) => self.stop_waiting(client, out),
                Sleeper::Backoff(family) => self.forget_failure(family),
            }
            self.settle(out);
        }
    }

    fn configure(&mut self, servers: BTreeMap<Name, Option<Key>>) {
        let catalog = servers
            .into_iter()
            .map(|(name, key)| (name, key.map(|key| self.keys.intern(key))))
            .collect();
        for key in self
            .catalog
            .replace(catalog)
            .into_iter()
            .flatten()
            .filter_map(|(_, key)| key)
        {
            self.keys.release(key);
        }
    }

    fn restart(&mut self, ticket: Ticket, name: Name, index: Option<u32>) {
        self.forget_failures_of(&name);
        self.handshake_only.forget(&name);
        let standing = match self
            .catalog
            .as_ref()
            .map(|catalog| catalog.get(&name).copied().flatten())
        {
            None => Standing::Unknown,
            Some(None) => Standing::Disabled,
            Some(Some(key)) => Standing::Configured(self.target(key, Sharing::default(), None)),
        };
        self.for_pool.push_back(pool::Event::Restart {
            ticket,
            name,
            index,
            standing,
        });
    }

    /// Steps an entry's router, and carries out what it says.
    fn route(&mut self, entry: EntryId, event: router::Event, out: &mut Vec<Command>) {
        let Some(upstream) = self.upstreams.get_mut(&entry) else {
            return;
        };
        let mut commands = take(&mut self.spare.0);
        upstream.router.step(self.now, event, &mut commands);
        let deadline = upstream.router.next_deadline();
        self.deadlines.shift(
            Sleeper::Router(entry),
            core::mem::replace(&mut upstream.deadline, deadline),
            deadline,
        );
        let spawn = upstream.spawn;
        for command in commands.drain(..) {
            self.obey_router(entry, spawn, command, out);
        }
        self.spare.0 = commands;
    }
}
