//! Holding a child process, and waiting for processes with no thread and no signal handler.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};

use super::host::usual_descriptor_limit;
use super::recipe::explain;
use crate::sys::{self, Image, Placement};
use crate::{Runtime, Stream};

/// How long a drop blocks for a killed child before it leaves the reaping to a thread.
const REAP_PATIENCE: Duration = Duration::from_millis(500);

pub(super) fn number(pid: Pid) -> u32 {
    pid.as_raw_pid().cast_unsigned()
}

/// A child of this process. It is killed and reaped on drop, and its id is not reused until then.
pub(super) struct Handle {
    pub pid: Pid,
    pub pidfd: Arc<OwnedFd>,
}

impl Handle {
    pub fn launch(
        image: &Image,
        stdio: [BorrowedFd<'_>; 3],
        placement: Placement,
    ) -> io::Result<Self> {
        let (pid, pidfd) = sys::launch(image, stdio, placement, usual_descriptor_limit())
            .map_err(|failure| explain(image, failure))?;
        Ok(Self {
            pid,
            pidfd: Arc::new(pidfd),
        })
    }

    pub fn signal(&self, signal: Signal) {
        // This fails when the child has gone, or has become another user's; the sweep says so.
        let _ = pidfd_send_signal(&self.pidfd, signal);
    }

    /// How the child ended. `None` while it runs, or if the host has reaped it behind our back.
    pub fn status(&self) -> Option<ExitStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::PidFd(self.pidfd.as_fd()), options).ok()??;
        let code = status.exit_status().map(|code| code << 8);
        code.or(status.terminating_signal())
            .map(ExitStatus::from_raw)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let pidfd = Arc::clone(&self.pidfd);
        let reap = move || {
            let _ = retry_on_intr(|| waitid(WaitId::PidFd(pidfd.as_fd()), WaitIdOptions::EXITED));
        };
        if block_until_exit(&self.pidfd, Instant::now() + REAP_PATIENCE) {
            reap();
        } else if let Err(error) = std::thread::Builder::new()
            .name("mcpool-reaper".into())
            .spawn(reap)
        {
            tracing::warn!(pid = number(self.pid), %error, "cannot wait for a process that outlived SIGKILL");
        }
    }
}

/// Blocks until the process ends, and says whether it did so by `deadline`.
pub(super) fn block_until_exit(pidfd: &OwnedFd, deadline: Instant) -> bool {
    block_until_ready(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(deadline))
}

/// Blocks until a descriptor is ready, and says whether one was by `deadline`.
pub(super) fn block_until_ready(descriptors: &mut [PollFd<'_>], deadline: Option<Instant>) -> bool {
    retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        poll(
            descriptors,
            left.and_then(|left| Timespec::try_from(left).ok()).as_ref(),
        )
    })
    .is_ok_and(|ready| ready > 0)
}

/// Waiting, on the host's runtime.
#[derive(Clone)]
pub(super) struct Clock(pub Arc<dyn Runtime>);

impl Clock {
    pub fn now(&self) -> Instant {
        self.0.now()
    }

    /// The output of `future`, if it comes by `deadline`.
    pub async fn until<T>(&self, deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
        or(async { Some(future.await) }, async {
            self.0.sleep_until(deadline).await;
            None
        })
        .await
    }

    /// The output of `future`, if it comes within `limit`.
    pub async fn within<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        self.until(self.now() + limit, future).await
    }

    /// Waits for a process to end. If the reactor fails, the caller's deadline ends the wait.
    pub async fn exit_of(&self, pidfd: OwnedFd) {
        match self.0.adopt(pidfd) {
            Ok(pidfd) if readable(&*pidfd).await.is_ok() => {}
            _ => std::future::pending().await,
        }
    }
}

pub(super) async fn readable(stream: &dyn Stream) -> io::Result<()> {
    poll_fn(|context| stream.poll_readable(context)).await
}
