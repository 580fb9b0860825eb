//! All that differs by system. `unix` and `windows` export the same names, and so do `linux` and
//! `macos`, on which `unix` is built.
//!
//! | | Linux | macOS | Windows |
//! |---|---|---|---|
//! | Holds a tree together | a subreaper, or a group | a session, or a group | a Job Object |
//! | Notices the host's death | a lifeline | a lifeline | the job's last handle closes |
//! | Waits for an exit | a pidfd | one kqueue, on one thread | a thread |
//! | Serves a pipe | the runtime's reactor | the runtime's reactor | a thread |
//! | Reads the process table | `/proc` | libproc | a handle to each process |
//!
//! The crate's only `unsafe` is in each system's `sys.rs`.

use std::ffi::OsString;

use mcpool_core::OsBytes;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(target_os = "macos")]
use macos as os;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("mcpool runs on Linux, macOS and Windows");

/// The system's text as the core holds it. Unicode becomes UTF-8, and [`os_string`] restores all.
pub fn os_bytes(text: impl Into<OsString>) -> OsBytes {
    OsBytes(text.into().into_encoded_bytes())
}

/// Undoes [`os_bytes`]. On Windows, bytes that it cannot have made become U+FFFD.
pub fn os_string(bytes: &OsBytes) -> OsString {
    decode(&bytes.0)
}
