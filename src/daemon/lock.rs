//! The lock that makes one daemon for each home.
//!
//! It is a record lock, because the kernel then tells who holds it: a stale process id, as a
//! pid file would give, is never signalled.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{FlockType, Signal, fcntl_getlk, kill_process};

use crate::home::Home;

/// Takes the lock until the file is dropped, or gives `None` if another daemon has it.
pub(super) fn take(home: &Home) -> io::Result<Option<File>> {
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(home.lock_file())?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Says whether a daemon holds the lock, and asks it to listen again in case its socket was deleted.
pub fn nudge_holder(home: &Home) -> io::Result<bool> {
    let file = match File::open(home.lock_file()) {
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
