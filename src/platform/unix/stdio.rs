//! The shim's waiting: one `poll` on one thread, since every session runs a copy.

use std::io::{self, IoSlice};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::{read, retry_on_intr, writev};
use rustix::stdio::{stdin, stdout};

use crate::platform::{Interest, Readable, Socket};

/// The client's side of the shim.
///
/// A pipe or socket on stdout is kept from blocking, so that a client that has stopped reading can
/// still write. Other programs may share the descriptor, so its mode is put back on drop.
pub struct Stdio {
    mode: OFlags,
}

impl Stdio {
    /// Takes over stdin and stdout.
    pub fn take() -> io::Result<Self> {
        let mode = fcntl_getfl(stdout())?;
        let kind = FileType::from_raw_mode(fstat(stdout())?.st_mode);
        if matches!(kind, FileType::Fifo | FileType::Socket) {
            fcntl_setfl(stdout(), mode | OFlags::NONBLOCK)?;
        }
        Ok(Self { mode })
    }

    /// Waits for something of `interest`. `None` means that `patience` ran out, and an error that
    /// stdout has failed.
    pub fn wait(
        &mut self,
        socket: Option<&Socket>,
        interest: Interest,
        patience: Option<Duration>,
    ) -> io::Result<Option<Readable>> {
        let when = |wanted: bool, flag| if wanted { flag } else { PollFlags::empty() };
        let on_socket =
            when(interest.read_daemon, PollFlags::IN) | when(interest.write_daemon, PollFlags::OUT);
        // A side that is not wanted is stood in for by stdout, as `poll` reports hang-ups unasked.
        let idle = || PollFd::from_borrowed_fd(stdout(), PollFlags::empty());
        let mut sides = [
            PollFd::from_borrowed_fd(stdout(), when(interest.write_client, PollFlags::OUT)),
            socket.map_or_else(idle, |socket| PollFd::new(socket, on_socket)),
            if interest.read_client {
                PollFd::from_borrowed_fd(stdin(), PollFlags::IN)
            } else {
                idle()
            },
        ];
        let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
        if retry_on_intr(|| poll(&mut sides, patience.as_ref()))? == 0 {
            return Ok(None);
        }
        let [output, daemon, input] = sides.map(|side| side.revents());
        if output.intersects(PollFlags::ERR | PollFlags::HUP) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // A daemon that has gone is read to its end first, so that no new request is sent to it.
        let has_gone = daemon.intersects(PollFlags::HUP | PollFlags::ERR);
        Ok(Some(Readable {
            // Any flag counts: macOS gives `NVAL` for a device such as /dev/null.
            client: !input.is_empty() && !has_gone,
            daemon: has_gone || daemon.contains(PollFlags::IN),
        }))
    }

    /// Reads stdin, after a wait has found it readable. It may still fail with `WouldBlock`.
    pub fn try_read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| read(stdin(), &mut *buffer))?)
    }

    /// Writes what stdout has room for, or fails with `WouldBlock`.
    pub fn try_write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(retry_on_intr(|| writev(stdout(), slices))?)
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        // The shim is exiting, and could do nothing about a failure.
        let _ = fcntl_setfl(stdout(), self.mode);
    }
}
