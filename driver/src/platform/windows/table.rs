//! The process table, from a handle to each process.

use std::io;
use std::os::windows::io::AsHandle;
use std::time::Duration;

use super::sys;
use crate::process::{Memory, ProcessInfo};

pub(crate) fn read_process(pid: u32) -> io::Result<Option<ProcessInfo>> {
    let Some(process) = sys::open_process(pid)? else {
        return Ok(None);
    };
    let process = process.as_handle();
    Ok(Some(ProcessInfo {
        pid,
        ppid: sys::parent_of(process)?,
        group: 0,
        session: 0,
        start_time: sys::start_time(process)?,
        // It stays in the table while anyone holds a handle to it.
        zombie: sys::wait(process, Some(Duration::ZERO)),
    }))
}

pub(crate) fn read_memory(pid: u32) -> Option<Memory> {
    let process = sys::open_process(pid).ok()??;
    if sys::wait(process.as_handle(), Some(Duration::ZERO)) {
        return None;
    }
    let counters = sys::memory_of(process.as_handle()).ok()?;
    let private = match counters.PrivateWorkingSetSize {
        // Releases before September 2023 do not count it. It is part of both of these.
        0 => counters.WorkingSetSize.min(counters.PagefileUsage),
        counted => counted,
    };
    Some(Memory {
        proportional: private as u64,
        anonymous: private as u64,
    })
}
