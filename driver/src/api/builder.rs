//! A pool's settings.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpool_core::{Name, hub};

use super::Era;
use super::transports::Transports;
use super::{BudgetPolicy, EntryOptions, Keeper, Pool, Root, Transport};
use crate::{Runtime, StdioConnector, os_bytes};

/// Sets up a [`Pool`].
#[must_use = "call `build` to get the pool"]
pub struct Builder {
    runtime: Arc<dyn Runtime>,
    /// A setting that the core decides on needs only a method that writes it here.
    hub: hub::Options,
    settings: Settings,
    kill_switch: bool,
    keeper: Keeper,
    base_env: Option<Vec<(OsString, OsString)>>,
    #[cfg(feature = "sdk")]
    sdk: crate::sdk::SdkConnector,
    #[cfg(feature = "remote")]
    tokens: Option<crate::remote::TokenStore>,
}

/// The settings that the API itself acts on.
pub(super) struct Settings {
    pub(super) roots: Option<Vec<Root>>,
    pub(super) always_shared: BTreeSet<Name>,
    pub(super) era: Era,
    pub(super) log_stderr: bool,
    pub(super) drain_timeout: Duration,
}

impl Builder {
    /// The default settings, on `runtime`.
    pub fn new(runtime: impl Runtime) -> Self {
        Self {
            runtime: Arc::new(runtime),
            hub: hub::Options::default(),
            settings: Settings {
                roots: None,
                always_shared: BTreeSet::new(),
                era: Era::Handshake,
                log_stderr: false,
                drain_timeout: Duration::from_secs(10),
            },
            kill_switch: false,
            keeper: Keeper::None,
            base_env: None,
            #[cfg(feature = "sdk")]
            sdk: Default::default(),
            #[cfg(feature = "remote")]
            tokens: None,
        }
    }

    /// The transports whose connections are shared: stdio and WebSocket by default.
    ///
    /// The headers of the others can carry one session's credentials. `Sdk` is never shared.
    pub fn pooled_transports(mut self, transports: impl IntoIterator<Item = Transport>) -> Self {
        self.hub.pool.pooled = transports.into_iter().collect();
        self
    }

    /// When on, nothing is shared: each acquire gets a connection of its own.
    pub fn kill_switch(mut self, on: bool) -> Self {
        self.kill_switch = on;
        self
    }

    /// Goes on sharing this server after it has sent a sampling or elicitation request.
    ///
    /// Such a request does not say which call it is for. While several sessions have calls open it
    /// may have to be refused, so by default each session gets its own process from then on.
    pub fn always_share(mut self, name: &str) -> Self {
        self.settings.always_shared.insert(name.into());
        self
    }

    /// How one transport's servers start and reconnect. See [`EntryOptions::for_transport`].
    pub fn entry_options(mut self, transport: Transport, options: EntryOptions) -> Self {
        self.hub.pool.entries.insert(transport, options);
        self
    }

    /// How long a server stays after its last session has left: 30 s by default.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.hub.pool.drain_delay = delay;
        self
    }

    /// How long sessions that come and go can keep a server from closing: 5 minutes by default.
    pub fn max_idle(mut self, limit: Duration) -> Self {
        self.hub.pool.max_idle = limit;
        self
    }

    /// How long [`Pool::drain_all`] waits before it kills what is left: 10 s by default.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// The limit on how many server names may run at once. By default there is none.
    pub fn budget(mut self, budget: BudgetPolicy) -> Self {
        self.hub.pool.budget = budget;
        self
    }

    /// The workspace's roots, for sessions that have none of their own.
    pub fn roots(mut self, roots: impl IntoIterator<Item = Root>) -> Self {
        self.settings.roots = Some(roots.into_iter().collect());
        self
    }

    /// Whether the workspace is trusted, as it is by default. If not, no server is started.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.hub.pool.trusted = trusted;
        self
    }

    /// Whether each line of the servers' stderr goes to `tracing`, under the target
    /// `mcpool::stderr`. It is off by default; errors carry the end of stderr either way.
    pub fn log_stderr(mut self, on: bool) -> Self {
        self.settings.log_stderr = on;
        self
    }

    /// The program that ends a server's whole tree, daemons included, even if the host is killed.
    pub fn keeper(mut self, keeper: Keeper) -> Self {
        self.keeper = keeper;
        self
    }

    /// The variables that each server gets beneath its config's `env`.
    ///
    /// By default they are the host's, as they are when [`build`](Self::build) is called.
    pub fn base_env(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter();
        self.base_env = Some(variables.map(|it| (it.0.into(), it.1.into())).collect());
        self
    }

    /// The limit on one message in either direction: 64 MiB by default, and 1 GiB at most.
    pub fn max_message_bytes(mut self, limit: usize) -> Self {
        self.hub.max_message_bytes = limit.min(mcpool_core::message::Framer::MAX_LIMIT);
        self
    }

    /// The era to try first. A server that lacks it gets the other. The default is the handshake,
    /// which most servers have and which costs no probe.
    pub fn preferred_era(mut self, era: Era) -> Self {
        self.settings.era = era;
        self
    }

    /// Stops a stdio server that has not been called within the drain delay. Its leases keep
    /// their lists, and the first call starts it again. Off by default.
    pub fn parking(mut self, is_on: bool) -> Self {
        self.hub.park = is_on;
        self
    }

    /// How many of the latest events [`Pool::trace`] has at least. The default is none, since
    /// the record keeps copies of the pool.
    pub fn traced_events(mut self, count: usize) -> Self {
        self.hub.record_events = count;
        self
    }

    /// Serves `name` inside this process, when its config has `"type": "sdk"`.
    ///
    /// `make` is called for each acquire and each restart. It must not hold the pool, which could
    /// then never be dropped.
    #[cfg(feature = "sdk")]
    pub fn sdk_server<S: rmcp::Service<rmcp::RoleServer>>(
        mut self,
        name: &str,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        self.sdk.register(name.into(), make);
        self
    }

    /// Where the OAuth tokens of remote servers are kept. By default there is no such place, and a
    /// server that needs a login cannot be used.
    #[cfg(feature = "remote")]
    pub fn token_store(mut self, store: crate::remote::TokenStore) -> Self {
        self.tokens = Some(store);
        self
    }

    /// Makes the pool. Nothing starts until the first acquire.
    pub fn build(mut self) -> Pool {
        let env = self
            .base_env
            .unwrap_or_else(|| std::env::vars_os().collect());
        self.hub.host_env = env
            .into_iter()
            .map(|(name, value)| (os_bytes(name), os_bytes(value)))
            .collect();
        if self.kill_switch {
            self.hub.pool.pooled.clear();
        }
        let transports = Transports {
            stdio: StdioConnector {
                runtime: self.runtime.clone(),
                keeper: self.keeper,
                host_env: self.hub.host_env.clone(),
            },
            #[cfg(feature = "sdk")]
            sdk: self.sdk,
        };
        #[cfg(feature = "remote")]
        let transports = crate::remote::RemoteConnector {
            local: transports,
            host_env: self.hub.host_env.clone(),
            tokens: self.tokens,
        };
        Pool::new(self.runtime, self.hub, transports, self.settings)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = formatter.debug_struct("Builder");
        shown.field("pool", &self.hub.pool).finish_non_exhaustive()
    }
}
