//! This process, and others by their ids.

use std::fs::File;
use std::io;
use std::process::Command;

use async_signal::{Signal, Signals};

use super::sys;

/// Whether each server's parent is a keeper, rather than the daemon itself.
pub const HAS_KEEPERS: bool = false;

/// Catches those of `wanted` that the system has, which is only Ctrl-C.
pub fn signals(wanted: &[Signal]) -> io::Result<Signals> {
    Signals::new(wanted.iter().filter(|signal| **signal == Signal::Int))
}

/// Leaves this process's work to `command`. It returns only if that cannot be started.
///
/// There is no `exec`, so this process waits, passes the exit code on, and takes the command with
/// it if it is killed.
pub fn hand_over(command: &mut Command) -> io::Error {
    // A sandbox may forbid jobs, and the server should run all the same.
    let _ = sys::process::take_children_along();
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Closes stderr, and discards what is written to it from now on.
pub fn close_stderr() -> io::Result<()> {
    sys::process::replace_stderr(File::options().write(true).open("NUL")?)
}

/// Ends a process, as there is no way to ask one to.
pub fn terminate(pid: u32) {
    kill(pid);
}

/// Ends a process.
pub fn kill(pid: u32) {
    // It may have exited since.
    let _ = sys::process::kill(pid);
}

/// Nothing to do: a process has the name of its program.
pub fn name_this_process() {}

/// Never known here, so an upgrade shows only in the daemon's version.
pub fn runs_replaced_program(_pid: u32) -> bool {
    false
}
