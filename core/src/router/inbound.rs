//! What the server sends: each message goes to its owner, or to nobody.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::startup::LAST_CHANCE;
use super::{Call, Command, Company, Effect, Errand, Fate, Router, Stage, notify, reply};
use crate::CallError;
use crate::message::{Answer, Frame, Incoming, Invalid, Kind, Message, issued};

impl Router {
    pub(super) fn take_from_server(&mut self, incoming: Incoming, out: &mut Vec<Command>) {
        if matches!(self.stage, Stage::Closed | Stage::Parked) {
            return;
        }
        match incoming {
            Incoming::One(message) => self.route(message, out),
            Incoming::Invalid(invalid) => self.route_invalid(invalid, out),
            Incoming::Batch(members) => {
                for member in members {
                    self.take_from_server(
                        member.map_or_else(Incoming::Invalid, Incoming::One),
                        out,
                    );
                }
            }
        }
    }

    fn route(&mut self, message: Message, out: &mut Vec<Command>) {
        match message.kind() {
            Kind::Request => self.take_ask(message, out),
            Kind::Notification => self.route_notification(&message, out),
            Kind::Success | Kind::Failure => match message.raw_id().and_then(issued) {
                Some(upstream) => self.settle(upstream, Ok(message), out),
                // An error with no id is the server's only way to say that it could not read.
                None if message.kind() == Kind::Failure => {
                    out.push(Command::Unrouted(message.text().clone()))
                }
                None => {}
            },
        }
    }

    /// Whoever waits for a line that cannot be forwarded gets an error, and does not hang.
    fn route_invalid(&mut self, invalid: Invalid, out: &mut Vec<Command>) {
        let Invalid {
            error,
            id,
            has_method,
            bytes,
            ..
        } = invalid;
        let shown = if bytes.is_empty() {
            error.to_string()
        } else {
            String::from_utf8_lossy(&bytes).into()
        };
        out.push(Command::Unrouted(shown.into()));
        let is_too_large = matches!(error, CallError::TooLarge { .. });
        match id {
            // JavaScript writes a reply with no result at all for `undefined`.
            Some(id) if !has_method => {
                let error = if is_too_large {
                    error
                } else {
                    CallError::BadReply(error.to_string())
                };
                if let Some(upstream) = id.issued() {
                    self.settle(upstream, Err(error), out);
                }
            }
            Some(id) if is_too_large => self.send(Frame::reply(&id, &Answer::Failed(error)), out),
            _ => {}
        }
    }

    pub(super) fn settle(
        &mut self,
        upstream: u64,
        outcome: Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        let Some(fate) = self.sent.remove(&upstream) else {
            return self.end_listen(upstream, outcome, out);
        };
        self.heard_reply(upstream);
        self.roots.heard_reply(upstream, self.now);
        self.eliminate(upstream, &outcome, out);
        match fate {
            Fate::Forward(call) => {
                self.retire_call(&call, Some(upstream));
                let answer = match outcome {
                    Ok(message) => self.apply(&call, upstream, message, out),
                    Err(error) => Answer::Failed(error),
                };
                reply(call.client, call.id, answer, out);
            }
            Fate::Swallow(_) => self.turns.resume_after(upstream),
            Fate::Internal(Errand::Initialize) => self.greeted(outcome, out),
            Fate::Internal(Errand::Discover) => self.discovered(outcome, out),
            Fate::Internal(Errand::Nudge) => {
                // Refusing a ping is what the stateless era does.
                if outcome.is_ok_and(|message| message.kind() == Kind::Success) {
                    self.limit_probe(self.now + LAST_CHANCE);
                }
            }
            Fate::Internal(Errand::Page(kind)) => self.take_page(kind, outcome, out),
            Fate::Internal(Errand::Subscribe(uri)) => {
                if outcome.is_ok_and(|message| message.kind() == Kind::Success) {
                    self.confirm_subscription(&uri);
                }
            }
            Fate::Internal(Errand::Ping | Errand::Tidy) => {}
        }
    }

    /// Records what a call's reply changes, and gives the answer for its session.
    fn apply(
        &mut self,
        call: &Call,
        upstream: u64,
        message: Message,
        out: &mut Vec<Command>,
    ) -> Answer {
        match (&call.effect, message.kind() == Kind::Success) {
            (Effect::Subscribes(uri), true) => self.confirm_subscription(uri),
            (Effect::Subscribes(uri), false) => self.undo_subscription(call.client, uri, out),
            (Effect::SetsLevel(before), false) => self.undo_level(call.client, *before, out),
            (Effect::MakesTask, true) => self.tasks.record(call, upstream, &message),
            (Effect::ListsTasks, true) => return self.own_tasks(call.client, message),
            (Effect::Answers(question), true) => return self.learn(call.client, question, message),
            (Effect::Answers(question), false) => self.learn_refusal(question, &message),
            (_, false) => self.asks.record_url_elicitations(call.client, &message),
            (_, true) => {}
        }
        Answer::Forwarded(message)
    }

    fn route_notification(&mut self, message: &Message, out: &mut Vec<Command>) {
        let method = message.method();
        if self.is_stateless() && self.route_to_listener(message, out) {
            return;
        }
        if self.is_stateless() && method.ends_with("/list_changed") {
            self.cache.invalidate();
            // Outside a subscription it is for nobody but a host, whose lists the pool keeps.
            if !self.options.discover {
                return;
            }
        }
        if self.hear_changes(&method, out) {
            return;
        }
        self.parking.is_forbidden |=
            method != "notifications/message" && self.callers == Company::Nobody;
        let owner = match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => return self.route_progress(message, out),
            "cancelled" => return self.cancel_ask(message, out),
            "resources/updated" => return self.route_update(message, out),
            "tasks/status" | "tasks" => self
                .tasks
                .owner(message.get(&["taskId"]))
                .or(self.only_client()),
            "elicitation/complete" => self
                .asks
                .take_elicitation_owner(message)
                .or(self.only_client()),
            "message" => {
                let owner = self.evident_owner(message);
                if owner.is_some_and(|client| !self.wants_log(client, message)) {
                    return;
                }
                owner
            }
            _ => self.evident_owner(message),
        };
        match owner.filter(|client| self.seats.contains_key(client)) {
            Some(client) => notify(client, Frame::of(message), out),
            None => out.push(Command::Unrouted(message.text().clone())),
        }
    }

    fn route_progress(&self, message: &Message, out: &mut Vec<Command>) {
        let token = message.get(&["progressToken"]);
        let owner = token
            .and_then(issued)
            .and_then(|upstream| match self.sent.get(&upstream) {
                Some(Fate::Forward(call)) => Some((call.client, call.progress_token.clone()?)),
                _ => self.tasks.progress_owner(upstream),
            });
        if let Some((client, theirs)) = owner {
            notify(client, Frame::of(message).patch(token, theirs), out);
        }
    }
}
