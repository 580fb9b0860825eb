//! Pipes, and the allowance for large ones.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::platform::os;
use crate::process::Pipes;
use crate::{Runtime, Stream};

/// A large result crosses a pipe of this size with a quarter of the default's wake-ups.
const LARGE_PIPE: usize = 256 * 1024;
/// Once a user's pipes add up to 64 MiB, Linux shrinks every new pipe of all that user's programs.
/// This many large ones take an eighth of that.
const MAX_LARGE_PIPES: usize = 32;

static LARGE_PIPES: AtomicUsize = AtomicUsize::new(0);

/// The end to read, and the end to write.
pub(crate) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

pub(crate) fn streams(pipes: Pipes, runtime: &dyn Runtime) -> io::Result<[Arc<dyn Stream>; 3]> {
    Ok([
        runtime.adopt(pipes.stdin)?,
        runtime.adopt(pipes.stdout)?,
        runtime.adopt(pipes.stderr)?,
    ])
}

/// One share of the allowance for large pipes, given back on drop.
pub(super) struct LargePipe(());

impl LargePipe {
    /// Enlarges `pipe` if both the allowance and the system permit it.
    pub fn claim(pipe: &OwnedFd) -> Option<Self> {
        let taken = LARGE_PIPES.fetch_add(1, Ordering::Relaxed);
        let share = Self(());
        (taken < MAX_LARGE_PIPES && os::enlarge_pipe(pipe, LARGE_PIPE)).then_some(share)
    }
}

impl Drop for LargePipe {
    fn drop(&mut self) {
        LARGE_PIPES.fetch_sub(1, Ordering::Relaxed);
    }
}
