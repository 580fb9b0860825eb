//! A server's tree: a job that kills its processes when its last handle closes.
//!
//! The host holds the only handle, so the tree ends with the host, however that ends. No process
//! may leave the job.

use std::collections::HashSet;
use std::io;
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::thread::Builder;
use std::time::{Duration, Instant};

use async_channel::{Receiver, bounded};
use futures_lite::future::or;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::command::{command, explain};
use super::sys;
use crate::process::{
    Clock, GRACE, KILL_PATIENCE, Keeper, LEFTOVER_GRACE, Pipes, Recipe, SweepResult,
};

pub(crate) struct Tree {
    clock: Clock,
    job: Arc<Job>,
    server: u32,
    exit: Blocking<Option<ExitStatus>>,
    is_closed: bool,
}

impl Tree {
    /// Also returns the server's pid.
    pub async fn spawn(
        clock: Clock,
        _: &Keeper,
        recipe: &Recipe,
    ) -> io::Result<(Self, u32, Pipes)> {
        let command = command(recipe)?;
        let program = PathBuf::from(command.get_program());
        Self::start(clock, command).map_err(|error| explain(&program, error))
    }

    fn start(clock: Clock, mut command: Command) -> io::Result<(Self, u32, Pipes)> {
        let job = Arc::new(Job(sys::create_job()?));
        let (pipes, [stdin, stdout, stderr]) = Pipes::new()?;
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        // Suspended, it can start nothing before it is in the job. A console of its own keeps the
        // host's Ctrl-C from it, and its children from opening windows.
        let mut child = command
            .creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW)
            .spawn()?;
        let server = child.id();
        if let Err(error) = sys::join_job(job.0.as_handle(), child.as_handle()) {
            let _ = child.kill();
            return Err(error);
        }
        sys::resume(server)?;
        let exit = Blocking::start(move || child.wait().ok())?;
        let tree = Self {
            clock,
            job,
            server,
            exit,
            is_closed: false,
        };
        Ok((tree, server, pipes))
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.exit.output().await.copied()?
    }

    pub async fn close(
        mut self,
        stdin: impl Send,
        kill_now: impl Future<Output = ()>,
    ) -> SweepResult {
        let mut found: HashSet<_> = self.job.ids().unwrap_or_default().into_iter().collect();
        drop(stdin);
        or(kill_now, self.let_end()).await;
        let job = Arc::clone(&self.job);
        let killing = Blocking::start(move || job.kill());
        let killed = match &killing {
            Ok(killing) => killing.output().await.cloned(),
            Err(_) => None,
        };
        let (mut killed, error) = killed.unwrap_or_else(|| self.job.kill());
        self.is_closed = true;
        killed.remove(&self.server);
        found.remove(&self.server);
        found.extend(&killed);
        SweepResult {
            found: found.len(),
            signalled: killed.len(),
            error,
        }
    }

    async fn let_end(&self) {
        if self.clock.within(GRACE, self.exit.output()).await.is_some() {
            let job = Arc::clone(&self.job);
            if let Ok(leftovers) = Blocking::start(move || job.empties_within(LEFTOVER_GRACE)) {
                leftovers.output().await;
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.is_closed {
            self.job.kill();
        }
    }
}

struct Job(OwnedHandle);

impl Job {
    fn ids(&self) -> io::Result<Vec<u32>> {
        sys::job_members(self.0.as_handle())
    }

    /// The processes that still run. Listing again after opening proves that no id was reused.
    fn members(&self) -> io::Result<Vec<(u32, OwnedHandle)>> {
        let open = |pid| Some((pid, sys::open_process(pid).ok()??));
        let mut members: Vec<_> = self.ids()?.into_iter().filter_map(open).collect();
        let ids = self.ids()?;
        members.retain(|(pid, process)| {
            ids.contains(pid) && !sys::wait(process.as_handle(), Some(Duration::ZERO))
        });
        Ok(members)
    }

    fn empties_within(&self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        self.members()
            .is_ok_and(|members| survivor(&members, deadline).is_none())
    }

    /// Blocks until every process has gone. Returns their ids, and why some may be left.
    fn kill(&self) -> (HashSet<u32>, Option<String>) {
        let deadline = Instant::now() + KILL_PATIENCE;
        let mut killed = HashSet::new();
        // Listed first, since a job forgets a process before that has let go of its files. The
        // next round is for those that started between the list and the kill.
        let error = loop {
            let members = self.members();
            match sys::kill_job(self.0.as_handle()).and(members) {
                Ok(members) if members.is_empty() => break None,
                Ok(members) => {
                    killed.extend(members.iter().map(|(pid, _)| pid));
                    if let Some(pid) = survivor(&members, deadline) {
                        break Some(format!("process {pid} outlived the end of its job"));
                    }
                }
                Err(error) => break Some(format!("cannot end the server's job: {error}")),
            }
        };
        (killed, error)
    }
}

/// Blocks until all have ended, or names one that has not by `deadline`.
fn survivor(processes: &[(u32, OwnedHandle)], deadline: Instant) -> Option<u32> {
    let left = || Some(deadline.saturating_duration_since(Instant::now()));
    let (pid, _) =
        (processes.iter()).find(|(_, process)| !sys::wait(process.as_handle(), left()))?;
    Some(*pid)
}

/// A blocking call on a thread of its own.
struct Blocking<T> {
    output: Arc<OnceLock<T>>,
    ended: Receiver<()>,
}

impl<T: Send + Sync + 'static> Blocking<T> {
    fn start(call: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let (output, (running, ended)) = (Arc::new(OnceLock::new()), bounded(1));
        let slot = Arc::clone(&output);
        Builder::new().name("mcpool-wait".into()).spawn(move || {
            slot.get_or_init(call);
            drop(running);
        })?;
        Ok(Self { output, ended })
    }

    /// `None` if the call panicked. Cancel-safe, and may be called again.
    async fn output(&self) -> Option<&T> {
        self.ended.recv().await.unwrap_or_default();
        self.output.get()
    }
}
