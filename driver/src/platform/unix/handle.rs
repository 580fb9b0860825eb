//! Holding a child process, and waiting for processes with no signal handler and no thread for each.

use std::future::poll_fn;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitIdOptions, waitid};

use super::host::usual_descriptor_limit;
use super::image::{Image, Placement, explain};
use crate::Stream;
use crate::platform::os;
use crate::process::Clock;

/// How long a drop blocks for a killed child before it leaves the reaping to a thread.
const REAP_PATIENCE: Duration = Duration::from_millis(500);

pub(super) fn number(pid: Pid) -> u32 {
    pid.as_raw_pid().cast_unsigned()
}

/// A child of this process. It is killed and reaped on drop, and its id is not reused until then.
pub(super) struct Handle {
    pub pid: Pid,
    /// Readable once it has ended.
    pub exit: Arc<OwnedFd>,
}

impl Handle {
    pub fn launch(
        image: &Image,
        stdio: [BorrowedFd<'_>; 3],
        placement: Placement,
    ) -> io::Result<Self> {
        let (pid, exit) = os::launch(image, stdio, placement, usual_descriptor_limit())
            .map_err(|failure| explain(image, failure))?;
        Ok(Self {
            pid,
            exit: Arc::new(exit),
        })
    }

    pub fn signal(&self, signal: Signal) {
        // This fails when the child has gone, or has become another user's; the sweep says so.
        let _ = os::signal(self.pid, &self.exit, signal);
    }

    /// How the child ended. `None` while it runs, or if the host has reaped it behind our back.
    pub fn status(&self) -> Option<ExitStatus> {
        if !block_until_exit(&self.exit, Instant::now()) {
            return None;
        }
        let id = || os::wait_id(self.pid, &self.exit);
        let status = retry_on_intr(|| waitid(id(), WaitIdOptions::EXITED | os::PEEK)).ok()??;
        let code = status.exit_status().map(|code| code << 8);
        code.or(status.terminating_signal())
            .map(ExitStatus::from_raw)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let (pid, exit) = (self.pid, Arc::clone(&self.exit));
        let reap = move || {
            let _ = retry_on_intr(|| waitid(os::wait_id(pid, &exit), WaitIdOptions::EXITED));
        };
        if block_until_exit(&self.exit, Instant::now() + REAP_PATIENCE) {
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
pub(super) fn block_until_exit(exit: &OwnedFd, deadline: Instant) -> bool {
    block_until_ready(&mut [PollFd::new(exit, PollFlags::IN)], Some(deadline))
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

/// Waits for a process to end. If the reactor fails, the caller's deadline ends the wait.
pub(super) async fn await_exit(clock: &Clock, exit: OwnedFd) {
    match clock.0.adopt(exit) {
        Ok(exit) if readable(&*exit).await.is_ok() => {}
        _ => std::future::pending().await,
    }
}

pub(super) async fn readable(stream: &dyn Stream) -> io::Result<()> {
    poll_fn(|context| stream.poll_readable(context)).await
}
