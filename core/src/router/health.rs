//! Tells a server that is wedged from one that is busy.

use alloc::vec::Vec;
use core::time::Duration;

use super::{Command, DISCOVER, Errand, Router};
use crate::{Cause, Time};

const WEDGED_AFTER: Duration = Duration::from_secs(30);

/// A ping that was sent after a timeout or a cancel.
#[derive(Clone, Debug, Hash)]
pub(super) struct Probe {
    id: u64,
    /// Set only while no call is open: a server may work through one call at a time.
    pub(super) wedged_at: Option<Time>,
}

impl Router {
    pub(super) fn send_probe(&mut self, out: &mut Vec<Command>) {
        if self.probe.is_none() {
            let method = if self.is_stateless() {
                DISCOVER
            } else {
                "ping"
            };
            let id = self.send_errand(Errand::Ping, method, "{}", out);
            self.probe = Some(Probe {
                id,
                wedged_at: None,
            });
        }
    }

    /// A reply to anything later answers the probe too, since some servers ignore `ping`.
    /// A reply to something earlier shows a server that is catching up.
    pub(super) fn heard_reply(&mut self, id: u64) {
        if let Some(probe) = self.probe.take_if(|probe| probe.id <= id) {
            self.sent.remove(&probe.id);
        }
        if let Some(probe) = &mut self.probe {
            probe.wedged_at = None;
        }
    }

    pub(super) fn watch_probe(&mut self) {
        let Some(probe) = &mut self.probe else {
            return;
        };
        if self.open_calls > 0 || self.lists.iter().any(|list| list.is_awaited()) {
            probe.wedged_at = None;
        } else {
            probe.wedged_at.get_or_insert(self.now + WEDGED_AFTER);
        }
    }

    pub(super) fn expire_probe(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        if self
            .probe
            .take_if(|probe| probe.wedged_at.is_some_and(|at| at <= now))
            .is_some()
        {
            out.push(Command::Broken(Cause::Wedged));
        }
    }
}
