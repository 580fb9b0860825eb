//! What stays the same for a whole run: the pool's options, and the habits of the servers.

use std::time::Duration;

use mcpool_core::pool::EntryOptions;
use mcpool_core::{BudgetMode, BudgetPolicy, Transport, hub, pool};
use strum::{Display, EnumString, VariantArray};

use crate::action::words;

words! {
    /// A setting that is off unless a script sets it.
    enum Switch {
        /// Clients sit behind shims. Otherwise they are leases of the library.
        Daemon,
        /// Lines and reports wait in queues until a step moves them.
        Queues,
        /// Nothing is pooled.
        KillSwitch,
        /// The workspace is not trusted.
        Untrusted,
        /// The budget refuses, and does not only warn.
        Enforce,
        /// A server answers a list only when a step says so.
        SlowLists,
        /// A server's tools come in two pages.
        PagedLists,
        /// A server does not announce changes to its tools.
        SilentLists,
        /// A server returns ids as strings.
        StringIds,
        /// A server that has not been called is parked.
        Parking,
        /// Behind shims, clients with odd numbers and no roots open in the stateless era.
        Stateless,
        /// A server refuses `server/discover`.
        HandshakeOnly,
    }

    /// A setting that is a number.
    enum Setting {
        /// The budget's limit, or 0 for none.
        Budget,
        /// How often a lost stdio server is tried again.
        Attempts,
        /// How long an entry stays after its last session.
        DrainDelay,
        /// How long churn can keep an entry.
        MaxIdle,
        /// How long a start may take.
        StartTimeout,
    }
}

impl Setting {
    /// Whether it counts milliseconds.
    pub(crate) fn is_duration(self) -> bool {
        !matches!(self, Self::Budget | Self::Attempts)
    }
}

/// The settings of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Setup {
    switches: [bool; Switch::VARIANTS.len()],
    settings: [u64; Setting::VARIANTS.len()],
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            switches: Default::default(),
            settings: [0, 3, 30_000, 300_000, 30_000],
        }
    }
}

impl Setup {
    /// Whether `switch` is on.
    pub fn has(&self, switch: Switch) -> bool {
        self.switches[switch as usize]
    }

    /// The value of `setting`.
    pub fn get(&self, setting: Setting) -> u64 {
        self.settings[setting as usize]
    }

    /// This setup with `switch` turned on or off.
    pub fn turn(mut self, switch: Switch, is_on: bool) -> Self {
        self.switches[switch as usize] = is_on;
        self
    }

    /// This setup with another value of `setting`.
    pub fn set(mut self, setting: Setting, value: u64) -> Self {
        self.settings[setting as usize] = value;
        self
    }

    /// The budget's limit, if it is enforced.
    pub(crate) fn enforced_limit(&self) -> Option<u64> {
        Some(self.get(Setting::Budget)).filter(|limit| *limit > 0 && self.has(Switch::Enforce))
    }

    pub(crate) fn hub_options(&self) -> hub::Options {
        let duration = |setting| Duration::from_millis(self.get(setting));
        let count = |setting| u32::try_from(self.get(setting)).unwrap_or(u32::MAX);
        let limit = Some(count(Setting::Budget)).filter(|limit| *limit > 0);
        let mode = self.enforced_limit().map(|_| BudgetMode::Enforce);
        let entry = |transport| {
            let options = EntryOptions {
                start_timeout: duration(Setting::StartTimeout),
                reconnect_attempts: count(Setting::Attempts),
                ..EntryOptions::for_transport(transport)
            };
            (transport, options)
        };
        let is_daemon = self.has(Switch::Daemon);
        let mut pool = pool::Options {
            drain_delay: duration(Setting::DrainDelay),
            max_idle: duration(Setting::MaxIdle),
            entries: [Transport::Stdio, Transport::Http].map(entry).into(),
            budget: BudgetPolicy::new(limit, mode).expect("only a limit is enforced"),
            trusted: !self.has(Switch::Untrusted),
            finish_abandoned_starts: is_daemon,
            ..pool::Options::default()
        };
        pool.pooled.retain(|_| !self.has(Switch::KillSwitch));
        hub::Options {
            pool,
            discover: !is_daemon,
            park: self.has(Switch::Parking),
            back_off: is_daemon,
            ..hub::Options::default()
        }
    }
}
