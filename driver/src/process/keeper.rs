//! Choosing a keeper, and becoming one.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::platform;

static CAN_KEEP: AtomicBool = AtomicBool::new(false);

/// The program that stands between a host and each server, and ends the server's whole tree even
/// when the host is killed. It takes no part in the server's messages.
///
/// Windows ignores the choice: there a Job Object does the same, with no process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Keeper {
    /// No keeper. A `/bin/sh` in the server's process group kills that group if the host dies.
    #[default]
    None,
    /// The path of a program that calls [`run_keeper_if_asked`].
    Program(PathBuf),
}

impl Keeper {
    /// The running program, which must call [`run_keeper_if_asked`]. See
    /// [`this_program`](super::this_program) for what an upgrade on disk does.
    pub fn this_program() -> Self {
        Self::Program(platform::this_program())
    }
}

/// Returns at once, unless this process was started as a keeper, or on Windows as a step of
/// [`detach`](super::detach): then it never returns.
///
/// Call it on the first line of `main`, before any thread or runtime starts.
pub fn run_keeper_if_asked() {
    platform::assist_if_asked();
    CAN_KEEP.store(true, Ordering::Relaxed);
}

/// Whether this program has called [`run_keeper_if_asked`].
pub(crate) fn can_keep() -> bool {
    CAN_KEEP.load(Ordering::Relaxed)
}
