//! One session's hold on one server.

use std::fmt;
use std::sync::{Arc, Weak};

use mcpool_core::hub::{Event, Hub};
use mcpool_core::{ClientId, ConnectionId, Name};

use super::mailbox::Mailbox;
use super::{CallError, Events, Notification, RawJson, SessionView};
use super::{Era, session};
use crate::engine::State;

/// One session's hold on one server. Dropping the last clone releases it.
///
/// It lasts through reconnects and restarts. It ends when it or its session is released, when its
/// server fails for good, or when the pool is drained or dropped; then its calls say which.
#[derive(Clone)]
#[must_use = "a lease is released when it is dropped"]
pub struct Lease(Arc<Guard>);

struct Guard {
    mailbox: Arc<Mailbox>,
    name: Name,
    #[cfg_attr(not(feature = "rmcp"), expect(dead_code))]
    session: Weak<session::Inner>,
}

/// The connection that serves a lease at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Connection {
    /// Equal for leases that share a pooled connection.
    pub id: ConnectionId,
    /// The entry's index among those of its name, as in events and snapshots.
    pub entry_index: u32,
    /// Counts the entry's reconnects and restarts.
    pub generation: u32,
    /// The server's process id, while it has one.
    pub pid: Option<u32>,
    /// The era that the server is spoken to in.
    pub era: Era,
    /// The server's result for `initialize` or `server/discover`, with its capabilities and
    /// instructions, while it is up.
    pub initialize_result: Option<RawJson>,
}

impl Lease {
    pub(super) fn new(mailbox: Arc<Mailbox>, name: Name, session: Weak<session::Inner>) -> Self {
        Self(Arc::new(Guard {
            mailbox,
            name,
            session,
        }))
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether the lease has not ended.
    pub fn is_active(&self) -> bool {
        self.0.mailbox.is_active()
    }

    /// Its connection, unless it has ended.
    ///
    /// A lease moves to another entry when its session's roots change, or when its server stops
    /// being shared.
    pub fn connection(&self) -> Option<Connection> {
        self.inspect(|hub, client| {
            let connection = hub.connection(client)?;
            Some(Connection {
                id: hub.connection_id(client)?,
                entry_index: connection.entry.index,
                generation: connection.entry.generation,
                pid: connection.pid,
                era: connection.era,
                initialize_result: connection.greeting.map(RawJson),
            })
        })
    }

    /// Its filter, trust and other metadata.
    pub fn view(&self) -> SessionView {
        self.0.mailbox.view()
    }

    /// Changes its filter and metadata, with no reconnect.
    pub fn set_view(&self, view: SessionView) {
        let engine = &self.0.mailbox.context.engine;
        engine.with(|state| self.set_view_in(state, view));
    }

    /// The server's notifications for this lease, from now until it ends: changes to the lists
    /// that it sees, updates of resources that it subscribed to, and logs.
    pub fn notifications(&self) -> Events<Notification> {
        self.0.mailbox.subscribe()
    }

    /// Releases the lease for all its clones, and cancels its calls. A second time does nothing.
    pub fn release(&self) {
        self.0.release();
    }

    pub(super) fn set_view_in(&self, state: &mut State, view: SessionView) {
        let filter = view.filter.clone();
        self.0.mailbox.set_view(view);
        state.step(Event::Refilter(self.0.mailbox.client, filter));
    }

    pub(super) fn release_in(&self, state: &mut State) {
        self.0.mailbox.end(CallError::Released);
        state.step(Event::Close(self.0.mailbox.client));
    }

    pub(super) fn inspect<T>(&self, read: impl FnOnce(&Hub, ClientId) -> Option<T>) -> Option<T> {
        let engine = self.0.mailbox.context.engine.upgrade()?;
        engine.inspect(|hub| read(hub, self.0.mailbox.client))
    }

    #[cfg(feature = "rmcp")]
    pub(super) fn session(&self) -> Option<Arc<session::Inner>> {
        self.0.session.upgrade()
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.0.mailbox
    }

    pub(super) fn client(&self) -> ClientId {
        self.0.mailbox.client
    }
}

impl Guard {
    fn release(&self) {
        if self.mailbox.end(CallError::Released) {
            self.mailbox
                .context
                .engine
                .step(Event::Close(self.mailbox.client));
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Lease").field(&self.name()).finish()
    }
}
