//! One entry: its phase, its leases and its idle clock.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::{EntryInfo, Options};
use crate::{KeyId, LeaseId, SpawnId, Ticket, Time, Transport};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) info: EntryInfo,
    pub(super) key: KeyId,
    pub(super) transport: Transport,
    pub(super) pooled: bool,
    pub(super) start_timeout: Duration,
    /// Changed only by `Pool::enter`, which keeps the indexes.
    pub(super) phase: Phase,
    /// Leases that were granted.
    pub(super) held: BTreeSet<LeaseId>,
    /// Acquires that wait for the entry to come up. Empty while it is up.
    pub(super) waiting: BTreeSet<LeaseId>,
    /// Restarts that share the attempt under way, with when each was asked for.
    pub(super) restarts: Vec<(Ticket, Time)>,
    pub(super) has_been_up: bool,
    pub(super) attempts_used: u32,
    pub(super) idle: IdleClock,
}

impl Entry {
    pub(super) fn is_unused(&self) -> bool {
        self.held.is_empty() && self.waiting.is_empty()
    }
}

/// A phase owns its deadline, so leaving it deletes its timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Phase {
    /// No process. One starts as `Attempt` says.
    Waiting(Attempt),
    Starting {
        spawn: SpawnId,
        deadline: Time,
        purpose: Purpose,
    },
    /// Active, or draining until `close_at`.
    Up {
        spawn: SpawnId,
        since: Time,
        close_at: Option<Time>,
    },
    /// The spawn was closed. When it is gone, `next` starts, or the entry is removed.
    Stopping {
        spawn: SpawnId,
        force: Force,
        next: Option<Attempt>,
    },
}

/// A start that is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) at: Time,
    pub(super) purpose: Purpose,
}

impl Attempt {
    pub(super) const PARKED: Self = Self {
        at: Time::NEVER,
        purpose: Purpose::Wake,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Purpose {
    First,
    /// The first attempt after a loss, which a waiting call brings forward.
    Reconnect,
    Retry,
    Restart,
    /// The start of a parked entry. It is planned for never, until a call brings it forward.
    Wake,
}

/// How hard a closed spawn has been pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Force {
    Asked {
        kill_at: Time,
    },
    Killed {
        give_up_at: Time,
    },
    /// It outlived the kill. Nobody waits for it any more, but it still counts.
    Stuck,
}

impl Phase {
    pub(super) fn deadline(self) -> Option<Time> {
        match self {
            Self::Waiting(Attempt::PARKED) => None,
            Self::Waiting(attempt) => Some(attempt.at),
            Self::Starting { deadline, .. } => Some(deadline),
            Self::Up { close_at, .. } => close_at,
            Self::Stopping {
                force: Force::Asked { kill_at },
                ..
            } => Some(kill_at),
            Self::Stopping {
                force: Force::Killed { give_up_at },
                ..
            } => Some(give_up_at),
            Self::Stopping {
                force: Force::Stuck,
                ..
            } => None,
        }
    }

    pub(super) fn spawn(self) -> Option<SpawnId> {
        match self {
            Self::Waiting(_) => None,
            Self::Starting { spawn, .. }
            | Self::Up { spawn, .. }
            | Self::Stopping { spawn, .. } => Some(spawn),
        }
    }

    /// Whether the entry is on its way out, never to be active again.
    pub(super) fn is_closing(self) -> bool {
        matches!(self, Self::Stopping { next: None, .. })
    }

    /// Whether the entry serves its sessions from memory, and starts nothing until a call comes.
    pub(super) fn is_parked(self) -> bool {
        matches!(
            self,
            Self::Waiting(Attempt::PARKED)
                | Self::Stopping {
                    next: Some(Attempt::PARKED),
                    ..
                }
        )
    }

    /// What the start that is planned or under way is for.
    pub(super) fn purpose(self) -> Option<Purpose> {
        match self {
            Self::Waiting(attempt)
            | Self::Stopping {
                next: Some(attempt),
                ..
            } => Some(attempt.purpose),
            Self::Starting { purpose, .. } => Some(purpose),
            Self::Up { .. } | Self::Stopping { next: None, .. } => None,
        }
    }
}

/// Decides when an entry with no session closes.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct IdleClock {
    /// When `max_idle` began to run.
    first_idle: Option<Time>,
    in_use_since: Option<Time>,
}

impl IdleClock {
    pub(super) fn use_from(&mut self, now: Time) {
        self.in_use_since.get_or_insert(now);
    }

    /// Notes that no session is left, and says when the entry closes.
    pub(super) fn idle_from(&mut self, now: Time, options: &Options) -> Time {
        let stretch = self.in_use_since.take().map(|since| now.since(since));
        if stretch.is_some_and(|stretch| stretch > options.drain_delay) {
            self.first_idle = None;
        }
        let first_idle = *self.first_idle.get_or_insert(now);
        (now + options.drain_delay).min(first_idle + options.max_idle)
    }
}
