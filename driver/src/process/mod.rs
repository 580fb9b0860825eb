//! Starts stdio servers, and ends them together with all their descendants.
//!
//! What is left of a server's tree after each event:
//!
//! | System | Close or drop | The host is killed | The keeper is killed |
//! |---|---|---|---|
//! | Linux, with a [`Keeper`] | nothing | nothing, after about 2 s | strays from its session |
//! | macOS, with a [`Keeper`] | strays from its session | the same, after about 2 s | the same |
//! | either, with [`Keeper::None`] | strays from its group | all outside its group, after about 2 s | |
//! | Windows | nothing | nothing, at once | it has none |
//!
//! A stray is a process that has left the group or session and has also lost its parent. On Unix a
//! process of another user, as under `sudo`, cannot be signalled at all; on Linux [`SweepResult`]
//! reports it. On Windows, what a server has a system service start for it is not its descendant.
//!
//! Linux must be 5.9 or later, with `/proc`. Windows must be 10 or later.

mod child;
mod clock;
mod keeper;
mod pipes;
mod recipe;
mod table;

use std::time::Duration;

pub use child::{Child, SweepResult, spawn};
pub(crate) use clock::Clock;
pub(crate) use keeper::can_keep;
pub use keeper::{Keeper, run_keeper_if_asked};
pub use pipes::Pipes;
pub(crate) use recipe::Obstacle;
pub use recipe::{Recipe, detach};
pub use table::{Memory, ProcessInfo, ProcessTable, proportional_memory, tree_memory};

pub use crate::platform::{
    Descriptor, raise_descriptor_limit, release_unused_memory, this_program,
};

/// How long a server gets after the end of its input, and again after SIGTERM.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// How long descendants get after SIGTERM, when the server has gone without them.
pub(crate) const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
/// How long to wait after SIGKILL before a process is reported as a survivor.
pub(crate) const KILL_PATIENCE: Duration = Duration::from_secs(3);
