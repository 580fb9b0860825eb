//! The pool's own requests. Some servers ignore what they do not know, and a request that stayed
//! open for ever would be a suspect for every elicitation, and would keep the server from parking.

use alloc::vec::Vec;
use core::time::Duration;

use super::{Command, Errand, Fate, Router, Stage};
use crate::CallError;
use crate::ids::next;
use crate::message::Frame;

/// How long an errand that nobody waits for may stay unanswered.
const PATIENCE: Duration = Duration::from_secs(30);

impl Router {
    pub(super) fn send_errand(
        &mut self,
        errand: Errand,
        method: &str,
        params: &str,
        out: &mut Vec<Command>,
    ) -> u64 {
        let id = next(&mut self.last_id);
        if matches!(
            errand,
            Errand::Page(_) | Errand::Subscribe(_) | Errand::Tidy
        ) {
            self.errands.push_back((self.now + PATIENCE, id));
        }
        self.sent.insert(id, Fate::Internal(errand));
        self.send(
            Frame::request(&id.into(), method, &self.key.profile.params(params)),
            out,
        );
        id
    }

    /// Keeps an errand that has been answered from costing a timer.
    pub(super) fn forget_done_errands(&mut self) {
        let is_done =
            |(_, id): &mut (_, u64)| !matches!(self.sent.get(id), Some(Fate::Internal(_)));
        while self.errands.pop_front_if(is_done).is_some() {}
    }

    pub(super) fn expire_errands(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        while let Some((_, id)) = self.errands.pop_front_if(|(due, _)| *due <= now) {
            match self.sent.get(&id) {
                // A start and a session have deadlines of their own.
                Some(Fate::Internal(Errand::Page(kind)))
                    if self.stage != Stage::Running || self.lists[*kind as usize].is_awaited() => {}
                Some(Fate::Internal(_)) => {
                    // Silence must not pass for a sign of life.
                    let probe = self.probe.take();
                    let error = CallError::TimedOut {
                        server: self.key.name.clone(),
                        after: PATIENCE,
                    };
                    self.settle(id, Err(error), out);
                    self.probe = probe.or(self.probe.take());
                }
                _ => {}
            }
        }
    }
}
