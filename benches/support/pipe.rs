//! A client on a child's pipes. It checks every reply.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use super::Result;
use super::echo::{self, Order, Tool};
use super::lines::Lines;
use super::load::Caller;
use super::programs::Running;
use super::script::{Era, HELLO, INITIALIZED, Script};

/// One session.
pub struct Session {
    child: Running,
    input: ChildStdin,
    output: ChildStdout,
    lines: Lines,
    script: Script,
}

impl Session {
    /// Starts `command`, and opens a session of `era`.
    pub fn open(mut command: Command, era: Era) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Running(command.spawn()?);
        let pipes = child.0.stdin.take().zip(child.0.stdout.take());
        let (input, output) = pipes.ok_or("no pipes")?;
        let mut session = Self {
            child,
            input,
            output,
            lines: Lines::default(),
            script: Script::new("", Order::Sorted, era),
        };
        if era == Era::Handshake {
            session.ask("initialize", HELLO, echo::INITIALIZED)?;
            session.input.write_all(INITIALIZED)?;
        }
        Ok(session)
    }

    /// The process at the other end of the pipes.
    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    /// Sends `count` calls at once, and waits for their replies, which must come in order.
    pub fn pipeline(&mut self, count: usize) -> Result<()> {
        let (mut sender, mut calls) = (self.script.clone(), Vec::new());
        for _ in 0..count {
            calls.extend_from_slice(sender.call(Tool::Echo, "")?);
        }
        std::thread::scope(|scope| {
            let writing = scope.spawn(|| self.input.write_all(&calls));
            for _ in 0..count {
                self.script.call(Tool::Echo, "")?;
                self.script.check(self.lines.next(&mut self.output)?)?;
            }
            Ok(writing.join().map_err(|_| "the writer panicked")??)
        })
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.output.as_fd()
    }
}

impl Caller for Session {
    fn post(&mut self, write: &dyn Fn(&mut Script) -> Result<&[u8]>) -> Result<()> {
        Ok(self.input.write_all(write(&mut self.script)?)?)
    }

    fn receive(&mut self) -> Result<bool> {
        if !self.lines.fill(&mut self.output)? {
            return Err("the session ended with a call open".into());
        }
        let checked = self.lines.take().map(|line| self.script.check(line));
        Ok(checked.transpose()?.is_some())
    }

    fn hear(&mut self, notice: &str) -> Result<()> {
        match self.lines.next(&mut self.output)? {
            line if line == notice.as_bytes() => Ok(()),
            line => Err(format!("not the notice: {}", line.escape_ascii()).into()),
        }
    }
}
