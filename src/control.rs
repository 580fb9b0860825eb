//! The first exchange on the daemon's socket: one line of JSON each way.
//!
//! A shim and a daemon of different releases may meet, so fields are only ever added, and a
//! change that the other side must understand raises [`VERSION`].

use mcpool_core::hub::{RestartResult, Resume, Sharing};
use mcpool_core::pool::{Budget, DrainReport, Snapshot};
use mcpool_core::{Launch, Name};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    pub version: u32,
    pub request: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// After a welcome, the socket carries this session's messages.
    Run(Box<Hello>),
    Status,
    Restart {
        name: Name,
        entry: Option<u32>,
    },
    Stop,
    Trace,
}

/// The server that a session wants.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub name: Name,
    pub launch: Launch,
    pub sharing: Sharing,
    pub include_tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub resume: Option<Resume>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Response {
    Welcome {
        max_message_bytes: usize,
    },
    /// The daemon is on its way out. Ask again, and start another if need be.
    Leaving,
    Refused(String),
    Status(Status),
    Restarted(RestartResult),
    Trace(String),
    /// The daemon, with this process id, is about to exit.
    Stopped {
        pid: u32,
        report: DrainReport,
    },
}

/// What `mcpool status --json` prints.
#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub pool: Snapshot,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    pub daemon: Option<Daemon>,
}

#[derive(Serialize, Deserialize)]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
}

/// `value` as one line.
pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("control messages are plain data");
    line.push(b'\n');
    line
}
