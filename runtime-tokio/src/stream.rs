//! A pipe or socket on tokio's reactor.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use mcpool_driver::Stream;
use rustix::io::retry_on_intr;
use tokio::io::Interest;
use tokio::net::UnixStream;

/// The `UnixStream` only tracks readiness, so the descriptor need not be a socket. It stands in
/// for `AsyncFd`, whose constructor is unsafe.
pub(crate) struct TokioStream(UnixStream);

impl TokioStream {
    /// Registers with the runtime that the caller has entered.
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        UnixStream::from_std(descriptor.into()).map(Self)
    }
}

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
