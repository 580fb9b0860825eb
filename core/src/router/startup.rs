//! A connection's beginning and end, and those of a seat.

use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;

use super::{Command, Company, Errand, Fate, Interests, Router, Seat, Stage, reply};
use crate::message::{Answer, Frame, Kind, Message, json};
use crate::{CallError, Cause, ClientId, Filter, Key, Roots};

/// What a shared process is told, since no one client's name would be true.
const CLIENT_INFO: &str = concat!(
    r#"{"name":"mcpool","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}"#
);

impl Router {
    pub(super) fn open(&mut self, out: &mut Vec<Command>) {
        if self.stage != Stage::Closed {
            return;
        }
        self.stage = Stage::Handshake;
        let profile = &self.key.profile;
        let params = format!(
            r#"{{"protocolVersion":{},"capabilities":{},"clientInfo":{}}}"#,
            json::quote(&profile.version),
            profile.capabilities,
            profile.client_info.as_deref().unwrap_or(CLIENT_INFO),
        );
        self.send_errand(Errand::Initialize, "initialize", &params, out);
    }

    pub(super) fn greeted(&mut self, outcome: Result<Message, CallError>, out: &mut Vec<Command>) {
        let message = match outcome {
            Ok(message) if message.kind() == Kind::Success && message.body().starts_with('{') => {
                message
            }
            refusal => return out.push(Command::Broken(refusal_cause(&refusal))),
        };
        self.greeting = Some(message.body().into());
        if self.key.profile.roots == Roots::Pending {
            self.stage = Stage::Lobby;
            return out.push(Command::Connected);
        }
        self.stage = Stage::Discovery;
        self.initialize(out);
        self.finish_discovery(out);
    }

    /// Ends the handshake, and restores what sessions had set up on an earlier connection.
    fn initialize(&mut self, out: &mut Vec<Command>) {
        self.send(Frame::notification("initialized"), out);
        self.hold_for_roots(out);
        self.restore_interests(out);
        self.fetch_needed_lists(out);
    }

    pub(super) fn finish_discovery(&mut self, out: &mut Vec<Command>) {
        let waits =
            self.options.discover && self.lists.iter().any(|list| list.is_being_discovered());
        if self.stage == Stage::Discovery && !waits {
            self.stage = Stage::Running;
            out.push(Command::Connected);
        }
    }

    pub(super) fn rekey(&mut self, key: Arc<Key>, out: &mut Vec<Command>) {
        self.key = key;
        if self.stage == Stage::Lobby {
            self.stage = Stage::Running;
            self.initialize(out);
        } else if self.is_initialized() {
            self.send(Frame::notification("roots/list_changed"), out);
            self.hold_for_roots(out);
        }
    }

    pub(super) fn close(&mut self, error: &CallError, out: &mut Vec<Command>) {
        // Requests that wait for a reconnect go on waiting when one attempt fails.
        let was_running = self.stage == Stage::Running;
        self.stage = Stage::Closed;
        for fate in take(&mut self.sent).into_values() {
            if let Fate::Forward(call) = fate {
                self.retire_call(&call, None);
                reply(call.client, call.id, Answer::Failed(error.clone()), out);
            }
        }
        for client in self.seats.sorted_keys() {
            self.seat(client).open.clear();
            if was_running {
                self.drop_waiting(client, Some(error), out);
            }
        }
        self.withdraw_asks(out);
        self.abandoned.clear();
        self.callers = Company::Nobody;
        self.lists.iter_mut().for_each(|list| list.disconnect());
        self.roots.disconnect(was_running);
        self.tasks = Default::default();
        self.turns.disconnect();
        self.probe = None;
    }

    pub(super) fn join(
        &mut self,
        client: ClientId,
        filter: Filter,
        interests: Interests,
        out: &mut Vec<Command>,
    ) {
        if self.seats.contains_key(&client) {
            return;
        }
        self.joined = self.joined.with(client);
        let seat = Seat {
            filter,
            interests,
            open: Default::default(),
            lane: Default::default(),
        };
        self.seats.insert(client, seat);
        self.add_interests(client, out);
        self.compare_lists(client, out);
    }

    pub(super) fn leave(
        &mut self,
        client: ClientId,
        error: Option<&CallError>,
        out: &mut Vec<Command>,
    ) {
        let Some(seat) = self.seats.get(&client) else {
            return;
        };
        for (id, upstream) in seat.open.clone() {
            self.abandon(upstream, None, out);
            if let Some(error) = error {
                reply(client, id, Answer::Failed(error.clone()), out);
            }
        }
        self.drop_waiting(client, error, out);
        self.refuse_asks_at(client, out);
        self.cancel_tasks_of(client, out);
        self.turns.forget(client);
        if let Some(seat) = self.seats.remove(&client) {
            self.remove_interests(client, seat.interests, out);
        }
    }

    /// Drops the client's requests that are not at the server.
    fn drop_waiting(
        &mut self,
        client: ClientId,
        error: Option<&CallError>,
        out: &mut Vec<Command>,
    ) {
        let mut ids = self.seat(client).lane.remove_all(|_| true);
        ids.extend(
            self.remove_list_waiters(|waiter| waiter.client == client, out)
                .into_iter()
                .map(|waiter| waiter.id),
        );
        if let Some(error) = error {
            for id in ids {
                reply(client, id, Answer::Failed(error.clone()), out);
            }
        }
    }

    pub(super) fn seat(&mut self, client: ClientId) -> &mut Seat {
        self.seats
            .get_mut(&client)
            .expect("a client's requests go when its seat does")
    }
}

/// Why a start cannot go on, given the reply that says so.
pub(super) fn refusal_cause(outcome: &Result<Message, CallError>) -> Cause {
    Cause::Refused(match outcome {
        Ok(message) if message.kind() == Kind::Failure => {
            let text = message.get_string(&["message"]).unwrap_or_default();
            format!("{text} (code {})", message.get(&["code"]).unwrap_or("none"))
        }
        Ok(_) => "its result is not what MCP describes".into(),
        Err(error) => error.to_string(),
    })
}
