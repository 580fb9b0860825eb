//! The process table, from libproc.

use std::io;

use rustix::io::Errno;

use super::sys;
use crate::process::{Memory, ProcessInfo};

/// `PROC_FLAG_INEXIT`. From then on a process runs no more code, and kqueue may report its exit.
const EXITING: u32 = 4;

pub(crate) fn process_ids() -> io::Result<Vec<u32>> {
    let mut ids = vec![0; 2048];
    loop {
        let count = sys::list_processes(&mut ids)?;
        if count < ids.len() {
            return Ok(ids[..count].iter().map(|id| id.cast_unsigned()).collect());
        }
        ids.resize(2 * ids.len(), 0);
    }
}

pub(crate) fn read_process(pid: u32) -> io::Result<Option<ProcessInfo>> {
    let row = match sys::describe_process(pid.cast_signed()) {
        Ok(row) => row,
        Err(Errno::SRCH | Errno::PERM) => return Ok(None),
        Err(errno) => return Err(errno.into()),
    };
    Ok(Some(ProcessInfo {
        pid,
        ppid: row.pbi_ppid,
        group: row.pbi_pgid,
        // A zombie has none.
        session: sys::session_of(pid.cast_signed()).map_or(0, i32::cast_unsigned),
        start_time: row.pbi_start_tvsec * 1_000_000 + row.pbi_start_tvusec,
        zombie: row.pbi_status == libc::SZOMB || row.pbi_flags & EXITING != 0,
    }))
}

pub(crate) fn read_memory(pid: u32) -> Option<Memory> {
    let usage = sys::resource_usage(pid.cast_signed()).ok()?;
    (usage.ri_proc_exit_abstime == 0).then_some(Memory {
        proportional: usage.ri_phys_footprint,
        anonymous: usage.ri_phys_footprint,
    })
}
