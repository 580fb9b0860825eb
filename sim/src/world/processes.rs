//! A spawn: its life, and the queues between its server and the hub.

use std::collections::VecDeque;
use std::mem::take;

use mcpool_core::hub::Event;
use mcpool_core::message::{Incoming, Kind};
use mcpool_core::{Cause, Exit, Key, Roots, SpawnId};

use super::World;
use crate::action::{Process, ProcessVerb};
use crate::fact::{Fact, Input};
use crate::line::Line;
use crate::server::{FakeServer, Request};
use crate::setup::Setup;

#[derive(Clone, Hash)]
pub(super) struct Spawned {
    pub process: Process,
    pub id: SpawnId,
    pub is_closed: bool,
    pub server: FakeServer,
    life: Life,
    is_hung: bool,
    /// Lines that the server has not read, with their sizes.
    inbox: VecDeque<(Option<Request>, usize)>,
    /// The hub has not heard that lines were read.
    owes_backlog: bool,
    outbox: VecDeque<Report>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Life {
    Ordered,
    Running,
    Dead,
    Gone,
}

#[derive(Clone, Hash)]
enum Report {
    Spawned,
    Line(String),
    Lost,
    Gone,
}

impl Spawned {
    pub fn new(process: Process, id: SpawnId, key: &Key, setup: Setup) -> Self {
        Self {
            process,
            id,
            is_closed: false,
            server: FakeServer::new(process, setup, key.profile.roots != Roots::Undeclared),
            life: Life::Ordered,
            is_hung: false,
            inbox: VecDeque::new(),
            owes_backlog: false,
            outbox: VecDeque::new(),
        }
    }

    pub fn write(&mut self, line: &Line) {
        self.inbox.push_back((Request::of(line), line.text.len()));
    }

    /// Whether its exit would be no fault.
    pub fn is_ending(&self) -> bool {
        self.is_closed || self.life == Life::Dead
    }

    pub fn can(&self, verb: ProcessVerb, pick: usize) -> bool {
        let is_alive = matches!(self.life, Life::Ordered | Life::Running);
        let is_working = self.life == Life::Running && !self.is_hung;
        match verb {
            ProcessVerb::Start => self.life == Life::Ordered,
            ProcessVerb::Read => is_working && !self.inbox.is_empty(),
            ProcessVerb::Report => !self.outbox.is_empty(),
            ProcessVerb::Hang => is_alive && !self.is_hung,
            ProcessVerb::Wake => is_alive && self.is_hung,
            ProcessVerb::Crash => is_alive,
            ProcessVerb::Exit => self.life != Life::Gone,
            _ => is_working && self.server.can(verb, pick),
        }
    }

    fn enter(&mut self, life: Life, report: Report) {
        self.life = life;
        self.outbox.push_back(report);
    }
}

impl World {
    /// The processes that are still there.
    pub fn processes(&self) -> impl ExactSizeIterator<Item = Process> {
        self.processes.iter().map(|spawned| spawned.process)
    }

    /// Whether the process has been closed or has died, so that its exit is no fault.
    pub fn is_ending(&self, process: Process) -> bool {
        self.place_of(process)
            .is_some_and(|at| self.processes[at].is_ending())
    }

    fn place_of(&self, process: Process) -> Option<usize> {
        self.processes().position(|other| other == process)
    }

    pub(super) fn process_can(&self, process: Process, verb: ProcessVerb, pick: usize) -> bool {
        self.place_of(process)
            .is_some_and(|at| self.processes[at].can(verb, pick))
    }

    pub(super) fn process_does(&mut self, process: Process, verb: ProcessVerb, pick: usize) {
        let at = self.place_of(process).expect("the action is allowed");
        let spawned = &mut self.processes[at];
        match verb {
            ProcessVerb::Start => spawned.enter(Life::Running, Report::Spawned),
            ProcessVerb::Crash => spawned.enter(Life::Dead, Report::Lost),
            ProcessVerb::Exit => spawned.enter(Life::Gone, Report::Gone),
            ProcessVerb::Hang | ProcessVerb::Wake => spawned.is_hung = verb == ProcessVerb::Hang,
            ProcessVerb::Report => return self.report(at),
            ProcessVerb::Read => {
                spawned.owes_backlog = true;
                if let Some((Some(request), _)) = spawned.inbox.pop_front() {
                    spawned.server.take(request);
                }
            }
            _ => spawned.server.act(verb, pick),
        }
        spawned
            .outbox
            .extend(spawned.server.output.drain(..).map(Report::Line));
        if verb == ProcessVerb::ChangeTools {
            let version = spawned.server.version;
            self.observe(Fact::ToolsChanged(process, version));
        }
        let spawned = &mut self.processes[at];
        if spawned.inbox.len() < 2 && take(&mut spawned.owes_backlog) {
            let event =
                Event::ServerBacklog(spawned.id, spawned.inbox.iter().map(|(_, size)| size).sum());
            self.step(Input::Routine, event);
        }
    }

    fn report(&mut self, at: usize) {
        let spawned = &mut self.processes[at];
        let (process, id) = (spawned.process, spawned.id);
        match spawned.outbox.pop_front().expect("the action is allowed") {
            Report::Spawned => {
                self.step(Input::Spawned(process), Event::Spawned(id, Some(process)))
            }
            Report::Line(text) => {
                if let Some(trace) = &mut self.notes.trace {
                    trace.add_server_line(self.now, process, &Line::read(&text));
                }
                let incoming = Incoming::parse(text);
                let answers = match &incoming {
                    Incoming::One(reply)
                        if matches!(reply.kind(), Kind::Success | Kind::Failure) =>
                    {
                        reply.id().as_json().trim_matches('"').parse().ok()
                    }
                    _ => None,
                };
                self.step(
                    Input::FromServer(process, answers),
                    Event::FromServer(id, incoming),
                );
            }
            Report::Lost => self.step(
                Input::Lost(process),
                Event::Lost(id, Cause::Exited(Exit::Code(1))),
            ),
            Report::Gone => {
                self.step(Input::Gone(process), Event::Gone(id));
                self.processes.remove(at);
            }
        }
    }

    /// Has each process that can do `verb` do it once. Says whether any did.
    pub(super) fn each_process(
        &mut self,
        verb: ProcessVerb,
        is_wanted: fn(&Spawned) -> bool,
    ) -> bool {
        let (mut at, mut any) = (0, false);
        while let Some(spawned) = self.processes.get(at) {
            let process = spawned.process;
            if spawned.can(verb, 0) && is_wanted(spawned) {
                self.process_does(process, verb, 0);
                any = true;
            }
            at += usize::from(
                self.processes
                    .get(at)
                    .is_some_and(|next| next.process == process),
            );
        }
        any
    }

    pub(super) fn move_processes(&mut self) -> bool {
        self.each_process(ProcessVerb::Read, |_| true)
            | self.each_process(ProcessVerb::Report, |_| true)
    }

    /// How many requests the process has read and not answered.
    pub fn job_count(&self, process: Process) -> usize {
        self.place_of(process)
            .map_or(0, |at| self.processes[at].server.job_count())
    }
}
