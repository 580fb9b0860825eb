//! The pool as people and dashboards see it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::entry::{Entry, Phase, Purpose};
use super::{BudgetMode, Pool};
use crate::{EntryId, Name, Transport};

/// Everything in the pool at one moment. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Snapshot {
    /// How many entries there are, closing ones included.
    pub total: usize,
    /// How many stdio servers are running.
    pub subprocess_count: usize,
    /// Each name that has an entry, or that is not running on purpose.
    pub by_name: BTreeMap<Name, ServerSummary>,
}

/// The entries of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServerSummary {
    /// The best status among the entries.
    pub status: ConnectionStatus,
    /// How many entries there are.
    pub entry_count: usize,
    /// The entries, by index.
    pub entry_summary: Vec<EntrySummary>,
    /// Why the server is not running, if that is on purpose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled_reason: Option<DisabledReason>,
    /// `budget_exhausted`, when the budget is the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<String>,
    /// Why the entries are apart: names of variables and settings, never values.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub differ_in: BTreeSet<String>,
}

/// One entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EntrySummary {
    /// Counts up from 0 for each name, and is never reused.
    pub entry_index: u32,
    /// How many sessions hold it.
    pub refs: usize,
    /// Whether it can take a call.
    pub status: ConnectionStatus,
    /// Where it is in its life.
    pub state: EntryState,
    /// Counts the reconnects and restarts that succeeded.
    pub generation: u32,
    /// Whether other sessions may join it.
    pub pooled: bool,
    /// The server's process id, while it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// How many calls it has been given.
    #[serde(default)]
    pub calls: u64,
}

/// Whether an entry can take a call, from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionStatus {
    /// It is closing, or is not there.
    #[default]
    Disconnected,
    /// It is starting, reconnecting or restarting.
    Connecting,
    /// It is up, or parked.
    Connected,
}

/// Where an entry is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EntryState {
    /// Its first start is under way.
    Spawning,
    /// It is up, and has sessions.
    Active,
    /// It is up, has no session, and will close.
    Draining,
    /// It has no process, and answers its sessions from memory until the first call.
    Parked,
    /// It was lost or restarted, and will be back.
    Reconnecting,
    /// Its processes are going.
    Closing,
}

/// Why a server is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DisabledReason {
    /// The config disables it.
    Config,
    /// The budget refused it.
    Budget,
}

/// The budget at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// What happens at the limit.
    pub mode: BudgetMode,
    /// How many names may run.
    pub limit: Option<u32>,
    /// The names that hold a slot.
    pub reserved: BTreeSet<Name>,
    /// The names whose last acquire was refused.
    pub refused: BTreeSet<Name>,
}

impl Pool {
    /// Everything in the pool, now.
    pub fn snapshot(&self) -> Snapshot {
        let mut by_name = BTreeMap::new();
        for (name, server) in self.names.iter() {
            if server.entries.is_empty() && !server.refused {
                continue;
            }
            let entries: Vec<_> = server
                .entries
                .iter()
                .map(|id| self.summarize(&self.entries[id]))
                .collect();
            let summary = ServerSummary {
                status: entries
                    .iter()
                    .map(|entry| entry.status)
                    .max()
                    .unwrap_or_default(),
                entry_count: entries.len(),
                entry_summary: entries,
                disabled_reason: server.refused.then_some(DisabledReason::Budget),
                error_kind: server.refused.then(|| "budget_exhausted".into()),
                differ_in: BTreeSet::new(),
            };
            by_name.insert(name.clone(), summary);
        }
        let running = self.by_spawn.values().map(|id| &self.entries[id]);
        Snapshot {
            total: self.entries.len(),
            subprocess_count: running
                .filter(|entry| entry.transport == Transport::Stdio)
                .count(),
            by_name,
        }
    }

    /// The budget, now.
    pub fn budget(&self) -> Budget {
        let names = |wanted: fn(&super::Server) -> bool| {
            let chosen = self.names.iter().filter(|(_, server)| wanted(server));
            let mut names = BTreeSet::new();
            names.extend(chosen.map(|(name, _)| name.clone()));
            names
        };
        Budget {
            mode: self.options.budget.mode,
            limit: self.options.budget.limit,
            reserved: names(|server| !server.entries.is_empty()),
            refused: names(|server| server.refused),
        }
    }

    /// The entries of `name`, in the order of its summary.
    pub(crate) fn entries_of(&self, name: &Name) -> impl Iterator<Item = EntryId> {
        self.names
            .get(name)
            .into_iter()
            .flat_map(|server| server.entries.iter().copied())
    }

    fn summarize(&self, entry: &Entry) -> EntrySummary {
        let (status, state) = match entry.phase {
            phase if phase.is_parked() => (ConnectionStatus::Connected, EntryState::Parked),
            Phase::Up { close_at: None, .. } => (ConnectionStatus::Connected, EntryState::Active),
            Phase::Up { .. } => (ConnectionStatus::Connected, EntryState::Draining),
            Phase::Stopping { next: None, .. } => {
                (ConnectionStatus::Disconnected, EntryState::Closing)
            }
            Phase::Starting {
                purpose: Purpose::First,
                ..
            } => (ConnectionStatus::Connecting, EntryState::Spawning),
            _ => (ConnectionStatus::Connecting, EntryState::Reconnecting),
        };
        let mut sessions: SmallVec<[_; 8]> = entry
            .held
            .iter()
            .map(|lease| self.leases[lease].session)
            .collect();
        sessions.sort_unstable();
        sessions.dedup();
        EntrySummary {
            entry_index: entry.info.index,
            refs: sessions.len(),
            status,
            state,
            generation: entry.info.generation,
            pooled: entry.pooled,
            pid: None,
            calls: 0,
        }
    }
}
