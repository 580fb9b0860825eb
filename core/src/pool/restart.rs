//! Restarting the entries of a name.

use alloc::vec::Vec;
use core::mem::take;

use super::entry::{Attempt, Purpose};
use super::{CloseReason, Command, Pool, Refusal, Skip, Standing};
use crate::{EntryId, Name, Ticket};

impl Pool {
    pub(super) fn restart(
        &mut self,
        ticket: Ticket,
        name: &Name,
        index: Option<u32>,
        standing: Standing,
        out: &mut Vec<Command>,
    ) {
        let ids = match self.entries_to_restart(name, index, standing, out) {
            Ok(ids) => ids,
            Err(skip) => return out.push(Command::RestartSkipped(ticket, skip)),
        };
        out.push(Command::RestartBegan(ticket, ids.len()));
        let now = self.now;
        for id in ids {
            let entry = self.entry(id);
            entry.restarts.push((ticket, now));
            if entry.phase.purpose() != Some(Purpose::Restart) {
                let attempt = Attempt {
                    at: now,
                    purpose: Purpose::Restart,
                };
                self.stop(id, CloseReason::Restart, Some(attempt), out);
            }
        }
    }

    fn entries_to_restart(
        &mut self,
        name: &Name,
        index: Option<u32>,
        standing: Standing,
        out: &mut Vec<Command>,
    ) -> Result<Vec<EntryId>, Skip> {
        if self.is_draining() {
            return Err(Skip::Draining);
        }
        if !self.options.trusted {
            return Err(Skip::Untrusted);
        }
        let of_name = self
            .names
            .get(name)
            .into_iter()
            .flat_map(|server| &server.entries);
        let mut ids: Vec<_> = of_name
            .copied()
            .filter(|id| !self.entries[id].phase.is_closing())
            .collect();
        match standing {
            Standing::Disabled => {
                for id in ids {
                    self.tear_down(id, CloseReason::Disabled, Refusal::Disabled, out);
                }
                return Err(Skip::Disabled);
            }
            Standing::Configured(target)
                if ids.is_empty() && index.is_none() && target.name == *name =>
            {
                let Ok(id) = self.create(&target, Purpose::Restart, out) else {
                    self.report_refused([target.name].into(), out);
                    return Err(Skip::BudgetWouldExceed);
                };
                ids.push(id);
            }
            _ => ids.retain(|id| index.is_none_or(|index| self.entries[id].info.index == index)),
        }
        if ids.is_empty() {
            Err(Skip::NotRunning)
        } else {
            Ok(ids)
        }
    }

    pub(super) fn answer_restarts(&mut self, id: EntryId, succeeded: bool, out: &mut Vec<Command>) {
        let now = self.now;
        let entry = self.entry(id);
        for (ticket, asked) in take(&mut entry.restarts) {
            let took = succeeded.then(|| now.since(asked));
            out.push(Command::Restarted {
                ticket,
                entry: entry.info.clone(),
                took,
            });
        }
    }
}
