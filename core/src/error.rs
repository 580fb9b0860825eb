//! Why a start or a call failed. No error holds a secret.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use serde::{Serialize, Serializer};

use crate::Name;

/// How a server's process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Exit {
    /// It exited with this status.
    #[error("exited with status {0}")]
    Code(i32),
    /// This signal ended it.
    #[error("was killed by signal {0}")]
    Signal(i32),
}

/// Why a connection ended, or never came up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The process ended.
    #[error("the server {0}")]
    Exited(Exit),
    /// The process could not be started, or the connection could not be made.
    #[error("{0}")]
    Unreachable(String),
    /// The connection broke.
    #[error("{0}")]
    Transport(String),
    /// The server answered the handshake or discovery with an error.
    #[error("the server refused: {0}")]
    Refused(String),
    /// The server does not have the era that it was spoken to in.
    #[error("the server refused: {0}")]
    OtherEra(String),
    /// The server wants the user to sign in. The text says how.
    #[error("{0}")]
    NeedsLogin(String),
    /// The start took longer than it may.
    #[error("the server did not answer in time")]
    TimedOut,
    /// The server ignored a probe while it had nothing else to do.
    #[error("the server stopped answering")]
    Wedged,
    /// A restart was asked for.
    #[error("the server was restarted")]
    Restarted,
    /// The server was disabled, or removed from the config.
    #[error("the server was disabled")]
    Disabled,
    /// The pool is shutting down.
    #[error("the pool is shutting down")]
    Draining,
    /// The server was stopped until its first call.
    #[error("the server was parked until its first call")]
    Parked,
    /// No session needs the server any more.
    #[error("the server was no longer in use")]
    Unused,
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How far a connection had come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Starting the process, or connecting.
    Spawn,
    /// Waiting for the answer to `initialize`.
    Handshake,
    /// Listing tools, prompts and resources.
    Discovery,
    /// Serving calls.
    Running,
}

/// The end of a connection, with all that is known about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Failure {
    /// The server's name.
    pub server: Name,
    /// The entry's index among those of that name.
    pub entry_index: u32,
    /// How many times the entry had reconnected or restarted.
    pub generation: u32,
    /// How far the connection had come.
    pub phase: Phase,
    /// The time since the spawn.
    pub waited: Duration,
    /// What happened.
    pub cause: Cause,
    /// The end of the server's stderr, with the values of its variables hidden.
    pub stderr: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            server,
            entry_index,
            generation,
            cause,
            stderr,
            ..
        } = self;
        let seconds = self.waited.as_secs_f64();
        let failed = |step| format!("failed to start ({step}, after {seconds:.1} s)");
        let what = match self.phase {
            Phase::Spawn => failed("spawn"),
            Phase::Handshake => failed("handshake"),
            Phase::Discovery => failed("discovery"),
            Phase::Running => {
                format!("(entry {entry_index}, generation {generation}) disconnected")
            }
        };
        write!(formatter, "MCP server {server:?} {what}: {cause}")?;
        if !stderr.is_empty() {
            write!(formatter, ". The end of its stderr:\n{stderr}")?;
        }
        Ok(())
    }
}

impl core::error::Error for Failure {}

/// Why a session got no lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum AcquireError {
    /// The server did not start, or did not come back.
    #[error("{0}")]
    Start(Arc<Failure>),
    /// The budget is enforced and full.
    #[error(
        "MCP server {server:?} was not started: {reserved} of {limit} budget slots are reserved. \
         Raise the budget, or stop using another server"
    )]
    BudgetExhausted {
        /// The server that was refused.
        server: Name,
        /// The budget's limit.
        limit: u32,
        /// How many names hold a slot.
        reserved: u32,
    },
    /// The server was disabled while the session waited.
    #[error("MCP server {0:?} is disabled, or no longer configured")]
    Disabled(Name),
    /// The pool is shutting down.
    #[error("the pool is shutting down, and starts no more servers")]
    Draining,
    /// The host marked the workspace untrusted.
    #[error("the workspace is not trusted, so no MCP server is started. Trust it to use them")]
    Untrusted,
    /// The session was released.
    #[error("the session is closed. Open a new one")]
    SessionClosed,
}

/// A JSON-RPC error from a server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("MCP server {server:?} answered with error {code}: {message:?}")]
pub struct ServerError {
    /// The server's name.
    pub server: Name,
    /// The error's code.
    pub code: i32,
    /// The error's message.
    pub message: String,
    /// The error's `data`, as JSON.
    pub data: Option<String>,
}

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The server itself answered a host's call with a JSON-RPC error.
    #[error("{0}")]
    Server(Arc<ServerError>),
    /// The connection ended while the call was open. The call is never replayed.
    #[error("the call was interrupted, and may or may not have taken effect. {0}")]
    Interrupted(Arc<Failure>),
    /// The call's own HTTP request broke off. Other calls go on, and this one is never replayed.
    #[error(
        "the call to MCP server {server:?} was interrupted, and may or may not have taken effect: {reason}"
    )]
    Dropped {
        /// The server's name.
        server: Name,
        /// What happened.
        reason: String,
    },
    /// The call's own HTTP request got something other than a reply. Other calls go on.
    #[error("the call to MCP server {server:?} failed: {reason}")]
    Rejected {
        /// The server's name.
        server: Name,
        /// What happened, and what to do about it.
        reason: String,
    },
    /// There is no connection to send the call on.
    #[error("{0}")]
    Unavailable(AcquireError),
    /// The lease was released.
    #[error("the lease was released. Acquire the server again")]
    Released,
    /// A private process was lost between two calls.
    #[error(
        "MCP server {0:?} was lost since the last call, and its state is gone. \
         This call was not sent; the next one goes to a fresh process"
    )]
    StateLost(Name),
    /// The daemon went away while the call was open.
    #[error(
        "the call to MCP server {0:?} was interrupted, and may or may not have taken effect: \
         the mcpool daemon went away. The next call reconnects"
    )]
    DaemonLost(Name),
    /// The daemon went away, and no other could be reached.
    #[error("the mcpool daemon cannot be reached: {0}")]
    NoDaemon(String),
    /// The config's `timeout` ran out.
    #[error(
        "MCP server {server:?} did not answer within {after:?}. Raise its `timeout` if it needs longer"
    )]
    TimedOut {
        /// The server's name.
        server: Name,
        /// The timeout.
        after: Duration,
    },
    /// The request or its reply is over the size limit.
    #[error(
        "a message of {size} bytes is over the limit of {limit} bytes. Ask for less, or raise max_message_bytes"
    )]
    TooLarge {
        /// The message's size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The session has too much waiting, in one direction or the other.
    #[error("this session is over the limit of {limit} {of}. Let it catch up, then try again")]
    Overloaded {
        /// The limit.
        limit: usize,
        /// What it counts.
        of: &'static str,
    },
    /// The server's answer could not be used.
    #[error("the answer could not be used: {0}")]
    BadReply(String),
    /// A server's request could not be given to a session.
    #[error("mcpool cannot deliver this request: {0}")]
    Undeliverable(&'static str),
    /// The message is not JSON.
    #[error("the message is not valid JSON: {0}")]
    Parse(String),
    /// The message is not a JSON-RPC message, or is out of place.
    #[error("invalid request: {0}")]
    InvalidRequest(&'static str),
    /// The method is not offered.
    #[error("method not found: {0}")]
    MethodNotFound(&'static str),
    /// The request names something that this session cannot see.
    #[error("{0}")]
    InvalidParams(String),
}

impl CallError {
    /// The JSON-RPC error code. The pool's own lie outside the range that JSON-RPC reserves.
    pub fn code(&self) -> i32 {
        match self {
            Self::Server(error) => error.code,
            Self::Parse(_) => -32700,
            Self::InvalidRequest(_) => -32600,
            Self::MethodNotFound(_) => -32601,
            Self::InvalidParams(_) => -32602,
            Self::Interrupted(_) | Self::Dropped { .. } | Self::DaemonLost(_) => -31001,
            Self::Unavailable(_) | Self::Released | Self::NoDaemon(_) => -31002,
            Self::StateLost(_) => -31003,
            Self::TimedOut { .. } => -31004,
            Self::TooLarge { .. } => -31005,
            Self::Overloaded { .. } => -31006,
            Self::BadReply(_) => -31007,
            Self::Undeliverable(_) => -31008,
            Self::Rejected { .. } => -31009,
        }
    }
}
