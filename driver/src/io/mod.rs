//! Moves bytes between streams and the core, with as few system calls as the traffic allows.

mod outlet;
mod queue;
mod read;

pub use outlet::Outlet;
pub use queue::WriteQueue;
pub use read::{poll_read_with, read_chunks, read_lines};
