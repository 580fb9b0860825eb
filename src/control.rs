//! The first exchange on the daemon's socket: one line of JSON each way.
//!
//! A shim and a daemon of different releases may meet, so fields are only ever added, and a
//! change that the other side must understand raises [`VERSION`].

use std::collections::BTreeMap;
use std::time::Duration;

use mcpool_core::hub::{RestartResult, Resume, Sharing};
use mcpool_core::pool::{Budget, DrainReport, Snapshot};
use mcpool_core::{Launch, Name};
use serde::{Deserialize, Serialize};

use crate::usage::Usage;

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
    /// The server's own limit on a start, in place of the settings'.
    pub start_timeout: Option<Duration>,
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

/// What the daemon knows of what `mcpool status` shows.
#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub pool: Snapshot,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    pub daemon: Option<Daemon>,
    #[serde(default)]
    pub notes: Notes,
}

#[derive(Serialize, Deserialize)]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
}

/// What only the daemon can tell about the cost of things.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    pub uptime_ms: u64,
    /// The process id of each session's shim.
    pub shims: Vec<u32>,
    /// What each entry used when it was last parked, by name and index.
    pub parked: BTreeMap<Name, Vec<(u32, Usage)>>,
}

/// `value` as one line.
pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("control messages are plain data");
    line.push(b'\n');
    line
}
