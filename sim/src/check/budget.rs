//! A name holds one slot, exactly while it has a process or a client that waits for one.

use mcpool_core::pool::BudgetEvent;
use strum::VariantArray;

use super::{Ledger, Verdict};
use crate::action::Server;
use crate::fact::{Fact, Status};
use crate::setup::Setting;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// A warning has come, and the count has not been seen below 37.5 % since.
    has_warned: bool,
}

fn must_hold(ledger: &Ledger, server: Server) -> bool {
    ledger.present().any(|record| record.server == server)
}

/// Between two attempts to reconnect there is no process.
fn may_hold(ledger: &Ledger, server: Server) -> bool {
    must_hold(ledger, server)
        || ledger
            .at_hub()
            .any(|(_, record)| record.opening.server == server)
}

fn count(ledger: &Ledger, holds: fn(&Ledger, Server) -> bool) -> u64 {
    Server::VARIANTS
        .iter()
        .filter(|server| holds(ledger, **server))
        .count() as u64
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        let limit = ledger.setup.get(Setting::Budget);
        match *fact {
            Fact::Budget(&BudgetEvent::Warning { reserved, .. }) => {
                let reserved = u64::from(reserved);
                require!(
                    reserved * 4 >= limit * 3,
                    "a warning came at {reserved} of {limit}"
                );
                require!(
                    reserved <= count(ledger, may_hold) + 1,
                    "a warning counts {reserved} slots, and fewer are in use"
                );
                let may_have_dipped = count(ledger, must_hold) * 8 < limit * 3;
                require!(
                    !self.has_warned || may_have_dipped,
                    "a second warning came before the first was armed again"
                );
                self.has_warned = true;
            }
            Fact::Budget(BudgetEvent::RefusedBatch {
                servers, reserved, ..
            }) => {
                require!(
                    ledger.setup.enforced_limit().is_some(),
                    "a budget that is not enforced refused {servers:?}"
                );
                require!(
                    u64::from(*reserved) == limit,
                    "{servers:?} was refused at {reserved} of {limit}"
                );
                let is_holder = |server: &&Server| {
                    !servers.contains(&server.name()) && may_hold(ledger, **server)
                };
                let holders = Server::VARIANTS.iter().filter(is_holder).count() as u64;
                require!(
                    holders >= limit,
                    "{servers:?} was refused while {holders} of {limit} slots were in use"
                );
            }
            Fact::Status(status) => return self.check_status(ledger, status),
            Fact::DaemonDied => self.has_warned = false,
            _ => {}
        }
        Ok(())
    }

    fn check_status(&mut self, ledger: &Ledger, status: &Status) -> Verdict {
        for &server in Server::VARIANTS {
            let is_seated = |(client, _): &(_, _)| ledger.client(*client).opening.server == server;
            if status.budget.reserved.contains(&server.name()) {
                require!(
                    may_hold(ledger, server),
                    "{server} holds a slot, and has neither a process nor a client"
                );
            } else {
                require!(
                    !must_hold(ledger, server) && !status.seats.iter().any(is_seated),
                    "{server} is running, and holds no slot"
                );
            }
        }
        let (reserved, limit) = (
            status.budget.reserved.len() as u64,
            ledger.setup.get(Setting::Budget),
        );
        require!(
            ledger
                .setup
                .enforced_limit()
                .is_none_or(|limit| reserved <= limit),
            "{reserved} slots are reserved, past the limit of {limit}"
        );
        self.has_warned &= reserved * 8 >= limit * 3;
        require!(
            limit == 0 || reserved * 4 < limit * 3 || self.has_warned,
            "{reserved} of {limit} slots are reserved, and no warning came"
        );
        Ok(())
    }
}
