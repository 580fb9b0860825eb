//! The lock that makes one daemon for each home.
//!
//! It is a record lock, because the kernel then tells who holds it: a stale process id, as a
//! pid file would give, is never signalled.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{FlockType, Signal, fcntl_getlk, kill_process};

use super::files::append_private;

/// The lock's file in a home.
pub const FILE: &str = "daemon.lock";

/// Takes the lock until the file is dropped, or gives `None` if another daemon has it.
pub fn take(home: &Path) -> io::Result<Option<File>> {
    let file = append_private(&home.join(FILE))?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Says whether a daemon holds the lock, and asks it to listen again in case its socket was deleted.
pub fn nudge_holder(home: &Path) -> io::Result<bool> {
    let file = match File::open(home.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    let holder = fcntl_getlk(&file, &FlockType::WriteLock.into())?;
    if let Some(pid) = holder.and_then(|holder| holder.pid) {
        // It may have exited since.
        let _ = kill_process(pid, Signal::HUP);
    }
    Ok(holder.is_some())
}

/// The file whose lock is the turn to start a daemon.
pub fn turn_file(home: &Path) -> io::Result<File> {
    File::open(home)
}
