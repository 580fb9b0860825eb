//! What a shim keeps for its client, so that the session can go on with another daemon.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::replace;

use serde::{Deserialize, Serialize};

use super::handshake::{Stage, State};
use super::{Command, Hub, Resume};
use crate::ClientId;
use crate::message::json;
use crate::router::Interests;

#[derive(Serialize, Deserialize)]
struct Memo {
    params: String,
    interests: Interests,
}

impl Memo {
    /// Each line after the first is a URI, and whether the client now subscribes to it.
    fn read(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let mut memo: Self = serde_json::from_str(lines.next()?).ok()?;
        for line in lines {
            let (uri, is_subscribed) = serde_json::from_str(line).ok()?;
            memo.interests.set_subscribed(uri, is_subscribed);
        }
        Some(memo)
    }
}

impl Hub {
    pub(super) fn resume(&mut self, id: ClientId, resume: &Resume) {
        let Some(Memo { params, interests }) = Memo::read(&resume.memo) else {
            return;
        };
        if self.introduce(id, &params) {
            self.client(id).luggage = Some(interests.into());
            self.enter_after_greeting(id);
        }
        let state = if resume.has_state {
            State::Lost
        } else {
            State::None
        };
        self.relay(id)
            .into_iter()
            .for_each(|relay| relay.state = state);
    }

    /// The client leaves its process for another, which will not have what this one held.
    pub(super) fn abandon_state(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if self
            .relay(id)
            .is_some_and(|relay| relay.state == State::Held)
        {
            self.set_state(id, State::Lost, out);
        }
    }

    pub(super) fn set_state(&mut self, id: ClientId, state: State, out: &mut Vec<Command>) {
        if self
            .relay(id)
            .is_some_and(|relay| replace(&mut relay.state, state) != state)
        {
            self.remember(id, out);
        }
    }

    /// Tells the client's shim how to resume from here.
    pub(super) fn remember(&mut self, id: ClientId, out: &mut Vec<Command>) {
        let client = &self.clients[&id];
        let Some(relay) = client
            .relay
            .as_ref()
            .filter(|relay| !matches!(relay.stage, Stage::Unopened | Stage::Greeting(_)))
        else {
            return;
        };
        let interests = match client.seat {
            Some(seat) => self.upstreams[&seat.entry].router.interests(id),
            None => client.luggage.as_deref().cloned().unwrap_or_default(),
        };
        let memo = Memo {
            params: (*relay.params).into(),
            interests,
        };
        let resume = Resume {
            memo: serde_json::to_string(&memo).expect("a memo is plain data"),
            has_state: relay.state != State::None,
        };
        let size = resume.memo.len();
        out.push(Command::Remember(id, resume));
        if let Some(relay) = self.relay(id) {
            (relay.memo_room, relay.backlog) = (size, relay.backlog + size);
        }
    }

    /// Sends only the change, as a whole memo for each of many subscriptions would cost their square.
    pub(super) fn remember_subscription(
        &mut self,
        id: ClientId,
        uri: &str,
        out: &mut Vec<Command>,
    ) {
        let Some(seat) = self.clients[&id].seat else {
            return self.remember(id, out);
        };
        let is_subscribed = self.upstreams[&seat.entry].router.is_subscribed(id, uri);
        let line = format!("\n[{},{is_subscribed}]", json::quote(uri));
        match self.relay(id) {
            Some(relay) if line.len() <= relay.memo_room => {
                relay.memo_room -= line.len();
                relay.backlog += line.len();
                out.push(Command::Amend(id, line));
            }
            _ => self.remember(id, out),
        }
    }
}
