//! A Streamable HTTP client on one kept-alive connection. It checks every reply.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use crate::sides::TOKEN;
use crate::support::Result;
use crate::support::echo::Tool;
use crate::support::load::Caller;
use crate::support::script::{HELLO, INITIALIZED, Script};

/// One session of the handshake era.
pub struct Session {
    wire: Wire,
    script: Script,
}

struct Wire {
    socket: TcpStream,
    /// A request's head, up to its length.
    head: String,
    has_session: bool,
    request: Vec<u8>,
    buffer: Vec<u8>,
    filled: usize,
}

impl Session {
    /// Connects and shakes hands.
    pub fn open(address: SocketAddr, path: &str, script: Script) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {TOKEN}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2025-11-25\r\n"
        );
        let mut session = Self {
            wire: Wire {
                socket,
                head,
                has_session: false,
                request: Vec::new(),
                buffer: vec![0; 1 << 16],
                filled: 0,
            },
            script,
        };
        // The peer answers in its own name, so the result is not the server's.
        session
            .wire
            .post(session.script.ask("initialize", HELLO, "{")?)?;
        session.wait()?;
        session.wire.post(INITIALIZED)?;
        while session.wire.read(202)?.is_none() {}
        Ok(session)
    }
}

impl Wire {
    fn post(&mut self, line: &[u8]) -> Result<()> {
        let body = line.trim_ascii_end();
        self.request.clear();
        write!(
            self.request,
            "{}content-length: {}\r\n\r\n",
            self.head,
            body.len()
        )?;
        self.request.extend_from_slice(body);
        Ok(self.socket.write_all(&self.request)?)
    }

    /// Reads once, and gives the body if it is whole. Both sides answer these calls in plain JSON.
    fn read(&mut self, status: u16) -> Result<Option<&[u8]>> {
        if self.filled == self.buffer.len() {
            self.buffer.resize(self.filled * 2, 0);
        }
        match self.socket.read(&mut self.buffer[self.filled..])? {
            0 => return Err("the connection ended with a request open".into()),
            count => self.filled += count,
        }
        let received = &self.buffer[..self.filled];
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = response.parse(received)? else {
            return Ok(None);
        };
        let header = |name: &str| {
            let found = response
                .headers
                .iter()
                .find(|it| it.name.eq_ignore_ascii_case(name));
            str::from_utf8(found?.value).ok()
        };
        let Some(length) = header("content-length").filter(|_| response.code == Some(status))
        else {
            return Err(format!("unexpected response: {}", received.escape_ascii()).into());
        };
        if received.len() < start + length.parse::<usize>()? {
            return Ok(None);
        }
        if !std::mem::replace(&mut self.has_session, true) {
            let id = header("mcp-session-id").ok_or("the handshake gave no session")?;
            self.head += &format!("mcp-session-id: {id}\r\n");
        }
        self.filled = 0;
        Ok(Some(&received[start..]))
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wire.socket.as_fd()
    }
}

impl Caller for Session {
    fn send(&mut self, tool: Tool, pad: &str) -> Result<()> {
        self.wire.post(self.script.call(tool, pad)?)
    }

    fn receive(&mut self) -> Result<bool> {
        let checked = self.wire.read(200)?.map(|body| self.script.check(body));
        Ok(checked.transpose()?.is_some())
    }
}
