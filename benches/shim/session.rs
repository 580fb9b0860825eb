//! A client on a child's pipes, with one call open at a time. It checks every reply.

use std::io::Write;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::Result;
use crate::support::echo::{self, Member, Tool};
use crate::support::lines::Lines;

/// How long a side may stay silent before the benchmark gives up on it.
pub const PATIENCE: Timespec = Timespec {
    tv_sec: 30,
    tv_nsec: 0,
};

const HELLO: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;

/// A child process that is killed when dropped, so that a failed run leaves nothing.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// One session. All sessions use the same ids, and tag their calls so that a misrouted reply shows.
pub struct Session {
    child: Running,
    input: ChildStdin,
    /// Readable when [`Session::receive`] would not block.
    pub output: ChildStdout,
    lines: Lines,
    id_member: Member,
    result_member: Member,
    id: u64,
    request: Vec<u8>,
    tag: Vec<u8>,
    expected_head: Vec<u8>,
    expected_tail: &'static [u8],
}

impl Session {
    /// Starts `command`, shakes hands and lists the tools.
    pub fn open(mut command: Command) -> Result<Self> {
        let mut child = Running(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?,
        );
        let (input, output) = child
            .0
            .stdin
            .take()
            .zip(child.0.stdout.take())
            .ok_or("no pipes")?;
        let mut session = Self {
            child,
            input,
            output,
            lines: Lines::default(),
            id_member: Member::new("id"),
            result_member: Member::new("result"),
            id: 0,
            request: Vec::new(),
            tag: Vec::new(),
            expected_head: Vec::new(),
            expected_tail: &[],
        };
        session.ask("initialize", HELLO, echo::INITIALIZED)?;
        session
            .input
            .write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        session.ask("tools/list", "{}", echo::TOOLS)?;
        Ok(session)
    }

    /// The process at the other end of the pipes.
    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    /// Sends a call without waiting for its reply.
    pub fn send(&mut self, tool: Tool, pad: &str) -> Result<()> {
        self.begin("tools/call")?;
        self.tag.clear();
        write!(self.tag, "{}.{}", self.child.0.id(), self.id)?;
        echo::write_head(&mut self.expected_head, &self.tag, pad.len())?;
        self.expected_tail = tool.tail();
        write!(
            self.request,
            r#"{{"name":"{}","arguments":{{"tag":""#,
            tool.name()
        )?;
        self.request.extend_from_slice(&self.tag);
        writeln!(self.request, r#"","pad":"{pad}"}}}}}}"#)?;
        Ok(self.input.write_all(&self.request)?)
    }

    /// Reads once, and tells whether that completed the reply.
    pub fn receive(&mut self) -> Result<bool> {
        if !self.lines.fill(&mut self.output)? {
            return Err("the session ended with a call open".into());
        }
        let Some(line) = self.lines.take() else {
            return Ok(false);
        };
        let id = self
            .id_member
            .scalar(line)
            .and_then(|id| str::from_utf8(id).ok()?.parse().ok());
        let tail = self
            .result_member
            .onward(line)
            .and_then(|result| result.strip_prefix(&self.expected_head[..]));
        if id != Some(self.id) || !tail.is_some_and(|tail| tail.starts_with(self.expected_tail)) {
            let start = line[..line.len().min(400)].escape_ascii();
            return Err(format!("wrong reply to request {}: {start}", self.id).into());
        }
        Ok(true)
    }

    /// Waits for the reply to the open request.
    pub fn wait(&mut self) -> Result<()> {
        loop {
            if poll(
                &mut [PollFd::new(&self.output, PollFlags::IN)],
                Some(&PATIENCE),
            )? == 0
            {
                return Err(format!("no reply to request {}", self.id).into());
            }
            if self.receive()? {
                return Ok(());
            }
        }
    }

    fn ask(&mut self, method: &str, params: &str, result: &'static str) -> Result<()> {
        self.begin(method)?;
        self.expected_tail = result.as_bytes();
        writeln!(self.request, "{params}}}")?;
        self.input.write_all(&self.request)?;
        self.wait()
    }

    fn begin(&mut self, method: &str) -> Result<()> {
        self.id += 1;
        self.request.clear();
        self.expected_head.clear();
        Ok(write!(
            self.request,
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":"#,
            self.id
        )?)
    }
}
