//! The shim's loop, which carries out what its reducer decides.

use std::io::{self, ErrorKind, IoSlice};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::BytesMut;
use mcpool_core::message::{Framer, Line, Sink};
use mcpool_core::shim::{Command, Event, Shim, wire};
use mcpool_core::{CallError, Name};
use mcpool_driver::io::WriteQueue;
use mcpool_driver::process::release_unused_memory;

use super::Connection;
use super::dialer::Dialer;
use crate::platform::{Interest, Readable, Socket, Stdio};

/// The size of a read, until one is full. Every session has this buffer.
const SMALL_READ: usize = 4 << 10;
const LARGE_READ: usize = 256 << 10;
/// A side is not read while this much of its output waits for the other.
const MAX_WAITING: usize = 256 << 10;
/// After a large read, memory is given back once the session has been quiet for this long.
const QUIET: Duration = Duration::from_secs(1);

struct Relay<'a> {
    shim: Shim,
    commands: Vec<Command>,
    name: &'a Name,
    /// `None` if the pool is in this process.
    dialer: Option<Dialer<'a>>,
    last_input: Instant,
    stdio: Stdio,
    socket: Option<Socket>,
    /// `None` once the client's input has ended.
    framer: Option<Framer>,
    from_daemon: BytesMut,
    to_daemon: WriteQueue,
    to_client: WriteQueue,
    buffer: Vec<u8>,
    has_grown: bool,
}

/// Relays until the client's input has ended and nothing is owed, or its output is closed.
#[inline(never)] // So that `hot.ld` can name it.
pub(super) fn run(connection: Connection, name: &Name, dialer: Option<Dialer<'_>>) -> Result<()> {
    let stdio = Stdio::take()?;
    connection.socket.stop_blocking()?;
    let mut relay = Relay {
        shim: Shim::default(),
        commands: Vec::new(),
        name,
        dialer,
        last_input: Instant::now(),
        stdio,
        socket: Some(connection.socket),
        framer: Some(Framer::new(connection.max_message_bytes)),
        from_daemon: BytesMut::new(),
        to_daemon: WriteQueue::default(),
        to_client: WriteQueue::default(),
        buffer: vec![0; SMALL_READ],
        // Starting up has left garbage behind.
        has_grown: true,
    };
    while !(relay.shim.is_done() && relay.to_client.is_empty() && relay.to_daemon.is_empty()) {
        match relay.turn() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                break;
            }
            result => result.context("cannot talk to the client")?,
        }
    }
    Ok(())
}

impl Relay<'_> {
    /// Waits for something to do, and does it. An error is the client's side failing.
    fn turn(&mut self) -> io::Result<()> {
        let Some(readable) = self.wait()? else {
            self.shrink();
            return Ok(());
        };
        // The daemon goes first, so that a new request is not sent to one that has died.
        if readable.daemon {
            self.read_daemon();
        }
        if readable.client {
            self.follow_program();
            self.read_client()?;
        }
        if let Some(socket) = &self.socket
            && flush(&mut self.to_daemon, |slices| socket.try_write(slices)).is_err()
        {
            // Reading finds the end of the socket, after any replies that it still holds.
            self.to_daemon = WriteQueue::default();
        }
        flush(&mut self.to_client, |slices| self.stdio.try_write(slices))
    }

    /// `None` means that the session has gone quiet.
    fn wait(&mut self) -> io::Result<Option<Readable>> {
        let interest = Interest {
            read_client: self.framer.is_some()
                && self.to_daemon.len().max(self.to_client.len() / 128) < MAX_WAITING,
            write_client: !self.to_client.is_empty(),
            read_daemon: self.to_client.len() < MAX_WAITING,
            write_daemon: !self.to_daemon.is_empty(),
        };
        let patience = self.has_grown.then_some(QUIET);
        self.stdio.wait(self.socket.as_ref(), interest, patience)
    }

    /// After a pause, leaves a server whose program has gone, since it could not be started again.
    fn follow_program(&mut self) {
        let now = Instant::now();
        if now - std::mem::replace(&mut self.last_input, now) >= QUIET
            && self.shim.can_move()
            && self.dialer.as_mut().is_some_and(Dialer::follow_program)
        {
            self.disconnect(CallError::DaemonLost(self.name.clone()));
        }
    }

    fn grow_after(&mut self, count: usize) {
        if count == self.buffer.len() && count < LARGE_READ {
            (self.buffer, self.has_grown) = (vec![0; LARGE_READ], true);
        }
    }

    fn shrink(&mut self) {
        self.has_grown = false;
        self.from_daemon = BytesMut::from(&self.from_daemon[..]);
        self.buffer = vec![0; SMALL_READ];
        release_unused_memory();
    }

    fn read_client(&mut self) -> io::Result<()> {
        let count = match self.stdio.try_read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            count => count?,
        };
        let Some(framer) = &mut self.framer else {
            return Ok(());
        };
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
        self.grow_after(count);
        self.obey();
        Ok(())
    }

    fn read_daemon(&mut self) {
        let Some(socket) = &self.socket else {
            return;
        };
        let count = match socket.try_read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Ok(0) | Err(_) => return self.disconnect(CallError::DaemonLost(self.name.clone())),
            Ok(count) => count,
        };
        self.from_daemon.extend_from_slice(&self.buffer[..count]);
        self.grow_after(count);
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
                    let dialer = self.dialer.as_mut();
                    let connected = (dialer.context("this session has no daemon; restart it"))
                        .and_then(|dialer| dialer.connect(resume))
                        .and_then(|Connection { socket, .. }| {
                            socket.stop_blocking()?;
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

/// Writes as much as `write` takes without waiting.
fn flush(
    queue: &mut WriteQueue,
    mut write: impl FnMut(&[IoSlice<'_>]) -> io::Result<usize>,
) -> io::Result<()> {
    while !queue.is_empty() {
        match queue.with_slices(&mut write) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            count => queue.advance(count?),
        }
    }
    Ok(())
}
