//! The snapshot is true: its processes, sessions, states and counts.

use mcpool_core::pool::{ConnectionStatus, EntryState};

use super::{Ledger, Verdict};
use crate::action::{Config, Server};
use crate::fact::{Fact, Status};

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// The entries of the last snapshot, and whether each was on its way out.
    shown: Vec<(Server, u32, bool)>,
    next_index: [u32; Server::COUNT],
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Status(status) => {
                check_processes(ledger, status)?;
                check_refs(ledger, status)?;
                return self.check_history(status);
            }
            Fact::DaemonDied => *self = Self::default(),
            _ => {}
        }
        Ok(())
    }

    fn check_history(&mut self, status: &Status) -> Verdict {
        let is_closing = |status| status == ConnectionStatus::Disconnected;
        for (server, entry) in status.entries() {
            let index = entry.entry_index;
            if let Some((.., was_closing)) = self
                .shown
                .iter()
                .find(|shown| (shown.0, shown.1) == (server, index))
            {
                require!(
                    !was_closing || is_closing(entry.status),
                    "entry {index} of {server} was closing, and came back"
                );
            } else {
                require!(
                    index >= self.next_index[server as usize],
                    "index {index} of {server} was used again"
                );
                self.next_index[server as usize] = index + 1;
            }
        }
        self.shown.clear();
        self.shown.extend(
            status
                .entries()
                .map(|(server, entry)| (server, entry.entry_index, is_closing(entry.status))),
        );
        Ok(())
    }
}

fn check_processes(ledger: &Ledger, status: &Status) -> Verdict {
    let snapshot = &status.snapshot;
    let (shown, running) = (
        snapshot.subprocess_count,
        ledger
            .present()
            .filter(|record| record.config != Config::Http)
            .count(),
    );
    require!(
        shown == running,
        "it shows {shown} subprocesses, and there are {running}"
    );
    require!(
        snapshot.total == status.entries().count(),
        "its total is not the number of its entries"
    );
    require!(
        snapshot.total >= ledger.present().count(),
        "there are more processes than entries"
    );
    for record in ledger.present().filter(|record| record.has_opened) {
        let is_shown = status
            .entries()
            .any(|(server, entry)| (server, entry.pid) == (record.server, Some(record.process)));
        require!(is_shown, "p{} is missing", record.process);
    }
    for (server, entry) in status.entries() {
        let index = entry.entry_index;
        let record = ledger
            .present()
            .find(|record| Some(record.process) == entry.pid);
        require!(
            record.is_some() == entry.pid.is_some(),
            "entry {index} of {server} shows a process that is gone"
        );
        let is_open = record.is_some_and(|record| !record.is_closed);
        require!(
            is_open
                || entry.status != ConnectionStatus::Connected
                || entry.state == EntryState::Parked,
            "entry {index} of {server} is shown as connected, and is not"
        );
    }
    for (name, summary) in &snapshot.by_name {
        let best = summary
            .entry_summary
            .iter()
            .map(|entry| entry.status)
            .max()
            .unwrap_or_default();
        require!(
            (summary.status, summary.entry_count) == (best, summary.entry_summary.len()),
            "the summary of {name} is not that of its entries"
        );
    }
    Ok(())
}

fn check_refs(ledger: &Ledger, status: &Status) -> Verdict {
    for (server, entry) in status.entries() {
        let index = entry.entry_index;
        let mut sessions = [0u64; 4];
        for (client, _) in status.seats.iter().filter(|(_, seat)| *seat == index) {
            let record = ledger.client(*client);
            let session = usize::from(record.opening.session);
            sessions[session / 64] |=
                u64::from(record.is_at_hub && record.opening.server == server) << (session % 64);
        }
        let (shown, seated) = (
            entry.refs,
            sessions.iter().map(|bits| bits.count_ones() as usize).sum(),
        );
        // A client that moves holds its old entry too, for a while.
        let is_true = shown == seated || shown > seated && !ledger.is_settled(server);
        require!(
            is_true,
            "entry {index} of {server} shows {shown} sessions, and has {seated}"
        );
    }
    Ok(())
}
