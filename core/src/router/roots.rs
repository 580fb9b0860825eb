//! Answers `roots/list` from the key, and holds calls until the server has applied the answer.
//!
//! Servers apply roots in the background, and until then allow whatever their arguments do.

use alloc::format;
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use super::{Command, Errand, Router};
use crate::message::{Answer, Frame, RawId};
use crate::{CallError, Roots, Time};

/// How long a server has to ask, once it has read `initialized`.
const TIME_TO_ASK: Duration = Duration::from_millis(500);
/// How long it has to apply the answer, once it has read it.
const TIME_TO_APPLY: Duration = Duration::from_millis(200);
/// The same for a server that is known to ask.
const TIME_TO_ASK_AGAIN: Duration = Duration::from_secs(10);
/// The wait for a server that shows no sign of having read anything.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// A server has no reason to ask more often than this before it is initialized.
const MAX_EARLY_ASKS: usize = 16;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct RootsGate {
    held_until: Option<Time>,
    /// A ping whose reply shows that the server has read what came before, and the wait after it.
    barrier: Option<(u64, Duration)>,
    /// The server has not asked since the roots were last new to it.
    is_unaware: bool,
    /// Whether the server asks at all, once that is known.
    asks: Option<bool>,
    /// Requests that came while the roots were still pending.
    early: Vec<RawId>,
}

impl RootsGate {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.held_until
    }

    /// A reply to anything later will do, since some servers ignore `ping`.
    pub(super) fn heard_reply(&mut self, id: u64, now: Time) {
        if let Some((_, wait)) = self.barrier.take_if(|(barrier, _)| *barrier <= id) {
            self.held_until = self.held_until.map(|_| now + wait);
        }
    }

    pub(super) fn disconnect(&mut self, was_running: bool) {
        let had_its_chance = was_running && self.held_until.is_none();
        *self = Self {
            asks: self.asks.or(had_its_chance.then_some(false)),
            ..Self::default()
        };
    }
}

impl Router {
    pub(super) fn expire_roots_hold(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        if self
            .roots
            .held_until
            .take_if(|until| *until <= now)
            .is_some()
        {
            self.fetch_deferred_lists(out);
        }
    }

    /// The roots are new to the server: after a start, or after a change.
    pub(super) fn hold_for_roots(&mut self, out: &mut Vec<Command>) {
        self.roots.is_unaware = self.key.profile.roots != Roots::Undeclared;
        if self.roots.is_unaware && self.roots.asks != Some(false) {
            self.hold(
                if self.roots.asks.is_some() {
                    TIME_TO_ASK_AGAIN
                } else {
                    TIME_TO_ASK
                },
                out,
            );
        }
        for id in take(&mut self.roots.early) {
            self.answer_roots(id, out);
        }
    }

    pub(super) fn answer_roots(&mut self, id: RawId, out: &mut Vec<Command>) {
        let answer = match &self.key.profile.roots {
            Roots::Pending if self.roots.early.len() < MAX_EARLY_ASKS => {
                return self.roots.early.push(id);
            }
            Roots::Known(roots) => Answer::Result(format!(r#"{{"roots":{roots}}}"#).into()),
            Roots::Undeclared => {
                Answer::Failed(CallError::MethodNotFound("the client has no roots"))
            }
            _ => Answer::Failed(CallError::Undeliverable(
                "the client did not give its roots",
            )),
        };
        self.send(Frame::reply(&id, &answer), out);
        self.roots.asks = Some(true);
        if replace(&mut self.roots.is_unaware, false) {
            self.lists.iter_mut().for_each(|list| list.doubt());
            self.hold(TIME_TO_APPLY, out);
        }
    }

    fn hold(&mut self, wait: Duration, out: &mut Vec<Command>) {
        let ping = self.send_errand(Errand::Ping, "ping", "{}", out);
        self.roots.barrier = Some((ping, wait));
        self.roots.held_until = Some(self.now + LONGEST_HOLD);
    }
}
