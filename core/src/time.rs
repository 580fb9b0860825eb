//! Time as the reducers see it: a number that the caller supplies.

use core::ops::Add;
use core::time::Duration;

use serde::{Deserialize, Serialize};

/// A moment, counted from an origin that the caller chooses.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(u64);

impl Time {
    /// The origin.
    pub const ZERO: Self = Self(0);

    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// How long after `earlier` this is, or zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The first of the deadlines that are set.
    pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        deadlines.into_iter().flatten().min()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    /// Saturates, so that `Duration::MAX` in an option means "never".
    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

/// Deadlines in order, each with its owner.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct Deadlines<Owner: Ord>(alloc::collections::BTreeSet<(Time, Owner)>);

impl<Owner: Ord + Copy> Deadlines<Owner> {
    pub(crate) fn new() -> Self {
        Self(Default::default())
    }

    /// Moves the owner's one deadline from `old` to `new`.
    pub(crate) fn shift(&mut self, owner: Owner, old: Option<Time>, new: Option<Time>) {
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.0.remove(&(old, owner));
        }
        if let Some(new) = new {
            self.0.insert((new, owner));
        }
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.0.first().map(|(time, _)| *time)
    }

    /// The first owner whose deadline has come. It stays listed until it is shifted.
    pub(crate) fn due(&self, now: Time) -> Option<Owner> {
        let (time, owner) = self.0.first()?;
        (*time <= now).then_some(*owner)
    }
}
