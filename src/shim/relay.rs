//! The shim's loop: one thread and one `poll`, since every session runs a copy.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use bytes::BytesMut;
use mcpool_core::hub::Resume;
use mcpool_core::message::{Framer, Line, Sink};
use mcpool_core::shim::{Command, Event, Shim, wire};
use mcpool_core::{CallError, Name};
use mcpool_driver::io::WriteQueue;
use mcpool_driver::process::release_free_memory;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::{Errno, read, retry_on_intr, writev};
use rustix::stdio::{stdin, stdout};

use super::Connection;

/// Only the pages that a read fills take memory.
const READ_BUFFER: usize = 256 << 10;
/// A side is not read while this much of its output waits for the other.
const MAX_WAITING: usize = 256 << 10;
/// After a read this large, memory is given back once the session has been quiet for `QUIET`.
const LARGE_READ: usize = 16 << 10;
const QUIET: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

struct Relay<'a, Connect> {
    shim: Shim,
    commands: Vec<Command>,
    name: &'a Name,
    connect: Connect,
    socket: Option<UnixStream>,
    /// `None` once the client's input has ended.
    framer: Option<Framer>,
    from_daemon: BytesMut,
    to_daemon: WriteQueue,
    to_client: WriteQueue,
    buffer: Vec<u8>,
    has_grown: bool,
}

/// Relays until the client's input has ended and nothing is owed, or its output is closed.
pub(super) fn run(
    connection: Connection,
    name: &Name,
    connect: impl Fn(Option<Resume>) -> Result<Connection>,
) -> Result<()> {
    let _restore = NonBlocking::set(stdout())?;
    connection.socket.set_nonblocking(true)?;
    let mut relay = Relay {
        shim: Shim::default(),
        commands: Vec::new(),
        name,
        connect,
        socket: Some(connection.socket),
        framer: Some(Framer::new(connection.max_message_bytes)),
        from_daemon: BytesMut::new(),
        to_daemon: WriteQueue::default(),
        to_client: WriteQueue::default(),
        buffer: vec![0; READ_BUFFER],
        // Starting up has left garbage behind.
        has_grown: true,
    };
    while !(relay.shim.is_done() && relay.to_client.is_empty() && relay.to_daemon.is_empty()) {
        match relay.turn() {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                ) =>
            {
                break;
            }
            result => result.context("cannot talk to the client")?,
        }
    }
    Ok(())
}

impl<Connect: Fn(Option<Resume>) -> Result<Connection>> Relay<'_, Connect> {
    /// Waits for something to do, and does it. An error is the client's side failing.
    fn turn(&mut self) -> io::Result<()> {
        let [output, daemon, input] = self.wait()?;
        if output.intersects(PollFlags::ERR | PollFlags::HUP) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // The daemon goes first, so that a new request is not sent to one that has died.
        if daemon.intersects(PollFlags::IN | PollFlags::HUP | PollFlags::ERR) {
            self.read_daemon();
        }
        if !input.is_empty() {
            self.read_client()?;
        }
        if self
            .socket
            .as_ref()
            .is_some_and(|socket| flush(&mut self.to_daemon, socket.as_fd()).is_err())
        {
            // Reading finds the end of the socket, after any replies that it still holds.
            self.to_daemon = WriteQueue::default();
        }
        flush(&mut self.to_client, stdout())
    }

    /// Gives what is ready on stdout, the socket and stdin.
    fn wait(&mut self) -> io::Result<[PollFlags; 3]> {
        let when = |wanted: bool, flag| if wanted { flag } else { PollFlags::empty() };
        let reads_client = self.framer.is_some()
            && self.to_daemon.len().max(self.to_client.len() / 128) < MAX_WAITING;
        let on_socket = when(self.to_client.len() < MAX_WAITING, PollFlags::IN)
            | when(!self.to_daemon.is_empty(), PollFlags::OUT);
        // A side that is not wanted is stood in for by stdout, as `poll` reports hang-ups unasked.
        let idle = || PollFd::from_borrowed_fd(stdout(), PollFlags::empty());
        let mut sides = [
            PollFd::from_borrowed_fd(stdout(), when(!self.to_client.is_empty(), PollFlags::OUT)),
            self.socket
                .as_ref()
                .map_or_else(idle, |socket| PollFd::new(socket, on_socket)),
            if reads_client {
                PollFd::from_borrowed_fd(stdin(), PollFlags::IN)
            } else {
                idle()
            },
        ];
        let ready = retry_on_intr(|| poll(&mut sides, self.has_grown.then_some(&QUIET)))?;
        let flags = sides.map(|side| side.revents());
        if ready == 0 {
            self.has_grown = false;
            self.buffer = Vec::new();
            self.from_daemon = BytesMut::from(&self.from_daemon[..]);
            self.buffer = vec![0; READ_BUFFER];
            release_free_memory();
        }
        Ok(flags)
    }

    fn read_client(&mut self) -> io::Result<()> {
        let count = match read(stdin(), &mut self.buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            count => count?,
        };
        let Some(framer) = &mut self.framer else {
            return Ok(());
        };
        self.has_grown |= count >= LARGE_READ;
        let mut take = |line: Line| {
            self.shim
                .step(Event::FromClient(line.parse()), &mut self.commands)
        };
        if count > 0 {
            framer.push(&self.buffer[..count], take);
        } else {
            framer.finish(&mut take);
            self.framer = None;
            self.shim.step(Event::EndOfInput, &mut self.commands);
        }
        self.obey();
        Ok(())
    }

    fn read_daemon(&mut self) {
        let Some(socket) = &self.socket else {
            return;
        };
        let count = match read(socket, &mut self.buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) | Err(_) => return self.disconnect(CallError::DaemonLost(self.name.clone())),
            Ok(count) => count,
        };
        self.has_grown |= count >= LARGE_READ;
        self.from_daemon.extend_from_slice(&self.buffer[..count]);
        loop {
            match wire::read(&mut self.from_daemon) {
                Ok(Some(packet)) => self
                    .shim
                    .step(Event::FromDaemon(packet), &mut self.commands),
                Ok(None) => break,
                Err(garbled) => return self.disconnect(CallError::NoDaemon(garbled.to_string())),
            }
        }
        if let Some(size) = wire::packet_size(&self.from_daemon) {
            self.from_daemon.reserve(size - self.from_daemon.len());
        }
        self.obey();
    }

    fn disconnect(&mut self, error: CallError) {
        (self.socket, self.from_daemon, self.to_daemon) = Default::default();
        self.shim
            .step(Event::Disconnected(error), &mut self.commands);
        self.obey();
    }

    fn obey(&mut self) {
        let mut failure = None;
        for command in self.commands.drain(..) {
            match command {
                Command::ToClient(line) => self.to_client.push(line),
                Command::ToDaemon(line) if self.socket.is_some() => {
                    self.to_daemon.share(&line, &line);
                    self.to_daemon.copy("\n");
                }
                Command::ToDaemon(_) => {}
                Command::Connect(resume) => {
                    let connected =
                        (self.connect)(resume).and_then(|Connection { socket, .. }| {
                            socket.set_nonblocking(true)?;
                            Ok(socket)
                        });
                    self.socket = connected
                        .map_err(|error| failure = Some(format!("{error:#}")))
                        .ok();
                }
            }
        }
        if let Some(why) = failure {
            self.disconnect(CallError::NoDaemon(why));
        }
    }
}

/// Writes as much as the descriptor takes without waiting.
fn flush(queue: &mut WriteQueue, descriptor: BorrowedFd<'_>) -> io::Result<()> {
    while !queue.is_empty() {
        match queue.with_slices(|slices| retry_on_intr(|| writev(descriptor, slices))) {
            Err(Errno::AGAIN) => break,
            count => queue.advance(count?),
        }
    }
    Ok(())
}

/// Keeps a pipe or socket from blocking, so that a client that has stopped reading can still
/// write. Other programs may share the descriptor, so its mode is put back.
struct NonBlocking(BorrowedFd<'static>, OFlags);

impl NonBlocking {
    fn set(descriptor: BorrowedFd<'static>) -> io::Result<Self> {
        let flags = fcntl_getfl(descriptor)?;
        if matches!(
            FileType::from_raw_mode(fstat(descriptor)?.st_mode),
            FileType::Fifo | FileType::Socket
        ) {
            fcntl_setfl(descriptor, flags | OFlags::NONBLOCK)?;
        }
        Ok(Self(descriptor, flags))
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        // The shim is exiting, and could do nothing about a failure.
        let _ = fcntl_setfl(self.0, self.1);
    }
}
