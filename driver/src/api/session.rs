//! One conversation's use of the pool.

use std::fmt;
use std::sync::{Arc, Mutex};

use mcpool_core::hub::{Event, Open, Role, Sharing};
use mcpool_core::{ClientId, Launch, Profile, Roots, SessionId};

use super::asks::Handlers;
use super::builder::Settings;
use super::mailbox::{LeasePort, Mailbox};
use super::pool::Context;
use super::{AcquireError, Lease, NoRoots, Root, ServerConfig, SessionView, roots};
use crate::engine::State;
use crate::lock;

/// What a session tells its servers about itself.
///
/// Servers act on it, so sessions share one only when they have equal roots and the same kinds of
/// handler.
#[derive(Clone, Debug, Default)]
#[must_use = "give it to `Pool::session_with`"]
pub struct SessionOptions {
    roots: Option<Vec<Root>>,
    pub(super) handlers: Handlers,
}

impl SessionOptions {
    /// The workspace's roots, and no handlers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Roots in place of the workspace's.
    pub fn roots(mut self, roots: impl IntoIterator<Item = Root>) -> Self {
        self.roots = Some(roots.into_iter().collect());
        self
    }

    pub(super) fn profile(&self, settings: &Settings) -> Profile {
        let roots = self.roots.as_deref().or(settings.roots.as_deref());
        let capabilities: Vec<_> = roots
            .map(|_| r#""roots":{"listChanged":true}"#)
            .into_iter()
            .chain(self.handlers.capabilities())
            .collect();
        Profile::new(
            &format!("{{{}}}", capabilities.join(",")),
            roots.map_or(Roots::Undeclared, roots::known),
        )
        .in_era(settings.era)
    }
}

/// One agent conversation or client window.
///
/// Dropping the last clone is [`release_session`](Self::release_session), so keep it for as long
/// as its leases are used.
#[derive(Clone)]
#[must_use = "a session is released when it is dropped"]
pub struct Session(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) context: Arc<Context>,
    pub(super) id: SessionId,
    pub(super) handlers: Option<Arc<Handlers>>,
    /// Locked before the engine, and never by it.
    pub(super) held: Mutex<Held>,
}

pub(super) struct Held {
    pub(super) profile: Arc<Profile>,
    /// The leases of `sync`, pending and failed ones included, in order of name.
    pub(super) synced: Box<[Lease]>,
}

/// A config, taken apart before the engine is locked.
pub(super) struct Wanted {
    pub(super) launch: Launch,
    pub(super) view: SessionView,
    pub(super) is_private: bool,
}

impl From<&ServerConfig> for Wanted {
    fn from(config: &ServerConfig) -> Self {
        let (launch, view) = config.split();
        Self {
            launch,
            view,
            is_private: config.is_private(),
        }
    }
}

impl Session {
    pub(super) fn new(context: Arc<Context>, id: SessionId, options: SessionOptions) -> Self {
        let has_handlers = !options.handlers.is_empty();
        let profile = match has_handlers || options.roots.is_some() {
            true => Arc::new(options.profile(&context.settings)),
            false => context.profile.clone(),
        };
        Self(Arc::new(Inner {
            context,
            id,
            handlers: has_handlers.then(|| Arc::new(options.handlers)),
            held: Mutex::new(Held {
                profile,
                synced: Box::default(),
            }),
        }))
    }

    /// Takes a lease on the server with this name and config, and starts it if need be.
    ///
    /// Dropping the future gives up the lease, and harms nobody else who waits for the server.
    pub async fn acquire(&self, name: &str, config: &ServerConfig) -> Result<Lease, AcquireError> {
        let wanted = Wanted::from(config);
        let lease = {
            let held = lock(&self.0.held);
            self.0.context.engine.with(|state| {
                let (lease, open) = self.0.prepare(state, &held.profile, name, wanted);
                state.step(Event::Open(vec![open]));
                lease
            })
        };
        let lease = lease.ok_or(AcquireError::Draining)?;
        match lease.mailbox().granted().await {
            Some(result) => result.map(|()| lease),
            None => unreachable!("nobody else has the lease to release it"),
        }
    }

    /// Changes the session's roots. Calls made after this returns run under the new ones.
    ///
    /// A server that the session has to itself is told. From a shared one, its lease moves to
    /// another process.
    pub fn set_roots(&self, roots: impl IntoIterator<Item = Root>) -> Result<(), NoRoots> {
        let roots = roots::known(&roots.into_iter().collect::<Vec<_>>());
        let mut held = lock(&self.0.held);
        if held.profile.roots == Roots::Undeclared {
            return Err(NoRoots);
        }
        Arc::make_mut(&mut held.profile).roots = roots.clone();
        self.0.context.engine.with(|state| {
            for client in state.hub().hosted_clients_of(self.0.id) {
                state.step(Event::SetRoots(client, roots.clone()));
            }
        });
        Ok(())
    }

    /// Closes the session for all its clones: ends its leases, calls and pending acquires.
    pub fn release_session(&self) {
        self.0.release();
    }
}

impl Inner {
    /// Makes the guard before the acquire is sent. It must not be dropped under the engine's lock.
    pub(super) fn prepare(
        self: &Arc<Self>,
        state: &mut State,
        profile: &Profile,
        name: &str,
        wanted: Wanted,
    ) -> (Lease, Open) {
        let client = state.new_client();
        let mailbox = Arc::new(Mailbox::new(
            self.context.clone(),
            client,
            wanted.view.clone(),
        ));
        let handlers = self.handlers.as_ref().map(Arc::downgrade);
        state.set_port(
            client,
            LeasePort::new(mailbox.clone(), handlers.unwrap_or_default()),
        );
        let open = self.open(client, name, wanted, Role::Hosted(profile.clone()));
        (
            Lease::new(mailbox, open.name.clone(), Arc::downgrade(self)),
            open,
        )
    }

    pub(super) fn open(&self, client: ClientId, name: &str, wanted: Wanted, role: Role) -> Open {
        Open {
            client,
            session: self.id,
            name: name.into(),
            launch: Arc::new(wanted.launch),
            sharing: Sharing {
                private: wanted.is_private,
                insists: self.context.settings.always_shared.contains(name),
                ..Sharing::default()
            },
            filter: wanted.view.filter,
            start_timeout: wanted.view.discovery_timeout,
            role,
        }
    }

    fn release(&self) {
        self.context.engine.step(Event::CloseSession(self.id));
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.0.id.0;
        formatter.debug_tuple("Session").field(&id).finish()
    }
}
