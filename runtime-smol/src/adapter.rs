//! The driver's runtime traits, on smol.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use mcpool_driver::{Runtime, Stream, Task};
use rustix::io::{Errno, retry_on_intr};
use smol::{Async, Executor, Timer};

/// Runs a pool on smol.
#[derive(Clone, Debug)]
pub struct SmolRuntime {
    executor: Option<Arc<Executor<'static>>>,
}

impl SmolRuntime {
    /// Uses smol's global executor, which has a thread of its own.
    pub fn global() -> Self {
        Self { executor: None }
    }

    /// Uses `executor`, which the host must keep running.
    pub fn on(executor: Arc<Executor<'static>>) -> Self {
        Self {
            executor: Some(executor),
        }
    }
}

impl Runtime for SmolRuntime {
    fn spawn(&self, task: Task) {
        match &self.executor {
            Some(executor) => executor.spawn(task).detach(),
            None => smol::spawn(task).detach(),
        }
    }

    fn sleep_until(&self, deadline: Instant) -> Task {
        Box::pin(async move {
            Timer::at(deadline).await;
        })
    }

    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn Stream>> {
        Ok(Arc::new(SmolStream {
            io: Async::new(descriptor)?,
            drained: AtomicBool::new(false),
        }))
    }
}

struct SmolStream {
    io: Async<OwnedFd>,
    /// The last read emptied the kernel's buffer, so another would most likely say `EAGAIN`.
    /// Waiting instead loses nothing: the reactor reports data or an end that is already there.
    drained: AtomicBool,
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
