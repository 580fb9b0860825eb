//! What the engine's lock guards: the hub, and the far end of each of its commands.

use std::mem::{replace, take};
use std::time::Duration;

use async_channel::{Receiver, Sender, bounded};
use foldhash::HashMap;
use mcpool_core::hub::{Command, Event, Hub, RestartResult};
use mcpool_core::message::{Incoming, Invalid, Message};
use mcpool_core::pool::DrainReport;
use mcpool_core::{ClientId, Name, SessionId, SpawnId, Ticket, Time};

use super::link::{self, Controls};
use super::timer::Timer;
use super::{Connector, Parking, Port, Report, WeakEngine};
use crate::Task;

/// A message or a backlog of this size leaves memory that is worth giving back.
const LARGE: usize = 64 << 10;

/// The engine, locked.
pub struct State {
    hub: Hub,
    pub(super) now: Time,
    engine: WeakEngine,
    connector: Box<dyn Connector>,
    observe: Box<dyn FnMut(Report) + Send>,
    commands: Vec<Command>,
    last_id: u64,
    ports: HashMap<ClientId, Box<dyn Port>>,
    pub(super) links: HashMap<SpawnId, Controls>,
    restarts: HashMap<Ticket, Sender<RestartResult>>,
    drains: HashMap<Ticket, Sender<DrainReport>>,
    pub(super) timer: Timer,
    /// Tasks to spawn once the lock is released.
    tasks: Vec<Task>,
    was_idle: bool,
}

impl State {
    pub(super) fn new(
        hub: Hub,
        engine: WeakEngine,
        connector: Box<dyn Connector>,
        observe: Box<dyn FnMut(Report) + Send>,
    ) -> Self {
        Self {
            hub,
            now: Time::ZERO,
            engine,
            connector,
            observe,
            commands: Vec::new(),
            last_id: 0,
            ports: HashMap::default(),
            links: HashMap::default(),
            restarts: HashMap::default(),
            drains: HashMap::default(),
            timer: Timer::default(),
            tasks: Vec::new(),
            was_idle: true,
        }
    }

    /// The hub, to read.
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Opens a session.
    pub fn open_session(&mut self) -> SessionId {
        let session = SessionId(self.next_id());
        self.step(Event::OpenSession(session));
        session
    }

    /// Gives `port` the id that a client is then opened with.
    pub fn add_port(&mut self, port: impl Port + 'static) -> ClientId {
        let client = self.new_client();
        self.set_port(client, port);
        client
    }

    /// An id for a port that needs to know it. [`set_port`](Self::set_port) must follow.
    pub(crate) fn new_client(&mut self) -> ClientId {
        ClientId(self.next_id())
    }

    /// Sends what is meant for `client` to `port`.
    pub(crate) fn set_port(&mut self, client: ClientId, port: impl Port + 'static) {
        self.ports.insert(client, Box::new(port));
    }

    /// Applies one event, and carries out what the hub says.
    pub fn step(&mut self, event: Event) {
        if let Event::Close(client) = &event {
            self.ports.remove(client);
        }
        if frees_much(&event) {
            self.note_freeing();
        }
        let mut commands = take(&mut self.commands);
        self.hub.step(self.now, event, &mut commands);
        commands
            .drain(..)
            .for_each(|command| self.carry_out(command));
        commands.shrink_to(64);
        self.commands = commands;
    }

    pub(super) fn note_freeing(&mut self) {
        (self.observe)(Report::Freeing);
    }

    pub(super) fn restart(&mut self, name: Name, index: Option<u32>) -> Receiver<RestartResult> {
        let (ticket, (sender, result)) = (Ticket(self.next_id()), bounded(1));
        self.restarts.insert(ticket, sender);
        self.step(Event::Restart(ticket, name, index));
        result
    }

    pub(super) fn drain(&mut self, timeout: Duration) -> Receiver<DrainReport> {
        let (ticket, (sender, result)) = (Ticket(self.next_id()), bounded(1));
        self.drains.insert(ticket, sender);
        self.step(Event::Drain(ticket, timeout));
        result
    }

    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Spawn(spawn, key) => {
                let (controls, task) =
                    link::connect(&*self.connector, self.engine.clone(), spawn, key);
                self.links.insert(spawn, controls);
                self.tasks.push(task);
            }
            Command::ToServer(spawn, frame) => self.link(spawn, |link| link.send(frame)),
            Command::Close(spawn) => self.close(spawn),
            Command::Kill(spawn) => self.link(spawn, Controls::kill),
            Command::ToClient(client, delivery) => self.port(client, |port| port.deliver(delivery)),
            Command::Remember(client, resume) => self.port(client, |port| port.remember(resume)),
            Command::Amend(client, text) => self.port(client, |port| port.amend(&text)),
            Command::Ready(client) => self.port(client, |port| port.ready()),
            Command::Ended(client, error) => {
                if let Some(port) = self.ports.remove(&client) {
                    port.end(error);
                }
            }
            Command::Entry(event) => (self.observe)(Report::Entry(event)),
            Command::Budget(event) => (self.observe)(Report::Budget(event)),
            Command::Askers(names) => (self.observe)(Report::Askers(names)),
            Command::Log(log) => (self.observe)(Report::Log(log)),
            Command::Restarted(ticket, result) => answer(self.restarts.remove(&ticket), result),
            Command::Drained(ticket, report) => answer(self.drains.remove(&ticket), report),
        }
    }

    fn close(&mut self, spawn: SpawnId) {
        if let Some(delay) = self.links.get_mut(&spawn).and_then(Controls::close)
            && let Some((entry, pid)) = self.hub.parking(spawn)
        {
            (self.observe)(Report::Parking(Parking {
                server: entry.name.clone(),
                entry_index: entry.index,
                pid,
                _delay: delay,
            }));
        }
    }

    fn link(&mut self, spawn: SpawnId, act: impl FnOnce(&mut Controls)) {
        self.links.get_mut(&spawn).map(act);
    }

    fn port(&mut self, client: ClientId, act: impl FnOnce(&mut dyn Port)) {
        if let Some(port) = self.ports.get_mut(&client) {
            act(&mut **port);
        }
    }

    /// Ends a stretch under the lock, and gives the tasks that it has made.
    pub(super) fn finish(&mut self) -> Vec<Task> {
        self.tasks
            .extend(self.timer.want(self.hub.next_deadline(), &self.engine));
        let is_idle = self.hub.is_idle();
        if !replace(&mut self.was_idle, is_idle) && is_idle {
            (self.observe)(Report::Idle);
        }
        take(&mut self.tasks)
    }
}

fn frees_much(event: &Event) -> bool {
    let size = |message: Result<&Message, &Invalid>| match message {
        Ok(message) => message.text().as_bytes().len(),
        // It was too large to keep.
        Err(invalid) if invalid.bytes.is_empty() => LARGE,
        Err(invalid) => invalid.bytes.len(),
    };
    let bytes = match event {
        Event::FromClient(_, line) | Event::FromServer(_, line) => match line {
            Incoming::One(message) => size(Ok(message)),
            Incoming::Invalid(invalid) => size(Err(invalid)),
            Incoming::Batch(items) => items.iter().map(Result::as_ref).map(size).sum(),
        },
        Event::ClientBacklog(_, bytes) | Event::ServerBacklog(_, bytes) => *bytes,
        // A start runs much code once, and an end takes with it whatever waited.
        Event::Open(_) | Event::CloseSession(_) | Event::Gone(_) => return true,
        _ => return false,
    };
    bytes >= LARGE
}

fn answer<T>(caller: Option<Sender<T>>, result: T) {
    if let Some(caller) = caller {
        // The caller may have stopped waiting.
        let _ = caller.try_send(result);
    }
}
