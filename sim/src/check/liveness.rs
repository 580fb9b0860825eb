//! Once faults stop, every waiter is answered and calls work. After release, nothing remains.

use super::{Ledger, Progress, Verdict};
use crate::fact::{Fact, Milestone};
use crate::session::Kind;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker;

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Reached(milestone) => {
                check_waiters(ledger)?;
                if let Some(record) = ledger
                    .present()
                    .next()
                    .filter(|_| milestone == Milestone::Emptied)
                {
                    return Err(format!(
                        "p{} remains after everyone has left",
                        record.process
                    ));
                }
            }
            Fact::Received(client, line) if ledger.milestone == Some(Milestone::Reconnected) => {
                require!(
                    line.code.is_none() || ledger.may_refuse(),
                    "with no fault left, c{client} got {}",
                    line.text
                );
            }
            Fact::Status(status) if ledger.milestone == Some(Milestone::Forgotten) => {
                require!(
                    status.snapshot.total == 0,
                    "an entry remains after everyone has left"
                );
                require!(
                    status.next_deadline.is_none(),
                    "a timer remains after everyone has left"
                );
                require!(status.is_idle, "a key remains after everyone has left");
            }
            _ => {}
        }
        Ok(())
    }
}

fn check_waiters(ledger: &Ledger) -> Verdict {
    require!(ledger.restarts.is_empty(), "a restart was never answered");
    require!(ledger.drains.is_empty(), "a drain was never answered");
    for &client in &ledger.listening {
        let record = ledger.client(client);
        require!(
            record.is_ready || ledger.is_daemon(),
            "c{client}'s acquire was never answered"
        );
        if let Some(request) = record
            .requests
            .iter()
            .position(|request| request.progress == Progress::Open && request.kind != Kind::Listen)
        {
            return Err(format!("c{client}.{request} was never answered"));
        }
    }
    Ok(())
}
