//! The server's own requests, such as sampling and elicitation.
//!
//! Each waits until its owner is known. If that stays in doubt, the server gets an error.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::vec::Vec;
use core::mem::take;
use core::time::Duration;

use super::owners::Verdict;
use super::{Command, Company, Router, notify};
use crate::ids::next;
use crate::message::{Answer, Delivery, Frame, Kind, Message, RawId, Text, json};
use crate::{CallError, ClientId, Time};

const TIME_TO_ATTRIBUTE: Duration = Duration::from_secs(10);
/// The limit on a server's open requests, and on the URL elicitations that are remembered.
const MAX_OPEN: usize = 1024;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Asks {
    last_id: u64,
    /// Oldest first.
    undecided: VecDeque<Undecided>,
    /// By the id that the session was given.
    delivered: BTreeMap<RawId, Delivered>,
    elicitations: VecDeque<(Text, ClientId)>,
}

#[derive(Clone, Debug, Hash)]
struct Undecided {
    message: Message,
    /// The requests that were open when it came, with their owners. `None` is the pool.
    suspects: BTreeMap<u64, Option<ClientId>>,
    deadline: Time,
}

#[derive(Clone, Debug, Hash)]
struct Delivered {
    client: ClientId,
    server_id: RawId,
    progress_token: Option<RawId>,
}

impl Asks {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.undecided.front().map(|ask| ask.deadline)
    }

    pub(super) fn any_at(&self, client: ClientId) -> bool {
        self.delivered.values().any(|ask| ask.client == client)
    }

    /// An error may carry URL elicitations, whose completion is announced later.
    pub(super) fn record_url_elicitations(&mut self, client: ClientId, error: &Message) {
        let listed = error
            .get(&["data", "elicitations"])
            .and_then(|array| json::elements(array).ok());
        for elicitation in listed.unwrap_or_default() {
            self.record_elicitation(client, elicitation);
        }
    }

    fn record_elicitation(&mut self, client: ClientId, params: &str) {
        if let Some(id) = json::get_string(params, &["elicitationId"]) {
            self.elicitations.truncate(MAX_OPEN - 1);
            self.elicitations
                .push_front((id.into_owned().into(), client));
        }
    }

    pub(super) fn take_elicitation_owner(&mut self, notice: &Message) -> Option<ClientId> {
        let id = notice.get_string(&["elicitationId"])?;
        let at = self
            .elicitations
            .iter()
            .position(|(known, _)| **known == *id)?;
        self.elicitations.remove(at).map(|(_, client)| client)
    }
}

impl Router {
    pub(super) fn take_ask(&mut self, message: Message, out: &mut Vec<Command>) {
        // A server that asks and never reads would fill memory with the answers.
        if self.turns.backlog / 2 > self.options.max_list_bytes.max(super::queue::MAX_BACKLOG) {
            return;
        }
        match &*message.method() {
            "ping" => return self.send(Frame::reply(&message.id(), &Answer::empty()), out),
            "roots/list" => return self.answer_roots(message.id(), out),
            // Its stream names its call, so the server can stay shared.
            _ if self.stream.is_some() => {}
            "sampling/createMessage" | "elicitation/create" => out.push(Command::Asked),
            _ => {}
        }
        self.parking.is_forbidden |= self.callers == Company::Nobody;
        if self.asks.undecided.len() + self.asks.delivered.len() >= MAX_OPEN {
            return self.refuse(
                &message.id(),
                "the server has 1024 requests open already",
                out,
            );
        }
        let verdict = self.first_verdict(&message);
        let suspects = self
            .suspects()
            .filter(|_| verdict == Verdict::Several)
            .collect();
        let ask = Undecided {
            message,
            suspects,
            deadline: self.now + TIME_TO_ATTRIBUTE,
        };
        self.carry_out(ask, verdict, out);
    }

    fn carry_out(&mut self, ask: Undecided, verdict: Verdict, out: &mut Vec<Command>) {
        let message = &ask.message;
        match verdict {
            Verdict::Several => self.asks.undecided.push_back(ask),
            Verdict::Owner(client) if self.seats.contains_key(&client) => {
                let id = format!(
                    r#""{}-{}""#,
                    self.options.ask_prefix,
                    next(&mut self.asks.last_id)
                );
                let id = RawId::from_json(&id);
                let progress_token = message
                    .get(&["_meta", "progressToken"])
                    .map(RawId::from_json);
                self.asks.delivered.insert(
                    id.clone(),
                    Delivered {
                        client,
                        server_id: message.id(),
                        progress_token,
                    },
                );
                self.asks.record_elicitation(client, message.body());
                out.push(Command::Deliver(
                    client,
                    Delivery::Request(id.clone(), Frame::with_id(message, id)),
                ));
            }
            _ => self.refuse(
                &message.id(),
                "no session has an open call that it can belong to",
                out,
            ),
        }
    }

    /// Request `id` was answered. If it succeeded it did not ask; if it failed, it may have.
    pub(super) fn eliminate(
        &mut self,
        id: u64,
        outcome: &Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        if self.asks.undecided.is_empty() {
            return;
        }
        let succeeded = outcome.as_ref().is_ok_and(|reply| {
            reply.kind() == Kind::Success && reply.get(&["isError"]) != Some("true")
        });
        for mut ask in take(&mut self.asks.undecided) {
            if ask.suspects.remove(&id).is_some() && !succeeded {
                self.refuse(
                    &ask.message.id(),
                    "a call that it may belong to has failed",
                    out,
                );
                continue;
            }
            let verdict = self.sole_owner(ask.suspects.iter().map(|(id, owner)| (*id, *owner)));
            self.carry_out(ask, verdict, out);
        }
    }

    pub(super) fn expire_asks(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        while let Some(ask) = self.asks.undecided.pop_front_if(|ask| ask.deadline <= now) {
            let why = "several sessions have calls open, and it does not say whose it is";
            self.refuse(&ask.message.id(), why, out);
        }
    }

    fn refuse(&mut self, server_id: &RawId, why: &'static str, out: &mut Vec<Command>) {
        self.send(
            Frame::reply(server_id, &Answer::Failed(CallError::Undeliverable(why))),
            out,
        );
    }

    pub(super) fn pass_answer(
        &mut self,
        client: ClientId,
        answer: &Message,
        out: &mut Vec<Command>,
    ) {
        let id = answer.id();
        if self
            .asks
            .delivered
            .get(&id)
            .is_some_and(|ask| ask.client == client)
            && let Some(ask) = self.asks.delivered.remove(&id)
        {
            self.send(Frame::with_id(answer, ask.server_id), out);
        }
    }

    pub(super) fn pass_ask_progress(
        &mut self,
        client: ClientId,
        notice: &Message,
        out: &mut Vec<Command>,
    ) {
        let token = notice.get(&["progressToken"]).map(RawId::from_json);
        let is_about = |ask: &Delivered| ask.client == client && ask.progress_token == token;
        if token.is_some() && self.asks.delivered.values().any(is_about) {
            self.send(Frame::of(notice), out);
        }
    }

    pub(super) fn cancel_ask(&mut self, notice: &Message, out: &mut Vec<Command>) {
        let Some(server_id) = notice.cancels() else {
            return;
        };
        self.asks
            .undecided
            .retain(|ask| ask.message.id() != server_id);
        for (id, ask) in self
            .asks
            .delivered
            .extract_if(.., |_, ask| ask.server_id == server_id)
        {
            notify(
                ask.client,
                Frame::of(notice).patch(notice.get(&["requestId"]), id),
                out,
            );
        }
    }

    pub(super) fn refuse_asks_at(&mut self, client: ClientId, out: &mut Vec<Command>) {
        let theirs: Vec<_> = self
            .asks
            .delivered
            .extract_if(.., |_, ask| ask.client == client)
            .collect();
        for (_, ask) in theirs {
            self.refuse(&ask.server_id, "its session has left", out);
        }
    }

    /// The server is gone, so its questions are taken off people's screens.
    pub(super) fn withdraw_asks(&mut self, out: &mut Vec<Command>) {
        self.asks.undecided.clear();
        self.asks.elicitations.clear();
        for (id, ask) in take(&mut self.asks.delivered) {
            notify(ask.client, Frame::cancel(&id, "the server went away"), out);
        }
    }
}
