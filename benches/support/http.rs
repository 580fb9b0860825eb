//! A Streamable HTTP client on one kept-alive connection. It checks every reply.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use super::Result;
use super::lines::Lines;
use super::load::Caller;
use super::script::{Era, HELLO, INITIALIZED, Script};

/// mcpool checks this on every call. The peer runs with no authentication, and ignores it.
pub const TOKEN: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// One session.
pub struct Session {
    wire: Wire,
    script: Script,
    /// The stream of notifications, once it is open.
    events: Option<(TcpStream, Lines)>,
}

struct Wire {
    socket: TcpStream,
    /// A request's head, up to its length.
    head: String,
    needs_session: bool,
    request: Vec<u8>,
    buffer: Vec<u8>,
    filled: usize,
}

impl Session {
    /// Connects, and opens a session of the script's era. A stateless one can call only `echo`.
    pub fn open(address: SocketAddr, path: &str, script: Script) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let era = script.era;
        let headers = match era {
            Era::Handshake => "mcp-protocol-version: 2025-11-25",
            Era::Stateless => {
                "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: echo"
            }
        };
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {TOKEN}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             {headers}\r\n"
        );
        let mut session = Self {
            wire: Wire {
                socket,
                head,
                needs_session: era == Era::Handshake,
                request: Vec::new(),
                buffer: vec![0; 1 << 16],
                filled: 0,
            },
            script,
            events: None,
        };
        if era == Era::Handshake {
            // The peer answers in its own name, so the result is not the server's.
            session.ask("initialize", HELLO, "{")?;
            session.wire.post(INITIALIZED)?;
            while session.wire.read(202)?.is_none() {}
        }
        Ok(session)
    }

    /// Opens the stream of notifications.
    pub fn listen(&mut self) -> Result<()> {
        let mut socket = TcpStream::connect(self.wire.socket.peer_addr()?)?;
        socket
            .write_all(format!("{}\r\n", self.wire.head.replacen("POST", "GET", 1)).as_bytes())?;
        let mut lines = Lines::default();
        if !lines.next(&socket)?.starts_with(b"HTTP/1.1 200") {
            return Err("the stream of notifications was refused".into());
        }
        self.events = Some((socket, lines));
        Ok(())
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
        if std::mem::take(&mut self.needs_session) {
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
    fn post(&mut self, write: &dyn Fn(&mut Script) -> Result<&[u8]>) -> Result<()> {
        self.wire.post(write(&mut self.script)?)
    }

    fn hear(&mut self, notice: &str) -> Result<()> {
        let (socket, lines) = self.events.as_mut().ok_or("the session does not listen")?;
        loop {
            match lines.next(&*socket)?.strip_prefix(b"data: ") {
                Some(data) if data == notice.as_bytes() => return Ok(()),
                Some(data) => return Err(format!("not the notice: {}", data.escape_ascii()).into()),
                None => {}
            }
        }
    }

    fn receive(&mut self) -> Result<bool> {
        let checked = self.wire.read(200)?.map(|body| self.script.check(body));
        Ok(checked.transpose()?.is_some())
    }
}
