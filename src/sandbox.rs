//! Keeps the daemon from being a way out of a sandbox.
//!
//! The daemon starts whatever a shim names, so it must have no right that the shim lacks. A shim
//! hands over its environment, so it checks the daemon in the same way.

pub use crate::platform::Mismatch;
pub use crate::platform::rights::confinement;
use crate::platform::{Socket, rights};

/// Checks that the peer has the same rights as this process, as far as the system tells them.
///
/// A connecting side's peer is the process that began to listen, so the daemon must bind the
/// socket itself.
pub fn check_peer(socket: &Socket) -> Result<(), Mismatch> {
    check(socket, false)
}

/// [`check_peer`], which also refuses a peer whose [`confinement`] differs. A confined program
/// need not go through the shim, so the daemon cannot rely on the shim's own check.
pub fn check_peer_and_confinement(socket: &Socket) -> Result<(), Mismatch> {
    check(socket, true)
}

fn check(socket: &Socket, with_confinement: bool) -> Result<(), Mismatch> {
    match rights::check_peer(socket, with_confinement) {
        Err(Mismatch::Unknown(_)) if socket.is_hung_up() => Err(Mismatch::Ended),
        checked => checked,
    }
}
