//! The router: many sessions on one connection, none of which can tell.
//!
//! There is one for each entry. It outlives the entry's connections, so that it can restore
//! what its sessions had set up.

mod asks;
mod cache;
mod calls;
mod errands;
mod health;
mod inbound;
mod interests;
mod listens;
mod listing;
mod lists;
mod parking;
mod protocol;
mod queue;
mod roots;
mod seats;
mod startup;
mod tasks;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use self::asks::Asks;
use self::cache::{Cache, Question};
use self::health::Probe;
use self::interests::{Levels, Subscription};
use self::listens::Listener;
use self::lists::List;
use self::parking::Parking;
use self::queue::{Lane, Turns};
use self::roots::RootsGate;
use self::tasks::Tasks;
use crate::lazy::{Empty, Lazy};
use crate::message::{Answer, Delivery, Frame, RawId, Text};
use crate::table::Table;
use crate::{ClientId, Era, Filter, Key, Phase, Time};

pub use cache::DISCOVER;
pub use calls::is_call;
pub use interests::Interests;
pub use listens::LISTEN;
pub use listing::{ListKind, Listing};
pub use parking::Memory;
pub use protocol::{Command, Event, Options};

/// The router's reducer.
#[derive(Clone, Debug, Hash)]
pub struct Router {
    key: Arc<Key>,
    options: Options,
    now: Time,
    stage: Stage,
    /// The server's result for `initialize` or `server/discover`.
    greeting: Option<Text>,
    seats: Table<ClientId, Seat>,
    /// Who has ever had a seat.
    joined: Company,
    /// Who has called the current process.
    callers: Company,
    call_count: u64,
    last_id: u64,
    /// What becomes of the reply to each request that the server has not answered.
    sent: BTreeMap<u64, Fate>,
    /// How many of those a session waits for.
    open_calls: usize,
    /// Cancelled requests, oldest first, with when each is forgotten.
    abandoned: VecDeque<(Time, u64)>,
    /// Errands, oldest first, with when each is given up.
    errands: VecDeque<(Time, u64)>,
    /// No request times out before this.
    timeout_check: Option<Time>,
    turns: Turns,
    lists: [List; 4],
    subscriptions: BTreeMap<Text, Subscription>,
    levels: Levels,
    /// The request on whose HTTP stream the message in hand arrived.
    stream: Option<u64>,
    asks: Asks,
    tasks: Tasks,
    roots: RootsGate,
    probe: Option<Probe>,
    /// When to act on the silence of a server that was sent `server/discover`.
    silence_check: Option<Time>,
    was_nudged: bool,
    listeners: BTreeMap<u64, Listener>,
    cache: Cache,
    parking: Parking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Closed,
    /// Closed until the first call, and answered for from memory.
    Parked,
    Handshake,
    /// `initialize` is answered, and `initialized` waits until the roots are known.
    Lobby,
    Discovery,
    Running,
}

/// One client's place on the connection.
#[derive(Clone, Debug, Hash)]
struct Seat {
    filter: Filter,
    activity: Lazy<Activity>,
}

impl Deref for Seat {
    type Target = Activity;
    fn deref(&self) -> &Activity {
        &self.activity
    }
}

impl DerefMut for Seat {
    fn deref_mut(&mut self) -> &mut Activity {
        &mut self.activity
    }
}

impl Empty for Activity {
    const EMPTY: &Self = &Self {
        interests: Interests::NONE,
        open: BTreeSet::new(),
        lane: Lane::EMPTY,
        recalled: [false; 4],
    };
}

/// What a seat has once its client has sent something.
#[derive(Clone, Debug, Default, Hash)]
struct Activity {
    interests: Interests,
    /// Its requests at the server, by its own id and ours. It may use one id twice.
    open: BTreeSet<(RawId, u64)>,
    lane: Lane,
    /// The lists that it was last given while the server was parked, in the stateless era.
    recalled: [bool; 4],
}

/// How many different clients something has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Company {
    /// None.
    Nobody,
    /// Only this one.
    Only(ClientId),
    /// More than one.
    Several,
}

impl Company {
    fn with(self, client: ClientId) -> Self {
        if self.is_at_most(client) {
            Self::Only(client)
        } else {
            Self::Several
        }
    }

    /// Whether there has been no client but `client`.
    fn is_at_most(self, client: ClientId) -> bool {
        self == Self::Nobody || self == Self::Only(client)
    }
}

/// What becomes of a reply.
#[derive(Clone, Debug, Hash)]
enum Fate {
    Forward(Call),
    /// The request was cancelled. The server may still be working for this client.
    Swallow(Option<ClientId>),
    Internal(Errand),
}

/// A session's request that is at the server.
#[derive(Clone, Debug, Hash)]
struct Call {
    client: ClientId,
    id: RawId,
    progress_token: Option<RawId>,
    deadline: Option<Time>,
    effect: Effect,
    /// In the stateless era, only a request that asks for logs can be behind one.
    wants_logs: bool,
}

/// What a call's reply changes here.
#[derive(Clone, Debug, Hash)]
enum Effect {
    None,
    Subscribes(Text),
    /// Holds the level from before, in case the server refuses.
    SetsLevel(Option<u8>),
    MakesTask,
    ListsTasks,
    Answers(Box<Question>),
}

/// A request of the pool's own.
#[derive(Clone, Debug, Hash)]
enum Errand {
    Initialize,
    Discover,
    /// A ping behind a `server/discover` that has had no answer.
    Nudge,
    Page(ListKind),
    Subscribe(Text),
    Ping,
    /// Nothing depends on the reply.
    Tidy,
}

impl Router {
    /// A router with no connection yet.
    pub fn new(key: Arc<Key>, options: Options) -> Self {
        Self {
            key,
            options,
            now: Time::ZERO,
            stage: Stage::Closed,
            greeting: None,
            seats: Table::default(),
            joined: Company::Nobody,
            callers: Company::Nobody,
            call_count: 0,
            last_id: 0,
            sent: BTreeMap::new(),
            open_calls: 0,
            abandoned: VecDeque::new(),
            errands: VecDeque::new(),
            timeout_check: None,
            turns: Turns::default(),
            lists: Default::default(),
            subscriptions: BTreeMap::new(),
            levels: Levels::default(),
            stream: None,
            asks: Asks::default(),
            tasks: Tasks::default(),
            roots: RootsGate::default(),
            probe: None,
            silence_check: None,
            was_nudged: false,
            listeners: BTreeMap::new(),
            cache: Cache::default(),
            parking: Parking::default(),
        }
    }

    /// Applies one event, and appends what must be done to `out`.
    pub fn step(&mut self, now: Time, event: Event, out: &mut Vec<Command>) {
        self.now = self.now.max(now);
        match event {
            Event::Opened => self.open(out),
            Event::Closed(error) => self.close(&error, out),
            Event::Parked => self.park(out),
            Event::Inherit(memory) => self.inherit(*memory),
            Event::KeepWarm => self.keep_warm(out),
            Event::LimitProbe(at) => self.limit_probe(at),
            Event::Rekey(key) => self.rekey(key, out),
            Event::Join(client, filter, interests) => self.join(client, filter, interests, out),
            Event::Leave(client, error) => self.leave(client, error.as_ref(), out),
            Event::Withdraw(client) => self.withdraw(client, out),
            Event::Refilter(client, filter) => self.refilter(client, filter, out),
            Event::FromClient(client, message) => self.take_from_client(client, message, out),
            Event::FromServer(incoming) => self.take_from_server(incoming, out),
            Event::FromCall(call, incoming) => {
                self.stream = Some(call);
                self.take_from_server(incoming, out);
                self.stream = None;
            }
            Event::CallFailed(call, error) => self.settle(call, Err(error), out),
            Event::Renewed => self.renew(out),
            Event::Backlog(bytes) => self.turns.backlog = bytes,
            Event::Timer => {
                self.expire_calls(out);
                self.expire_asks(out);
                self.refresh_due_lists(out);
                self.expire_roots_hold(out);
                self.expire_errands(out);
                self.expire_turns();
                self.expire_probe(out);
                self.check_silence(out);
                self.consider_parking(out);
            }
        }
        self.take_turns(out);
        self.watch_probe();
        self.forget_done_errands();
    }

    /// When the next [`Event::Timer`] is needed.
    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([
            self.timeout_check,
            self.silence_check,
            self.parking.at,
            self.abandoned.front().map(|(until, _)| *until),
            self.errands.front().map(|(due, _)| *due),
            self.asks.deadline(),
            Time::earliest(self.lists.iter().map(|list| list.refresh_at)),
            self.roots.deadline(),
            self.turns.deadline(),
            self.probe.as_ref().and_then(|probe| probe.wedged_at),
        ])
    }

    /// The server's result for `initialize` or `server/discover`, while it is connected or parked.
    pub fn greeting(&self) -> Option<&Text> {
        self.greeting
            .as_ref()
            .filter(|_| !matches!(self.stage, Stage::Closed | Stage::Handshake))
    }

    /// How far the connection has come.
    pub fn phase(&self) -> Phase {
        match self.stage {
            Stage::Closed | Stage::Parked => Phase::Spawn,
            Stage::Handshake => Phase::Handshake,
            Stage::Discovery => Phase::Discovery,
            Stage::Lobby | Stage::Running => Phase::Running,
        }
    }

    /// Who has called the current process, which may now hold their state.
    pub fn callers(&self) -> Company {
        self.callers
    }

    /// How many calls have been sent, to all the entry's processes.
    pub fn call_count(&self) -> u64 {
        self.call_count
    }

    /// The clients that have a seat.
    pub fn clients(&self) -> Vec<ClientId> {
        self.seats.sorted_keys()
    }

    /// Whether the server has a request of the client's.
    pub fn has_open_call(&self, client: ClientId) -> bool {
        self.seats
            .get(&client)
            .is_some_and(|seat| !seat.open.is_empty())
    }

    /// Whether no other client has called the current process, or is waiting to.
    pub fn is_used_only_by(&self, client: ClientId) -> bool {
        let mut others = self.seats.iter().filter(|(other, _)| **other != client);
        self.callers.is_at_most(client) && others.all(|(_, seat)| seat.lane.is_empty())
    }

    /// Whether the client would lose something by leaving now.
    pub fn is_needed_by(&self, client: ClientId) -> bool {
        self.has_open_call(client)
            || self
                .seats
                .get(&client)
                .is_some_and(|seat| !seat.lane.is_empty())
            || self.lists.iter().any(|list| list.is_awaited_by(client))
            || self.listeners.values().any(|listener| listener.is(client))
            || self.tasks.any_of(client)
            || self.asks.any_at(client)
    }

    /// Whether it waits for the answer to its first `server/discover`.
    pub fn is_probing(&self) -> bool {
        self.is_stateless() && self.stage == Stage::Handshake
    }

    fn is_stateless(&self) -> bool {
        self.key.profile.era == Era::Stateless
    }

    /// Whether the server takes requests other than `initialize`.
    fn is_initialized(&self) -> bool {
        matches!(self.stage, Stage::Discovery | Stage::Running)
    }

    fn send(&mut self, frame: Frame, out: &mut Vec<Command>) {
        self.turns.backlog += frame.size();
        out.push(Command::Send(frame));
    }
}

fn reply(client: ClientId, id: RawId, answer: Answer, out: &mut Vec<Command>) {
    out.push(Command::Deliver(client, Delivery::Reply(id, answer)));
}

fn notify(client: ClientId, frame: Frame, out: &mut Vec<Command>) {
    out.push(Command::Deliver(client, Delivery::Notice(frame)));
}
