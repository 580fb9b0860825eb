//! Runs the core's hub: feeds it events under one lock, and carries out its commands.
//!
//! Every front end is built on this: the library's pool, the daemon and the HTTP server.

mod link;
mod state;
mod timer;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use mcpool_core::hub::{self, EntryEvent, Event, Hub, Log, RestartResult, Resume};
use mcpool_core::message::Delivery;
use mcpool_core::pool::{BudgetEvent, DrainReport};
use mcpool_core::{AcquireError, Name, Time};

use crate::{Runtime, lock};

pub use link::{Connector, Link, Outbound};
pub use state::State;

/// The receiving end of one client.
///
/// It is called, and dropped, under the engine's lock: it must not block or use the engine.
pub trait Port: Send {
    /// A line for the client.
    fn deliver(&mut self, delivery: Delivery);

    /// A hosted client has its connection.
    fn ready(&mut self) {}

    /// What a relayed client needs to resume with another engine.
    fn remember(&mut self, resume: Resume) {
        let _ = resume;
    }

    /// More for the end of the memo that it was last given.
    fn amend(&mut self, text: &str) {
        let _ = text;
    }

    /// The hub has ended the client.
    fn end(self: Box<Self>, error: AcquireError);
}

/// What a host hears besides its clients' messages.
#[derive(Debug)]
#[non_exhaustive]
pub enum Report {
    /// Something happened to an entry.
    Entry(EntryEvent),
    /// Something happened to the budget.
    Budget(BudgetEvent),
    /// The servers that are known to ask have become these.
    Askers(std::collections::BTreeSet<Name>),
    /// Text for the log.
    Log(Log),
    /// A server is being parked.
    Parking(Parking),
    /// There is no client, entry or failed start left.
    Idle,
    /// A large message is passing, or a connection has begun or ended, so much memory may soon be free.
    Freeing,
}

/// A server that is being parked. Its process is closed when this is dropped, so a host can take
/// a last look at it.
#[derive(Debug)]
pub struct Parking {
    /// The server's name.
    pub server: Name,
    /// The entry's index.
    pub entry_index: u32,
    /// The server's process id.
    pub pid: u32,
    _delay: async_channel::Sender<()>,
}

/// A running hub. When the last handle is dropped, its servers are closed.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

/// A handle that does not keep the engine running.
#[derive(Clone)]
pub struct WeakEngine(Weak<Shared>);

struct Shared {
    runtime: Arc<dyn Runtime>,
    origin: Instant,
    max_message_bytes: usize,
    state: Mutex<State>,
}

impl Engine {
    /// Builds an engine, which starts nothing until it is used. It draws the random parts of
    /// `options` itself. `observe` is called under the engine's lock, like a [`Port`].
    pub fn new(
        runtime: Arc<dyn Runtime>,
        mut options: hub::Options,
        connector: impl Connector,
        observe: impl FnMut(Report) + Send + 'static,
    ) -> Self {
        // The standard library keys these from the operating system's generator.
        let random = || RandomState::new().hash_one(());
        options.secret = (u128::from(random()) << 64 | u128::from(random())).to_le_bytes();
        options.nonce = random() as u32;
        Self(Arc::new_cyclic(|weak| Shared {
            origin: runtime.now(),
            runtime,
            max_message_bytes: options.max_message_bytes,
            state: Mutex::new(State::new(
                Hub::new(options),
                WeakEngine(weak.clone()),
                Box::new(connector),
                Box::new(observe),
            )),
        }))
    }

    /// Runs `work` under the engine's lock, so that all its steps happen together.
    pub fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let now = Time::ZERO
            + self
                .0
                .runtime
                .now()
                .saturating_duration_since(self.0.origin);
        let mut state = lock(&self.0.state);
        state.now = now;
        let result = work(&mut state);
        let tasks = state.finish();
        drop(state);
        // A runtime that is shutting down drops a task at once, and that takes the lock.
        tasks
            .into_iter()
            .for_each(|task| self.0.runtime.spawn(task));
        result
    }

    /// Applies one event.
    pub fn step(&self, event: Event) {
        self.with(|state| state.step(event));
    }

    /// Reads the hub.
    pub fn inspect<T>(&self, read: impl FnOnce(&Hub) -> T) -> T {
        read(lock(&self.0.state).hub())
    }

    /// Begins a restart, which goes on whether or not its result is awaited.
    pub fn restart(
        &self,
        name: Name,
        index: Option<u32>,
    ) -> impl Future<Output = RestartResult> + use<> {
        self.wait_for(self.with(|state| state.restart(name, index)))
    }

    /// Begins a drain, which goes on whether or not its result is awaited.
    pub fn drain(&self, timeout: Duration) -> impl Future<Output = DrainReport> + use<> {
        self.wait_for(self.with(|state| state.drain(timeout)))
    }

    fn wait_for<T>(&self, result: async_channel::Receiver<T>) -> impl Future<Output = T> + use<T> {
        let engine = self.clone();
        async move {
            let result = result.recv().await;
            drop(engine);
            result.expect("the hub answers every ticket")
        }
    }

    /// Reports [`Report::Freeing`], for a front end that holds large messages of its own.
    pub fn note_freeing(&self) {
        self.with(State::note_freeing);
    }

    /// The runtime that it runs on.
    pub fn runtime(&self) -> &Arc<dyn Runtime> {
        &self.0.runtime
    }

    /// The limit on one message.
    pub fn max_message_bytes(&self) -> usize {
        self.0.max_message_bytes
    }

    /// A handle that does not keep the engine running.
    pub fn downgrade(&self) -> WeakEngine {
        WeakEngine(Arc::downgrade(&self.0))
    }
}

impl WeakEngine {
    /// The engine, if it still runs.
    pub fn upgrade(&self) -> Option<Engine> {
        self.0.upgrade().map(Engine)
    }

    /// [`Engine::step`], if the engine still runs.
    pub fn step(&self, event: Event) {
        self.with(|state| state.step(event));
    }

    /// [`Engine::with`], if the engine still runs.
    pub fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        Some(self.upgrade()?.with(work))
    }
}
