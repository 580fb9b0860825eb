//! What Linux and macOS have in common.

pub mod console;
pub mod files;
#[cfg(any(test, target_os = "macos"))]
pub(super) mod link;
pub mod lock;
pub mod process;
pub mod socket;
pub mod stdio;
pub mod tcp;

#[cfg(target_os = "linux")]
use super::linux as flavour;
#[cfg(target_os = "macos")]
use super::macos as flavour;

/// Compares the rights of processes.
pub mod rights {
    pub use super::flavour::{check_peer, confinement};
}
