//! The pool: which entries exist, who holds them, and when they start and stop.
//!
//! Calls never pass through here; they go through a [`Router`](crate::router::Router).

mod budget;
mod drain;
mod entry;
mod leases;
mod lifecycle;
mod options;
mod protocol;
pub mod record;
mod restart;
mod snapshot;

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::budget::Slots;
use self::drain::Drain;
use self::entry::{Entry, Phase, Purpose};
use crate::table::Table;
use crate::time::Deadlines;
use crate::{EntryId, KeyId, LeaseId, Name, SessionId, SpawnId, Time};

pub use budget::{BudgetMode, BudgetPolicy, MissingLimit};
pub use options::{EntryOptions, Options};
pub use protocol::*;
pub use snapshot::{
    Budget, ConnectionStatus, DisabledReason, EntryState, EntrySummary, ServerSummary, Snapshot,
};

/// The pool's reducer. It holds no secret, so its state may be saved for a replay.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Pool {
    options: Options,
    now: Time,
    last_entry: u64,
    last_spawn: u64,
    entries: Table<EntryId, Entry>,
    leases: Table<LeaseId, Lease>,
    /// Open sessions. A lease is listed from its acquire on, so that closing cancels it.
    sessions: Table<SessionId, SmallVec<[LeaseId; 2]>>,
    names: Table<Name, Server>,
    /// The pooled entries that accept an attach.
    by_key: Table<KeyId, EntryId>,
    by_spawn: Table<SpawnId, EntryId>,
    deadlines: Deadlines<EntryId>,
    slots: Slots,
    drain: Option<Drain>,
}

#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
struct Lease {
    session: SessionId,
    entry: EntryId,
}

/// What is known of one name. It holds a budget slot exactly while it has entries.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
struct Server {
    next_index: u32,
    entries: BTreeSet<EntryId>,
    /// The budget refused its last acquire.
    refused: bool,
}

impl Pool {
    /// An empty pool.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            now: Time::ZERO,
            last_entry: 0,
            last_spawn: 0,
            entries: Table::default(),
            leases: Table::default(),
            sessions: Table::default(),
            names: Table::default(),
            by_key: Table::default(),
            by_spawn: Table::default(),
            deadlines: Deadlines::new(),
            slots: Slots::default(),
            drain: None,
        }
    }

    /// Applies one event, and appends what must be done to `out`.
    pub fn step(&mut self, now: Time, event: Event, out: &mut Vec<Command>) {
        self.now = self.now.max(now);
        match event {
            Event::OpenSession(session) => {
                self.sessions.entry(session).or_default();
            }
            Event::Acquire(acquire) => self.acquire_all([acquire], Purpose::First, out),
            Event::AcquireParked(acquire) => self.acquire_all([acquire], Purpose::Wake, out),
            Event::Park(entry) => self.park(entry, out),
            Event::AcquireAll(acquires) => self.acquire_all(acquires, Purpose::First, out),
            Event::Release { lease, linger } => self.release(lease, linger, out),
            Event::ReleaseSession(session) => self.release_session(session, out),
            Event::Retire(entry) => self.retire(entry, out),
            Event::Demand(entry) => self.hasten(entry, out),
            Event::Status(spawn, status) => self.change_status(spawn, status, out),
            Event::Restart {
                ticket,
                name,
                index,
                standing,
            } => {
                self.restart(ticket, &name, index, standing, out);
            }
            Event::Drain { ticket, timeout } => self.begin_drain(ticket, timeout, out),
            Event::Timer => {
                while let Some(entry) = self.deadlines.due(self.now) {
                    self.expire(entry, out);
                }
            }
        }
        self.finish_drain(out);
    }

    /// When the next [`Event::Timer`] is needed.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next()
    }

    /// Whether a drain has begun.
    pub fn is_draining(&self) -> bool {
        self.drain.is_some()
    }

    /// Whether the entry may be shared.
    pub fn is_pooled(&self, entry: EntryId) -> bool {
        self.entries.get(&entry).is_some_and(|entry| entry.pooled)
    }

    /// Whether a pooled acquire of `key` would attach, and start nothing.
    pub fn has_entry_for(&self, key: KeyId) -> bool {
        self.by_key.contains_key(&key)
    }

    /// How many leases the entry has, granted or waiting.
    pub fn lease_count(&self, entry: EntryId) -> usize {
        self.entries
            .get(&entry)
            .map_or(0, |entry| entry.held.len() + entry.waiting.len())
    }

    fn is_open(&self, session: SessionId) -> bool {
        self.sessions.contains_key(&session)
    }

    fn entry(&mut self, id: EntryId) -> &mut Entry {
        self.entries
            .get_mut(&id)
            .expect("the indexes name only entries that exist")
    }

    /// The one place where a phase changes, so that no index can fall behind.
    fn enter(&mut self, id: EntryId, phase: Phase) {
        let old = core::mem::replace(&mut self.entry(id).phase, phase);
        self.reindex(id, old, Some(phase));
    }

    /// With no `new` phase, takes the entry out of the indexes.
    fn reindex(&mut self, id: EntryId, old: Phase, new: Option<Phase>) {
        self.deadlines
            .shift(id, old.deadline(), new.and_then(Phase::deadline));
        let spawn = new.and_then(Phase::spawn);
        if old.spawn() != spawn {
            old.spawn().and_then(|old| self.by_spawn.remove(&old));
            self.by_spawn.extend(spawn.map(|spawn| (spawn, id)));
        }
        if new.is_none_or(Phase::is_closing) {
            self.unlist(id);
        }
    }

    /// Stops acquires from finding the entry. A newer entry may have its key by now.
    fn unlist(&mut self, id: EntryId) {
        let key = self.entry(id).key;
        if self.by_key.get(&key) == Some(&id) {
            self.by_key.remove(&key);
        }
    }
}
