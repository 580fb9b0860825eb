//! A client sees and calls the tools of its own filter, and is never left with a stale list.

use std::collections::BTreeMap;

use super::{Ledger, Verdict};
use crate::action::{Client, Process, View};
use crate::fact::{Fact, Milestone};
use crate::line::{Line, Tag};
use crate::session::Kind;
use crate::setup::Switch;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    versions: BTreeMap<Process, u64>,
    /// The list that each client was given, unless it has had a reason to doubt it since.
    believed: BTreeMap<Client, (Process, u64)>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::ToolsChanged(process, version) => _ = self.versions.insert(process, version),
            Fact::FilterChanged(client, _)
            | Fact::Left(client)
            | Fact::Sent(Tag { client, .. }, Kind::Initialize, _) => {
                _ = self.believed.remove(&client)
            }
            Fact::Cancelled(tag) if ledger.request(tag).kind == Kind::List => {
                _ = self.believed.remove(&tag.client)
            }
            Fact::ToServer(
                _,
                &Line {
                    names_write: true,
                    tag: Some(tag),
                    ..
                },
            ) => {
                let view = ledger.client(tag.client).opening.view;
                require!(
                    view == View::AllTools,
                    "{tag} reached the server, though its filter is {view}"
                );
            }
            Fact::Received(client, line) if line.method == "notifications/tools/list_changed" => {
                self.believed.remove(&client);
            }
            Fact::Received(client, line) => {
                let kind = line
                    .answers()
                    .map(|request| ledger.request(Tag { client, request }).kind);
                if kind == Some(Kind::List) {
                    return self.check_list(ledger, client, line);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_list(&mut self, ledger: &Ledger, client: Client, line: &Line) -> Verdict {
        let believed = self.believed.remove(&client);
        if line.code.is_some() {
            return Ok(());
        }
        let view = ledger.client(client).opening.view;
        let shown = (line.names_read, line.names_write, line.edition.is_some());
        require!(
            shown == (true, view == View::AllTools, view != View::OnlyRead),
            "c{client} has the filter {view}, and got {}",
            line.text
        );
        require!(
            !line.text.contains("nextCursor"),
            "c{client} was left to ask for another page"
        );
        let Some(edition @ (process, version)) = line.edition else {
            return Ok(());
        };
        // A client that has opened anew since it asked lists again.
        let later = &ledger.client(client).requests[line.answers().unwrap_or(0)..];
        if later.iter().all(|request| request.kind != Kind::Initialize) {
            self.believed.insert(client, edition);
        }
        if ledger.milestone == Some(Milestone::Reconnected) {
            let is_open = ledger
                .present()
                .any(|record| record.process == process && !record.is_closed);
            let is_current =
                is_open && version == self.versions.get(&process).copied().unwrap_or(0);
            require!(
                is_current,
                "at rest, c{client} got the stale list p{process}v{version}"
            );
            // In the stateless era only a client that listens for changes hears of them.
            let was_told = ledger.process(process).is_stateless == Some(true)
                || believed.is_none_or(|believed| believed == edition);
            require!(
                was_told || ledger.setup.has(Switch::SilentLists),
                "c{client} was not told that its tools changed"
            );
        }
        Ok(())
    }
}
