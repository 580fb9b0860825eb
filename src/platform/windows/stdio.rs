//! The shim's waiting. A client's pipes can only be read and written by blocking, so that is done
//! on other threads.

use std::io::{self, IoSlice, Read, Stdin, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use mcpool_driver::Stream;
use smol::future::{FutureExt, block_on, poll_fn};
use smol::io::{AsyncBufRead, BufReader};
use smol::{Task, Timer, Unblock};

use super::socket::gather;
use crate::platform::{Interest, Readable, Socket};

/// How far stdin is read ahead.
const READ_AHEAD: usize = 64 << 10;

/// The client's side of the shim. Dropping it waits for the last write.
pub struct Stdio {
    input: BufReader<Unblock<Stdin>>,
    writing: Option<Task<io::Result<()>>>,
}

impl Stdio {
    /// Takes over stdin and stdout.
    pub fn take() -> io::Result<Self> {
        let input = Unblock::with_capacity(READ_AHEAD, io::stdin());
        Ok(Self {
            input: BufReader::with_capacity(READ_AHEAD, input),
            writing: None,
        })
    }

    /// Waits for something of `interest`. `None` means that `patience` ran out, and an error that
    /// stdin or stdout has failed.
    pub fn wait(
        &mut self,
        socket: Option<&Socket>,
        interest: Interest,
        patience: Option<Duration>,
    ) -> io::Result<Option<Readable>> {
        let late = async {
            patience.map_or_else(Timer::never, Timer::after).await;
            Ok(None)
        };
        let ready = async {
            poll_fn(|context| self.poll(context, socket, interest))
                .await
                .map(Some)
        };
        block_on(ready.or(late))
    }

    fn poll(
        &mut self,
        context: &mut Context<'_>,
        socket: Option<&Socket>,
        interest: Interest,
    ) -> Poll<io::Result<Readable>> {
        if let Some(Poll::Ready(written)) = self.writing.as_mut().map(|task| task.poll(context)) {
            self.writing = None;
            written?;
        }
        let client =
            interest.read_client && Pin::new(&mut self.input).poll_fill_buf(context)?.is_ready();
        let daemon = interest.read_daemon
            && socket.is_some_and(|socket| socket.poll_readable(context).is_ready());
        let has_room = (interest.write_client && self.writing.is_none())
            || (interest.write_daemon
                && socket.is_some_and(|socket| socket.poll_writable(context).is_ready()));
        if client || daemon || has_room {
            Poll::Ready(Ok(Readable { client, daemon }))
        } else {
            Poll::Pending
        }
    }

    /// Reads stdin, after a wait has found it readable.
    pub fn try_read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.buffer().read(buffer)?;
        Pin::new(&mut self.input).consume(count);
        Ok(count)
    }

    /// Begins a write, or fails with `WouldBlock` while the last one is in flight.
    pub fn try_write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.writing.is_some() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let bytes = gather(slices);
        let count = bytes.len();
        self.writing = Some(smol::unblock(move || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&bytes).and_then(|()| stdout.flush())
        }));
        Ok(count)
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        // The shim is exiting, and could do nothing about a failure.
        let _ = self.writing.take().map(block_on);
    }
}
