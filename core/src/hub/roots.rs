//! Asks a relayed client for its roots, at first and when it says that they have changed.

use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use super::handshake::Stage;
use super::{Command, Hub};
use crate::ids::next;
use crate::message::{Delivery, Frame, Kind, Message, RawId};
use crate::{ClientId, Roots};

const TIME_TO_GIVE_ROOTS: Duration = Duration::from_secs(2);

impl Hub {
    pub(super) fn ask_for_first_roots(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if self
            .relay(id)
            .is_some_and(|relay| relay.stage == Stage::Greeted)
        {
            self.ask_for_new_roots(id, out);
        }
    }

    /// The client's calls wait meanwhile, or they would run with roots that it has withdrawn.
    pub(super) fn ask_for_new_roots(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if self.keys.get(self.clients[&id].key).profile.roots == Roots::Undeclared {
            return;
        }
        let ask = RawId::from_json(&format!(
            r#""mcpool-{:x}-roots-{}""#,
            self.options.nonce,
            next(&mut self.last_ask)
        ));
        let Some(relay) = self
            .relay(id)
            .filter(|relay| !matches!(relay.stage, Stage::Unopened | Stage::Greeting(_)))
        else {
            return;
        };
        relay.roots_ask = Some(ask.clone());
        self.enter(id, Stage::AskingRoots(self.now + TIME_TO_GIVE_ROOTS));
        self.deliver(
            id,
            Delivery::Request(ask.clone(), Frame::request(&ask, "roots/list", "{}")),
            out,
        );
    }

    /// Says whether `answer` was to the hub's own `roots/list`.
    pub(super) fn take_roots_answer(
        &mut self,
        id: ClientId,
        answer: &Message,
        out: &mut Vec<Command>,
    ) -> bool {
        if self
            .relay(id)
            .and_then(|relay| relay.roots_ask.take_if(|ask| *ask == answer.id()))
            .is_none()
        {
            return false;
        }
        let roots = answer
            .get(&["roots"])
            .filter(|roots| answer.kind() == Kind::Success && roots.starts_with('['));
        self.learn_roots(id, roots.map_or(Roots::Unavailable, Roots::known), out);
        true
    }

    pub(super) fn learn_roots(&mut self, id: ClientId, roots: Roots, out: &mut Vec<Command>) {
        self.enter(id, Stage::Running);
        self.set_roots(id, roots, out);
        // By the time the pool hears this, the lobby has been adopted or is not needed.
        self.leave_lobby(id, false);
        self.to_advance.push_back(id);
    }
}
