//! The three pipes of a server.

use std::io;
use std::sync::Arc;

use super::Descriptor;
use crate::{Runtime, Stream, platform};

/// The host's ends of a server's standard streams.
#[derive(Debug)]
pub struct Pipes {
    /// Writes to the server.
    pub stdin: Descriptor,
    /// Reads the server's messages.
    pub stdout: Descriptor,
    /// Reads the server's log. A server stalls if nobody does.
    pub stderr: Descriptor,
}

impl Pipes {
    /// The host's ends, and the server's.
    pub(crate) fn new() -> io::Result<(Self, [Descriptor; 3])> {
        let (server_stdin, stdin) = platform::pipe()?;
        let (stdout, server_stdout) = platform::pipe()?;
        let (stderr, server_stderr) = platform::pipe()?;
        let ours = Self {
            stdin,
            stdout,
            stderr,
        };
        Ok((ours, [server_stdin, server_stdout, server_stderr]))
    }

    /// The three as streams for tasks on `runtime`: `stdin`, `stdout` and `stderr`.
    pub fn into_streams(self, runtime: &dyn Runtime) -> io::Result<[Arc<dyn Stream>; 3]> {
        platform::streams(self, runtime)
    }
}
