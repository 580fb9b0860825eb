//! Acquire and release.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::mem::take;
use core::time::Duration;

use super::entry::{Attempt, Entry, IdleClock, Phase, Purpose};
use super::{
    Acquire, BudgetEvent, CloseReason, Command, EntryInfo, Lease, Notice, Pool, Refusal, Target,
};
use crate::ids::next;
use crate::{EntryId, LeaseId, Name, SessionId};

const SHORTEST_START: Duration = Duration::from_millis(100);
const LONGEST_START: Duration = Duration::from_secs(300);

impl Pool {
    pub(super) fn acquire_all(
        &mut self,
        acquires: impl IntoIterator<Item = Acquire>,
        purpose: Purpose,
        out: &mut Vec<Command>,
    ) {
        let mut refused = BTreeSet::new();
        for acquire in acquires {
            if let Err(refusal) = self.acquire(&acquire, purpose, out) {
                if matches!(refusal, Refusal::Budget { .. }) {
                    refused.insert(acquire.target.name);
                }
                out.push(Command::Refused(acquire.lease, refusal));
            }
        }
        self.report_refused(refused, out);
    }

    pub(super) fn report_refused(&self, names: BTreeSet<Name>, out: &mut Vec<Command>) {
        if let Some(limit) = self.options.budget.limit.filter(|_| !names.is_empty()) {
            out.push(Command::Emit(Notice::Budget(BudgetEvent::RefusedBatch {
                servers: names.into_iter().collect(),
                reserved: self.slots.reserved,
                limit,
            })));
        }
    }

    fn acquire(
        &mut self,
        acquire: &Acquire,
        purpose: Purpose,
        out: &mut Vec<Command>,
    ) -> Result<(), Refusal> {
        let Acquire {
            lease,
            session,
            ref target,
            adopt,
        } = *acquire;
        if self.leases.contains_key(&lease) {
            return Ok(());
        }
        if self.is_draining() {
            return Err(Refusal::Draining);
        }
        if !self.options.trusted {
            return Err(Refusal::Untrusted);
        }
        if !self.is_open(session) {
            return Err(Refusal::SessionClosed);
        }
        let live = self
            .by_key
            .get(&target.key)
            .copied()
            .filter(|_| self.pools(target));
        let id = match live.or_else(|| self.adopt(adopt?, target, out)) {
            Some(id) => id,
            None => {
                let id = self.create(target, purpose, out)?;
                if purpose == Purpose::Wake {
                    out.push(Command::BornParked(
                        self.entry(id).info.clone(),
                        lease,
                        target.key,
                    ));
                }
                id
            }
        };
        self.leases.insert(lease, Lease { session, entry: id });
        self.sessions.entry(session).or_default().push(lease);
        self.entry(id).waiting.insert(lease);
        self.grant_if_up(id, out);
        if !self.entry(id).waiting.is_empty() {
            self.hasten(id, out);
        }
        Ok(())
    }

    fn pools(&self, target: &Target) -> bool {
        !target.private && self.options.pools(target.transport)
    }

    /// Gives the entry that `lease` holds the key of `target`, if that entry is up.
    fn adopt(
        &mut self,
        lease: LeaseId,
        target: &Target,
        out: &mut Vec<Command>,
    ) -> Option<EntryId> {
        let id = self.leases.get(&lease)?.entry;
        let entry = self.entry(id);
        if !matches!(entry.phase, Phase::Up { .. }) || entry.info.name != target.name {
            return None;
        }
        let others = entry.held.extract_if(.., |other| *other != lease).collect();
        self.detach(others, out);
        self.unlist(id);
        self.list(id, target);
        out.push(Command::Rekeyed(id, target.key));
        Some(id)
    }

    fn list(&mut self, id: EntryId, target: &Target) {
        let pooled = self.pools(target);
        let entry = self.entry(id);
        (entry.key, entry.pooled) = (target.key, pooled);
        if pooled {
            self.by_key.insert(target.key, id);
        }
    }

    /// Reserves the name's slot, then starts a new entry, or for `Purpose::Wake` leaves it parked.
    pub(super) fn create(
        &mut self,
        target: &Target,
        purpose: Purpose,
        out: &mut Vec<Command>,
    ) -> Result<EntryId, Refusal> {
        let server = self.names.entry(target.name.clone()).or_default();
        if server.entries.is_empty() {
            let reserved = self.slots.reserved;
            let exhausted = self.options.budget.refuses(reserved);
            server.refused = exhausted.is_some();
            if let Some(limit) = exhausted {
                return Err(Refusal::Budget { limit, reserved });
            }
            if let Some(limit) = self.slots.reserve(self.options.budget) {
                let warning = BudgetEvent::Warning {
                    reserved: self.slots.reserved,
                    limit,
                };
                out.push(Command::Emit(Notice::Budget(warning)));
            }
        }
        let id = EntryId(next(&mut self.last_entry));
        let info = EntryInfo {
            id,
            name: target.name.clone(),
            index: server.next_index,
            generation: 0,
        };
        server.next_index += 1;
        server.entries.insert(id);
        let start_timeout = match target.start_timeout {
            Some(timeout) => timeout.clamp(SHORTEST_START, LONGEST_START),
            None => self.options.entry(target.transport).start_timeout,
        };
        let entry = Entry {
            info,
            key: target.key,
            transport: target.transport,
            pooled: false,
            start_timeout,
            phase: Phase::Waiting(Attempt::PARKED),
            held: BTreeSet::new(),
            waiting: BTreeSet::new(),
            restarts: Vec::new(),
            has_been_up: purpose == Purpose::Wake,
            attempts_used: 0,
            idle: IdleClock::default(),
        };
        self.entries.insert(id, entry);
        self.list(id, target);
        if purpose != Purpose::Wake {
            self.start(id, purpose, out);
        }
        Ok(id)
    }

    pub(super) fn grant_if_up(&mut self, id: EntryId, out: &mut Vec<Command>) {
        let now = self.now;
        let entry = self.entry(id);
        let phase = entry.phase;
        if !matches!(phase, Phase::Up { .. }) && !phase.is_parked() {
            return;
        }
        while let Some(lease) = entry.waiting.pop_first() {
            entry.held.insert(lease);
            entry.idle.use_from(now);
            out.push(Command::Granted(lease, id));
        }
        if let Phase::Up { spawn, since, .. } = phase {
            self.enter(
                id,
                Phase::Up {
                    spawn,
                    since,
                    close_at: None,
                },
            );
        }
    }

    pub(super) fn release(&mut self, lease: LeaseId, linger: bool, out: &mut Vec<Command>) {
        let Some(id) = self.forget(lease) else {
            return;
        };
        let entry = self.entry(id);
        entry.waiting.remove(&lease);
        entry.held.remove(&lease);
        self.idle_if_unused(id, linger, out);
    }

    pub(super) fn release_session(&mut self, session: SessionId, out: &mut Vec<Command>) {
        for lease in self.sessions.remove(&session).unwrap_or_default() {
            self.release(lease, true, out);
        }
    }

    pub(super) fn retire(&mut self, id: EntryId, out: &mut Vec<Command>) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.pooled = false;
            self.unlist(id);
            self.idle_if_unused(id, false, out);
        }
    }

    /// Decides what becomes of an entry that may have lost its last session.
    pub(super) fn idle_if_unused(&mut self, id: EntryId, linger: bool, out: &mut Vec<Command>) {
        let entry = self
            .entries
            .get_mut(&id)
            .expect("the caller found the entry");
        if !entry.is_unused() || entry.phase.is_closing() {
            return;
        }
        let close_at = entry
            .has_been_up
            .then(|| entry.idle.idle_from(self.now, &self.options));
        let lingers = linger && entry.pooled;
        match entry.phase {
            Phase::Up { spawn, since, .. } if lingers && close_at > Some(self.now) => {
                self.enter(
                    id,
                    Phase::Up {
                        spawn,
                        since,
                        close_at,
                    },
                );
            }
            Phase::Up { .. } => self.close(id, CloseReason::Unused, out),
            // A start belongs to the entry, which idles once it is up.
            Phase::Starting {
                purpose: Purpose::First,
                ..
            } if entry.pooled || self.options.finish_abandoned_starts => {}
            phase if lingers && phase.purpose() == Some(Purpose::Restart) => {}
            // What a parked entry remembers lasts only as long as a session holds it.
            Phase::Waiting(Attempt {
                purpose: Purpose::Wake,
                ..
            }) => self.remove(id, out),
            Phase::Stopping {
                next:
                    Some(Attempt {
                        purpose: Purpose::Wake,
                        ..
                    }),
                ..
            } => self.close(id, CloseReason::Unused, out),
            Phase::Starting { .. } if lingers => {}
            Phase::Starting { .. } => self.close(id, CloseReason::Unused, out),
            Phase::Waiting(_) | Phase::Stopping { .. } => self.fail(id, CloseReason::Unused, out),
        }
    }

    pub(super) fn detach(&mut self, leases: BTreeSet<LeaseId>, out: &mut Vec<Command>) {
        for lease in leases {
            self.forget(lease);
            out.push(Command::Detached(lease));
        }
    }

    /// Answers everything that waits for an entry that will not come up.
    pub(super) fn refuse_waiters(&mut self, id: EntryId, refusal: Refusal, out: &mut Vec<Command>) {
        for lease in take(&mut self.entry(id).waiting) {
            self.forget(lease);
            out.push(Command::Refused(lease, refusal));
        }
        self.answer_restarts(id, false, out);
    }

    /// Takes a lease out of the indexes, and says which entry it was for.
    fn forget(&mut self, lease: LeaseId) -> Option<EntryId> {
        let Lease { session, entry } = self.leases.remove(&lease)?;
        if let Some(leases) = self.sessions.get_mut(&session) {
            leases.retain(|other| *other != lease);
        }
        Some(entry)
    }
}
