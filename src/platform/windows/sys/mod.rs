//! The Win32 calls that no well-kept crate wraps safely. All the command's `unsafe` for Windows is
//! here, and no decision is.

#![allow(unsafe_code, reason = "Win32 is a C interface")]

pub mod process;
pub mod security;

use std::io;
use std::net::TcpStream;
use std::os::windows::io::{AsRawHandle, AsRawSocket, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation,
};
use windows_sys::Win32::System::Pipes::{
    GetNamedPipeClientProcessId, GetNamedPipeServerProcessId, PeekNamedPipe,
};
use windows_sys::core::BOOL;

fn check(succeeded: BOOL) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// # Safety
///
/// `handle` must be what the last call returned: a new handle, or a sign of failure.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and nothing else owns it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Keeps the processes that this one starts from inheriting a socket.
pub fn keep_from_children(socket: &TcpStream) -> io::Result<()> {
    // SAFETY: the socket is open, and a socket is a handle.
    check(unsafe { SetHandleInformation(socket.as_raw_socket() as HANDLE, HANDLE_FLAG_INHERIT, 0) })
}

/// The process that opened a pipe.
pub fn pipe_client(pipe: BorrowedHandle<'_>) -> io::Result<u32> {
    let mut pid = 0;
    // SAFETY: the handle is open, and `pid` may be written.
    check(unsafe { GetNamedPipeClientProcessId(pipe.as_raw_handle(), &mut pid) })?;
    Ok(pid)
}

/// The process that made a pipe.
pub fn pipe_server(pipe: BorrowedHandle<'_>) -> io::Result<u32> {
    let mut pid = 0;
    // SAFETY: the handle is open, and `pid` may be written.
    check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut pid) })?;
    Ok(pid)
}

/// Whether a pipe's other end has closed, and the pipe is empty.
pub fn pipe_is_broken(pipe: BorrowedHandle<'_>) -> bool {
    let (pipe, none) = (pipe.as_raw_handle(), null_mut());
    // SAFETY: the handle is open, and each of the results may be left out.
    unsafe { PeekNamedPipe(pipe, null_mut(), 0, none, none, none) == 0 }
}
