//! Closing everything, for good.

use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{Force, Phase};
use super::{CloseReason, Command, DrainError, DrainReport, Pool, Refusal};
use crate::Ticket;

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct Drain {
    /// The callers that wait for the end.
    tickets: Vec<Ticket>,
    pub(super) report: DrainReport,
}

impl Drain {
    /// Counts an entry that went while in `phase`.
    pub(super) fn count(&mut self, phase: Phase) {
        match phase {
            Phase::Stopping {
                force: Force::Killed { .. } | Force::Stuck,
                ..
            } => self.report.forced += 1,
            _ => self.report.drained += 1,
        }
    }
}

impl Pool {
    pub(super) fn begin_drain(
        &mut self,
        ticket: Ticket,
        timeout: Duration,
        out: &mut Vec<Command>,
    ) {
        let is_first = !self.is_draining();
        self.drain.get_or_insert_default().tickets.push(ticket);
        let deadline = self.now + timeout;
        for id in self.entries.sorted_keys() {
            self.tear_down(id, CloseReason::Drain, Refusal::Draining, out);
            let phase = self.entries.get(&id).map(|entry| entry.phase);
            if let Some(Phase::Stopping {
                spawn,
                force: Force::Asked { kill_at },
                next,
            }) = phase
            {
                // One deadline covers all. A later drain can only shorten it.
                let kill_at = if is_first {
                    deadline
                } else {
                    kill_at.min(deadline)
                };
                self.enter(
                    id,
                    Phase::Stopping {
                        spawn,
                        force: Force::Asked { kill_at },
                        next,
                    },
                );
            }
        }
    }

    /// Answers the callers once every entry is gone or beyond help.
    pub(super) fn finish_drain(&mut self, out: &mut Vec<Command>) {
        let Some(drain) = &mut self.drain else {
            return;
        };
        if drain.tickets.is_empty() || self.deadlines.next().is_some() {
            return;
        }
        let stuck = self
            .entries
            .sorted_keys()
            .into_iter()
            .map(|id| &self.entries[&id].info);
        let errors = stuck.map(|info| DrainError {
            server_name: info.name.clone(),
            entry_index: info.index,
            error: "its processes were killed, and have not ended".into(),
        });
        let report = DrainReport {
            errors: errors.collect(),
            ..drain.report.clone()
        };
        out.extend(
            drain
                .tickets
                .drain(..)
                .map(|ticket| Command::Drained(ticket, report.clone())),
        );
    }
}
