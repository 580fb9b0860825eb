//! What goes into the pool and what comes out. Apart from server names, it is all numbers.

use alloc::vec::Vec;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{EntryId, KeyId, LeaseId, Name, SessionId, SpawnId, Ticket, Transport};

/// An input. Any event is legal in any state; one about something unknown does nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Event {
    /// A session may acquire from now until it is released.
    OpenSession(SessionId),
    /// Answered by one `Granted` or `Refused`, unless the lease is released first.
    Acquire(Acquire),
    /// Several acquires whose budget refusals are reported together.
    AcquireAll(Vec<Acquire>),
    /// An acquire that starts nothing: if it needs a new entry, that entry begins parked.
    AcquireParked(Acquire),
    /// Stops an entry's server until it is demanded. Its leases, index and budget slot stay.
    Park(EntryId),
    /// Gives up a lease, or cancels its acquire.
    Release {
        /// The lease.
        lease: LeaseId,
        /// If it was the last one, whether the entry stays for the drain delay.
        linger: bool,
    },
    /// Closes a session, with its leases and pending acquires.
    ReleaseSession(SessionId),
    /// Stops sharing an entry: it takes no new lease, and closes with its last one.
    Retire(EntryId),
    /// A call waits for an entry that is reconnecting or parked.
    Demand(EntryId),
    /// A spawn's status changed.
    Status(SpawnId, Status),
    /// Restarts the entries of a name.
    Restart {
        /// Names the result.
        ticket: Ticket,
        /// The server's name.
        name: Name,
        /// Only the entry with this index.
        index: Option<u32>,
        /// What the host's config says of the name.
        standing: Standing,
    },
    /// Closes everything, for good.
    Drain {
        /// Names the result.
        ticket: Ticket,
        /// When what is left is killed.
        timeout: Duration,
    },
    /// Time has passed. Early and repeated timers are harmless.
    Timer,
}

/// A session's request for a lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Acquire {
    /// A new id, chosen by the caller so that it can be released before it is granted.
    pub lease: LeaseId,
    /// An open session.
    pub session: SessionId,
    /// The server.
    pub target: Target,
    /// A lease on an entry that has not been used yet. If a process has to be started for
    /// `target`, that entry takes its key instead, and the entry's other leases are detached.
    pub adopt: Option<LeaseId>,
}

/// A server, as the pool needs to know it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// The server's name.
    pub name: Name,
    /// Equal ids share an entry. An id belongs to one name and one transport.
    pub key: KeyId,
    /// How it is reached.
    pub transport: Transport,
    /// Asks for an unpooled entry, whatever the transport.
    pub private: bool,
    /// Replaces the transport's start timeout, clamped to 0.1–300 s.
    pub start_timeout: Option<Duration>,
}

/// What became of a spawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    /// The handshake and discovery are done.
    Connected,
    /// The start failed, or the connection is of no more use.
    Lost,
    /// Nothing of it is left. Each spawn gets exactly one.
    Gone,
}

/// What the host's config says of a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Standing {
    /// The host has given no list of names.
    Unknown,
    /// It is configured, and this starts it.
    Configured(Target),
    /// It is disabled, or no longer configured.
    Disabled,
}

/// An output, to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Starts a process or connection.
    Spawn {
        /// The entry that it is for.
        entry: EntryInfo,
        /// Names it in [`Event::Status`].
        spawn: SpawnId,
        /// What to start.
        key: KeyId,
    },
    /// Ends a spawn in an orderly way. Comes once for each spawn, even one that ended by itself.
    Close {
        /// The entry that it was for.
        entry: EntryId,
        /// The spawn.
        spawn: SpawnId,
        /// Why.
        reason: CloseReason,
    },
    /// An entry begins parked, for this lease and with this key.
    BornParked(EntryInfo, LeaseId, KeyId),
    /// Ends a spawn that was closed and is still there.
    Kill(SpawnId),
    /// An entry was adopted, and has this key from now on.
    Rekeyed(EntryId, KeyId),
    /// An entry is no more.
    Removed(EntryId),
    /// An acquire succeeded.
    Granted(LeaseId, EntryId),
    /// An acquire failed.
    Refused(LeaseId, Refusal),
    /// The pool took back a lease that it had granted.
    Detached(LeaseId),
    /// Something that subscribers should hear.
    Emit(Notice),
    /// A restart touches this many entries, and each gets one `Restarted`.
    RestartBegan(Ticket, usize),
    /// A restart touches no entry.
    RestartSkipped(Ticket, Skip),
    /// One entry's restart is over.
    Restarted {
        /// The restart.
        ticket: Ticket,
        /// The entry.
        entry: EntryInfo,
        /// How long it took, or `None` if it failed.
        took: Option<Duration>,
    },
    /// A drain is over.
    Drained(Ticket, DrainReport),
}

/// Identifies an entry to people.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryInfo {
    /// The entry.
    pub id: EntryId,
    /// The server's name.
    pub name: Name,
    /// Counts up from 0 for each name.
    pub index: u32,
    /// Counts the reconnects and restarts that succeeded.
    pub generation: u32,
}

/// Why a spawn is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CloseReason {
    /// It was reported lost.
    Lost,
    /// Its start ran out of time.
    TimedOut,
    /// No session needs it.
    Unused,
    /// Its entry is parked.
    Parked,
    /// Its entry restarts.
    Restart,
    /// Its name is disabled.
    Disabled,
    /// The pool drains.
    Drain,
}

/// Why an acquire failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// The pool drains.
    Draining,
    /// The workspace is not trusted.
    Untrusted,
    /// The session is not open.
    SessionClosed,
    /// The name was disabled.
    Disabled,
    /// The budget is enforced and full.
    Budget {
        /// Its limit.
        limit: u32,
        /// How many names hold a slot.
        reserved: u32,
    },
    /// This entry did not come up.
    Failed(EntryId),
}

/// A change that subscribers hear of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Notice {
    /// An entry that was up is lost, or restarts. Follows the `Close`.
    Disconnected(EntryInfo),
    /// It is up again.
    Reconnected(EntryInfo),
    /// An entry that had been up is evicted. Precedes its `Detached` commands.
    Failed(EntryInfo),
    /// Something about the budget.
    Budget(BudgetEvent),
}

/// A change in the budget.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind")]
pub enum BudgetEvent {
    /// Three quarters of the slots are reserved.
    #[serde(rename = "budget_warning")]
    Warning {
        /// How many names hold a slot.
        reserved: u32,
        /// The limit.
        limit: u32,
    },
    /// Servers were refused together.
    #[serde(rename = "refused_batch")]
    RefusedBatch {
        /// Their names, each once.
        servers: Vec<Name>,
        /// How many names hold a slot.
        reserved: u32,
        /// The limit.
        limit: u32,
    },
}

/// Why a restart restarted nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// Starting the name needs a slot past an enforced budget.
    BudgetWouldExceed,
    /// The name is disabled, or no longer configured. Its entries were torn down.
    Disabled,
    /// There is no such entry, and no config to start one from.
    NotRunning,
    /// The pool drains.
    Draining,
    /// The workspace is not trusted.
    Untrusted,
}

/// What a drain did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DrainReport {
    /// How many entries closed in an orderly way.
    pub drained: u32,
    /// How many had to be killed.
    pub forced: u32,
    /// The entries that were still there after being killed.
    pub errors: Vec<DrainError>,
}

/// An entry that a drain could not end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainError {
    /// The server's name.
    pub server_name: Name,
    /// The entry's index.
    pub entry_index: u32,
    /// What went wrong.
    pub error: alloc::string::String,
}
