//! This process, and others by their ids.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use async_signal::{Signal, Signals};
use rustix::process::{self, Pid, kill_process};

pub use super::flavour::{name_this_process, runs_replaced_program};

/// Whether each server's parent is a keeper, rather than the daemon itself.
pub const HAS_KEEPERS: bool = true;

/// Catches those of `wanted` that the system has.
pub fn signals(wanted: &[Signal]) -> io::Result<Signals> {
    Signals::new(wanted)
}

/// Leaves this process's work to `command`. It returns only if that cannot be started.
pub fn hand_over(command: &mut Command) -> io::Error {
    command.exec()
}

/// Closes stderr, and discards what is written to it from now on.
pub fn close_stderr() -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    Ok(rustix::stdio::dup2_stderr(null)?)
}

/// Asks a process to end.
pub fn terminate(pid: u32) {
    send(pid, process::Signal::TERM);
}

/// Ends a process.
pub fn kill(pid: u32) {
    send(pid, process::Signal::KILL);
}

fn send(pid: u32, signal: process::Signal) {
    if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
        // It may have exited since.
        let _ = kill_process(pid, signal);
    }
}
