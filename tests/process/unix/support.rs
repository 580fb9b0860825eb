//! What the tests on Unix share.

use std::os::fd::OwnedFd;
use std::time::Duration;

use mcpool_driver::process::{Keeper, ProcessInfo, Recipe};
use rustix::process::{Pid, Signal, kill_process};

pub use crate::support::{Flavor, Setup, Wire};

impl Setup {
    pub fn has_keeper(&self) -> bool {
        self.keeper != Keeper::None
    }

    /// Only Linux's keeper can find a process that has lost both its parent and its session.
    pub fn adopts_orphans(&self) -> bool {
        self.has_keeper() && cfg!(target_os = "linux")
    }

    pub fn adopt(&self, descriptor: impl Into<OwnedFd>) -> Wire {
        Wire(self.runtime.adopt(descriptor.into()).unwrap())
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

impl Wire {
    /// Reads a line that holds a pid.
    pub async fn process(&self) -> Process {
        Process::new(self.line().await.parse().unwrap())
    }
}

/// A process that a test started. It is killed on drop, so a failing test leaves nothing.
pub struct Process {
    pub info: ProcessInfo,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self {
            info: ProcessInfo::read(pid).unwrap().unwrap(),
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
        if self.runs() {
            // It may end between the check and the signal, which is as good.
            let _ = kill_process(Pid::from_raw(self.info.pid.cast_signed()).unwrap(), signal);
        }
    }

    pub async fn ended(&self) {
        while self.runs() {
            smol::Timer::after(Duration::from_millis(5)).await;
        }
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
        self.signal(Signal::KILL);
    }
}
