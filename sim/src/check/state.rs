//! Behind a shim, a new private process never passes for the old one.

use std::collections::BTreeMap;

use super::{Ledger, Verdict};
use crate::action::{Client, Process, Scope};
use crate::fact::{Batched, Fact};

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// The process behind each private client's last result, unless an error has come since.
    relied_on: BTreeMap<Client, Process>,
    /// Each client's latest request that failed. A result for an earlier one says nothing new.
    failed: BTreeMap<Client, Option<usize>>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        let Fact::Received(client, line) = *fact else {
            return Ok(());
        };
        let record = ledger.client(client);
        if !ledger.is_daemon() || record.opening.scope != Scope::Private {
            return Ok(());
        }
        if line.code.is_some() {
            self.relied_on.remove(&client);
            self.failed.insert(client, line.answers());
        } else if self
            .failed
            .get(&client)
            .is_none_or(|failed| *failed < line.answers())
            && let Some(process) = line.by
            && let Some(before) = self
                .relied_on
                .insert(client, process)
                .filter(|before| *before != process)
        {
            // A batch holds its answers back, so their order says nothing.
            let has_batched = record
                .requests
                .iter()
                .any(|request| request.batched == Batched::Yes);
            require!(
                has_batched,
                "c{client} went from p{before} to p{process} with no error between"
            );
        }
        Ok(())
    }
}
