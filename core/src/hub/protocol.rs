//! What goes into the hub and what comes out.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};
use core::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{EntryEvent, RestartResult};
use crate::message::{Delivery, Frame, Incoming};
use crate::pool::{BudgetEvent, DrainReport};
use crate::{
    AcquireError, CallError, Cause, ClientId, Filter, Key, Launch, Name, OsBytes, Profile, Roots,
    SessionId, SpawnId, Ticket, pool,
};

/// The hub's settings.
#[derive(Clone)]
pub struct Options {
    /// The pool's settings.
    pub pool: pool::Options,
    /// Random bytes, which key the fingerprints.
    pub secret: [u8; 16],
    /// A random number, which keeps the ids of this hub's requests apart from an earlier hub's.
    pub nonce: u32,
    /// The variables that every server gets beneath its own, so that their values can be hidden.
    pub host_env: Arc<[(OsBytes, OsBytes)]>,
    /// See [`router::Options::discover`](crate::router::Options::discover).
    pub discover: bool,
    /// Whether a stdio server that has not been called is stopped after the drain delay, and
    /// answered for from memory until its first call.
    pub park: bool,
    /// Whether, after a failed start, sessions get its error for a while and start nothing.
    pub back_off: bool,
    /// The limit on one message, in bytes.
    pub max_message_bytes: usize,
    /// The limit on what is kept for one session in each direction, in bytes.
    pub max_backlog_bytes: usize,
    /// Servers that are known to send sampling or elicitation requests.
    pub askers: BTreeSet<Name>,
    /// How many of the pool's latest events [`Hub::trace`](super::Hub::trace) has at least. 0 is off.
    pub record_events: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pool: pool::Options::default(),
            secret: [0; 16],
            nonce: 0,
            host_env: Arc::default(),
            discover: true,
            park: false,
            back_off: false,
            max_message_bytes: 64 << 20,
            max_backlog_bytes: 128 << 20,
            askers: BTreeSet::new(),
            record_events: 0,
        }
    }
}

/// Leaves out the record's length, which decides nothing.
impl Hash for Options {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            pool,
            secret,
            nonce,
            host_env,
            discover,
            park,
            back_off,
            max_message_bytes,
            max_backlog_bytes,
            askers,
            record_events: _,
        } = self;
        (pool, secret, nonce, host_env, discover, park, back_off).hash(state);
        (max_message_bytes, max_backlog_bytes, askers).hash(state);
    }
}

/// An input. Any event is legal in any state; one about something unknown does nothing.
#[derive(Clone, Debug, Hash)]
pub enum Event {
    /// A session may open clients from now until it is closed.
    OpenSession(SessionId),
    /// Closes a session. Each of its clients gets `Ended`.
    CloseSession(SessionId),
    /// Opens clients. Their budget refusals are reported together.
    Open(Vec<Open>),
    /// Closes a client, which hears nothing more.
    Close(ClientId),
    /// A line from a client.
    FromClient(ClientId, Incoming),
    /// This many bytes are still waiting to be written to a relayed client.
    ClientBacklog(ClientId, usize),
    /// Changes a client's filter, with no reconnect.
    Refilter(ClientId, Filter),
    /// Changes the roots of a hosted client that has the capability.
    SetRoots(ClientId, Roots),
    /// A spawn's connection is open, to the process with this id if it is one.
    Spawned(SpawnId, Option<u32>),
    /// A line from a server.
    FromServer(SpawnId, Incoming),
    /// A message from a server, on the HTTP stream of the request that was sent with this id.
    FromCall(SpawnId, u64, Incoming),
    /// The request that was sent with this id will get no reply, though the connection is good.
    CallFailed(SpawnId, u64, CallError),
    /// A server's HTTP session expired, and the handshake has been repeated for a new one.
    Renewed(SpawnId),
    /// This many bytes are still waiting to be written to a server.
    ServerBacklog(SpawnId, usize),
    /// The next bytes of a server's stderr.
    Stderr(SpawnId, Bytes),
    /// A spawn failed, or its connection ended.
    Lost(SpawnId, Cause),
    /// Nothing is left of a spawn. Each gets exactly one, whether or not it ever opened.
    Gone(SpawnId),
    /// The host's configured names, each with how to start it, or `None` if it is disabled.
    Configure(BTreeMap<Name, Option<Key>>),
    /// Restarts the entries of a name, or the one with this index.
    Restart(Ticket, Name, Option<u32>),
    /// Closes everything, for good. What is left after the timeout is killed.
    Drain(Ticket, Duration),
    /// Time has passed. Early and repeated timers are harmless.
    Timer,
}

/// A session's wish to use a server.
#[derive(Clone, Debug, Hash)]
pub struct Open {
    /// A new id.
    pub client: ClientId,
    /// An open session.
    pub session: SessionId,
    /// The server's name.
    pub name: Name,
    /// How it is started.
    pub launch: Arc<Launch>,
    /// Who may share it.
    pub sharing: Sharing,
    /// Which tools and prompts the client sees.
    pub filter: Filter,
    /// How long a start may take, if not the transport's default.
    pub start_timeout: Option<Duration>,
    /// How the client talks.
    pub role: Role,
}

/// Who may share a client's server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Sharing {
    /// Nobody.
    pub private: bool,
    /// The user chose to share, even a server that sends sampling or elicitation requests.
    pub insists: bool,
    /// If this client is the last to leave a process that was called, it closes at once.
    pub starts_fresh: bool,
    /// The server is not told that the client has roots.
    pub hides_roots: bool,
    /// The server is never parked.
    pub keep_warm: bool,
    /// The server gets one call at a time.
    pub serial: bool,
}

/// How a client talks.
#[derive(Clone, Debug, Hash)]
pub enum Role {
    /// The host's own code, which skips the handshake. It gets `Ready` or `Ended`, and it ends
    /// when its entry fails. If the server lacks the profile's era, it gets the other one.
    Hosted(Profile),
    /// An MCP client at the other end of a stream. It does its own handshake, unless it resumes,
    /// and outlives any failure of its server.
    Relayed(Option<Resume>),
}

/// What a relayed client's shim keeps for it, and gives to the next daemon.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resume {
    /// The handshake and interests, as lines of JSON that only a hub reads.
    pub memo: String,
    /// A private process holds, or held, state that the client relies on.
    pub has_state: bool,
}

/// An output, to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Starts a server, and reports `Spawned` or `Lost`.
    Spawn(SpawnId, Arc<Key>),
    /// Writes a line to a server.
    ToServer(SpawnId, Frame),
    /// Ends a spawn in an orderly way, and reports `Gone`.
    Close(SpawnId),
    /// Ends a closed spawn at once.
    Kill(SpawnId),
    /// Gives a client a line.
    ToClient(ClientId, Delivery),
    /// Gives a relayed client's shim what it needs to resume.
    Remember(ClientId, Resume),
    /// Appends this to the memo of the client's last [`Resume`].
    Amend(ClientId, String),
    /// A hosted client has a connection for the first time.
    Ready(ClientId),
    /// A client is no more. Its open requests have been answered, unless it stopped reading.
    Ended(ClientId, AcquireError),
    /// Something happened to an entry.
    Entry(EntryEvent),
    /// Something happened to the budget.
    Budget(BudgetEvent),
    /// The servers that are known to ask have become these.
    Askers(BTreeSet<Name>),
    /// Text for the log, with secrets hidden.
    Log(Log),
    /// A restart is over.
    Restarted(Ticket, RestartResult),
    /// A drain is over.
    Drained(Ticket, DrainReport),
}

/// One or more lines about a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    /// The server's name.
    pub server: Name,
    /// The entry's index.
    pub entry_index: u32,
    /// Who wrote it.
    pub source: LogSource,
    /// The lines.
    pub text: String,
}

/// Who wrote a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogSource {
    /// The server, on stderr.
    Stderr,
    /// The server, on its connection, but for no session.
    Unrouted,
    /// The pool.
    Pool,
}
