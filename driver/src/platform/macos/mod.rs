//! macOS: kqueue and libproc. It has no subreaper, no pidfd and no parent-death signal.

mod exits;
mod sys;
mod table;

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process};

pub(super) use exits::watch_exit;
pub(super) use sys::{Signals, launch};
pub(crate) use table::{process_ids, read_memory, read_process};

/// Whether every orphan below a keeper becomes its child. Here they go to launchd.
pub(super) const KEEPER_ADOPTS_ORPHANS: bool = false;
/// The variables that a program may need to load.
pub(super) const LOADER_VARIABLES: &[&str] = &["DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
/// `OPEN_MAX`. The hard limit is usually infinite, which `setrlimit` may refuse as a soft one.
pub(super) const MAX_DESCRIPTORS: Option<u64> = Some(10_240);
/// How to look at a child whose exit descriptor is readable, and leave it unreaped. This blocks,
/// because kqueue reports an exit a moment before there is a status.
pub(super) const PEEK: WaitIdOptions = WaitIdOptions::NOWAIT;

/// A path that starts the running program again, or after an upgrade its new release.
pub fn this_program() -> PathBuf {
    // The system gives the path as it was executed, which may be relative.
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::current_exe().and_then(std::path::absolute);
        path.unwrap_or_else(|_| std::env::args_os().next().unwrap_or_default().into())
    });
    PATH.clone()
}

/// Does nothing here: the allocator hands freed pages back by itself.
pub fn release_unused_memory() {}

/// A process can neither be renamed nor adopt orphans.
pub(super) fn become_keeper(_: &CStr) -> io::Result<()> {
    Ok(())
}

/// Signals by id, so the process must be an unreaped child, or have been checked a moment ago.
/// Ids are given out in rising order, so one is not reused within that moment.
pub(super) fn signal(pid: Pid, _: &OwnedFd, signal: Signal) -> io::Result<()> {
    Ok(kill_process(pid, signal)?)
}

pub(super) fn wait_id(pid: Pid, _: &OwnedFd) -> WaitId<'_> {
    WaitId::Pid(pid)
}

/// A pipe grows by itself, and no further on request.
pub(super) fn enlarge_pipe(_: &OwnedFd, _: usize) -> bool {
    false
}
