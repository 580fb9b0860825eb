//! A client on a child's pipes, with one call open at a time. It checks every reply.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use crate::support::Result;
use crate::support::echo::{self, Tool};
use crate::support::lines::Lines;
use crate::support::load::Caller;
use crate::support::programs::Running;
use crate::support::script::{HELLO, INITIALIZED, Script};

/// One session.
pub struct Session {
    child: Running,
    input: ChildStdin,
    output: ChildStdout,
    lines: Lines,
    script: Script,
}

impl Session {
    /// Starts `command`, shakes hands and lists the tools.
    pub fn open(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Running(command.spawn()?);
        let pipes = child.0.stdin.take().zip(child.0.stdout.take());
        let (input, output) = pipes.ok_or("no pipes")?;
        let mut session = Self {
            child,
            input,
            output,
            lines: Lines::default(),
            script: Script::new("", echo::Order::Sorted),
        };
        session.ask("initialize", HELLO, echo::INITIALIZED)?;
        session.input.write_all(INITIALIZED)?;
        session.ask("tools/list", "{}", echo::TOOLS)?;
        Ok(session)
    }

    /// The process at the other end of the pipes.
    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    fn ask(&mut self, method: &str, params: &str, result: &'static str) -> Result<()> {
        self.input
            .write_all(self.script.ask(method, params, result)?)?;
        self.wait()
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.output.as_fd()
    }
}

impl Caller for Session {
    fn send(&mut self, tool: Tool, pad: &str) -> Result<()> {
        Ok(self.input.write_all(self.script.call(tool, pad)?)?)
    }

    fn receive(&mut self) -> Result<bool> {
        if !self.lines.fill(&mut self.output)? {
            return Err("the session ended with a call open".into());
        }
        let checked = self.lines.take().map(|line| self.script.check(line));
        Ok(checked.transpose()?.is_some())
    }
}
