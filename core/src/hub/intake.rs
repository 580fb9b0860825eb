//! The way of a client's messages to a router, and those that wait for one.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem::take;

use super::client::Client;
use super::delivery::Batch;
use super::eras::fall_back;
use super::{Command, Hub};
use crate::message::{Answer, Incoming, Invalid, Kind, Message};
use crate::router::{self, DISCOVER};
use crate::{AcquireError, CallError, ClientId, Era};

const MAX_OPEN_REQUESTS: usize = 100_000;

impl Hub {
    pub(super) fn take_from_client(
        &mut self,
        id: ClientId,
        incoming: Incoming,
        out: &mut Vec<Command>,
    ) {
        let Some(client) = self.clients.get_mut(&id) else {
            return;
        };
        match incoming {
            Incoming::One(message) => self.accept(id, Ok(message), out),
            Incoming::Invalid(invalid) => self.accept(id, Err(invalid), out),
            Incoming::Batch(members) => {
                client.batches.extend(Batch::of(&members));
                for member in members {
                    self.accept(id, member, out);
                    // Each member is decided on the state that the one before it left.
                    self.settle(out);
                }
            }
        }
    }

    fn accept(&mut self, id: ClientId, message: Result<Message, Invalid>, out: &mut Vec<Command>) {
        let Some(client) = self.clients.get_mut(&id) else {
            return;
        };
        let message = match message {
            Ok(message) => message,
            Err(invalid) => {
                client.open_requests += 1;
                self.conclude(
                    id,
                    invalid.error_id(),
                    Some(Answer::Failed(invalid.error.clone())),
                    out,
                );
                return invalid
                    .as_failed_reply()
                    .into_iter()
                    .for_each(|reply| self.accept(id, Ok(reply), out));
            }
        };
        match message.kind() {
            Kind::Request => {
                client.open_requests += 1;
                self.accept_request(id, message, out);
            }
            Kind::Notification => match &*message.method() {
                "notifications/initialized" => self.ask_for_first_roots(id, out),
                "notifications/roots/list_changed" => self.ask_for_new_roots(id, out),
                "notifications/cancelled" => {
                    self.cancel_held(id, &message, out);
                    self.offer_to_seats(id, &message, out);
                }
                "notifications/progress" => self.offer_to_seats(id, &message, out),
                _ => self.submit(id, message, out),
            },
            Kind::Success | Kind::Failure => {
                if !self.take_roots_answer(id, &message, out) {
                    self.offer_to_seats(id, &message, out);
                }
            }
        }
    }

    fn accept_request(&mut self, id: ClientId, request: Message, out: &mut Vec<Command>) {
        let relay = self.clients[&id].relay.as_deref();
        let (is_unopened, is_stateless) =
            relay.map_or((false, false), |it| (it.is_unopened(), it.is_stateless()));
        let method = request.method();
        match &*method {
            // A shared process must not be talked out of its era.
            "initialize" if is_stateless && request.is_stateless() => {
                self.fail(
                    id,
                    &request,
                    CallError::MethodNotFound("this revision has no initialize"),
                    out,
                );
            }
            "initialize" => {
                if is_stateless {
                    self.close_stateless(id, out);
                }
                self.initialize(id, &request, out);
            }
            _ if is_unopened && (method == DISCOVER || request.is_stateless()) => {
                self.open_stateless(id, request, out)
            }
            "ping" if !(is_stateless && request.is_stateless()) => {
                self.conclude(id, request.id(), Some(Answer::empty()), out)
            }
            DISCOVER if self.era(id) == Era::Handshake => self.fail(id, &request, fall_back(), out),
            _ => self.submit(id, request, out),
        }
    }

    /// For a message about something that is open: each router knows whether it is its own.
    fn offer_to_seats(&mut self, id: ClientId, message: &Message, out: &mut Vec<Command>) {
        for seat in self.clients[&id].seats().collect::<Vec<_>>() {
            self.route(
                seat.entry,
                router::Event::FromClient(id, message.clone()),
                out,
            );
        }
    }

    pub(super) fn submit(&mut self, id: ClientId, message: Message, out: &mut Vec<Command>) {
        if let Err(error) = self.check_room(&self.clients[&id], id) {
            return self.fail(id, &message, error, out);
        }
        let client = self.client(id);
        let message = match client.held.is_empty() && client.is_running() {
            true => self.forward(id, message, out),
            false => Some(message),
        };
        if let Some(message) = message {
            let client = self.client(id);
            client.held_bytes += message.text().len();
            client.held.push_back(message);
            self.ask_for_first_roots(id, out);
            self.to_advance.push_back(id);
        }
    }

    fn check_room(&self, client: &Client, id: ClientId) -> Result<(), CallError> {
        if client
            .relay
            .as_ref()
            .is_some_and(|relay| relay.is_unopened())
        {
            return Err(CallError::InvalidRequest(
                "a session must begin with initialize, or give its protocol version in _meta",
            ));
        }
        if client.open_requests.max(client.held.len()) > MAX_OPEN_REQUESTS {
            return Err(CallError::Overloaded {
                limit: MAX_OPEN_REQUESTS,
                of: "open requests",
            });
        }
        let queued = client.seat.map_or(0, |seat| {
            self.upstreams[&seat.entry].router.waiting_bytes(id)
        });
        let limit = self.options.max_backlog_bytes;
        if client.held_bytes + queued > limit {
            return Err(CallError::Overloaded {
                limit,
                of: "bytes that its server has not read",
            });
        }
        Ok(())
    }

    /// Does whatever the client's state now allows.
    pub(super) fn advance(&mut self, id: ClientId, out: &mut Vec<Command>) {
        let Some(client) = self.clients.get(&id) else {
            return;
        };
        if client
            .relay
            .as_ref()
            .is_some_and(|relay| relay.has_stopped_reading)
        {
            self.remove_client(id, None, out);
            return out.push(Command::Ended(id, AcquireError::SessionClosed));
        }
        while self.client(id).is_running()
            && !self.client(id).held.is_empty()
            && let Some(message) = self.client(id).held.pop_front()
        {
            let (size, later) = (message.text().len(), self.client(id).held.len());
            if let Some(message) = self.forward(id, message, out) {
                // A move may have handed earlier messages back.
                let held = &mut self.client(id).held;
                held.insert(held.len() - later, message);
                self.acquire(id, out);
                break;
            }
            self.client(id).held_bytes -= size;
        }
        if self.clients.contains_key(&id) {
            self.leave_former_seats(id, out);
        }
    }

    /// These came before anything that is held now.
    pub(super) fn hold_again(&mut self, id: ClientId, messages: Vec<Message>) {
        let client = self.client(id);
        for message in messages.into_iter().rev() {
            client.held_bytes += message.text().len();
            client.held.push_front(message);
        }
    }

    fn cancel_held(&mut self, id: ClientId, cancel: &Message, out: &mut Vec<Command>) {
        let client = self.client(id);
        let Some(request) = cancel.cancels().filter(|_| !client.held.is_empty()) else {
            return;
        };
        let held = take(&mut client.held).into_iter();
        let (cancelled, kept): (VecDeque<_>, _) =
            held.partition(|message| message.raw_id() == Some(request.as_json()));
        client.held = kept;
        for message in cancelled {
            self.client(id).held_bytes -= message.text().len();
            self.conclude(id, request.clone(), None, out);
        }
    }

    pub(super) fn fail_held(&mut self, id: ClientId, error: &CallError, out: &mut Vec<Command>) {
        let client = self.client(id);
        if client.held.is_empty() {
            return;
        }
        client.held_bytes = 0;
        for message in take(&mut client.held) {
            self.fail(id, &message, error.clone(), out);
        }
    }

    /// Answers `message` with an error, if it is a request.
    pub(super) fn fail(
        &mut self,
        id: ClientId,
        message: &Message,
        error: CallError,
        out: &mut Vec<Command>,
    ) {
        if message.kind() == Kind::Request {
            self.conclude(id, message.id(), Some(Answer::Failed(error)), out);
        }
    }
}
