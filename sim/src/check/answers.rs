//! No acquire, request, restart or drain is answered twice, and a cancelled request not at all.

use super::{Ledger, Progress, Verdict};
use crate::fact::{Batched, Fact};
use crate::session::Kind;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker;

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Ready(client) => {
                require!(
                    !ledger.client(client).is_ready,
                    "c{client}'s acquire was granted twice"
                );
            }
            Fact::Ended(client, _) => {
                require!(
                    ledger.client(client).is_at_hub,
                    "c{client} was ended when it was gone already"
                );
            }
            Fact::Received(client, line) if line.method.is_empty() => {
                let requests = &ledger.client(client).requests;
                let Some(request) = line.answers().and_then(|request| requests.get(request)) else {
                    return Err(format!("c{client} got a reply to nothing: {}", line.text));
                };
                let is_owed = match request.progress {
                    Progress::Open => true,
                    // The answer may have been on its way, or gathered, when the cancel came.
                    Progress::Cancelled => ledger.is_daemon() || request.batched == Batched::Yes,
                    Progress::Succeeded | Progress::Failed => false,
                };
                require!(
                    is_owed,
                    "c{client} got a reply that it was not owed: {}",
                    line.text
                );
                require!(
                    request.kind != Kind::Garbled || line.code.is_some(),
                    "c{client}'s malformed request succeeded"
                );
            }
            Fact::Restarted(ticket, _) => {
                require!(
                    ledger.restarts.iter().any(|(open, _)| *open == ticket),
                    "a restart was answered twice"
                );
            }
            Fact::Drained(ticket, report) => {
                require!(
                    ledger.drains.contains(&ticket),
                    "a drain was answered twice"
                );
                let (left, reported) = (ledger.present().count(), report.errors.len());
                require!(
                    left == reported,
                    "a drain ended with {left} processes left, and reported {reported}"
                );
            }
            _ => {}
        }
        Ok(())
    }
}
