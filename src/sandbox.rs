//! Keeps the daemon from being a way out of a sandbox.
//!
//! The daemon starts whatever a shim names, so it must have no right that the shim lacks. A shim
//! hands over its environment, so it checks the daemon in the same way.

use std::io;
use std::os::unix::net::UnixStream;

/// Why the process at the other end of a socket is not trusted.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    /// It runs with other rights than this process.
    #[error("the session and the daemon differ in {}", .0.join(", "))]
    Differs(Vec<&'static str>),
    /// Its rights cannot be read.
    #[error("cannot compare the rights of the session and the daemon")]
    Unknown(#[from] io::Error),
}

/// Checks that the peer has the same user, groups, namespaces, root directory, seccomp mode and
/// security label as this process.
///
/// A connecting side's peer is the process that called `listen`, so the daemon must bind the
/// socket itself.
pub fn check_peer(socket: &UnixStream) -> Result<(), Mismatch> {
    platform::check_peer(socket, false)
}

/// [`check_peer`], which also refuses a peer whose [`confinement`] differs. A confined program
/// need not go through the shim, so the daemon cannot rely on the shim's own check.
pub fn check_peer_and_confinement(socket: &UnixStream) -> Result<(), Mismatch> {
    platform::check_peer(socket, true)
}

/// Why this process may be confined in ways that cannot be compared, if it may.
pub fn confinement() -> Option<&'static str> {
    platform::confinement()
}

#[cfg(target_os = "linux")]
#[path = "sandbox/linux.rs"]
mod platform;

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    pub(super) fn check_peer(socket: &UnixStream, with_confinement: bool) -> Result<(), Mismatch> {
        if with_confinement {
            return Err(io::Error::from(io::ErrorKind::Unsupported).into());
        }
        let peer = nix::unistd::getpeereid(socket).map_err(io::Error::from)?;
        if peer != (nix::unistd::geteuid(), nix::unistd::getegid()) {
            return Err(Mismatch::Differs(vec!["user or group"]));
        }
        Ok(())
    }

    pub(super) fn confinement() -> Option<&'static str> {
        Some("mcpool cannot detect a sandbox on this system")
    }
}
