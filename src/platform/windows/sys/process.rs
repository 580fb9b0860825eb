//! Processes and their standard handles.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::ptr::null;

use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE, SetStdHandle};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, OpenProcess, PROCESS_TERMINATE, TerminateProcess,
};

use super::{check, own};

pub(super) fn open(pid: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointer, and gives a new handle.
    unsafe { own(OpenProcess(access, 0, pid)) }
}

/// Ends a process at once.
pub fn kill(pid: u32) -> io::Result<()> {
    let process = open(pid, PROCESS_TERMINATE)?;
    // SAFETY: the handle is open.
    check(unsafe { TerminateProcess(process.as_raw_handle(), 1) })
}

/// Makes all that this process starts from now on end when it does, however it ends.
pub fn take_children_along() -> io::Result<()> {
    // SAFETY: both arguments may be left out, and the call gives a new handle.
    let job = unsafe { own(CreateJobObjectW(null(), null())) }?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits));
    // SAFETY: the handle is open, and `limits` has the type and the size that `class` calls for.
    check(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            class,
            (&raw const limits).cast(),
            size as u32,
        )
    })?;
    // SAFETY: both handles are valid.
    check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()) })?;
    // Closing it would end this process too, so that is left to the exit.
    std::mem::forget(job);
    Ok(())
}

/// Makes `file` this process's stderr, and closes the one before.
pub fn replace_stderr(file: File) -> io::Result<()> {
    let _no_writer = io::stderr().lock();
    // SAFETY: std looks the handle up for each write, under the lock that is held here, so the old
    // one has no other user. The new one is never closed.
    unsafe {
        let old = GetStdHandle(STD_ERROR_HANDLE);
        check(SetStdHandle(STD_ERROR_HANDLE, file.into_raw_handle()))?;
        drop(own(old));
    }
    Ok(())
}
