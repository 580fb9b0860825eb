//! Only a server that was never called is parked, no sooner than the drain delay, and only while
//! a session holds it.

use mcpool_core::pool::EntryState;

use super::{Ledger, Verdict};
use crate::action::{Config, Process};
use crate::fact::{Fact, Status};
use crate::setup::{Setting, Switch};

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// The processes that were closed in this step.
    closed: Vec<Process>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Close(process) => self.closed.push(process),
            Fact::Status(status) => {
                self.check_status(ledger, status)?;
                self.closed.clear();
            }
            _ => {}
        }
        Ok(())
    }

    fn check_status(&self, ledger: &Ledger, status: &Status) -> Verdict {
        for (server, entry) in status.entries() {
            let index = entry.entry_index;
            if entry.state != EntryState::Parked {
                continue;
            }
            require!(
                ledger.setup.has(Switch::Parking),
                "entry {index} of {server} is parked, though parking is off"
            );
            require!(
                entry.refs > 0,
                "entry {index} of {server} stays parked with no session"
            );
            if let Some(process) = entry.pid.filter(|process| self.closed.contains(process)) {
                let record = ledger.process(process);
                require!(
                    !record.was_called,
                    "p{process} was parked after it had been called"
                );
                require!(
                    record.config != Config::Http,
                    "p{process} was parked, and is no subprocess"
                );
                let age = ledger.now - record.spawned_at;
                require!(
                    age >= ledger.setup.get(Setting::DrainDelay),
                    "p{process} was parked after only {age} ms"
                );
            }
        }
        Ok(())
    }
}
