//! How an entry starts, is lost, reconnects and goes.

use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use super::entry::{Attempt, Entry, Force, Phase, Purpose};
use super::{CloseReason, Command, Notice, Pool, Refusal, Status};
use crate::ids::next;
use crate::{EntryId, SpawnId};

/// A connection that lasts this long restores its entry's attempts.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// An orderly close takes up to 4 s: 2 s after end of input, and 2 s after SIGTERM.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);
/// A start that failed has no state to save, and its callers are waiting for the error.
const FAILED_START_PATIENCE: Duration = Duration::from_millis(500);
/// How long anyone waits for a killed spawn to be gone.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

impl Pool {
    pub(super) fn start(&mut self, id: EntryId, purpose: Purpose, out: &mut Vec<Command>) {
        let spawn = SpawnId(next(&mut self.last_spawn));
        let now = self.now;
        let entry = self.entry(id);
        let deadline = now + entry.start_timeout;
        out.push(Command::Spawn {
            entry: entry.info.clone(),
            spawn,
            key: entry.key,
        });
        self.enter(
            id,
            Phase::Starting {
                spawn,
                deadline,
                purpose,
            },
        );
    }

    pub(super) fn change_status(&mut self, spawn: SpawnId, status: Status, out: &mut Vec<Command>) {
        let Some(&id) = self.by_spawn.get(&spawn) else {
            return;
        };
        match status {
            Status::Connected => self.come_up(id, out),
            Status::Lost => self.lose(id, CloseReason::Lost, out),
            Status::Gone => {
                self.lose(id, CloseReason::Lost, out);
                match self.entry(id).phase {
                    Phase::Stopping {
                        next: Some(attempt),
                        ..
                    } => self.plan(id, attempt, out),
                    _ => self.remove(id, out),
                }
            }
        }
    }

    fn come_up(&mut self, id: EntryId, out: &mut Vec<Command>) {
        let Phase::Starting { spawn, purpose, .. } = self.entry(id).phase else {
            return;
        };
        self.enter(
            id,
            Phase::Up {
                spawn,
                since: self.now,
                close_at: None,
            },
        );
        let entry = self.entry(id);
        if purpose == Purpose::Restart {
            entry.attempts_used = 0;
        }
        if replace(&mut entry.has_been_up, true) && purpose != Purpose::Wake {
            entry.info.generation += 1;
            out.push(Command::Emit(Notice::Reconnected(entry.info.clone())));
        }
        self.grant_if_up(id, out);
        self.answer_restarts(id, true, out);
        self.idle_if_unused(id, true, out);
    }

    /// The current spawn is of no use: tries again if that is allowed, and otherwise fails.
    fn lose(&mut self, id: EntryId, reason: CloseReason, out: &mut Vec<Command>) {
        let now = self.now;
        let entry = self
            .entries
            .get_mut(&id)
            .expect("the caller found the entry");
        let purpose = match entry.phase {
            Phase::Up { since, .. } => {
                if now.since(since) >= HEALTHY_AFTER {
                    entry.attempts_used = 0;
                }
                Purpose::Reconnect
            }
            Phase::Starting {
                purpose: Purpose::Reconnect | Purpose::Retry,
                ..
            } => Purpose::Retry,
            Phase::Starting { .. } => return self.fail(id, reason, out),
            Phase::Waiting(_) | Phase::Stopping { .. } => return,
        };
        let delay = self
            .options
            .entry(entry.transport)
            .delay_after(entry.attempts_used);
        match delay.filter(|_| !entry.is_unused()) {
            Some(delay) => {
                entry.attempts_used += 1;
                self.stop(
                    id,
                    reason,
                    Some(Attempt {
                        at: now + delay,
                        purpose,
                    }),
                    out,
                );
            }
            None => self.fail(id, reason, out),
        }
    }

    pub(super) fn park(&mut self, id: EntryId, out: &mut Vec<Command>) {
        let is_active = |entry: &Entry| matches!(entry.phase, Phase::Up { close_at: None, .. });
        if self.entries.get(&id).is_some_and(is_active) {
            self.stop(id, CloseReason::Parked, Some(Attempt::PARKED), out);
        }
    }

    /// Someone waits, so a parked entry starts now, as does the first attempt after a loss.
    pub(super) fn hasten(&mut self, id: EntryId, out: &mut Vec<Command>) {
        let Some(entry) = self.entries.get(&id) else {
            return;
        };
        if let Phase::Waiting(attempt)
        | Phase::Stopping {
            next: Some(attempt),
            ..
        } = entry.phase
            && matches!(attempt.purpose, Purpose::Reconnect | Purpose::Wake)
        {
            self.stop(
                id,
                CloseReason::Lost,
                Some(Attempt {
                    at: self.now,
                    ..attempt
                }),
                out,
            );
        }
    }

    /// Starts an entry that has no spawn, now or at the attempt's time.
    fn plan(&mut self, id: EntryId, attempt: Attempt, out: &mut Vec<Command>) {
        if attempt != Attempt::PARKED && attempt.at <= self.now {
            self.start(id, attempt.purpose, out);
        } else {
            self.enter(id, Phase::Waiting(attempt));
        }
    }

    /// Closes the spawn, if one is open, and sets what follows once it is gone.
    pub(super) fn stop(
        &mut self,
        id: EntryId,
        reason: CloseReason,
        next: Option<Attempt>,
        out: &mut Vec<Command>,
    ) {
        let now = self.now;
        let entry = self.entry(id);
        let is_failure = matches!(reason, CloseReason::Lost | CloseReason::TimedOut);
        let (spawn, force) = match entry.phase {
            Phase::Waiting(_) => {
                if let Some(attempt) = next {
                    self.plan(id, attempt, out);
                }
                return;
            }
            Phase::Stopping { spawn, force, .. } => (spawn, force),
            Phase::Starting { spawn, .. } => {
                out.push(Command::Close {
                    entry: id,
                    spawn,
                    reason,
                });
                let patience = if is_failure {
                    FAILED_START_PATIENCE
                } else {
                    CLOSE_PATIENCE
                };
                (
                    spawn,
                    Force::Asked {
                        kill_at: now + patience,
                    },
                )
            }
            Phase::Up { spawn, .. } => {
                out.push(Command::Close {
                    entry: id,
                    spawn,
                    reason,
                });
                if is_failure || reason == CloseReason::Restart {
                    out.push(Command::Emit(Notice::Disconnected(entry.info.clone())));
                }
                (
                    spawn,
                    Force::Asked {
                        kill_at: now + CLOSE_PATIENCE,
                    },
                )
            }
        };
        self.enter(id, Phase::Stopping { spawn, force, next });
    }

    /// Ends an entry that nobody holds.
    pub(super) fn close(&mut self, id: EntryId, reason: CloseReason, out: &mut Vec<Command>) {
        self.stop(id, reason, None, out);
    }

    /// Evicts an entry. Its waiters hear when its processes are gone, so that an error never
    /// arrives while the failed start still holds a slot.
    pub(super) fn fail(&mut self, id: EntryId, reason: CloseReason, out: &mut Vec<Command>) {
        self.stop(id, reason, None, out);
        let entry = self.entry(id);
        if entry.has_been_up {
            out.push(Command::Emit(Notice::Failed(entry.info.clone())));
        }
        let held = take(&mut entry.held);
        self.detach(held, out);
        if matches!(self.entry(id).phase, Phase::Waiting(_)) {
            self.remove(id, out);
        }
    }

    /// Ends an entry whoever holds it, and answers its waiters at once.
    pub(super) fn tear_down(
        &mut self,
        id: EntryId,
        reason: CloseReason,
        refusal: Refusal,
        out: &mut Vec<Command>,
    ) {
        self.refuse_waiters(id, refusal, out);
        let entry = self.entry(id);
        if entry.held.is_empty() && entry.phase.spawn().is_some() {
            self.close(id, reason, out);
        } else {
            self.fail(id, reason, out);
        }
    }

    pub(super) fn remove(&mut self, id: EntryId, out: &mut Vec<Command>) {
        self.refuse_waiters(id, Refusal::Failed(id), out);
        let phase = self.entry(id).phase;
        self.reindex(id, phase, None);
        let entry = self.entries.remove(&id).expect("it was just reindexed");
        let server = self.names.entry(entry.info.name).or_default();
        server.entries.remove(&id);
        if server.entries.is_empty() {
            self.slots.free(self.options.budget);
        }
        if let Some(drain) = &mut self.drain {
            drain.count(phase);
        }
        out.push(Command::Removed(id));
    }

    /// The phase's deadline has come.
    pub(super) fn expire(&mut self, id: EntryId, out: &mut Vec<Command>) {
        match self.entry(id).phase {
            Phase::Waiting(attempt) => self.start(id, attempt.purpose, out),
            Phase::Starting { .. } => self.lose(id, CloseReason::TimedOut, out),
            Phase::Up { .. } => self.close(id, CloseReason::Unused, out),
            Phase::Stopping {
                spawn,
                force: Force::Asked { .. },
                next,
            } => {
                out.push(Command::Kill(spawn));
                let force = Force::Killed {
                    give_up_at: self.now + KILL_PATIENCE,
                };
                self.enter(id, Phase::Stopping { spawn, force, next });
            }
            Phase::Stopping { spawn, next, .. } => {
                if next.is_some() {
                    self.fail(id, CloseReason::Lost, out);
                }
                self.refuse_waiters(id, Refusal::Failed(id), out);
                self.enter(
                    id,
                    Phase::Stopping {
                        spawn,
                        force: Force::Stuck,
                        next: None,
                    },
                );
            }
        }
    }
}
