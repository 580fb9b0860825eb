//! What the driver needs from an async runtime.

use std::io::{self, IoSlice};
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::pin::Pin;
#[cfg(unix)]
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

/// A future that any runtime can run.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// An async runtime. Implement it to run a pool on something other than smol or tokio.
pub trait Runtime: Send + Sync + 'static {
    /// Runs `task` in the background until it ends. May be called from any thread.
    fn spawn(&self, task: Task);

    /// The current time, on the clock that [`sleep_until`](Self::sleep_until) follows.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// A future that ends at `deadline`.
    fn sleep_until(&self, deadline: Instant) -> Task;

    /// Makes a pipe or socket non-blocking and registers it with the runtime's reactor.
    ///
    /// Unix only. Windows cannot poll a server's pipes, so there the driver serves them by threads.
    #[cfg(unix)]
    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn Stream>>;
}

/// A pipe or socket, closed on drop.
///
/// One task may read while another writes, so that a full pipe cannot stall the other direction.
pub trait Stream: Send + Sync {
    /// Reads into `buffer`. Zero bytes means the end of the stream.
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// Waits until the descriptor is readable, and reads nothing. A pidfd reports an exit this way.
    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Writes from `buffers` with one system call.
    fn poll_write(
        &self,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>;
}
