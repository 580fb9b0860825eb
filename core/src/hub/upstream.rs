//! One entry's side of the hub: carries out what the pool and the entry's router decide.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::output::Output;
use super::{Command, EntryEvent, EntryEventKind, Hub, Log, LogSource, RestartResult, Sleeper};
use crate::pool::{self, CloseReason, EntryInfo, Notice, Status};
use crate::router::{self, ListKind, Router};
use crate::secrets::Secrets;
use crate::{
    AcquireError, CallError, Cause, ClientId, EntryId, Failure, KeyId, Phase, SpawnId, Time,
    Transport,
};

#[derive(Clone, Hash)]
pub(super) struct Upstream {
    pub(super) info: EntryInfo,
    pub(super) key: KeyId,
    /// The key apart from its roots. Entries of one family answer `initialize` alike.
    pub(super) family: KeyId,
    pub(super) router: Router,
    /// The router's deadline, as the hub's index has it.
    pub(super) deadline: Option<Time>,
    /// The spawn that has not been closed.
    pub(super) spawn: Option<SpawnId>,
    pub(super) pid: Option<u32>,
    /// The one client that may call it, once it has stopped being shared.
    pub(super) owner: Option<ClientId>,
    /// How many of its clients insist on sharing.
    pub(super) insisting: usize,
    pub(super) spawned_at: Time,
    has_been_up: bool,
    /// Why the current spawn was reported lost.
    cause: Option<Cause>,
    failure: Option<Arc<Failure>>,
    output: Output,
}

impl Hub {
    pub(super) fn upstream(&mut self, entry: EntryId) -> &mut Upstream {
        self.upstreams
            .get_mut(&entry)
            .expect("an entry is known from its first spawn until it is removed")
    }

    pub(super) fn obey_pool(&mut self, command: pool::Command, out: &mut Vec<Command>) {
        match command {
            pool::Command::Spawn { entry, spawn, key } => self.spawn(entry, spawn, key, out),
            pool::Command::Close {
                entry,
                spawn,
                reason,
            } => self.close_spawn(entry, spawn, reason, out),
            pool::Command::BornParked(entry, lease, key) => self.inherit(entry, lease, key, out),
            pool::Command::Kill(spawn) => out.push(Command::Kill(spawn)),
            pool::Command::Rekeyed(entry, key) => self.rekey(entry, key, out),
            pool::Command::Removed(entry) => {
                let upstream = self
                    .upstreams
                    .remove(&entry)
                    .expect("an entry is removed once");
                self.deadlines
                    .shift(Sleeper::Router(entry), upstream.deadline, None);
                self.keys.release(upstream.key);
                self.keys.release(upstream.family);
            }
            pool::Command::Granted(lease, entry) => self.granted(lease, entry, out),
            pool::Command::Refused(lease, refusal) => self.refused(lease, refusal, out),
            pool::Command::Detached(lease) => self.detached(lease, out),
            pool::Command::Emit(notice) => self.announce(notice, out),
            pool::Command::RestartBegan(ticket, entries) => {
                self.restarts.insert(ticket, (entries, Vec::new()));
            }
            pool::Command::RestartSkipped(ticket, skip) => {
                out.push(Command::Restarted(ticket, RestartResult::skipped(skip)))
            }
            pool::Command::Restarted {
                ticket,
                entry,
                took,
            } => self.gather_restart(ticket, &entry, took, out),
            pool::Command::Drained(ticket, report) => out.push(Command::Drained(ticket, report)),
        }
    }

    pub(super) fn obey_router(
        &mut self,
        entry: EntryId,
        spawn: Option<SpawnId>,
        command: router::Command,
        out: &mut Vec<Command>,
    ) {
        match command {
            router::Command::Send(frame) => {
                out.extend(spawn.map(|spawn| Command::ToServer(spawn, frame)))
            }
            router::Command::Deliver(client, delivery) => self.deliver(client, delivery, out),
            router::Command::Returned(client, messages) => self.hold_again(client, messages),
            router::Command::Cancelled(client, id) => self.conclude(client, id, None, out),
            router::Command::Connected => {
                let upstream = self.upstream(entry);
                upstream.has_been_up = true;
                let family = upstream.family;
                self.forget_failure(family);
                self.learn_from_success(entry, out);
                self.for_pool
                    .extend(spawn.map(|spawn| pool::Event::Status(spawn, Status::Connected)));
            }
            router::Command::Broken(cause) => spawn
                .into_iter()
                .for_each(|spawn| self.lose(spawn, cause.clone())),
            router::Command::Parkable => self.for_pool.push_back(pool::Event::Park(entry)),
            router::Command::Demand => self.for_pool.push_back(pool::Event::Demand(entry)),
            router::Command::Asked => {
                let name = self.upstream(entry).info.name.clone();
                if self.options.askers.insert(name) {
                    out.push(Command::Askers(self.options.askers.clone()));
                    let text = "it sent a sampling or elicitation request, so each session now gets a process of its own";
                    self.log(entry, LogSource::Pool, text.into(), out);
                }
            }
            router::Command::ListChanged(kind) => {
                let kind = match kind {
                    ListKind::Tools => EntryEventKind::ToolsChanged,
                    ListKind::Prompts => EntryEventKind::PromptsChanged,
                    ListKind::Resources | ListKind::Templates => EntryEventKind::ResourcesChanged,
                };
                out.push(Command::Entry(EntryEvent::new(
                    &self.upstream(entry).info,
                    kind,
                )));
            }
            router::Command::InterestsChanged(client) => self.remember(client, out),
            router::Command::SubscriptionChanged(client, uri) => {
                self.remember_subscription(client, &uri, out)
            }
            router::Command::Unrouted(text) => {
                let text = self.upstream(entry).output.excerpt(&text);
                self.log(entry, LogSource::Unrouted, text, out);
            }
        }
    }

    fn spawn(&mut self, info: EntryInfo, spawn: SpawnId, key: KeyId, out: &mut Vec<Command>) {
        let entry = info.id;
        if !self.upstreams.contains_key(&entry) {
            let upstream = self.new_upstream(info, key);
            self.upstreams.insert(entry, upstream);
        }
        self.spawns.insert(spawn, entry);
        let now = self.now;
        let upstream = self.upstream(entry);
        (upstream.spawn, upstream.spawned_at, upstream.cause) = (Some(spawn), now, None);
        upstream.output.clear();
        // Not the pool's key: the roots of an entry that is no longer shared may have changed.
        let key = upstream.key;
        out.push(Command::Spawn(spawn, self.keys.get(key).clone()));
    }

    pub(super) fn new_upstream(&mut self, info: EntryInfo, id: KeyId) -> Upstream {
        let key = self.keys.get(id).clone();
        let options = router::Options {
            discover: self.options.discover,
            park_after: (self.options.park && key.launch.transport == Transport::Stdio)
                .then_some(self.options.pool.drain_delay),
            max_list_bytes: self.options.max_message_bytes,
            ask_prefix: smol_str::format_smolstr!("mcpool-{:x}-{}", self.options.nonce, info.id.0),
        };
        Upstream {
            info,
            key: self.keys.hold(id),
            family: self.keys.intern(key.family()),
            output: Output::new(Secrets::of(&key.launch, &self.options.host_env)),
            router: Router::new(key, options),
            deadline: None,
            spawn: None,
            pid: None,
            owner: None,
            insisting: 0,
            spawned_at: self.now,
            has_been_up: false,
            cause: None,
            failure: None,
        }
    }

    pub(super) fn rekey(&mut self, entry: EntryId, key: KeyId, out: &mut Vec<Command>) {
        self.keys.hold(key);
        let old = core::mem::replace(&mut self.upstream(entry).key, key);
        self.keys.release(old);
        self.route(entry, router::Event::Rekey(self.keys.get(key).clone()), out);
    }

    /// The entry of a spawn that has not been closed. A late result touches nothing else.
    fn open_entry(&self, spawn: SpawnId) -> Option<EntryId> {
        self.spawns
            .get(&spawn)
            .copied()
            .filter(|entry| self.upstreams[entry].spawn == Some(spawn))
    }

    pub(super) fn route_spawn(
        &mut self,
        spawn: SpawnId,
        event: router::Event,
        out: &mut Vec<Command>,
    ) {
        if let Some(entry) = self.open_entry(spawn) {
            self.route(entry, event, out);
        }
    }

    pub(super) fn spawned(&mut self, spawn: SpawnId, pid: Option<u32>, out: &mut Vec<Command>) {
        if let Some(entry) = self.open_entry(spawn) {
            self.upstream(entry).pid = pid;
            self.log(
                entry,
                LogSource::Pool,
                pid.map_or("connected".into(), |pid| {
                    format!("started as process {pid}")
                }),
                out,
            );
            self.route(entry, router::Event::Opened, out);
        }
    }

    pub(super) fn lose(&mut self, spawn: SpawnId, cause: Cause) {
        if let Some(entry) = self.open_entry(spawn) {
            self.upstream(entry).cause.get_or_insert(cause);
            self.for_pool
                .push_back(pool::Event::Status(spawn, Status::Lost));
        }
    }

    pub(super) fn take_stderr(&mut self, spawn: SpawnId, bytes: &[u8], out: &mut Vec<Command>) {
        if let Some(&entry) = self.spawns.get(&spawn) {
            let text = self.upstream(entry).output.take_stderr(bytes);
            self.log(entry, LogSource::Stderr, text, out);
        }
    }

    pub(super) fn forget_spawn(&mut self, spawn: SpawnId, out: &mut Vec<Command>) {
        if let Some(entry) = self.spawns.remove(&spawn) {
            let upstream = self.upstream(entry);
            upstream.pid = None;
            let text = upstream.output.end_stderr();
            self.log(entry, LogSource::Stderr, text, out);
        }
    }

    fn close_spawn(
        &mut self,
        entry: EntryId,
        spawn: SpawnId,
        reason: CloseReason,
        out: &mut Vec<Command>,
    ) {
        let now = self.now;
        let upstream = self.upstream(entry);
        let cause = match reason {
            CloseReason::Lost => upstream
                .cause
                .take()
                .unwrap_or(Cause::Transport("the connection ended".into())),
            CloseReason::TimedOut => Cause::TimedOut,
            CloseReason::Unused => Cause::Unused,
            CloseReason::Parked => Cause::Parked,
            CloseReason::Restart => Cause::Restarted,
            CloseReason::Disabled => Cause::Disabled,
            CloseReason::Drain => Cause::Draining,
        };
        let is_failure = matches!(reason, CloseReason::Lost | CloseReason::TimedOut);
        let failure = Arc::new(Failure {
            server: upstream.info.name.clone(),
            entry_index: upstream.info.index,
            generation: upstream.info.generation,
            phase: upstream.router.phase(),
            waited: now.since(upstream.spawned_at),
            cause: upstream.output.redact_cause(cause),
            stderr: if is_failure {
                upstream.output.stderr_tail()
            } else {
                String::new()
            },
        });
        (upstream.spawn, upstream.failure) = (None, Some(failure.clone()));
        let (family, is_first) = (upstream.family, !upstream.has_been_up);
        if is_failure && is_first {
            self.learn_from_failure(entry, &failure);
            self.record_failure(family, failure.clone());
        }
        let verb = if failure.phase == Phase::Running {
            "stopped"
        } else {
            "did not start"
        };
        self.log(
            entry,
            LogSource::Pool,
            format!("{verb}: {}", failure.cause),
            out,
        );
        self.lose_state(entry, out);
        let event = match reason {
            CloseReason::Parked => router::Event::Parked,
            _ => router::Event::Closed(CallError::Interrupted(failure)),
        };
        self.route(entry, event, out);
        out.push(Command::Close(spawn));
    }

    /// Why an entry cannot serve.
    pub(super) fn why_lost(&self, entry: EntryId) -> AcquireError {
        let upstream = &self.upstreams[&entry];
        match upstream.failure.clone() {
            _ if self.pool.is_draining() => AcquireError::Draining,
            Some(failure) if !matches!(failure.cause, Cause::Disabled | Cause::Parked) => {
                AcquireError::Start(failure)
            }
            _ => AcquireError::Disabled(upstream.info.name.clone()),
        }
    }

    fn announce(&mut self, notice: Notice, out: &mut Vec<Command>) {
        // An entry that began parked has had no connection to fail.
        let last_failure = |info: &EntryInfo| self.upstreams[&info.id].failure.as_ref();
        let (kind, info) = match notice {
            Notice::Budget(event) => return out.push(Command::Budget(event)),
            Notice::Disconnected(info) => (
                EntryEventKind::Disconnected {
                    reason: last_failure(&info)
                        .map_or(Cause::Parked, |failure| failure.cause.clone()),
                },
                info,
            ),
            Notice::Reconnected(info) => (EntryEventKind::Reconnected, info),
            Notice::Failed(info) => (
                EntryEventKind::Failed {
                    last_error: last_failure(&info)
                        .map_or_else(|| Cause::Parked.to_string(), ToString::to_string),
                },
                info,
            ),
        };
        out.push(Command::Entry(EntryEvent::new(&info, kind)));
        let entry = info.id;
        self.upstream(entry).info = info;
    }

    fn log(&self, entry: EntryId, source: LogSource, text: String, out: &mut Vec<Command>) {
        if !text.is_empty() {
            let info = &self.upstreams[&entry].info;
            out.push(Command::Log(Log {
                server: info.name.clone(),
                entry_index: info.index,
                source,
                text,
            }));
        }
    }
}
