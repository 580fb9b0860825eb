//! A pipe or socket on smol's reactor.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use mcpool_driver::Stream;
use rustix::io::{Errno, retry_on_intr};
use smol::Async;

pub(crate) struct SmolStream {
    io: Async<OwnedFd>,
    /// The last read emptied the kernel's buffer, so another would most likely say `EAGAIN`.
    /// Waiting instead loses nothing: the reactor reports data or an end that is already there.
    drained: AtomicBool,
}

impl SmolStream {
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            io: Async::new(descriptor)?,
            drained: AtomicBool::new(false),
        })
    }
}

impl Stream for SmolStream {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        loop {
            if self.drained.load(Ordering::Relaxed) {
                ready!(self.io.poll_readable(context))?;
            }
            match retry_on_intr(|| rustix::io::read(&self.io, &mut *buffer)) {
                Err(Errno::AGAIN) => self.drained.store(true, Ordering::Relaxed),
                result => {
                    let short = result.is_ok_and(|count| 0 < count && count < buffer.len());
                    self.drained.store(short, Ordering::Relaxed);
                    return Poll::Ready(Ok(result?));
                }
            }
        }
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.poll_readable(context)
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            match retry_on_intr(|| rustix::io::writev(&self.io, buffers)) {
                Err(Errno::AGAIN) => ready!(self.io.poll_writable(context))?,
                result => return Poll::Ready(Ok(result?)),
            }
        }
    }
}
