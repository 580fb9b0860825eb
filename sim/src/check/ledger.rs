//! The facts so far, filed by client and by process. It judges nothing.

use mcpool_core::pool::ConnectionStatus;

use crate::action::{Client, Config, Millis, Opening, Process, Scope, Server};
use crate::fact::{Batched, Fact, Input, Milestone, Status};
use crate::line::{Id, Tag};
use crate::session::Kind;
use crate::setup::{Setup, Switch};

#[derive(Clone, Hash)]
pub(crate) struct Ledger {
    pub setup: Setup,
    pub now: Millis,
    /// What the hub is handling.
    pub input: Input,
    pub milestone: Option<Milestone>,
    pub is_draining: bool,
    /// By label.
    clients: Vec<Option<ClientRecord>>,
    /// The clients that listen.
    pub listening: Vec<Client>,
    /// A process stays until the end of the step in which it is gone.
    pub processes: Vec<ProcessRecord>,
    /// By server: it has sent an elicitation.
    pub asks: [bool; Server::COUNT],
    /// By server: its clients may move, or may leave without a drain delay.
    unsettled: [bool; Server::COUNT],
    /// The restarts that have not been answered.
    pub restarts: Vec<(u64, Server)>,
    pub drains: Vec<u64>,
}

#[derive(Clone, Hash)]
pub(crate) struct ClientRecord {
    /// With its current filter and roots.
    pub opening: Opening,
    /// The hub has been told of it, and not of its end.
    pub is_at_hub: bool,
    pub is_ready: bool,
    /// The index of its entry.
    pub seat: Option<u32>,
    pub requests: Vec<Request>,
}

#[derive(Clone, Copy, Hash)]
pub(crate) struct Request {
    pub kind: Kind,
    pub batched: Batched,
    pub progress: Progress,
    pub sent_at: Millis,
    /// The client's roots have changed since.
    pub saw_both_roots: bool,
    /// Where it was written, and under which id.
    pub at_server: Option<(Process, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Progress {
    Open,
    Cancelled,
    Succeeded,
    Failed,
}

#[derive(Clone, Hash)]
pub(crate) struct ProcessRecord {
    pub process: Process,
    pub server: Server,
    pub config: Config,
    pub spawned_at: Millis,
    /// It opened before it was closed.
    pub has_opened: bool,
    pub was_called: bool,
    /// It was first spoken to in the stateless era.
    pub is_stateless: Option<bool>,
    /// The index of its entry, once that has been shown as connected.
    pub entry: Option<u32>,
    pub is_lost: bool,
    pub is_closed: bool,
    pub is_gone: bool,
    /// The calls that were written to it and that it has not answered.
    pub calls: Vec<(u64, Tag)>,
}

impl Ledger {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            now: 0,
            input: Input::Routine,
            milestone: None,
            is_draining: false,
            clients: Vec::new(),
            listening: Vec::new(),
            processes: Vec::new(),
            asks: Default::default(),
            unsettled: Default::default(),
            restarts: Vec::new(),
            drains: Vec::new(),
        }
    }

    pub fn is_unused(&self, client: Client) -> bool {
        self.clients
            .get(usize::from(client))
            .is_none_or(Option::is_none)
    }

    pub fn openings(&self) -> impl Iterator<Item = Opening> {
        self.clients.iter().flatten().map(|record| record.opening)
    }

    pub fn client(&self, client: Client) -> &ClientRecord {
        self.clients[usize::from(client)]
            .as_ref()
            .expect("the client was opened")
    }

    fn client_mut(&mut self, client: Client) -> &mut ClientRecord {
        self.clients[usize::from(client)]
            .as_mut()
            .expect("the client was opened")
    }

    /// The clients that listen, and that the hub knows.
    pub fn at_hub(&self) -> impl Iterator<Item = (Client, &ClientRecord)> {
        let records = self
            .listening
            .iter()
            .map(|client| (*client, self.client(*client)));
        records.filter(|(_, record)| record.is_at_hub)
    }

    pub fn request(&self, tag: Tag) -> &Request {
        &self.client(tag.client).requests[tag.request]
    }

    fn request_mut(&mut self, tag: Tag) -> &mut Request {
        &mut self.client_mut(tag.client).requests[tag.request]
    }

    pub fn process(&self, process: Process) -> &ProcessRecord {
        let record = self
            .processes
            .iter()
            .find(|record| record.process == process);
        record.expect("the process is there")
    }

    fn process_mut(&mut self, process: Process) -> &mut ProcessRecord {
        let record = self
            .processes
            .iter_mut()
            .find(|record| record.process == process);
        record.expect("the process is there")
    }

    /// The processes that are not gone.
    pub fn present(&self) -> impl Iterator<Item = &ProcessRecord> {
        self.processes.iter().filter(|record| !record.is_gone)
    }

    pub fn is_daemon(&self) -> bool {
        self.setup.has(Switch::Daemon)
    }

    /// Whether each client of the server has one lease, which it keeps until it leaves.
    pub fn is_settled(&self, server: Server) -> bool {
        !self.unsettled[server as usize]
    }

    /// Whether the pool has a standing reason to refuse a start.
    pub fn may_refuse(&self) -> bool {
        self.is_draining
            || self.setup.has(Switch::Untrusted)
            || self.setup.enforced_limit().is_some()
    }

    /// Whether the input is mere traffic, after which the hub's status need not be read.
    pub fn is_routine(&self, input: Input) -> bool {
        match input {
            Input::Routine => true,
            Input::FromClient(client) => self.client(client).seat.is_some(),
            Input::FromServer(process, _) => {
                let record = self.process(process);
                record.entry.is_some() || record.is_closed
            }
            _ => false,
        }
    }

    pub(super) fn record(&mut self, fact: &Fact) {
        match *fact {
            Fact::Opened(client, opening) => {
                let at = usize::from(client);
                self.clients.resize(self.clients.len().max(at + 1), None);
                self.clients[at] = Some(ClientRecord {
                    opening,
                    is_at_hub: false,
                    is_ready: false,
                    seat: None,
                    requests: Vec::new(),
                });
                self.listening.push(client);
                let may_fall_back =
                    self.is_daemon() && self.setup.has(Switch::Stateless) && client % 2 == 1;
                let has_lobby = self.is_daemon() && opening.roots.is_some();
                self.unsettled[opening.server as usize] |=
                    has_lobby || opening.scope == Scope::Fresh || may_fall_back;
            }
            Fact::Sent(tag, kind, batched) => {
                let request = Request {
                    kind,
                    batched,
                    progress: Progress::Open,
                    sent_at: self.now,
                    saw_both_roots: false,
                    at_server: None,
                };
                self.client_mut(tag.client).requests.push(request);
            }
            Fact::Cancelled(tag) => self.request_mut(tag).progress = Progress::Cancelled,
            Fact::RootsChanged(client, root) => {
                let record = self.client_mut(client);
                record.opening.roots = Some(root);
                record
                    .requests
                    .iter_mut()
                    .for_each(|request| request.saw_both_roots = true);
                let server = record.opening.server;
                self.unsettled[server as usize] = true;
            }
            Fact::FilterChanged(client, view) => self.client_mut(client).opening.view = view,
            Fact::Received(client, line) => {
                if let Some(request) = line.answers() {
                    self.request_mut(Tag { client, request }).progress =
                        line.code.map_or(Progress::Succeeded, |_| Progress::Failed);
                }
            }
            Fact::Left(client) => self.listening.retain(|other| *other != client),
            Fact::Input(input) => self.record_input(input),
            Fact::Spawn(process, server, config, _) => self.processes.push(ProcessRecord {
                process,
                server,
                config,
                spawned_at: self.now,
                has_opened: false,
                was_called: false,
                is_stateless: None,
                entry: None,
                is_lost: false,
                is_closed: false,
                is_gone: false,
                calls: Vec::new(),
            }),
            Fact::ToServer(process, line) => {
                self.process_mut(process)
                    .is_stateless
                    .get_or_insert(line.is_stateless);
                if let ("tools/call", Some(tag), Some(id)) =
                    (line.method, line.tag, Id::read(line.id))
                {
                    self.request_mut(tag).at_server = Some((process, id.number));
                    let record = self.process_mut(process);
                    record.was_called = true;
                    record.calls.push((id.number, tag));
                }
            }
            Fact::Close(process) => self.process_mut(process).is_closed = true,
            Fact::Ready(client) => self.client_mut(client).is_ready = true,
            Fact::Ended(client, _) => self.take_off_hub(client),
            Fact::Asks(server) => {
                (self.asks[server as usize], self.unsettled[server as usize]) = (true, true)
            }
            Fact::Restarted(ticket, _) => self.restarts.retain(|(other, _)| *other != ticket),
            Fact::Drained(ticket, _) => self.drains.retain(|other| *other != ticket),
            Fact::Status(status) => self.record_status(status),
            Fact::DaemonDied => {
                self.listening
                    .clone()
                    .into_iter()
                    .for_each(|client| self.take_off_hub(client));
                (self.processes, self.restarts, self.drains, self.is_draining) = Default::default();
            }
            Fact::Reached(milestone) => self.milestone = Some(milestone),
            Fact::Kill(_)
            | Fact::ToClient(_)
            | Fact::Entry(..)
            | Fact::Budget(_)
            | Fact::ToolsChanged(..) => {}
        }
    }

    fn take_off_hub(&mut self, client: Client) {
        let record = self.client_mut(client);
        (record.is_at_hub, record.seat) = (false, None);
    }

    fn record_input(&mut self, input: Input) {
        self.input = input;
        match input {
            Input::Open { client, .. } => self.client_mut(client).is_at_hub = true,
            Input::Release(client) => self.take_off_hub(client),
            Input::Spawned(process) => {
                let record = self.process_mut(process);
                record.has_opened = !record.is_closed;
            }
            Input::FromServer(process, Some(id)) => self
                .process_mut(process)
                .calls
                .retain(|(other, _)| *other != id),
            Input::Lost(process) => self.process_mut(process).is_lost = true,
            Input::Gone(process) => {
                let record = self.process_mut(process);
                (record.is_lost, record.is_gone) = (true, true);
            }
            Input::Restart(ticket, server) => self.restarts.push((ticket, server)),
            Input::Drain(ticket) => {
                self.drains.push(ticket);
                self.is_draining = true;
            }
            _ => {}
        }
    }

    fn record_status(&mut self, status: &Status) {
        self.processes.retain(|record| !record.is_gone);
        for at in 0..self.listening.len() {
            let client = self.listening[at];
            self.client_mut(client).seat = status.seat(client);
        }
        for (_, entry) in status.entries() {
            if let (ConnectionStatus::Connected, Some(process)) = (entry.status, entry.pid) {
                self.process_mut(process).entry = Some(entry.entry_index);
            }
        }
    }
}
