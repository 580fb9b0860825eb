//! The driver's runtime traits, on tokio.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use mcpool_driver::{Runtime, Stream, Task};
use rustix::io::retry_on_intr;
use tokio::io::Interest;
use tokio::net::UnixStream;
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

    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn Stream>> {
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        let _context = self.handle.enter();
        Ok(Arc::new(TokioStream(UnixStream::from_std(
            descriptor.into(),
        )?)))
    }
}

/// The `UnixStream` only tracks readiness, so the descriptor need not be a socket. It stands in
/// for `AsyncFd`, whose constructor is unsafe.
struct TokioStream(UnixStream);

impl Stream for TokioStream {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            let mut count = None;
            let result = self.0.try_io(Interest::READABLE, || {
                let read = retry_on_intr(|| rustix::io::read(&self.0, &mut *buffer))?;
                count = Some(read);
                // A short read emptied the kernel's buffer. Saying so clears the readiness and
                // saves a failing read; tokio keeps newer events, and the end of the stream.
                if 0 < read && read < buffer.len() {
                    return Err(ErrorKind::WouldBlock.into());
                }
                Ok(())
            });
            match (count, result) {
                (Some(count), _) => return Poll::Ready(Ok(count)),
                (None, Err(error)) if error.kind() != ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (None, _) => {}
            }
        }
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_read_ready(context)
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.poll_write_ready(context))?;
            let write = || Ok(retry_on_intr(|| rustix::io::writev(&self.0, buffers))?);
            match self.0.try_io(Interest::WRITABLE, write) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }
}
