//! The three pipes of a server.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A large result crosses a pipe of this size with a quarter of the default's wake-ups.
const LARGE_PIPE: usize = 256 * 1024;
/// Once a user's pipes add up to 64 MiB, Linux shrinks every new pipe of all that user's programs.
/// This many large ones take an eighth of that.
const MAX_LARGE_PIPES: usize = 32;

static LARGE_PIPES: AtomicUsize = AtomicUsize::new(0);

/// The host's ends of a server's standard streams, ready for [`Runtime::adopt`](crate::Runtime::adopt).
#[derive(Debug)]
pub struct Pipes {
    /// Writes to the server.
    pub stdin: OwnedFd,
    /// Reads the server's messages.
    pub stdout: OwnedFd,
    /// Reads the server's log. A server stalls if nobody does.
    pub stderr: OwnedFd,
}

impl Pipes {
    /// The host's ends, and the server's.
    pub(super) fn new() -> io::Result<(Self, [OwnedFd; 3])> {
        let (server_stdin, stdin) = io::pipe()?;
        let (stdout, server_stdout) = io::pipe()?;
        let (stderr, server_stderr) = io::pipe()?;
        Ok((
            Self {
                stdin: stdin.into(),
                stdout: stdout.into(),
                stderr: stderr.into(),
            },
            [
                server_stdin.into(),
                server_stdout.into(),
                server_stderr.into(),
            ],
        ))
    }
}

/// One share of the allowance for large pipes, given back on drop.
pub(super) struct LargePipe(());

impl LargePipe {
    /// Enlarges `pipe` if both the allowance and the system permit it.
    pub fn claim(pipe: &OwnedFd) -> Option<Self> {
        let taken = LARGE_PIPES.fetch_add(1, Ordering::Relaxed);
        let share = Self(());
        (taken < MAX_LARGE_PIPES && rustix::pipe::fcntl_setpipe_size(pipe, LARGE_PIPE).is_ok())
            .then_some(share)
    }
}

impl Drop for LargePipe {
    fn drop(&mut self) {
        LARGE_PIPES.fetch_sub(1, Ordering::Relaxed);
    }
}
