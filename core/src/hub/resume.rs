//! What a shim keeps for its client, so that the session can go on with another daemon.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem::replace;

use serde::{Deserialize, Serialize};

use super::handshake::{Stage, State};
use super::{Command, Hub, Resume};
use crate::ClientId;
use crate::router::Interests;

#[derive(Serialize, Deserialize)]
struct Memo {
    params: String,
    interests: Interests,
}

impl Hub {
    pub(super) fn resume(&mut self, id: ClientId, resume: &Resume) {
        let Ok(Memo { params, interests }) = serde_json::from_str(&resume.memo) else {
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
        self.relay(id)
            .into_iter()
            .for_each(|relay| relay.backlog += size);
    }
}
