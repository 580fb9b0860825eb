//! A session's messages on their way to the server.

use alloc::vec::Vec;

use super::queue::Waiting;
use super::{Call, Command, Company, DISCOVER, Fate, LISTEN, ListKind, Router, Stage, reply};
use crate::ClientId;
use crate::ids::next;
use crate::message::{Answer, Frame, Kind, Message, json};

/// Whether a request may use or change a conversation's state in the server, as listing and
/// subscribing do not.
pub(crate) fn is_call(method: &str) -> bool {
    let is_setup = matches!(
        method,
        "initialize"
            | "ping"
            | DISCOVER
            | LISTEN
            | "logging/setLevel"
            | "resources/subscribe"
            | "resources/unsubscribe"
    );
    !is_setup && ListKind::listed_by(method).is_none()
}

impl Router {
    pub(super) fn take_from_client(
        &mut self,
        client: ClientId,
        message: Message,
        out: &mut Vec<Command>,
    ) {
        if !self.seats.contains_key(&client) {
            return;
        }
        match message.kind() {
            Kind::Success | Kind::Failure => self.pass_answer(client, &message, out),
            Kind::Notification => match &*message.method() {
                "notifications/cancelled" => self.cancel(client, &message, out),
                "notifications/progress" => self.pass_ask_progress(client, &message, out),
                // With no id it cannot be refused, and a lax server would run it past the filter.
                "tools/call" | "prompts/get" => {}
                _ => {
                    // The server may act on it, and then holds state.
                    self.parking.is_forbidden |= self.callers == Company::Nobody;
                    self.demand(out);
                    self.enqueue(
                        client,
                        Waiting {
                            message,
                            deadline: None,
                        },
                        out,
                    );
                }
            },
            Kind::Request => self.take_request(client, message, out),
        }
    }

    fn take_request(&mut self, client: ClientId, request: Message, out: &mut Vec<Command>) {
        let deadline = self.key.launch.timeout.map(|timeout| self.now + timeout);
        self.timeout_check = self.timeout_check.or(deadline);
        let known = if self.is_stateless() {
            let answer = self.recall(client, &request);
            if let Some(kind) = ListKind::listed_by(&request.method()) {
                self.seat(client).recalled[kind as usize] =
                    self.is_parked() && matches!(answer, Some(Answer::Result(_)));
            }
            answer
        } else if let Some(kind) = ListKind::listed_by(&request.method()) {
            return self.request_list(client, kind, &request, deadline, out);
        } else if self.is_parked() && request.method() == "logging/setLevel" && self.logs() {
            // The level is set when the server is back, as after any reconnect.
            self.set_level(client, &request, out).err()
        } else {
            None
        };
        if let Some(answer) = known {
            return reply(client, request.id(), answer, out);
        }
        self.demand(out);
        self.enqueue(
            client,
            Waiting {
                message: request,
                deadline,
            },
            out,
        );
    }

    fn logs(&self) -> bool {
        self.greeting
            .as_ref()
            .is_some_and(|it| json::get(it, &["capabilities", "logging"]).is_some())
    }

    /// Something needs the server, so it is asked for if it is not there.
    pub(super) fn demand(&self, out: &mut Vec<Command>) {
        if matches!(self.stage, Stage::Closed | Stage::Parked) {
            out.push(Command::Demand);
        }
    }

    /// It is this message's turn.
    pub(super) fn dispatch(&mut self, client: ClientId, waiting: Waiting, out: &mut Vec<Command>) {
        let Waiting { message, deadline } = waiting;
        if message.kind() == Kind::Notification {
            return self.send(Frame::of(&message), out);
        }
        if self.is_stateless() && message.method() == LISTEN {
            return self.listen(client, &message, out);
        }
        let upstream = self.last_id + 1;
        let id = message.id();
        let (frame, call) = match self.prepare(client, &message, upstream, out) {
            Ok(prepared) => prepared,
            Err(answer) => return reply(client, id, answer, out),
        };
        next(&mut self.last_id);
        if is_call(&message.method()) {
            self.callers = self.callers.with(client);
            self.call_count += 1;
        }
        self.seat(client).open.insert((id, upstream));
        self.open_calls += 1;
        self.sent
            .insert(upstream, Fate::Forward(Call { deadline, ..call }));
        self.send(frame, out);
    }

    /// Takes a call off its seat. Without `upstream`, the caller clears the seat.
    pub(super) fn retire_call(&mut self, call: &Call, upstream: Option<u64>) {
        self.open_calls -= 1;
        if let Some(upstream) = upstream {
            self.seat(call.client)
                .open
                .remove(&(call.id.clone(), upstream));
        }
        self.make_room(call.client);
    }
}
