//! A pool's state as lines of a trace.
//!
//! The indexes are not written. They are built again on reading, so they cannot be wrong.
//!
//! Options, entries and the drain are written by serde. A field that is added to one of them
//! needs a default, or older traces no longer open.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::ParseError;
use super::fields::{Fields, Line};
use crate::pool::entry::{Entry, Phase};
use crate::pool::{Lease, Options, Pool, Server};
use crate::table::Table;
use crate::{LeaseId, Name, SessionId, Time};

/// Counters must stay below these, so that a replay cannot overflow them.
const LARGEST_ID: u64 = u64::MAX / 2;
const LARGEST_COUNT: u32 = u32::MAX / 2;

pub(super) fn describe(pool: &Pool) -> impl Iterator<Item = String> {
    // Naming every field makes a new one fail to compile until it is saved or rebuilt.
    let Pool {
        options,
        now,
        last_entry,
        last_spawn,
        entries,
        sessions,
        names,
        slots,
        drain,
        leases: _,
        by_key: _,
        by_spawn: _,
        deadlines: _,
    } = pool;
    let mut lines = Vec::from([
        Line::new("options").value(options),
        Line::new("pool")
            .seconds("now", Some(now.since(Time::ZERO)))
            .field("last-entry", last_entry)
            .field("last-spawn", last_spawn)
            .field("budget-warned", &slots.warned),
    ]);
    lines.extend(drain.iter().map(|drain| Line::new("draining").value(drain)));
    lines.extend(names.sorted_keys().iter().map(|name| {
        Line::new("server")
            .field("name", name)
            .field("next-index", &names[name].next_index)
            .field("refused", &names[name].refused)
    }));
    lines.extend(sessions.sorted_keys().iter().map(|id| {
        Line::new("session")
            .field("session", id)
            .field("leases", &sessions[id])
    }));
    let ids = entries.sorted_keys();
    lines.extend(ids.iter().map(|id| Line::new("entry").value(&entries[id])));
    lines.into_iter().map(|line| line.0)
}

/// A checkpoint being read.
pub(super) struct Checkpoint {
    pool: Pool,
    /// Each with its line. They are added last, when all that they refer to is known.
    entries: Vec<(usize, Entry)>,
    /// Leases that a session lists and no entry has claimed yet, each with the session's line.
    unclaimed: Table<LeaseId, (usize, SessionId)>,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self {
            pool: Pool::new(Options::default()),
            entries: Vec::new(),
            unclaimed: Table::default(),
        }
    }
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    let damaged = || format!("{}. The checkpoint is damaged: save it again", problem());
    holds.then_some(()).ok_or_else(damaged)
}

fn too_large() -> String {
    "a counter is too large".into()
}

impl Checkpoint {
    pub(super) fn read(&mut self, line: usize, fields: &mut Fields<'_>) -> Result<(), String> {
        let pool = &mut self.pool;
        match fields.word() {
            "options" => pool.options = fields.value()?,
            "pool" => {
                pool.now = Time::ZERO + fields.seconds("now")?;
                pool.last_entry = fields.field("last-entry")?;
                pool.last_spawn = fields.field("last-spawn")?;
                pool.slots.warned = fields.field("budget-warned")?;
                require(pool.last_entry.max(pool.last_spawn) < LARGEST_ID, too_large)?;
            }
            "draining" => {
                let report = &pool.drain.insert(fields.value()?).report;
                require(report.drained.max(report.forced) < LARGEST_COUNT, too_large)?;
            }
            "server" => {
                let name: Name = fields.field("name")?;
                let server = Server {
                    next_index: fields.field("next-index")?,
                    refused: fields.field("refused")?,
                    entries: Default::default(),
                };
                require(server.next_index < LARGEST_COUNT, too_large)?;
                let is_new = pool.names.insert(name.clone(), server).is_none();
                require(is_new, || format!("server {name:?} is listed twice"))?;
            }
            "session" => {
                let id: SessionId = fields.field("session")?;
                let leases: Vec<LeaseId> = fields.field("leases")?;
                for lease in &leases {
                    let is_new = self.unclaimed.insert(*lease, (line, id)).is_none();
                    require(is_new, || format!("lease {} is listed twice", lease.0))?;
                }
                let is_new = pool.sessions.insert(id, leases.into()).is_none();
                require(is_new, || format!("session {} is listed twice", id.0))?;
            }
            "entry" => self.entries.push((line, fields.value()?)),
            other => {
                return Err(format!(
                    "`{other}` is no part of a checkpoint. An event begins with its time"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn restore(mut self) -> Result<Pool, ParseError> {
        for (line, entry) in core::mem::take(&mut self.entries) {
            self.add(entry)
                .map_err(|problem| ParseError::new(line, &problem))?;
        }
        let unclaimed = self.unclaimed.iter();
        let first = unclaimed.map(|(lease, (line, _))| (*line, lease.0)).min();
        let (line, lease) = first.unwrap_or_default();
        require(first.is_none(), || format!("no entry has lease {lease}"))
            .map_err(|problem| ParseError::new(line, &problem))?;
        Ok(self.pool)
    }

    fn add(&mut self, entry: Entry) -> Result<(), String> {
        let pool = &mut self.pool;
        let (id, name) = (entry.info.id, &entry.info.name);
        require(entry.info.generation < LARGEST_COUNT, too_large)?;
        require(
            id.0 <= pool.last_entry && !pool.entries.contains_key(&id),
            || format!("entry {} is listed twice, or is past `last-entry`", id.0),
        )?;
        let is_idle = matches!(
            entry.phase,
            Phase::Up {
                close_at: Some(_),
                ..
            }
        );
        require(
            entry.held.is_empty() || !(is_idle || entry.phase.is_closing()),
            || format!("entry {} is idle or closing, yet holds a lease", id.0),
        )?;
        let server = pool.names.entry(name.clone()).or_default();
        require(entry.info.index < server.next_index, || {
            format!("no `server` line gives {name:?} a `next-index` past this entry's")
        })?;
        pool.slots.reserved += u32::from(server.entries.is_empty());
        server.entries.insert(id);
        for &lease in entry.held.iter().chain(&entry.waiting) {
            let owner = self.unclaimed.remove(&lease);
            require(owner.is_some(), || {
                format!("lease {} is held twice, or by no session", lease.0)
            })?;
            let owner = owner.map(|(_, session)| (lease, Lease { session, entry: id }));
            pool.leases.extend(owner);
        }
        if let Some(spawn) = entry.phase.spawn() {
            require(
                spawn.0 <= pool.last_spawn && pool.by_spawn.insert(spawn, id).is_none(),
                || format!("spawn {} is used twice, or is past `last-spawn`", spawn.0),
            )?;
        }
        if entry.pooled && !entry.phase.is_closing() {
            require(pool.by_key.insert(entry.key, id).is_none(), || {
                format!("two shared entries have key {}", entry.key.0)
            })?;
        }
        pool.deadlines.shift(id, None, entry.phase.deadline());
        pool.entries.insert(id, entry);
        Ok(())
    }
}
