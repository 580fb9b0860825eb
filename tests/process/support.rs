//! What the tests share.

use std::future::poll_fn;
use std::io::IoSlice;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpool_driver::process::{self, Child, Keeper, ProcessInfo, Recipe};
use mcpool_driver::{Runtime, Stream};
use mcpool_smol::SmolRuntime;
use mcpool_tokio::TokioRuntime;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    Smol,
    Tokio,
}

pub struct Setup {
    pub flavor: Flavor,
    pub runtime: Arc<dyn Runtime>,
    pub keeper: Keeper,
}

impl Setup {
    /// Runs `test` on a thread that the runtime does not know, which is the harder case.
    pub fn run(flavor: Flavor, keeper: Keeper, test: impl AsyncFnOnce(&Self)) {
        let tokio;
        let runtime: Arc<dyn Runtime> = match flavor {
            Flavor::Smol => Arc::new(SmolRuntime::global()),
            Flavor::Tokio => {
                tokio = tokio::runtime::Builder::new_multi_thread()
                    .worker_threads(1)
                    .enable_all()
                    .build()
                    .unwrap();
                Arc::new(TokioRuntime::on(tokio.handle().clone()))
            }
        };
        let timeout = async {
            smol::Timer::at(Instant::now() + PATIENCE).await;
            panic!("the test hung");
        };
        // The timeout comes first, so that its wake-up cannot stand in for a lost one.
        smol::block_on(smol::future::or(
            timeout,
            test(&Self {
                flavor,
                runtime,
                keeper,
            }),
        ));
    }

    pub fn has_keeper(&self) -> bool {
        self.keeper != Keeper::None
    }

    pub fn adopt(&self, descriptor: impl Into<OwnedFd>) -> Wire {
        Wire(self.runtime.adopt(descriptor.into()).unwrap())
    }

    /// Returns the child, its input and its output.
    pub async fn spawn(&self, recipe: &Recipe) -> (Child, Wire, Wire) {
        let (child, pipes) = process::spawn(&self.runtime, &self.keeper, recipe)
            .await
            .unwrap();
        (child, self.adopt(pipes.stdin), self.adopt(pipes.stdout))
    }

    /// This binary as a host with the same set-up, and nothing above it to clean up after it.
    pub fn host(&self, role: &str, script: &str) -> std::process::Command {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let keeper = if self.has_keeper() { "keeper" } else { "none" };
        command.args([
            "--role",
            role,
            &format!("{:?}", self.flavor),
            keeper,
            script,
        ]);
        command
    }
}

pub fn shell(script: &str) -> Recipe {
    Recipe {
        program: "sh".into(),
        args: vec!["-c".into(), script.into()],
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        ..Recipe::default()
    }
}

pub struct Wire(pub Arc<dyn Stream>);

impl Wire {
    pub async fn read(&self, buffer: &mut [u8]) -> usize {
        poll_fn(|context| self.0.poll_read(context, buffer))
            .await
            .unwrap()
    }

    pub async fn write(&self, mut bytes: &[u8]) -> std::io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes
                [poll_fn(|context| self.0.poll_write(context, &[IoSlice::new(bytes)])).await?..];
        }
        Ok(())
    }

    pub async fn line(&self) -> String {
        let (mut line, mut byte) = (String::new(), [0]);
        loop {
            assert_eq!(
                self.read(&mut byte).await,
                1,
                "the stream ended after {line:?}"
            );
            match byte {
                [b'\n'] => return line,
                [byte] => line.push(byte.into()),
            }
        }
    }

    pub async fn rest(&self) -> String {
        let (mut all, mut buffer) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = self.read(&mut buffer).await {
            all.extend(&buffer[..count]);
        }
        String::from_utf8(all).unwrap()
    }

    /// Reads a line that holds a pid.
    pub async fn process(&self) -> Process {
        Process::new(self.line().await.parse().unwrap())
    }
}

/// A process that a test started. It is killed on drop, so a failing test leaves nothing.
pub struct Process {
    pub info: ProcessInfo,
    pidfd: OwnedFd,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        let pidfd = pidfd_open(
            Pid::from_raw(pid.cast_signed()).unwrap(),
            PidfdFlags::empty(),
        )
        .unwrap();
        Self {
            info: ProcessInfo::read(pid).unwrap().unwrap(),
            pidfd,
        }
    }

    fn now(&self) -> Option<ProcessInfo> {
        ProcessInfo::read(self.info.pid)
            .unwrap()
            .filter(|now| now.start_time == self.info.start_time)
    }

    pub fn runs(&self) -> bool {
        self.now().is_some_and(|now| !now.zombie)
    }

    pub fn is_reaped(&self) -> bool {
        self.now().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        pidfd_send_signal(&self.pidfd, signal).unwrap();
    }

    pub async fn ended(&self) {
        smol::Async::new(&self.pidfd)
            .unwrap()
            .readable()
            .await
            .unwrap();
    }

    /// The keeper or the watcher of this server.
    pub fn guard(&self, setup: &Setup) -> Self {
        Self::new(if setup.has_keeper() {
            self.info.ppid
        } else {
            self.info.group
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
    }
}
