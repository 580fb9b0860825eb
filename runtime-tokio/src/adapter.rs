//! The driver's runtime trait, on tokio.

use std::time::Instant;
#[cfg(unix)]
use std::{io, os::fd::OwnedFd, sync::Arc};

use mcpool_driver::{Runtime, Task};
use tokio::runtime::Handle;

/// Runs a pool on a tokio runtime that has I/O and time enabled. Usable from any thread.
#[derive(Clone, Debug)]
pub struct TokioRuntime {
    handle: Handle,
}

impl TokioRuntime {
    /// Uses the runtime that the caller runs on.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. Use [`on`](Self::on) there.
    #[track_caller]
    pub fn current() -> Self {
        Self::on(Handle::current())
    }

    /// Uses the runtime behind `handle`.
    pub fn on(handle: Handle) -> Self {
        Self { handle }
    }
}

impl Runtime for TokioRuntime {
    fn spawn(&self, task: Task) {
        self.handle.spawn(task);
    }

    fn now(&self) -> Instant {
        // A host's tests may have paused this runtime's clock.
        let _context = self.handle.enter();
        tokio::time::Instant::now().into_std()
    }

    fn sleep_until(&self, deadline: Instant) -> Task {
        let _context = self.handle.enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    #[cfg(unix)]
    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn mcpool_driver::Stream>> {
        let _context = self.handle.enter();
        Ok(Arc::new(crate::stream::TokioStream::new(descriptor)?))
    }
}
