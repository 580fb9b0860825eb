//! Steps the hub, and puts each of its commands in the queue where it belongs.

use std::mem::{discriminant, take};
use std::time::Duration;

use mcpool_core::hub::{Command, Event};
use mcpool_core::shim::wire;
use mcpool_core::{SpawnId, Time};

use super::World;
use super::clients::client_of;
use super::processes::Spawned;
use crate::action::{Config, Millis, Process, Server};
use crate::fact::{Fact, Input, Status};
use crate::line::Line;

impl World {
    pub(super) fn deadline(&self) -> Option<Millis> {
        let deadline = self.hub.next_deadline()?;
        Some(deadline.since(Time::ZERO).as_millis() as Millis)
    }

    pub(super) fn step(&mut self, input: Input, event: Event) {
        self.observe(Fact::Input(input));
        self.notes.tally.events += 1;
        let mut commands = take(&mut self.notes.spare);
        self.hub.step(
            Time::ZERO + Duration::from_millis(self.now),
            event,
            &mut commands,
        );
        let mut is_routine = self.checkers.ledger.is_routine(input);
        for command in commands.drain(..) {
            is_routine &= matches!(
                command,
                Command::ToServer(..)
                    | Command::ToClient(..)
                    | Command::Remember(..)
                    | Command::Amend(..)
                    | Command::Log(_)
            );
            self.digest(discriminant(&command));
            self.obey(command);
        }
        self.notes.spare = commands;
        if !is_routine {
            self.show_status();
        }
    }

    pub(super) fn show_status(&mut self) {
        let seats = self
            .peers
            .iter()
            .filter_map(|peer| Some((peer.client, self.hub.entry_index(peer.connection?)?)));
        let snapshot = self.hub.plain_snapshot();
        let mut entries = Vec::with_capacity(snapshot.total);
        for (name, summary) in &snapshot.by_name {
            let server = Server::named(name);
            entries.extend(
                summary
                    .entry_summary
                    .iter()
                    .map(|entry| (server, entry.clone())),
            );
        }
        let status = Status {
            snapshot,
            entries,
            budget: self.hub.budget(),
            next_deadline: self.deadline(),
            is_idle: self.hub.is_idle(),
            seats: seats.collect(),
        };
        self.observe(Fact::Status(&status));
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Spawn(spawn, key) => {
                self.last_process += 1;
                let process = self.last_process;
                self.observe(Fact::Spawn(
                    process,
                    Server::named(&key.name),
                    Config::of(&key.launch),
                    &key,
                ));
                self.processes
                    .push(Spawned::new(process, spawn, &key, self.setup));
            }
            Command::ToServer(spawn, frame) => {
                let text = frame.render();
                let line = Line::read(&text);
                self.digest(&text);
                if let Some(process) = self.address(spawn, |spawned| spawned.write(&line)) {
                    self.observe(Fact::ToServer(process, &line));
                }
            }
            Command::Close(spawn) => {
                if let Some(process) = self.address(spawn, |spawned| spawned.is_closed = true) {
                    self.observe(Fact::Close(process));
                }
            }
            Command::Kill(spawn) => {
                if let Some(process) = self.address(spawn, |_| {}) {
                    self.observe(Fact::Kill(process));
                }
            }
            Command::ToClient(id, delivery) => {
                self.observe(Fact::ToClient(client_of(id)));
                self.deliver(id, &delivery);
            }
            Command::Remember(id, resume) => {
                self.observe(Fact::ToClient(client_of(id)));
                self.tell_shim(id, |bytes| wire::write_resume(&resume, bytes));
            }
            Command::Amend(id, text) => {
                self.observe(Fact::ToClient(client_of(id)));
                self.tell_shim(id, |bytes| wire::write_amendment(&text, bytes));
            }
            Command::Ready(id) => self.observe(Fact::Ready(client_of(id))),
            Command::Ended(id, error) => {
                self.observe(Fact::Ended(client_of(id), &error));
                self.end(client_of(id));
            }
            Command::Entry(event) => {
                self.observe(Fact::Entry(Server::named(&event.server_name), &event))
            }
            Command::Budget(event) => self.observe(Fact::Budget(&event)),
            Command::Askers(names) => {
                for name in &names - &self.askers {
                    self.observe(Fact::Asks(Server::named(&name)));
                }
                self.askers = names;
            }
            Command::Log(_) => {}
            Command::Restarted(ticket, result) => self.observe(Fact::Restarted(ticket.0, &result)),
            Command::Drained(ticket, report) => self.observe(Fact::Drained(ticket.0, &report)),
        }
    }

    fn address(&mut self, spawn: SpawnId, tell: impl FnOnce(&mut Spawned)) -> Option<Process> {
        let Some(spawned) = self
            .processes
            .iter_mut()
            .find(|spawned| spawned.id == spawn)
        else {
            self.violate(
                "connections",
                format!("a command names {spawn:?}, which is gone"),
            );
            return None;
        };
        tell(spawned);
        Some(spawned.process)
    }

    /// Moves every line and report that can move.
    pub(super) fn empty_queues(&mut self) {
        while self.is_sound() && (self.move_processes() | self.move_clients()) {}
    }
}
