//! A simulator that finds races in mcpool's core, shrinks them and replays them.
//!
//! A world holds the real hub and shims, with fake servers and sessions on a virtual clock.
//! Checkers watch every input and output. [`run_seed`] and [`run_bytes`] draw a run, [`explore()`]
//! tries every interleaving within bounds, and [`replay()`] plays a [`Script`].
//!
//! ```
//! use mcpool_sim::{Script, replay};
//!
//! let script = Script::parse("mcpool-sim 1\nc1 open a\ns1 close\np1 start\nfinish-idle")?;
//! let (trace, outcome) = replay(&script);
//! assert_eq!(outcome, Ok(()));
//! assert!(trace.to_string().contains("the session is closed"));
//! # Ok::<(), mcpool_sim::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod action;
mod check;
mod configs;
mod explore;
mod fact;
mod line;
mod random;
mod rare;
mod replay;
mod script;
mod server;
mod session;
mod setup;
mod shrink;
mod trace;
mod world;

pub use action::{
    Action, Client, ClientVerb, Config, Millis, Opening, Process, ProcessVerb, Root, Scope, Server,
    Session, View, WorldVerb,
};
pub use check::Violation;
pub use explore::{Bounds, Exploration, explore};
pub use random::{Run, run_bytes, run_seed};
pub use rare::{Rare, Tally};
pub use replay::{ReplayError, replay, replay_record};
pub use script::{ParseError, Script};
pub use setup::{Setting, Setup, Switch};
pub use shrink::shrink;
pub use trace::Trace;
