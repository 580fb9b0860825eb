//! Plays a script, with every checker watching.

use mcpool_core::pool::record::{Difference, Record};

use crate::action::Action;
use crate::check::Violation;
use crate::script::Script;
use crate::trace::Trace;
use crate::world::World;

/// Why a script did not play to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// The script is wrong, or was written for a core that behaved otherwise.
    #[error("step {0}, \"{1}\", cannot happen at that point. The trace shows what came before it")]
    Impossible(usize, Action),
    /// The core is wrong.
    #[error("{0}")]
    Violation(#[from] Violation),
}

/// The trace of `script` as far as it went, and why it went no further.
pub fn replay(script: &Script) -> (Trace, Result<(), ReplayError>) {
    let mut world = World::new(script.setup).traced();
    let outcome = (1..)
        .zip(&script.actions)
        .try_for_each(|(number, &action)| match world.allows(action) {
            true => Ok(world.apply(action)?),
            false => Err(ReplayError::Impossible(number, action)),
        });
    (world.into_trace(), outcome)
}

/// What the pool decides now for the events of a live pool's record, and where that first differs.
pub fn replay_record(record: &Record) -> (Trace, Option<Difference>) {
    let replay = record.replay();
    (Trace::of_record(&replay.steps), replay.difference)
}
