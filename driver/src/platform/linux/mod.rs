//! Linux: pidfds, a subreaper, and `/proc`.

mod memory;
mod sys;
mod table;

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

pub use memory::release_unused_memory;
pub(super) use sys::{Signals, launch};
pub(crate) use table::{process_ids, read_memory, read_process};

/// Whether every orphan below a keeper becomes its child.
pub(super) const KEEPER_ADOPTS_ORPHANS: bool = true;
/// The variables that a program may need to load.
pub(super) const LOADER_VARIABLES: &[&str] = &["LD_LIBRARY_PATH"];
/// The highest soft limit on descriptors, if the hard limit does not say.
pub(super) const MAX_DESCRIPTORS: Option<u64> = None;
/// How to look at a child whose exit descriptor is readable, and leave it unreaped.
pub(super) const PEEK: WaitIdOptions = WaitIdOptions::NOWAIT.union(WaitIdOptions::NOHANG);

/// A path that starts the running program again.
///
/// On Linux it does so even when the file has been replaced or removed. Elsewhere it is the file's
/// path, so after an upgrade it starts the new release.
pub fn this_program() -> PathBuf {
    "/proc/self/exe".into()
}

pub(super) fn become_keeper(name: &CStr) -> io::Result<()> {
    rustix::thread::set_name(name)?;
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// A descriptor that is readable once the process has ended: a pidfd.
pub(super) fn watch_exit(pid: Pid) -> io::Result<OwnedFd> {
    Ok(process::pidfd_open(pid, PidfdFlags::empty())?)
}

/// Signals the process that `exit` watches, and never a later one with its id.
pub(super) fn signal(_: Pid, exit: &OwnedFd, signal: Signal) -> io::Result<()> {
    Ok(process::pidfd_send_signal(exit, signal)?)
}

pub(super) fn wait_id(_: Pid, exit: &OwnedFd) -> WaitId<'_> {
    WaitId::PidFd(exit.as_fd())
}

pub(super) fn enlarge_pipe(pipe: &OwnedFd, size: usize) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, size).is_ok()
}
