//! A closed session or a released client gains nothing.

use super::{Ledger, Verdict};
use crate::fact::{Fact, Input};

#[derive(Clone, Default, Hash)]
pub(super) struct Checker;

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        let is_open =
            |client| ledger.client(client).is_at_hub && ledger.listening.contains(&client);
        match *fact {
            Fact::Ready(client) => {
                require!(
                    is_open(client),
                    "c{client} got a connection after it was closed"
                );
            }
            Fact::ToClient(client) => {
                require!(
                    is_open(client),
                    "c{client} got a message after it was closed"
                );
            }
            Fact::ToServer(process, line) if line.method == "tools/call" => {
                if let Some(tag) = line.tag {
                    let is_closing = ledger.input
                        == Input::CloseSession(ledger.client(tag.client).opening.session);
                    require!(
                        is_open(tag.client) || is_closing,
                        "{tag} was sent to p{process} after its client was closed"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}
