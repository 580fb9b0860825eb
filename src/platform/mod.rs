//! All that differs between Linux, macOS and Windows.
//!
//! [`System`] holds the differences that are only data, so they can be tested anywhere. For the
//! rest, `unix` and `windows` offer the same items, and `unix` leaves a few to `linux` or `macos`.

#[cfg_attr(target_os = "linux", path = "epoll.rs")]
mod event_loop;
mod facts;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod system;
#[cfg(test)]
mod tests;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;

pub use event_loop::EventLoop;
pub use facts::{Exposure, FileFacts};
pub use native::socket::{Listener, Socket};
pub use native::stdio::Stdio;
pub use native::{console, files, lock, process, rights, tcp};
pub use system::System;
#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

/// Why the process at the other end of a socket is not trusted.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    /// It runs with other rights than this process.
    #[error("the session and the daemon differ in {}", .0.join(", "))]
    Differs(Vec<&'static str>),
    /// Its rights cannot be read.
    #[error("cannot compare the rights of the session and the daemon")]
    Unknown(#[from] io::Error),
    /// It has ended or is ending, so it has no rights left to compare.
    #[error("the other process has ended")]
    Ended,
}

/// Each aspect of a process's rights, with its value, in a fixed order.
type Rights = Vec<(&'static str, String)>;

fn compare(ours: &Rights, theirs: &Rights) -> Result<(), Mismatch> {
    let mut aspects: Vec<_> = (ours.iter().zip(theirs))
        .filter(|(ours, theirs)| ours != theirs)
        .map(|((aspect, _), _)| *aspect)
        .collect();
    aspects.dedup();
    if aspects.is_empty() {
        Ok(())
    } else {
        Err(Mismatch::Differs(aspects))
    }
}

/// What the shim waits for.
#[derive(Clone, Copy)]
pub struct Interest {
    /// Input on stdin.
    pub read_client: bool,
    /// Room on stdout.
    pub write_client: bool,
    /// Input on the socket.
    pub read_daemon: bool,
    /// Room on the socket.
    pub write_daemon: bool,
}

/// Which sides the shim should try to read. It tries its writes after every wait.
pub struct Readable {
    /// Stdin.
    pub client: bool,
    /// The socket.
    pub daemon: bool,
}
