//! Giving a record's events to a real pool.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::{Record, Step};
use crate::pool::Pool;

/// What a pool did with a record's events. `Display` writes each step, and the verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// Every step, with the commands that it gave this time.
    pub steps: Vec<Step>,
    /// Where those first differ from the recorded ones.
    pub difference: Option<Difference>,
    /// The pool after the last step.
    pub pool: Pool,
}

/// A command that is not the recorded one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "step {} differs: the record has {}, and the replay gave {}",
    .step + 1,
    or_nothing(.recorded),
    or_nothing(.replayed)
)]
pub struct Difference {
    /// The step's index, from 0.
    pub step: usize,
    /// The recorded command, unless the record has no more in this step.
    pub recorded: Option<String>,
    /// The replay's command, unless it gave no more in this step.
    pub replayed: Option<String>,
}

fn or_nothing(command: &Option<String>) -> String {
    match command {
        Some(command) => alloc::format!("`{command}`"),
        None => "no more commands".into(),
    }
}

impl Record {
    /// Steps a pool from the checkpoint through all the events.
    pub fn replay(&self) -> Replay {
        let mut pool = self.checkpoint.clone();
        let run = |recorded: &Step| {
            let mut commands = Vec::new();
            pool.step(recorded.at, recorded.event.clone(), &mut commands);
            Step::new(recorded.at, recorded.event.clone(), &commands)
        };
        let steps: Vec<_> = self.steps.iter().map(run).collect();
        let difference = (0..steps.len())
            .find_map(|step| compare(step, &self.steps[step].commands, &steps[step].commands));
        Replay {
            steps,
            difference,
            pool,
        }
    }
}

fn compare(step: usize, recorded: &[String], replayed: &[String]) -> Option<Difference> {
    let at = (0..=recorded.len()).find(|at| recorded.get(*at) != replayed.get(*at))?;
    Some(Difference {
        step,
        recorded: recorded.get(at).cloned(),
        replayed: replayed.get(at).cloned(),
    })
}

impl fmt::Display for Replay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(formatter, "{step}")?;
            if let Some(difference) = self.difference.as_ref().filter(|first| first.step == index) {
                writeln!(formatter, "  !! {difference}")?;
            }
        }
        let count = self.steps.len();
        match &self.difference {
            Some(difference) => write!(formatter, "{count} steps; {difference}"),
            None => write!(formatter, "{count} steps; all gave the recorded commands"),
        }
    }
}
