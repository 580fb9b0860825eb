//! Starts stdio servers, and ends them together with all their descendants.
//!
//! | Event | With a [`Keeper`] | With [`Keeper::None`] |
//! |---|---|---|
//! | close or drop | nothing is left | the group goes, and descendants of its members |
//! | the host is killed | nothing is left, after about 2 s | the group goes, after about 2 s |
//! | the keeper is killed | its session goes, and descendants of its members | |
//!
//! What can escape in the weaker cases is a process that has left the group or session and has also
//! lost its parent. A process of another user, as under `sudo`, cannot be signalled at all;
//! [`SweepResult`] reports it.
//!
//! Needs Linux 5.9 or later, with `/proc`. The public items expose nothing particular to Linux.

mod child;
mod handle;
mod host;
mod keeper;
mod keeping;
mod kept;
mod pipes;
mod recipe;
mod sweep;
mod table;
mod watched;
mod wire;

use std::time::Duration;

pub use child::{Child, spawn};
pub use host::{detach, raise_descriptor_limit};
pub use keeper::{Keeper, THIS_PROGRAM, run_keeper_if_asked};
pub use pipes::Pipes;
pub use recipe::Recipe;
pub use sweep::SweepResult;
pub use table::{Memory, ProcessInfo, ProcessTable, proportional_memory, tree_memory};

pub use crate::sys::release_free_memory;

/// How long a server gets after the end of its input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long descendants get after SIGTERM, when the server has gone without them.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
/// How long to wait after SIGKILL before a process is reported as a survivor.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
