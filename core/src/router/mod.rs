//! The router: many sessions on one connection, none of which can tell.
//!
//! There is one for each entry. It outlives the entry's connections, so that it can restore
//! what its sessions had set up.

mod admission;
mod asks;
mod cache;
mod calls;
mod cancels;
mod company;
mod errands;
mod fates;
mod health;
mod inbound;
mod interests;
mod levels;
mod list_changes;
mod list_fetches;
mod listens;
mod listing;
mod lists;
mod owners;
mod parking;
mod protocol;
mod queue;
mod roots;
mod seats;
mod startup;
mod subscriptions;
mod tasks;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;

use self::asks::Asks;
use self::cache::Cache;
use self::fates::{Call, Effect, Errand, Fate};
use self::health::Probe;
use self::levels::Levels;
use self::listens::Listener;
use self::lists::List;
use self::parking::Parking;
use self::queue::Turns;
use self::roots::RootsGate;
use self::seats::Seat;
use self::subscriptions::Subscription;
use self::tasks::Tasks;
use crate::message::{Answer, Delivery, Frame, RawId, Text};
use crate::table::Table;
use crate::{ClientId, Era, Key, Phase, Time};

pub(crate) use cache::DISCOVER;
pub(crate) use calls::is_call;
pub(crate) use cancels::ABANDONED_FOR;
pub(crate) use company::Company;
pub use interests::Interests;
pub use listens::LISTEN;
pub use listing::{ListKind, Listing};
pub use parking::Memory;
pub use protocol::{Command, Event, Options};

/// The code of a server's error for a method that it does not have.
const METHOD_NOT_FOUND: &str = "-32601";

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
    pub(crate) fn callers(&self) -> Company {
        self.callers
    }

    /// How many calls have been sent, to all the entry's processes.
    pub(crate) fn call_count(&self) -> u64 {
        self.call_count
    }

    /// Whether it waits for the answer to its first `server/discover`.
    pub(crate) fn is_probing(&self) -> bool {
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
