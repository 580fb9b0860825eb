//! `failed` comes before the leases are detached, and is the last that is heard of an entry.

use mcpool_core::AcquireError;
use mcpool_core::hub::EntryEventKind;

use super::{Ledger, Verdict};
use crate::action::Server;
use crate::fact::Fact;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    failed: Vec<(Server, u32)>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Entry(server, event) => {
                let index = event.entry_index;
                require!(
                    !self.failed.contains(&(server, index)),
                    "entry {index} of {server} had failed, and then {:?}",
                    event.kind
                );
                if matches!(event.kind, EntryEventKind::Failed { .. }) {
                    self.failed.push((server, index));
                }
            }
            Fact::Ended(client, error) if *error != AcquireError::SessionClosed => {
                let record = ledger.client(client);
                let server = record.opening.server;
                if let Some(index) = record.seat.filter(|_| ledger.is_settled(server)) {
                    require!(
                        self.failed.contains(&(server, index)),
                        "c{client} was detached before its entry was said to have failed"
                    );
                }
            }
            Fact::DaemonDied => self.failed.clear(),
            _ => {}
        }
        Ok(())
    }
}
