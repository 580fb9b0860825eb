//! A server with no keeper: a child of the host, in one process group with a watching shell.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitStatus;
use std::sync::Arc;

use futures_lite::future::or;
use rustix::process::{Signal, kill_process_group};

use super::handle::{Handle, number, readable};
use super::host::null_device;
use super::sweep::Sweep;
use super::{Image, Placement};
use crate::Stream;
use crate::process::{Clock, GRACE, LEFTOVER_GRACE, Recipe, SweepResult};

/// Ends its own group once its input ends, which is when the host has died.
const WATCHER: &str = "trap '' HUP INT QUIT TERM USR1 USR2 TSTP TTIN TTOU; read -r _; \
                       sleep 1; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub(super) struct Watched {
    clock: Clock,
    server: Handle,
    /// The server's exit descriptor, on the reactor.
    exit: Arc<dyn Stream>,
    /// Leads the group, and starts first so that the server is never unwatched.
    watcher: Handle,
    _lifeline: PipeWriter,
    sweep: Sweep,
    closed: bool,
}

impl Watched {
    /// Also returns the server's pid.
    pub fn spawn(clock: Clock, image: &Image, stdio: [OwnedFd; 3]) -> io::Result<(Self, u32)> {
        let (watcher, lifeline) = start_watcher()?;
        let placement = Placement::InGroup(watcher.pid);
        let server = Handle::launch(image, stdio.each_ref().map(AsFd::as_fd), placement)?;
        drop(stdio);
        let pid = number(server.pid);
        let mut sweep = Sweep::new(watcher.pid);
        sweep.set_server(pid);
        let exit = sweep
            .follow(server.pid)
            .and_then(|()| clock.0.adopt(server.exit.try_clone()?))
            .inspect_err(|_| kill_group(&watcher))?;
        Ok((
            Self {
                clock,
                server,
                exit,
                watcher,
                _lifeline: lifeline,
                sweep,
                closed: false,
            },
            pid,
        ))
    }

    pub async fn exited(&self) -> Option<ExitStatus> {
        match self.server.status() {
            Some(status) => Some(status),
            None => readable(&*self.exit)
                .await
                .ok()
                .and_then(|()| self.server.status()),
        }
    }

    pub async fn close(
        mut self,
        stdin: impl Send,
        kill_now: impl Future<Output = ()>,
    ) -> SweepResult {
        // Once the server exits, nothing ties its children in other groups to it.
        self.sweep.look();
        drop(stdin);
        or(kill_now, self.ask_to_end()).await;
        self.kill_group();
        self.sweep.kill(&self.clock).await;
        self.closed = true;
        self.sweep.result()
    }

    async fn ask_to_end(&mut self) {
        let exited = self.clock.within(GRACE, self.exited()).await.is_some();
        if self.sweep.look() {
            self.sweep.signal(Signal::TERM);
            let grace = if exited { LEFTOVER_GRACE } else { GRACE };
            self.clock
                .within(grace, self.sweep.ended(&self.clock))
                .await;
        }
    }

    /// Signalling the group has no limit, and works with no descriptor to spare.
    fn kill_group(&mut self) {
        self.sweep.look();
        self.sweep.signal(Signal::KILL);
        kill_group(&self.watcher);
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if !self.closed {
            self.kill_group();
            self.sweep.kill_blocking();
        }
    }
}

fn kill_group(leader: &Handle) {
    // The leader is not reaped yet, so the id is still this group's. It may be empty.
    let _ = kill_process_group(leader.pid, Signal::KILL);
}

fn start_watcher() -> io::Result<(Handle, PipeWriter)> {
    let recipe = Recipe {
        program: "/bin/sh".into(),
        args: ["-c", WATCHER, "mcpool-watcher"].map(Into::into).into(),
        cwd: Some("/".into()),
        ..Recipe::default()
    };
    let (input, lifeline) = io::pipe()?;
    let null = null_device()?;
    let stdio = [input.as_fd(), null.as_fd(), null.as_fd()];
    let watcher =
        Handle::launch(&Image::of(&recipe)?, stdio, Placement::NewGroup).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("a server with no keeper needs a shell to watch it: {error}"),
            )
        })?;
    Ok((watcher, lifeline))
}
