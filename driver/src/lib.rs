//! Carries out the commands of mcpool's core, on any runtime.

pub mod api;
pub mod engine;
pub mod io;
mod platform;
pub mod process;
#[cfg(feature = "remote")]
pub mod remote;
mod runtime;
#[cfg(feature = "sdk")]
mod sdk;
mod stdio;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use platform::{create_private_folder, os_bytes, os_string};
pub use runtime::{Runtime, Stream, Task};
pub use stdio::StdioConnector;

/// Locks even after a panic, since servers must still be closed while the host unwinds.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
