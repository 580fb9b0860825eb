//! What the hub tells its host: events, restart results and snapshots.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Command, Hub};
use crate::message::Text;
use crate::pool::{Budget, DisabledReason, EntryInfo, Skip, Snapshot};
use crate::router::{ListKind, Listing};
use crate::{ClientId, ConnectionId, Era, Launch, Name, SessionId, Ticket};

/// Something that happened to an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EntryEvent {
    /// The server's name.
    pub server_name: Name,
    /// The entry's index.
    pub entry_index: u32,
    /// Counts the entry's reconnects and restarts.
    pub generation: u32,
    /// What happened.
    #[serde(flatten)]
    pub kind: EntryEventKind,
}

/// What can happen to an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(
    tag = "kind",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum EntryEventKind {
    /// The server's tools are different.
    ToolsChanged,
    /// Its prompts are different.
    PromptsChanged,
    /// Its resources are different.
    ResourcesChanged,
    /// The connection ended, or is being restarted.
    Disconnected {
        /// Why.
        reason: crate::Cause,
    },
    /// It is back.
    Reconnected,
    /// It will not be back. Its leases are detached after this event.
    Failed {
        /// The last transport error.
        last_error: String,
    },
}

impl EntryEvent {
    pub(super) fn new(info: &EntryInfo, kind: EntryEventKind) -> Self {
        Self {
            server_name: info.name.clone(),
            entry_index: info.index,
            generation: info.generation,
            kind,
        }
    }
}

/// What a restart did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum RestartResult {
    /// It touched several entries.
    Several {
        /// Each one's outcome, by index.
        entries: Vec<EntryRestart>,
    },
    /// It touched one entry, or none.
    One(RestartOutcome),
}

/// One of several entries' restart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryRestart {
    /// The entry's index.
    pub entry_index: u32,
    /// What happened to it.
    #[serde(flatten)]
    pub outcome: RestartOutcome,
}

/// Whether a server restarted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestartOutcome {
    /// Whether it is up again.
    pub restarted: bool,
    /// How long that took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// Whether no attempt was made.
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    pub skipped: bool,
    /// The error; or, if skipped, `budget_would_exceed`, `disabled`, `not_running`, `draining`
    /// or `untrusted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl RestartResult {
    /// Whether everything that was asked for is up again.
    pub fn restarted(&self) -> bool {
        match self {
            Self::One(outcome) => outcome.restarted,
            Self::Several { entries } => entries.iter().all(|entry| entry.outcome.restarted),
        }
    }

    /// The result of a restart that made no attempt.
    pub fn skipped(skip: Skip) -> Self {
        let reason = match skip {
            Skip::BudgetWouldExceed => "budget_would_exceed",
            Skip::Disabled => "disabled",
            Skip::NotRunning => "not_running",
            Skip::Draining => "draining",
            Skip::Untrusted => "untrusted",
        };
        Self::One(RestartOutcome {
            skipped: true,
            reason: Some(reason.into()),
            ..RestartOutcome::default()
        })
    }
}

/// The connection that serves a client.
#[derive(Clone, Debug)]
pub struct Connection {
    /// Its entry.
    pub entry: EntryInfo,
    /// The era that it is spoken to in.
    pub era: Era,
    /// The server's result for `initialize` or `server/discover`, as JSON, unless it is reconnecting.
    pub greeting: Option<Text>,
    /// The server's process id, while it has one.
    pub pid: Option<u32>,
}

impl Hub {
    pub(super) fn gather_restart(
        &mut self,
        ticket: Ticket,
        entry: &EntryInfo,
        took: Option<Duration>,
        out: &mut Vec<Command>,
    ) {
        let outcome = RestartOutcome {
            restarted: took.is_some(),
            duration_ms: took.map(|took| u64::try_from(took.as_millis()).unwrap_or(u64::MAX)),
            skipped: false,
            reason: took.is_none().then(|| self.why_lost(entry.id).to_string()),
        };
        let Some((expected, entries)) = self.restarts.get_mut(&ticket) else {
            return;
        };
        entries.push(EntryRestart {
            entry_index: entry.index,
            outcome,
        });
        if entries.len() == *expected
            && let Some((_, mut entries)) = self.restarts.remove(&ticket)
        {
            entries.sort_by_key(|entry| entry.entry_index);
            let result = match <[_; 1]>::try_from(entries) {
                Ok([only]) => RestartResult::One(only.outcome),
                Err(entries) => RestartResult::Several { entries },
            };
            out.push(Command::Restarted(ticket, result));
        }
    }

    /// Everything in the pool, now.
    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.plain_snapshot();
        for (name, server) in &mut snapshot.by_name {
            let mut keys = self.pool.entries_of(name).map(|id| self.upstreams[&id].key);
            let Some(first) = keys.next() else { continue };
            for other in keys.filter(|other| *other != first) {
                let differences = self.keys.get(other).differences(self.keys.get(first));
                server.differ_in.extend(differences.map(Into::into));
            }
        }
        snapshot
    }

    /// The same without `differ_in`, for which whole environments are compared.
    pub fn plain_snapshot(&self) -> Snapshot {
        let mut snapshot = self.pool.snapshot();
        for (name, server) in &mut snapshot.by_name {
            for (id, summary) in self.pool.entries_of(name).zip(&mut server.entry_summary) {
                let upstream = &self.upstreams[&id];
                (summary.pid, summary.calls) = (upstream.pid, upstream.router.call_count());
            }
        }
        for (name, _) in self
            .catalog
            .iter()
            .flatten()
            .filter(|(_, key)| key.is_none())
        {
            let server = snapshot.by_name.entry(name.clone()).or_default();
            if server.entry_count == 0 {
                (server.disabled_reason, server.error_kind) = (Some(DisabledReason::Config), None);
            }
        }
        snapshot
    }

    /// The pool's latest events, as text that [`Record::parse`](crate::pool::record::Record::parse)
    /// reads. It holds server names and numbers, and no secret or message.
    pub fn trace(&self) -> String {
        self.recorder.record(&self.pool).to_string()
    }

    /// The budget, now.
    pub fn budget(&self) -> Budget {
        self.pool.budget()
    }

    /// Whether there is no client, entry or failed start left to keep track of.
    pub fn is_idle(&self) -> bool {
        self.keys.is_empty()
    }

    /// Whether a drain has begun.
    pub fn is_draining(&self) -> bool {
        self.pool.is_draining()
    }

    /// The session's open clients that are hosted.
    pub fn hosted_clients_of(&self, session: SessionId) -> Vec<ClientId> {
        let clients = self.sessions.get(&session).into_iter().flatten().copied();
        clients
            .filter(|client| self.clients[client].relay.is_none())
            .collect()
    }

    /// Whether the client is still open, and was opened for this config.
    pub fn serves(&self, client: ClientId, launch: &Launch, is_private: bool) -> bool {
        self.clients.get(&client).is_some_and(|client| {
            client.sharing.private == is_private && *self.keys.get(client.key).launch == *launch
        })
    }

    /// The connection that serves the client.
    pub fn connection(&self, client: ClientId) -> Option<Connection> {
        let upstream = &self.upstreams[&self.clients.get(&client)?.latest_entry()?];
        Some(Connection {
            entry: upstream.info.clone(),
            era: self.keys.get(upstream.key).profile.era,
            greeting: upstream.router.greeting().cloned(),
            pid: upstream.pid,
        })
    }

    /// The index of the entry that serves the client.
    pub fn entry_index(&self, client: ClientId) -> Option<u32> {
        Some(
            self.upstreams[&self.clients.get(&client)?.latest_entry()?]
                .info
                .index,
        )
    }

    /// The id of the connection that serves the client.
    pub fn connection_id(&self, client: ClientId) -> Option<ConnectionId> {
        let entry = self.clients.get(&client)?.latest_entry()?;
        let upstream = &self.upstreams[&entry];
        Some(match self.pool.is_pooled(entry) {
            true => ConnectionId::pooled(&upstream.info.name, self.keys.fingerprint(upstream.key)),
            false => ConnectionId::unpooled(&upstream.info.name, entry.0),
        })
    }

    /// One of the unfiltered lists of the client's server, as it was last fetched.
    pub fn listing(&self, client: ClientId, kind: ListKind) -> Option<&Arc<Listing>> {
        self.upstreams[&self.clients.get(&client)?.latest_entry()?]
            .router
            .listing(kind)
    }
}
