//! The host's side of a server that has a keeper.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rustix::process::Signal;

use super::handle::{Handle, block_until_exit};
use super::host::null_device;
use super::image::{Image, Placement, explain};
use super::keeper;
use super::sweep::Sweep;
use super::wire::{self, Report};
use crate::Stream;
use crate::platform::os::KEEPER_ADOPTS_ORPHANS;
use crate::process::{Clock, GRACE, KILL_PATIENCE, SweepResult};

/// A keeper greets first thing, so only a program that is not one takes this long.
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the keeper's own patience, so that its report normally comes first.
const KEEPER_PATIENCE: Duration = KILL_PATIENCE.saturating_add(Duration::from_secs(1));
/// Bounds what a program that is not a keeper can make us buffer.
const MAX_REPORT: usize = 4096;

/// Decides what a drop has to do.
enum Stage {
    /// No server has been asked for, but a program that is not a keeper may have children.
    Unproven,
    Keeping,
    Done,
}

pub(super) struct Kept {
    clock: Clock,
    keeper: Handle,
    /// `None` once it has ended.
    lifeline: Option<Arc<dyn Stream>>,
    unread: Vec<u8>,
    stage: Stage,
    status: Option<ExitStatus>,
    swept: Option<SweepResult>,
    /// For when the keeper fails. It leads a session, and the server is in it.
    sweep: Sweep,
}

impl Kept {
    /// Also returns the server's pid.
    pub async fn spawn(
        clock: Clock,
        program: &Path,
        image: &Image,
        stdio: [OwnedFd; 3],
    ) -> io::Result<(Self, u32)> {
        let mut this = Self::start_keeper(clock, program, stdio)?;
        let not_a_keeper =
            |problem: &str| io::Error::other(format!("the keeper {program:?} {problem}"));
        match this
            .clock
            .clone()
            .within(HELLO_PATIENCE, this.next_report())
            .await
            .flatten()
        {
            Some(Report::Hello {
                version: wire::VERSION,
            }) => {}
            Some(_) => {
                return Err(not_a_keeper(
                    "is of another version: use `Keeper::this_program()`",
                ));
            }
            None => {
                return Err(not_a_keeper(&format!(
                    "did not answer as one: {}",
                    keeper::REMEDY
                )));
            }
        }
        this.send(&wire::line(image)?).await?;
        this.stage = Stage::Keeping;
        match this.next_report().await {
            Some(Report::Started { pid }) => {
                this.sweep.set_server(pid);
                Ok((this, pid))
            }
            Some(Report::Failed(failure)) => {
                this.stage = Stage::Done;
                Err(explain(image, failure))
            }
            _ => Err(not_a_keeper("ended while it started the server: try again")),
        }
    }

    fn start_keeper(clock: Clock, program: &Path, stdio: [OwnedFd; 3]) -> io::Result<Self> {
        let image = keeper::image(program)?;
        let (ours, theirs) = UnixStream::pair()?;
        wire::send_stdio(&ours, &stdio.each_ref().map(AsFd::as_fd))?;
        drop(stdio);
        let lifeline = clock.0.adopt(ours.into())?;
        let null = null_device()?;
        let keeper = Handle::launch(
            &image,
            [theirs.as_fd(), null.as_fd(), null.as_fd()],
            Placement::NewSession,
        )?;
        Ok(Self {
            clock,
            sweep: Sweep::new(keeper.pid),
            keeper,
            lifeline: Some(lifeline),
            unread: Vec::new(),
            stage: Stage::Unproven,
            status: None,
            swept: None,
        })
    }

    async fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        let lifeline = self.lifeline.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        while !bytes.is_empty() {
            let written =
                poll_fn(|context| lifeline.poll_write(context, &[IoSlice::new(bytes)])).await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// `None` once the keeper has ended or talks nonsense. Cancel-safe.
    async fn next_report(&mut self) -> Option<Report> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok();
            }
            let lifeline = self.lifeline.as_ref()?;
            let mut buffer = [0; 256];
            match poll_fn(|context| lifeline.poll_read(context, &mut buffer)).await {
                Ok(count @ 1..) if self.unread.len() < MAX_REPORT => {
                    self.unread.extend(&buffer[..count])
                }
                _ => self.lifeline = None,
            }
        }
    }

    /// Records reports until `done`, or until there are no more.
    async fn listen(&mut self, done: fn(&Self) -> bool) {
        while !done(self) {
            match self.next_report().await {
                Some(Report::Exited { wait_status }) => {
                    self.status = Some(ExitStatus::from_raw(wait_status))
                }
                Some(Report::Swept(result)) => self.swept = Some(result),
                Some(_) => {}
                None => return,
            }
        }
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.listen(|this| this.status.is_some()).await;
        if self.status.is_none() && self.swept.is_none() {
            // The keeper was killed, and took at most the server along.
            self.sweep.kill(&self.clock).await;
        }
        self.status
    }

    pub async fn close(
        mut self,
        stdin: impl Send,
        kill_now: impl Future<Output = ()>,
    ) -> SweepResult {
        let clock = self.clock.clone();
        if !KEEPER_ADOPTS_ORPHANS {
            // The server may exit, and orphan its children, before the keeper has looked.
            self.sweep.look();
        }
        drop(stdin);
        self.keeper.signal(wire::CLOSE);
        // The keeper times the sequence. These limits are for a keeper that has been stopped.
        let orderly = async {
            clock
                .within(2 * GRACE + Duration::from_secs(1), self.listen(|_| false))
                .await;
        };
        or(kill_now, orderly).await;
        self.keeper.signal(wire::KILL);
        clock.within(KEEPER_PATIENCE, self.listen(|_| false)).await;

        let result = match self.swept.take() {
            Some(result) if KEEPER_ADOPTS_ORPHANS => result,
            Some(keepers) => {
                self.sweep.kill(&clock).await;
                let ours = self.sweep.result();
                let found = keepers.found.max(ours.found);
                SweepResult {
                    found,
                    signalled: found.min(keepers.signalled + ours.signalled),
                    error: keepers.error.or(ours.error),
                }
            }
            None => {
                self.sweep.kill(&clock).await;
                let mut result = self.sweep.result();
                let lost = "the keeper was killed or stopped, so a descendant that left its session may remain";
                result.error.get_or_insert_with(|| lost.into());
                result
            }
        };
        self.stage = Stage::Done;
        result
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        match self.stage {
            Stage::Done => return,
            Stage::Unproven => {}
            Stage::Keeping => {
                self.keeper.signal(wire::KILL);
                block_until_exit(&self.keeper.exit, Instant::now() + KEEPER_PATIENCE);
                let swept = self.keeper.status().is_some_and(|status| status.success());
                if swept && KEEPER_ADOPTS_ORPHANS {
                    return;
                }
            }
        }
        // While the keeper lives, the snapshot can reach the orphans that it has adopted.
        self.sweep.look();
        self.keeper.signal(Signal::KILL);
        self.sweep.kill_blocking();
    }
}
