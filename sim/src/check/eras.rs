//! A process is spoken to in one era only, so a probe cannot spoil it for a handshake.

use super::{Ledger, Verdict};
use crate::fact::Fact;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker;

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        if let Fact::ToServer(process, line) = *fact
            && matches!(
                line.method,
                "initialize" | "server/discover" | "tools/call" | "tools/list"
            )
        {
            let era = ledger.process(process).is_stateless;
            require!(
                era.is_none_or(|era| era == line.is_stateless),
                "p{process} was spoken to in both eras: {}",
                line.text
            );
        }
        Ok(())
    }
}
