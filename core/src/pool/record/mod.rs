//! A record of what a pool was told and what it decided, from which a replay can begin.
//!
//! A [`Recorder`] keeps the latest events of a live pool. Its [`Record`] is written and read as
//! text, and holds server names and numbers only:
//!
//! ```
//! # use mcpool_core::pool::record::Record;
//! let record = Record::parse(
//!     r#"mcpool-trace 1
//! 0 open-session session=1
//! 0.5 acquire lease=1 session=1 name="echo" key=1 transport="stdio"
//!   -> spawn spawn=1 key=1 entry=1 name="echo" index=0 generation=0
//! 1.25 connected spawn=1
//!   -> grant lease=1 entry=1
//! "#,
//! )?;
//! assert_eq!(record.replay().difference, None);
//! # Ok::<(), mcpool_core::pool::record::ParseError>(())
//! ```
//!
//! The first line gives the format's version. The lines of a checkpoint follow, unless the pool
//! began empty and with the default options. Each event then has a line that begins with its time
//! in seconds, and its commands come below it. Lines that begin with `#` are comments.

mod checkpoint;
mod commands;
mod events;
mod fields;
mod recorder;
mod replay;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use self::checkpoint::Checkpoint;
use self::fields::{Fields, Seconds, printable};
use super::{Event, Pool};
use crate::Time;

pub use recorder::Recorder;
pub use replay::{Difference, Replay};

/// The first word of every trace.
pub const MAGIC: &str = "mcpool-trace";
const VERSION: &str = "1";

/// A pool at one moment, and the steps that it took from there. `Display` writes it as a trace.
#[derive(Clone, Debug)]
pub struct Record {
    checkpoint: Pool,
    steps: Vec<Step>,
}

/// One event, and what came of it. `Display` writes it as in a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// When it happened.
    pub at: Time,
    /// What happened.
    pub event: Event,
    /// The pool's commands, as a trace writes them.
    pub commands: Vec<String>,
}

/// Why a text is not a trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the trace: {problem}")]
#[non_exhaustive]
pub struct ParseError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it. Safe to print in a terminal.
    pub problem: String,
}

impl ParseError {
    fn new(line: usize, problem: &str) -> Self {
        let problem = printable(problem);
        Self { line, problem }
    }
}

impl Record {
    /// Reads a trace. Whatever this accepts can be replayed.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        check_version(lines.next().map_or("", |(_, line)| line))
            .map_err(|problem| ParseError::new(1, &problem))?;
        let mut checkpoint = Checkpoint::default();
        let mut steps = Vec::new();
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            read_line(number, line, &mut checkpoint, &mut steps)
                .map_err(|problem| ParseError::new(number, &problem))?;
        }
        let checkpoint = checkpoint.restore()?;
        Ok(Self { checkpoint, steps })
    }

    /// The pool as it was before the first step.
    pub fn checkpoint(&self) -> &Pool {
        &self.checkpoint
    }

    /// The steps, as they were recorded.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

fn check_version(line: &str) -> Result<(), String> {
    match line.split_once(' ') {
        Some((MAGIC, VERSION)) => Ok(()),
        Some((MAGIC, other)) => Err(format!(
            "the format is version {other}, and this release reads version {VERSION}. Use a newer mcpool"
        )),
        _ => Err(format!(
            "a trace begins with `{MAGIC} {VERSION}`. Make one with `mcpool trace`"
        )),
    }
}

fn read_line(
    number: usize,
    line: &str,
    checkpoint: &mut Checkpoint,
    steps: &mut Vec<Step>,
) -> Result<(), String> {
    if let Some(command) = line.strip_prefix("->") {
        let step = steps.last_mut();
        let step = step.ok_or("a command must follow the event that gave it")?;
        step.commands.push(printable(command.trim_start()));
        return Ok(());
    }
    let mut fields = Fields::new(line);
    if line.starts_with(|first: char| first.is_ascii_digit()) {
        steps.push(Step {
            at: Time::ZERO + fields.word().parse::<Seconds>()?.0,
            event: events::read(&mut fields)?,
            commands: Vec::new(),
        });
    } else if steps.is_empty() {
        checkpoint.read(number, &mut fields)?;
    } else {
        return Err("expected an event, which begins with its time, or `->` and a command".into());
    }
    fields.end()
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{MAGIC} {VERSION}")?;
        for line in checkpoint::describe(&self.checkpoint) {
            writeln!(formatter, "{line}")?;
        }
        writeln!(formatter)?;
        let mut steps = self.steps.iter();
        steps.try_for_each(|step| writeln!(formatter, "{step}"))
    }
}

impl Step {
    fn new(at: Time, event: Event, commands: &[super::Command]) -> Self {
        Self {
            at,
            event,
            commands: commands.iter().map(ToString::to_string).collect(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", Seconds::at(self.at), self.event)?;
        let mut commands = self.commands.iter();
        commands.try_for_each(|command| write!(formatter, "\n  -> {command}"))
    }
}
