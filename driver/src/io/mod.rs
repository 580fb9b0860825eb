//! Moves bytes between streams and the core, with as few system calls as the traffic allows.

mod lines;
mod outlet;
mod queue;
mod read;

#[cfg(windows)]
pub use crate::platform::on_threads;
pub use lines::{parse, read_lines};
pub use outlet::Outlet;
pub use queue::{WriteQueue, with_first_slices};
pub use read::{poll_read_with, read_chunks};

/// Other tasks get a turn after a read or write of this size, as its peer may always be ready.
const LARGE_TRANSFER: usize = 32 << 10;
