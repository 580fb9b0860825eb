//! The pool's settings.

use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::BudgetPolicy;
use crate::Transport;

/// How the pool shares, idles and reconnects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    /// The transports whose connections are shared. Empty is the kill switch.
    pub pooled: BTreeSet<Transport>,
    /// How long an entry stays after its last session has left.
    pub drain_delay: Duration,
    /// How long sessions that come and go can keep an entry from closing.
    pub max_idle: Duration,
    /// Settings that replace [`EntryOptions::for_transport`].
    pub entries: BTreeMap<Transport, EntryOptions>,
    /// The limit on server names.
    pub budget: BudgetPolicy,
    /// An untrusted workspace starts nothing.
    pub trusted: bool,
    /// Lets an unpooled start run to its end after its session has left, so that an install
    /// that outlasts the client's patience still completes.
    pub finish_abandoned_starts: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pooled: [Transport::Stdio, Transport::Websocket].into(),
            drain_delay: Duration::from_secs(30),
            max_idle: Duration::from_secs(300),
            entries: BTreeMap::new(),
            budget: BudgetPolicy::default(),
            trusted: true,
            finish_abandoned_starts: false,
        }
    }
}

impl Options {
    pub(super) fn entry(&self, transport: Transport) -> EntryOptions {
        let set = self.entries.get(&transport).copied();
        set.unwrap_or_else(|| EntryOptions::for_transport(transport))
    }

    pub(super) fn pools(&self, transport: Transport) -> bool {
        transport != Transport::Sdk && self.pooled.contains(&transport)
    }
}

/// How entries of one transport start and reconnect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryOptions {
    /// How long connecting and discovery may take together, unless a config says.
    pub start_timeout: Duration,
    /// How many times a lost connection is tried again.
    pub reconnect_attempts: u32,
    /// The wait before the first attempt.
    pub reconnect_delay: Duration,
    /// The wait doubles with each attempt, up to this.
    pub max_reconnect_delay: Duration,
}

impl EntryOptions {
    /// The defaults for `transport`.
    pub fn for_transport(transport: Transport) -> Self {
        let (start, reconnect_attempts, first, longest) = match transport {
            Transport::Stdio | Transport::Sdk => (30, 3, 5, 5),
            Transport::Websocket => (5, 3, 5, 5),
            Transport::Http | Transport::Sse => (5, 5, 1, 16),
        };
        Self {
            start_timeout: Duration::from_secs(start),
            reconnect_attempts,
            reconnect_delay: Duration::from_secs(first),
            max_reconnect_delay: Duration::from_secs(longest),
        }
    }

    /// The wait before the next attempt, or `None` if none is left.
    pub(super) fn delay_after(&self, attempts_used: u32) -> Option<Duration> {
        let doubled = self
            .reconnect_delay
            .saturating_mul(2u32.saturating_pow(attempts_used));
        let longest = self.max_reconnect_delay.max(self.reconnect_delay);
        (attempts_used < self.reconnect_attempts).then_some(doubled.min(longest))
    }
}
