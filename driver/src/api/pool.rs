//! The pool: the one owner of the engine.

use std::fmt;
use std::sync::{Arc, Mutex};

use mcpool_core::hub::{self, Event, Log, LogSource};
use mcpool_core::{Key, Profile};

use super::builder::Settings;
use super::events::Subscribers;
use super::report::{Budget, BudgetEvent, DrainReport, EntryEvent, RestartResult, Snapshot};
use super::{Events, ServerConfig, Session, SessionOptions};
use crate::engine::{Engine, Report, WeakEngine};
use crate::{Runtime, lock};

/// The MCP servers of one workspace, shared among its sessions.
///
/// Dropping the last clone closes every server, even while sessions or leases are held. To wait
/// until they are gone, call [`drain_all`](Self::drain_all) first.
#[derive(Clone)]
pub struct Pool(Arc<Owner>);

struct Owner {
    engine: Engine,
    context: Arc<Context>,
    audience: Arc<Mutex<Audience>>,
}

/// What sessions and leases know of their pool. It does not keep the pool running.
pub(super) struct Context {
    pub(super) engine: WeakEngine,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) settings: Settings,
    pub(super) max_message_bytes: usize,
    /// That of a session with no options.
    pub(super) profile: Arc<Profile>,
}

#[derive(Default)]
struct Audience {
    entries: Subscribers<EntryEvent>,
    budget: Subscribers<BudgetEvent>,
}

impl Pool {
    pub(super) fn new(
        runtime: Arc<dyn Runtime>,
        options: hub::Options,
        transports: impl crate::engine::Connector,
        settings: Settings,
    ) -> Self {
        let audience = Arc::<Mutex<Audience>>::default();
        let (listeners, log_stderr) = (audience.clone(), settings.log_stderr);
        let observe = move |report| match report {
            Report::Entry(event) => lock(&listeners).entries.send(&event),
            Report::Budget(event) => {
                tracing::warn!(target: "mcpool", ?event, "the budget is nearly or fully used");
                lock(&listeners).budget.send(&event);
            }
            Report::Log(log) if log_stderr || log.source != LogSource::Stderr => write_log(&log),
            _ => {}
        };
        let engine = Engine::new(runtime.clone(), options, transports, observe);
        let context = Arc::new(Context {
            engine: engine.downgrade(),
            runtime,
            max_message_bytes: engine.max_message_bytes(),
            profile: Arc::new(SessionOptions::new().profile(&settings)),
            settings,
        });
        Self(Arc::new(Owner {
            engine,
            context,
            audience,
        }))
    }

    /// Opens a session, with the workspace's roots and no handlers.
    pub fn session(&self) -> Session {
        self.session_with(SessionOptions::new())
    }

    /// Opens a session with roots or handlers of its own.
    pub fn session_with(&self, options: SessionOptions) -> Session {
        let id = self.0.engine.with(|state| state.open_session());
        Session::new(self.0.context.clone(), id, options)
    }

    /// Tells the pool all the configured servers, with `None` for one that is disabled.
    ///
    /// This starts and stops nothing. It lets [`restart_by_name`](Self::restart_by_name) start a
    /// server that is not running, and tear down one that is disabled or no longer listed.
    pub fn configure<'a>(
        &self,
        servers: impl IntoIterator<Item = (impl AsRef<str>, Option<&'a ServerConfig>)>,
    ) {
        let key = |name: &str, config: &ServerConfig| Key {
            name: name.into(),
            launch: Arc::new(config.split().0),
            profile: Profile::clone(&self.0.context.profile),
            serial: false,
        };
        let servers = servers.into_iter().map(|(name, config)| {
            let name = name.as_ref();
            (name.into(), config.map(|config| key(name, config)))
        });
        self.0.engine.step(Event::Configure(servers.collect()));
    }

    /// Restarts every entry of `name`, or the one with `entry_index`.
    ///
    /// Leases stay, and open calls are interrupted. Once polled, it goes on even if it is dropped.
    pub async fn restart_by_name(&self, name: &str, entry_index: Option<u32>) -> RestartResult {
        self.0.engine.restart(name.into(), entry_index).await
    }

    /// Closes every server for good, and waits until they are gone.
    ///
    /// What is left after the [drain timeout](super::Builder::drain_timeout) is killed. Once
    /// polled, it goes on even if it is dropped.
    pub async fn drain_all(&self) -> DrainReport {
        let timeout = self.0.context.settings.drain_timeout;
        self.0.engine.drain(timeout).await
    }

    /// The budget, now.
    pub fn budget(&self) -> Budget {
        self.0.engine.inspect(|hub| hub.budget())
    }

    /// Everything in the pool, now.
    pub fn snapshot(&self) -> Snapshot {
        self.0.engine.inspect(|hub| hub.snapshot())
    }

    /// The pool's latest decisions, as a script for `mcpool-sim replay`.
    ///
    /// It holds server names and numbers, and no secret or message. Without
    /// [`Builder::traced_events`](super::Builder::traced_events) it has only the present state.
    pub fn trace(&self) -> String {
        self.0.engine.inspect(|hub| hub.trace())
    }

    /// What happens to entries from now on, until the pool is dropped.
    pub fn entry_events(&self) -> Events<EntryEvent> {
        lock(&self.0.audience).entries.subscribe()
    }

    /// The budget's warnings and refusals from now on, until the pool is dropped.
    pub fn budget_events(&self) -> Events<BudgetEvent> {
        lock(&self.0.audience).budget.subscribe()
    }
}

impl Drop for Owner {
    /// Calls on other threads each hold the engine for a moment, and could keep it going in turn.
    fn drop(&mut self) {
        drop(self.engine.drain(self.context.settings.drain_timeout));
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.snapshot();
        formatter.debug_tuple("Pool").field(&snapshot).finish()
    }
}

/// Lines are fields, which subscribers escape.
fn write_log(log: &Log) {
    let (server, entry) = (log.server.as_str(), log.entry_index);
    for line in log.text.lines() {
        match log.source {
            LogSource::Stderr => tracing::info!(target: "mcpool::stderr", server, entry, line),
            LogSource::Unrouted => tracing::debug!(target: "mcpool::unrouted", server, entry, line),
            LogSource::Pool => tracing::info!(target: "mcpool", server, entry, line),
        }
    }
}
