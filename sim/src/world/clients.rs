//! A client: its fake session and, in front of a daemon, its shim and socket.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use mcpool_core::hub::{Event, Open, Resume, Role, Sharing};
use mcpool_core::message::{Delivery, Incoming, Text};
use mcpool_core::shim::{self, Shim, wire};
use mcpool_core::{CallError, ClientId, Profile, Roots, SessionId};
use strum::VariantArray;

use super::World;
use crate::action::{Client, ClientVerb, Opening, Scope, View};
use crate::fact::{Batched, Fact, Input};
use crate::line::{Line, NOTICE, text};
use crate::session::{FakeSession, Kind};
use crate::setup::Switch;

#[derive(Clone, Hash)]
pub(super) struct Peer {
    pub client: Client,
    pub session: FakeSession,
    /// Its id at the hub, while it has one.
    pub connection: Option<ClientId>,
    connections: u64,
    shim: Shim,
    to_daemon: VecDeque<Upward>,
    /// Packets, where `None` is the end of the stream.
    to_shim: VecDeque<Option<Bytes>>,
}

#[derive(Clone, Hash)]
enum Upward {
    Connect(Option<Resume>),
    Line(Text),
}

/// A client gets a new id for each connection, and keeps its label in the low byte.
pub(super) fn client_of(id: ClientId) -> Client {
    id.0 as Client
}

impl Peer {
    /// The daemon's end of the socket closes. What it had written can still be read.
    pub fn hang_up(&mut self) {
        if self.connection.take().is_some() {
            self.to_daemon.clear();
            self.to_shim.push_back(None);
        }
    }

    /// The daemon dies. What the shim has not read may never have been written.
    pub fn cut_off(&mut self) {
        self.to_shim.retain(Option::is_none);
        self.hang_up();
    }

    fn write(&mut self, packet: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = Vec::with_capacity(192);
        packet(&mut bytes);
        self.to_shim.push_back(Some(bytes.into()));
    }
}

impl World {
    /// The clients that still listen.
    pub fn clients(&self) -> impl ExactSizeIterator<Item = Client> {
        self.peers.iter().map(|peer| peer.client)
    }

    fn find(&mut self, client: Client) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.client == client)
    }

    fn peer(&mut self, client: Client) -> &mut Peer {
        self.find(client).expect("the action is allowed")
    }

    pub(super) fn open(&mut self, client: Client, opening: Opening) {
        self.observe(Fact::Opened(client, opening));
        let is_stateless = self.is_daemon()
            && self.setup.has(Switch::Stateless)
            && client % 2 == 1
            && opening.roots.is_none();
        self.peers.push(Peer {
            client,
            session: FakeSession::new(client, opening, is_stateless),
            connection: None,
            connections: 0,
            shim: Shim::default(),
            to_daemon: VecDeque::new(),
            to_shim: VecDeque::new(),
        });
        self.connect(client, None);
        if self.is_daemon() {
            self.request(client, Kind::Initialize);
        }
    }

    fn connect(&mut self, client: Client, resume: Option<Resume>) {
        let is_daemon = self.is_daemon();
        let peer = self.peer(client);
        peer.connections += 1;
        let id = *peer
            .connection
            .insert(ClientId(peer.connections << 8 | u64::from(client)));
        let Opening {
            session,
            server,
            config,
            scope,
            view,
            roots,
        } = peer.session.opening;
        let input = Input::Open {
            client,
            resumes: resume.is_some(),
        };
        let roots = roots.map_or(Roots::Undeclared, |root| Roots::known(root.array()));
        let open = Open {
            client: id,
            session: SessionId(session.into()),
            name: server.name(),
            launch: config.launch(),
            sharing: Sharing {
                private: scope == Scope::Private,
                insists: scope == Scope::Insisting,
                starts_fresh: scope == Scope::Fresh,
                serial: scope == Scope::Serial,
                ..Sharing::default()
            },
            filter: view.filter(),
            start_timeout: None,
            role: match is_daemon {
                true => Role::Relayed(resume),
                false => Role::Hosted(Profile::new(peer.session.capabilities(), roots)),
            },
        };
        if !self.closed_sessions.contains(&session) {
            self.step(Input::Routine, Event::OpenSession(open.session));
        }
        self.step(input, Event::Open(vec![open]));
    }

    pub(super) fn client_can(&self, client: Client, verb: ClientVerb, pick: usize) -> bool {
        let peer = self.peers.iter().find(|peer| peer.client == client);
        peer.is_some_and(|peer| match verb {
            ClientVerb::Initialize => self.is_daemon() && peer.session.needs_handshake(),
            ClientVerb::Cancel => pick < peer.session.open.len(),
            ClientVerb::Answer => pick < peer.session.asks.len(),
            ClientVerb::ChangeRoots => peer.session.opening.roots.is_some(),
            ClientVerb::ChangeFilter => !self.is_daemon(),
            ClientVerb::Unsubscribe => !peer.session.is_stateless,
            ClientVerb::Send => !peer.to_daemon.is_empty(),
            ClientVerb::Receive => !peer.to_shim.is_empty(),
            _ => true,
        })
    }

    pub(super) fn client_does(&mut self, client: Client, verb: ClientVerb, pick: usize) {
        match verb {
            ClientVerb::Call => self.request(client, Kind::Call),
            ClientVerb::CallWrite => self.request(client, Kind::CallWrite),
            ClientVerb::List => self.request(client, Kind::List),
            ClientVerb::Subscribe if self.peer(client).session.is_stateless => {
                self.request(client, Kind::Listen)
            }
            ClientVerb::Subscribe => self.request(client, Kind::Subscribe),
            ClientVerb::Unsubscribe => self.request(client, Kind::Unsubscribe),
            ClientVerb::Ping => self.request(client, Kind::Ping),
            ClientVerb::Garble => self.request(client, Kind::Garbled),
            ClientVerb::Initialize => self.request(client, Kind::Initialize),
            ClientVerb::Batch => {
                let members = [Kind::Call, Kind::Ping, Kind::Call]
                    .map(|kind| self.compose(client, kind, Batched::Yes));
                self.send(client, text!["[", &*members.join(","), "]"]);
            }
            ClientVerb::Cancel => {
                let (tag, line) = self.peer(client).session.cancel(pick);
                self.observe(Fact::Cancelled(tag));
                self.send(client, line);
            }
            ClientVerb::Answer => {
                let line = self.peer(client).session.answer(pick);
                self.send(client, line);
            }
            ClientVerb::ChangeRoots => {
                let root = self.peer(client).session.change_roots();
                self.observe(Fact::RootsChanged(client, root));
                match self.is_daemon() {
                    true => self.send(client, text![NOTICE, r#"roots/list_changed"}"#]),
                    false => self.tell_hub(client, Input::Setting, |id| {
                        Event::SetRoots(id, Roots::known(root.array()))
                    }),
                }
            }
            ClientVerb::ChangeFilter => {
                let view = &mut self.peer(client).session.opening.view;
                *view = View::VARIANTS[(*view as usize + 1) % View::VARIANTS.len()];
                let view = *view;
                self.observe(Fact::FilterChanged(client, view));
                self.tell_hub(client, Input::Setting, |id| {
                    Event::Refilter(id, view.filter())
                });
            }
            ClientVerb::Release => {
                self.tell_hub(client, Input::Release(client), Event::Close);
                self.leave(client);
            }
            ClientVerb::Send => match self.peer(client).to_daemon.pop_front() {
                Some(Upward::Connect(resume)) => self.connect(client, resume),
                Some(Upward::Line(line)) => self.pass_to_hub(client, line.into_bytes()),
                None => unreachable!("the action is allowed"),
            },
            ClientVerb::Receive => self.receive(client),
        }
    }

    pub(super) fn leave(&mut self, client: Client) {
        self.observe(Fact::Left(client));
        self.peers.retain(|peer| peer.client != client);
    }

    /// The hub has ended the client. A shim outlives that.
    pub(super) fn end(&mut self, client: Client) {
        match self.is_daemon() {
            true => self.find(client).into_iter().for_each(Peer::hang_up),
            false => self.leave(client),
        }
    }

    fn tell_hub(&mut self, client: Client, input: Input, event: impl FnOnce(ClientId) -> Event) {
        if let Some(id) = self.peer(client).connection {
            self.step(input, event(id));
        }
    }

    fn pass_to_hub(&mut self, client: Client, line: Bytes) {
        self.tell_hub(client, Input::FromClient(client), |id| {
            Event::FromClient(id, Incoming::parse(line))
        });
    }

    fn compose(&mut self, client: Client, kind: Kind, batched: Batched) -> String {
        let (tag, line) = self.peer(client).session.request(kind);
        self.observe(Fact::Sent(tag, kind, batched));
        line
    }

    fn request(&mut self, client: Client, kind: Kind) {
        let line = self.compose(client, kind, Batched::No);
        self.send(client, line);
    }

    fn send(&mut self, client: Client, line: String) {
        match self.is_daemon() {
            true => self.step_shim(client, shim::Event::FromClient(Incoming::parse(line))),
            false => self.pass_to_hub(client, line.into()),
        }
    }

    fn step_shim(&mut self, client: Client, event: shim::Event) {
        self.notes.tally.events += 1;
        let mut commands = Vec::new();
        self.peer(client).shim.step(event, &mut commands);
        for command in commands {
            match command {
                shim::Command::Connect(resume) => self
                    .peer(client)
                    .to_daemon
                    .push_back(Upward::Connect(resume)),
                shim::Command::ToDaemon(line) => {
                    self.peer(client).to_daemon.push_back(Upward::Line(line))
                }
                shim::Command::ToClient(line) => {
                    self.show(
                        client,
                        str::from_utf8(&line).expect("a line is text").trim_end(),
                    );
                }
            }
        }
    }

    pub(super) fn deliver(&mut self, id: ClientId, delivery: &Delivery) {
        if !self.is_daemon() {
            self.show(client_of(id), &delivery.render());
        } else {
            self.tell_shim(id, |bytes| wire::write_delivery(delivery, bytes));
        }
    }

    pub(super) fn tell_shim(&mut self, id: ClientId, write: impl FnOnce(&mut Vec<u8>)) {
        if let Some(peer) = self.find(client_of(id)) {
            peer.write(write);
        }
    }

    fn receive(&mut self, client: Client) {
        let peer = self.peer(client);
        let Some(packet) = peer.to_shim.pop_front().flatten() else {
            let error = CallError::DaemonLost(peer.session.opening.server.name());
            return self.step_shim(client, shim::Event::Disconnected(error));
        };
        if peer.to_shim.is_empty() {
            self.tell_hub(client, Input::Routine, |id| Event::ClientBacklog(id, 0));
        }
        let packet = wire::read(&mut BytesMut::from(packet)).ok().flatten();
        self.step_shim(
            client,
            shim::Event::FromDaemon(packet.expect("a whole packet can be read")),
        );
    }

    /// A line reaches the session.
    fn show(&mut self, client: Client, text: &str) {
        self.digest(text);
        for line in Line::members(text) {
            self.observe(Fact::Received(client, &line));
            if let Some(reply) = self.find(client).and_then(|peer| peer.session.take(&line)) {
                self.send(client, reply);
            }
        }
    }

    /// Has each client that can do `verb` do it once. Says whether any did.
    pub(super) fn each_client(&mut self, verb: ClientVerb) -> bool {
        let (mut at, mut any) = (0, false);
        while let Some(client) = self.peers.get(at).map(|peer| peer.client) {
            if self.client_can(client, verb, 0) {
                self.client_does(client, verb, 0);
                any = true;
            }
            at += usize::from(self.peers.get(at).is_some_and(|next| next.client == client));
        }
        any
    }

    pub(super) fn move_clients(&mut self) -> bool {
        self.is_daemon()
            && (self.each_client(ClientVerb::Send) | self.each_client(ClientVerb::Receive))
    }
}
