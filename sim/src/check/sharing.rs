//! A client uses only a process with its own name, config and roots, and a private one alone.

use super::{Ledger, Verdict};
use crate::action::{Client, Config, Process, Root, Scope};
use crate::fact::Fact;
use crate::line::Line;
use crate::setup::Switch;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    processes: Vec<Use>,
}

#[derive(Clone, Hash)]
struct Use {
    process: Process,
    /// The roots that it was given, unless it has been told of a change since.
    root: Option<Root>,
    first_caller: Option<Client>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Spawn(process, ..) => {
                self.processes.push(Use {
                    process,
                    root: None,
                    first_caller: None,
                });
            }
            Fact::Close(process) => self.processes.retain(|used| used.process != process),
            Fact::DaemonDied => self.processes.clear(),
            Fact::ToServer(process, line) => {
                let used = self
                    .processes
                    .iter_mut()
                    .find(|used| used.process == process);
                return used.map_or(Ok(()), |used| used.check(ledger, line));
            }
            Fact::Status(status) => {
                for &(client, index) in &status.seats {
                    let server = ledger.client(client).opening.server;
                    let entry = status
                        .entries()
                        .find(|(name, entry)| (*name, entry.entry_index) == (server, index));
                    if let Some(process) = entry.and_then(|(_, entry)| entry.pid) {
                        check_config(ledger, client, process)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn check_config(ledger: &Ledger, client: Client, process: Process) -> Verdict {
    let (wanted, given) = (ledger.client(client).opening, ledger.process(process));
    require!(
        (wanted.server, wanted.config) == (given.server, given.config),
        "c{client} wants {} {}, and uses p{process}, which is {} {}",
        wanted.server,
        wanted.config,
        given.server,
        given.config
    );
    Ok(())
}

impl Use {
    fn check(&mut self, ledger: &Ledger, line: &Line) -> Verdict {
        let process = self.process;
        match (line.method, line.tag) {
            ("notifications/roots/list_changed", _) => self.root = None,
            ("", _) => self.root = line.root.or(self.root),
            ("tools/call", Some(tag)) => {
                check_config(ledger, tag.client, process)?;
                let opening = ledger.client(tag.client).opening;
                let has_its_roots = self.root.is_none()
                    || self.root == opening.roots
                    || ledger.request(tag).saw_both_roots;
                require!(
                    has_its_roots,
                    "{tag} was sent to p{process}, which has other roots"
                );
                let first = *self.first_caller.get_or_insert(tag.client);
                let is_private = |client| {
                    let opening = ledger.client(client).opening;
                    opening.scope == Scope::Private
                        || opening.config == Config::Http
                        || ledger.setup.has(Switch::KillSwitch)
                };
                require!(
                    first == tag.client || !(is_private(first) || is_private(tag.client)),
                    "c{first} and c{} both called p{process}, which one may not share",
                    tag.client
                );
            }
            _ => {}
        }
        Ok(())
    }
}
