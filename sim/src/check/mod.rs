//! The checkers. They see only what goes into the core and what comes out, and share no logic
//! with it.

mod ledger;

use crate::action::Millis;
use crate::fact::Fact;
use crate::setup::Setup;

pub(crate) use self::ledger::{Ledger, Progress};

/// A promise that the core broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("[{checker}] {message}")]
pub struct Violation {
    /// The checker that saw it, or `panic`.
    pub checker: &'static str,
    /// What happened.
    pub message: String,
}

type Verdict = Result<(), String>;

/// Fails the check with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}

/// Each module has a `Checker`, whose `check` sees the ledger as it was before the fact.
macro_rules! checkers {
    ($($name:ident),*) => {
        #[derive(Clone, Hash)]
        pub(crate) struct Checkers {
            pub ledger: Ledger,
            $($name: $name::Checker,)*
        }

        impl Checkers {
            pub fn new(setup: Setup) -> Self {
                Self { ledger: Ledger::new(setup), $($name: Default::default(),)* }
            }

            pub fn observe(&mut self, now: Millis, fact: &Fact) -> Result<(), Violation> {
                self.ledger.now = now;
                $(if let Err(message) = self.$name.check(&self.ledger, fact) {
                    return Err(Violation { checker: stringify!($name), message });
                })*
                self.ledger.record(fact);
                Ok(())
            }
        }
    };
}

mod answers;
mod budget;
mod closed;
mod connections;
mod eras;
mod eviction;
mod idling;
mod lists;
mod liveness;
mod ownership;
mod parking;
mod sharing;
mod snapshot;
mod state;
mod subscriptions;

checkers!(
    closed,
    answers,
    connections,
    sharing,
    eras,
    ownership,
    lists,
    subscriptions,
    state,
    eviction,
    budget,
    parking,
    idling,
    snapshot,
    liveness
);
