//! Runs the core's front between the engine and the HTTP responses.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use mcpool_core::front::{self, Command, Event, Front, GuestId, Order, Response, StreamId};
use mcpool_core::hub::{self, Open, Resume, Role};
use mcpool_core::message::Delivery;
use mcpool_core::{AcquireError, ClientId, Name, SessionId, Time};
use mcpool_driver::engine::{Engine, Port, State};
use mcpool_driver::lock;
use smol::Timer;
use smol::channel::{Receiver, Sender, bounded};
use smol::future::FutureExt;

use super::catalog::{Catalog, Change};

/// The engine is locked before the desk or the catalog, never after.
pub struct Switchboard {
    pub engine: Engine,
    desk: Arc<Mutex<Desk>>,
    catalog: Mutex<Catalog>,
    start_timeout: Duration,
    alarms: Receiver<()>,
}

struct Desk {
    front: Front,
    origin: Instant,
    commands: Vec<Command>,
    /// For the hub, which cannot be entered from one of its own ports.
    orders: VecDeque<(GuestId, Order)>,
    guests: HashMap<GuestId, (SessionId, ClientId)>,
    mailboxes: HashMap<StreamId, Mailbox>,
    last_stream: u64,
    /// When the clerk will next wake by itself.
    armed: Option<Time>,
    alarm: Sender<()>,
}

#[derive(Default)]
struct Mailbox {
    responses: VecDeque<Response>,
    reader: Option<Waker>,
}

/// One HTTP request at the front. Dropping it reports that its response is over.
pub struct Exchange {
    board: Arc<Switchboard>,
    stream: StreamId,
}

impl Desk {
    fn step(&mut self, event: Event) {
        let now = Time::ZERO + self.origin.elapsed();
        self.front.step(now, event, &mut self.commands);
        for command in self.commands.drain(..) {
            match command {
                Command::Hub(guest, order) => self.orders.push_back((guest, order)),
                Command::Respond(stream, response) => {
                    if let Some(mailbox) = self.mailboxes.get_mut(&stream) {
                        mailbox.responses.push_back(response);
                        mailbox.reader.take().into_iter().for_each(Waker::wake);
                    }
                }
            }
        }
        let next = self.front.next_deadline();
        if next.is_some_and(|next| self.armed.is_none_or(|armed| next < armed)) {
            self.armed = next;
            self.wake_clerk();
        }
    }

    fn wake_clerk(&self) {
        // It is full only if the clerk has been woken already.
        let _ = self.alarm.try_send(());
    }
}

struct GuestPort(Arc<Mutex<Desk>>, GuestId);

impl Port for GuestPort {
    fn deliver(&mut self, delivery: Delivery) {
        let mut desk = lock(&self.0);
        desk.step(Event::FromHub(self.1, delivery));
        if !desk.orders.is_empty() {
            desk.wake_clerk();
        }
    }

    fn remember(&mut self, resume: Resume) {
        lock(&self.0).step(Event::Remember(self.1, resume));
    }

    fn end(self: Box<Self>, _: AcquireError) {
        let mut desk = lock(&self.0);
        desk.step(Event::Ended(self.1));
        desk.orders.push_back((self.1, Order::Close));
        desk.wake_clerk();
    }
}

impl Switchboard {
    pub fn new(
        engine: Engine,
        catalog: Catalog,
        options: front::Options,
        start_timeout: Duration,
    ) -> Arc<Self> {
        engine.step(hub::Event::Configure(catalog.keys()));
        let (alarm, alarms) = bounded(1);
        let desk = Desk {
            front: Front::new(options),
            origin: Instant::now(),
            commands: Vec::new(),
            orders: VecDeque::new(),
            guests: HashMap::default(),
            mailboxes: HashMap::default(),
            last_stream: 0,
            armed: None,
            alarm,
        };
        Arc::new(Self {
            engine,
            desk: Arc::new(Mutex::new(desk)),
            catalog: Mutex::new(catalog),
            start_timeout,
            alarms,
        })
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        lock(&self.catalog)
    }

    /// Each session and holder, with its server.
    pub fn guests(&self) -> Vec<(GuestId, Name)> {
        let desk = lock(&self.desk);
        let guests = desk.front.guests();
        guests.map(|(id, server)| (id, server.clone())).collect()
    }

    /// Gives the front an HTTP request.
    pub fn begin(self: &Arc<Self>, event: impl FnOnce(StreamId) -> Event) -> Exchange {
        let stream = self.with(|desk| {
            desk.last_stream += 1;
            let stream = StreamId(desk.last_stream);
            desk.mailboxes.insert(stream, Mailbox::default());
            desk.step(event(stream));
            stream
        });
        let board = self.clone();
        Exchange { board, stream }
    }

    /// Reads the config again, and touches only the servers that it changes.
    pub fn reload(&self) -> Result<()> {
        let changes = self.catalog().reload()?;
        self.apply(changes);
        Ok(())
    }

    /// The same for one server's entry, or why that cannot be used.
    pub fn reread(&self, name: &Name) -> Result<(), String> {
        let change = self.catalog().reread(name)?;
        self.apply(change.map(|change| (name.clone(), change)));
        Ok(())
    }

    fn apply(&self, changes: impl IntoIterator<Item = (Name, Change)>) {
        self.configure();
        for (server, change) in changes {
            let Change::Filter(filter) = change else {
                self.with(|desk| desk.step(Event::Retire(server)));
                continue;
            };
            for (guest, _) in self.guests().iter().filter(|(_, it)| *it == server) {
                let known = lock(&self.desk).guests.get(guest).copied();
                if let Some((_, client)) = known {
                    self.engine
                        .step(hub::Event::Refilter(client, filter.clone()));
                }
            }
        }
    }

    /// Tells the hub which servers are configured.
    pub fn configure(&self) {
        let keys = self.catalog().keys();
        self.engine.step(hub::Event::Configure(keys));
    }

    /// The clerk: fires the front's timer, and carries out the orders that ports have left.
    pub async fn attend(&self) {
        loop {
            let wake_at = self.with(|desk| {
                desk.step(Event::Timer);
                desk.armed = desk.front.next_deadline();
                desk.origin.checked_add(desk.armed?.since(Time::ZERO))
            });
            let sleep = async {
                match wake_at {
                    Some(instant) => _ = Timer::at(instant).await,
                    None => pending().await,
                }
            };
            sleep
                .or(async { self.alarms.recv().await.unwrap_or_default() })
                .await;
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Desk) -> T) -> T {
        self.engine.with(|state| {
            let result = work(&mut lock(&self.desk));
            while let Some(event) = self.next_order(state) {
                state.step(event);
            }
            result
        })
    }

    /// The hub's next event. The desk is free again by the time that it is applied.
    fn next_order(&self, state: &mut State) -> Option<hub::Event> {
        let mut desk = lock(&self.desk);
        loop {
            let (guest, order) = desk.orders.pop_front()?;
            return Some(match (order, desk.guests.get(&guest).copied()) {
                (Order::Open(name, resume), _) => {
                    let Ok(recipe) = self.catalog().find(&name).cloned() else {
                        desk.step(Event::Ended(guest));
                        continue;
                    };
                    let session = state.open_session();
                    let client = state.add_port(GuestPort(self.desk.clone(), guest));
                    desk.guests.insert(guest, (session, client));
                    hub::Event::Open(vec![Open {
                        client,
                        session,
                        name,
                        launch: recipe.launch,
                        sharing: recipe.sharing,
                        filter: recipe.filter,
                        start_timeout: recipe.start_timeout.or(Some(self.start_timeout)),
                        role: Role::Relayed(resume),
                    }])
                }
                (_, None) => continue,
                (Order::Send(body), Some((_, client))) => hub::Event::FromClient(client, body),
                (Order::Backlog(size), Some((_, client))) => {
                    hub::Event::ClientBacklog(client, size)
                }
                (Order::Close, Some((session, _))) => {
                    desk.guests.remove(&guest);
                    hub::Event::CloseSession(session)
                }
            });
        }
    }
}

impl Exchange {
    /// The next part of the response.
    pub fn poll_next(&self, context: &Context<'_>) -> Poll<Response> {
        let mut desk = lock(&self.board.desk);
        let mailbox = desk.mailboxes.get_mut(&self.stream);
        let mailbox = mailbox.expect("a mailbox lasts as long as its exchange");
        mailbox.responses.pop_front().map_or_else(
            || {
                mailbox.reader = Some(context.waker().clone());
                Poll::Pending
            },
            Poll::Ready,
        )
    }

    pub async fn next(&self) -> Response {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// Reports that a message of this size has been written.
    pub fn written(&self, size: usize) {
        self.board
            .with(|desk| desk.step(Event::Read(self.stream, size)));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.board.with(|desk| {
            desk.mailboxes.remove(&self.stream);
            desk.step(Event::Closed(self.stream));
        });
    }
}
