//! An update reaches every client that is subscribed, and none that never was.

use std::collections::BTreeSet;

use super::{Ledger, Progress, Verdict};
use crate::action::Client;
use crate::fact::{Fact, Milestone};
use crate::session::Kind;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// Who got the update that every server sends at the end.
    updated: BTreeSet<Client>,
}

/// The client's last request about the subscription, and how that ended.
fn last_word(ledger: &Ledger, client: Client) -> Option<(Kind, Progress)> {
    let mut requests = ledger
        .client(client)
        .requests
        .iter()
        .map(|request| (request.kind, request.progress));
    requests.rfind(|(kind, _)| matches!(kind, Kind::Subscribe | Kind::Unsubscribe))
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Received(client, line) if line.method == "notifications/resources/updated" => {
                let requests = &ledger.client(client).requests;
                require!(
                    requests
                        .iter()
                        .any(|request| matches!(request.kind, Kind::Subscribe | Kind::Listen)),
                    "c{client} got an update, and never subscribed"
                );
                if ledger.milestone == Some(Milestone::Reconnected) {
                    let has_unsubscribed = !line.is_on_stream
                        && last_word(ledger, client)
                            == Some((Kind::Unsubscribe, Progress::Succeeded));
                    require!(
                        !has_unsubscribed,
                        "at rest, c{client} got an update after it unsubscribed"
                    );
                    self.updated.insert(client);
                }
            }
            Fact::Reached(Milestone::Served) if !ledger.may_refuse() => {
                for &client in &ledger.listening {
                    let is_subscribed = last_word(ledger, client)
                        == Some((Kind::Subscribe, Progress::Succeeded))
                        || ledger.client(client).requests.iter().any(|request| {
                            (request.kind, request.progress) == (Kind::Listen, Progress::Open)
                        });
                    require!(
                        !is_subscribed || self.updated.contains(&client),
                        "c{client} is subscribed, and got no update"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}
