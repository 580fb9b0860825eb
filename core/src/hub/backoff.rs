//! After a failed start, sessions get its error for a while and start nothing.

use alloc::sync::Arc;
use core::time::Duration;

use super::{Hub, Sleeper};
use crate::{Cause, Failure, KeyId, Name, Time};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Hash)]
pub(super) struct Backoff {
    failure: Arc<Failure>,
    delay: Duration,
    retry_at: Time,
}

impl Backoff {
    /// A failure after this starts again from the first delay, and an idle daemon may exit.
    fn forget_at(&self) -> Time {
        self.retry_at + self.delay * 4 + self.failure.waited
    }
}

impl Hub {
    pub(super) fn record_failure(&mut self, family: KeyId, failure: Arc<Failure>) {
        // The start that follows a login must not get the error that asked for it.
        if !self.options.back_off || matches!(failure.cause, Cause::NeedsLogin(_)) {
            return;
        }
        let delay = match self.backoffs.get(&family) {
            None => FIRST_DELAY,
            // Starts that were already under way say nothing new.
            Some(earlier) if self.now < earlier.retry_at => return,
            Some(earlier) => (earlier.delay * 2).min(LONGEST_DELAY),
        };
        self.keys.hold(family);
        self.forget_failure(family);
        let backoff = Backoff {
            failure,
            delay,
            retry_at: self.now + delay,
        };
        self.deadlines
            .shift(Sleeper::Backoff(family), None, Some(backoff.forget_at()));
        self.backoffs.insert(family, backoff);
    }

    /// The failure that still stands in for a start of `key`.
    pub(super) fn recent_failure(&self, key: KeyId) -> Option<Arc<Failure>> {
        if self.backoffs.is_empty() {
            return None;
        }
        let backoff = self
            .backoffs
            .get(&self.keys.find(&self.keys.get(key).family())?)?;
        (self.now < backoff.retry_at).then(|| backoff.failure.clone())
    }

    pub(super) fn forget_failure(&mut self, family: KeyId) {
        if let Some(backoff) = self.backoffs.remove(&family) {
            self.deadlines
                .shift(Sleeper::Backoff(family), Some(backoff.forget_at()), None);
            self.keys.release(family);
        }
    }

    pub(super) fn forget_failures_of(&mut self, name: &Name) {
        for family in self.backoffs.sorted_keys() {
            if self.keys.get(family).name == *name {
                self.forget_failure(family);
            }
        }
    }
}
