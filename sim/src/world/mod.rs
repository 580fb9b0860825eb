//! The world: the real hub and shims, with fake servers and sessions on a virtual clock.

mod clients;
mod driver;
mod finish;
mod processes;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use foldhash::quality::FixedState;
use mcpool_core::hub::{self, Event, Hub};
use mcpool_core::{Key, Name, Profile, SessionId, Ticket};
use strum::VariantArray;

use self::clients::Peer;
use self::processes::Spawned;
use crate::action::{Action, Config, Millis, Process, Server, Session, WorldVerb};
use crate::check::{Checkers, Violation};
use crate::fact::{Fact, Input};
use crate::rare::Tally;
use crate::setup::{Setup, Switch};
use crate::trace::Trace;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// One state of the simulation. Equal states hash alike.
#[derive(Clone, Hash)]
pub(crate) struct World {
    setup: Setup,
    now: Millis,
    hub: Hub,
    daemons: u32,
    askers: BTreeSet<Name>,
    last_ticket: u64,
    /// Clients that still listen.
    peers: Vec<Peer>,
    closed_sessions: BTreeSet<Session>,
    /// Spawns that the hub has not heard to be gone.
    processes: Vec<Spawned>,
    last_process: Process,
    is_finished: bool,
    checkers: Checkers,
    notes: Notes,
}

/// What is known of the run, and is no part of its state.
#[derive(Clone, Default)]
struct Notes {
    tally: Tally,
    trace: Option<Trace>,
    violation: Option<Violation>,
    spare: Vec<hub::Command>,
}

impl Hash for Notes {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl World {
    /// A world in which nothing has happened.
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            now: 0,
            hub: Hub::new(setup.hub_options()),
            daemons: 0,
            askers: BTreeSet::new(),
            last_ticket: 0,
            peers: Vec::new(),
            closed_sessions: BTreeSet::new(),
            processes: Vec::new(),
            last_process: 0,
            is_finished: false,
            checkers: Checkers::new(setup),
            notes: Notes::default(),
        }
    }

    /// The same world, keeping a trace from now on.
    pub fn traced(mut self) -> Self {
        self.notes.trace = Some(Trace::default());
        self
    }

    /// The trace, which is empty unless one is kept.
    pub fn into_trace(self) -> Trace {
        self.notes.trace.unwrap_or_default()
    }

    /// What the run has done so far.
    pub fn tally(&self) -> &Tally {
        &self.notes.tally
    }

    /// How far into [`Config`]'s variants the clients of `server` have come.
    pub(crate) fn configs_used(&self, server: Server) -> usize {
        let of_server = self
            .checkers
            .ledger
            .openings()
            .filter(|opening| opening.server == server);
        of_server
            .map(|opening| opening.config as usize + 1)
            .max()
            .unwrap_or(0)
    }

    /// How many spawns there have been.
    pub fn spawn_count(&self) -> Process {
        self.last_process
    }

    /// How long it is until the hub's next deadline.
    pub fn time_to_deadline(&self) -> Option<Millis> {
        self.deadline()
            .map(|deadline| deadline.saturating_sub(self.now))
    }

    /// Whether `action` can happen now.
    pub fn allows(&self, action: Action) -> bool {
        !self.is_finished
            && match action {
                Action::Open(client, opening) => {
                    let is_late = self.closed_sessions.contains(&opening.session);
                    self.checkers.ledger.is_unused(client) && !(is_late && self.is_daemon())
                }
                Action::Client(client, verb, pick) => self.client_can(client, verb, pick.into()),
                Action::Process(process, verb, pick) => {
                    self.process_can(process, verb, pick.into())
                }
                Action::Close(session) => self
                    .peers
                    .iter()
                    .any(|peer| peer.session.opening.session == session),
                Action::World(WorldVerb::KillDaemon) => self.is_daemon(),
                _ => true,
            }
    }

    /// Applies an action that the world [`allows`](Self::allows). After a violation it allows none.
    pub fn apply(&mut self, action: Action) -> Result<(), Violation> {
        if let Some(trace) = &mut self.notes.trace {
            trace.begin(self.now, action.to_string());
        }
        self.notes.tally.steps += 1;
        self.digest(action);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.carry_out(action);
            if !self.setup.has(Switch::Queues) {
                self.empty_queues();
            }
        }));
        if let Err(panic) = outcome {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            self.violate("panic", text.unwrap_or("no message").into());
        }
        // What came last is no part of the state, and would keep equal states apart.
        self.checkers.ledger.input = Input::Routine;
        self.is_finished |= self.notes.violation.is_some();
        self.notes.violation.take().map_or(Ok(()), Err)
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Open(client, opening) => self.open(client, opening),
            Action::Client(client, verb, pick) => self.client_does(client, verb, pick.into()),
            Action::Process(process, verb, pick) => self.process_does(process, verb, pick.into()),
            Action::Close(session) => self.close_session(session),
            Action::Restart(server, index) => {
                self.last_ticket += 1;
                let event = Event::Restart(Ticket(self.last_ticket), server.name(), index);
                self.step(Input::Restart(self.last_ticket, server), event);
            }
            Action::Disable(server) => self.configure(Some(server)),
            Action::Wait(time) => {
                let until = self.now + time;
                while self.fire_timer_by(until) {
                    if !self.setup.has(Switch::Queues) {
                        self.empty_queues();
                    }
                }
                self.now = until;
            }
            Action::Jump(time) => self.now += time,
            Action::World(WorldVerb::Timer) => self.step(Input::Timer, Event::Timer),
            Action::World(WorldVerb::Settle) => self.settle(),
            Action::World(WorldVerb::Configure) => self.configure(None),
            Action::World(WorldVerb::Drain) => self.drain(),
            Action::World(WorldVerb::KillDaemon) => self.kill_daemon(),
            Action::World(verb @ (WorldVerb::FinishIdle | WorldVerb::FinishDrain)) => {
                self.finish(verb == WorldVerb::FinishDrain);
            }
        }
    }

    fn is_daemon(&self) -> bool {
        self.setup.has(Switch::Daemon)
    }

    fn close_session(&mut self, session: Session) {
        self.closed_sessions.insert(session);
        self.step(
            Input::CloseSession(session),
            Event::CloseSession(SessionId(session.into())),
        );
        while let Some(peer) = self
            .peers
            .iter()
            .find(|peer| peer.session.opening.session == session)
        {
            self.leave(peer.client);
        }
    }

    fn configure(&mut self, disabled: Option<Server>) {
        let entry = |server: &Server| {
            let key = Key {
                name: server.name(),
                launch: Config::Plain.launch(),
                profile: Profile::default(),
                serial: false,
            };
            (
                server.name(),
                Some(key).filter(|_| Some(*server) != disabled),
            )
        };
        self.step(
            Input::Setting,
            Event::Configure(Server::VARIANTS.iter().map(entry).collect()),
        );
    }

    fn drain(&mut self) {
        self.last_ticket += 1;
        self.step(
            Input::Drain(self.last_ticket),
            Event::Drain(Ticket(self.last_ticket), DRAIN_TIMEOUT),
        );
    }

    fn kill_daemon(&mut self) {
        self.observe(Fact::DaemonDied);
        self.daemons += 1;
        self.hub = Hub::new(hub::Options {
            nonce: self.daemons,
            askers: self.askers.clone(),
            ..self.setup.hub_options()
        });
        self.processes.clear();
        self.peers.iter_mut().for_each(Peer::cut_off);
    }

    /// Moves the clock to the next deadline and fires the timer, if that is no later than `limit`.
    fn fire_timer_by(&mut self, limit: Millis) -> bool {
        let due = self.deadline().filter(|at| *at <= limit && self.is_sound());
        if let Some(at) = due {
            self.now = self.now.max(at);
            self.step(Input::Timer, Event::Timer);
        }
        due.is_some()
    }

    /// Loops stop at a violation, since a broken core may never come to rest.
    fn is_sound(&self) -> bool {
        self.notes.violation.is_none()
    }

    fn observe(&mut self, fact: Fact) {
        if !self.is_sound() {
            return;
        }
        if let Some(trace) = &mut self.notes.trace {
            trace.add(self.now, &fact);
        }
        self.notes.tally.count(&self.checkers.ledger, &fact);
        if let Err(violation) = self.checkers.observe(self.now, &fact) {
            self.notes.violation = Some(violation);
        }
    }

    fn violate(&mut self, checker: &'static str, message: String) {
        self.notes
            .violation
            .get_or_insert(Violation { checker, message });
    }

    fn digest(&mut self, value: impl Hash) {
        let digest = &mut self.notes.tally.digest;
        *digest = FixedState::default().hash_one((*digest, value));
    }
}
