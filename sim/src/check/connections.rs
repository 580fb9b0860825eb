//! One live connection for a key, and each spawn closed once, as soon as it is lost.

use mcpool_core::pool::ConnectionStatus;
use mcpool_core::{Era, Profile, Roots};

use super::{Ledger, Verdict};
use crate::action::{Config, Process, Scope, Server};
use crate::fact::{Fact, Input};
use crate::setup::Switch;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// The spawns that could be shared and are not closed, with the rest of their keys.
    live: Vec<(Process, (Server, Config, Profile, bool))>,
    /// By server: how many entries may have been taken out of sharing.
    unshared: [usize; Server::COUNT],
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Input(Input::Open { client, .. }) => {
                let opening = ledger.client(client).opening;
                self.unshared[opening.server as usize] +=
                    usize::from(opening.scope == Scope::Private);
            }
            Fact::RootsChanged(client, _) => {
                self.unshared[ledger.client(client).opening.server as usize] += 1
            }
            Fact::Spawn(process, server, config, key) => {
                require!(!ledger.is_draining, "p{process} was started during a drain");
                require!(
                    !ledger.setup.has(Switch::Untrusted),
                    "p{process} was started in an untrusted workspace"
                );
                // A private client that has given up on one probe may cause another.
                let probes_again =
                    key.profile.era == Era::Stateless && self.unshared[server as usize] > 0;
                // Behind a shim, a late answer changes the roots too, and a lobby changes its key.
                let has_lobby = ledger.is_daemon() && key.profile.roots != Roots::Undeclared;
                if ledger.setup.has(Switch::KillSwitch)
                    || config == Config::Http
                    || ledger.asks[server as usize]
                    || has_lobby
                    || probes_again
                {
                    return Ok(());
                }
                let key = (server, config, key.profile.clone(), key.serial);
                let twins = self.live.iter().filter(|(_, other)| *other == key).count();
                require!(
                    twins <= self.unshared[server as usize],
                    "p{process} was started beside a live connection with its key"
                );
                self.live.push((process, key));
            }
            Fact::ToServer(process, _) => {
                let record = ledger.process(process);
                require!(
                    record.has_opened && !record.is_closed,
                    "a line was written to p{process}, which is not open"
                );
            }
            Fact::Close(process) => {
                require!(
                    !ledger.process(process).is_closed,
                    "p{process} was closed twice"
                );
                self.live.retain(|(other, _)| *other != process);
            }
            Fact::Kill(process) => {
                require!(
                    ledger.process(process).is_closed,
                    "p{process} was killed without being closed"
                );
            }
            Fact::Status(status) => {
                if let Input::Open { client, .. } = ledger.input
                    && !ledger.is_daemon()
                    && ledger.client(client).is_at_hub
                {
                    let wanted = ledger.client(client).opening.server;
                    let has_entry = status.entries().any(|(server, entry)| {
                        server == wanted && entry.status != ConnectionStatus::Disconnected
                    });
                    require!(has_entry, "c{client} waits for an entry that is closing");
                }
                for record in ledger.processes.iter().filter(|record| !record.is_closed) {
                    require!(
                        !record.is_lost,
                        "p{} was lost, and was not closed",
                        record.process
                    );
                    require!(
                        !ledger.is_draining,
                        "p{} was left open by a drain",
                        record.process
                    );
                }
            }
            Fact::DaemonDied => self.live.clear(),
            _ => {}
        }
        Ok(())
    }
}
