//! What can be seen from outside the core. Checkers and traces are built on this alone.

use mcpool_core::hub::{EntryEvent, RestartResult};
use mcpool_core::pool::{Budget, BudgetEvent, DrainReport, EntrySummary, Snapshot};
use mcpool_core::{AcquireError, Key};

use crate::action::{Client, Config, Millis, Opening, Process, Root, Server, Session, View};
use crate::line::{Line, Tag};
use crate::session::Kind;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fact<'a> {
    // What a client does and sees.
    Opened(Client, Opening),
    Sent(Tag, Kind, Batched),
    Cancelled(Tag),
    RootsChanged(Client, Root),
    FilterChanged(Client, View),
    Received(Client, &'a Line<'a>),
    /// It listens no more.
    Left(Client),

    /// The hub is about to get this.
    Input(Input),

    // What the hub then says.
    Spawn(Process, Server, Config, &'a Key),
    ToServer(Process, &'a Line<'a>),
    Close(Process),
    Kill(Process),
    /// A line or a memo is on its way to the client.
    ToClient(Client),
    Ready(Client),
    Ended(Client, &'a AcquireError),
    Entry(Server, &'a EntryEvent),
    Budget(&'a BudgetEvent),
    /// The server is known to send elicitations.
    Asks(Server),
    Restarted(u64, &'a RestartResult),
    Drained(u64, &'a DrainReport),
    /// What it shows after a step that did more than pass on a line.
    Status(&'a Status),

    ToolsChanged(Process, u64),
    DaemonDied,
    Reached(Milestone),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Batched {
    No,
    Yes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Open {
        client: Client,
        resumes: bool,
    },
    Release(Client),
    CloseSession(Session),
    FromClient(Client),
    Spawned(Process),
    /// With the id that it answers, if it is a reply.
    FromServer(Process, Option<u64>),
    Lost(Process),
    Gone(Process),
    Restart(u64, Server),
    Drain(u64),
    Timer,
    /// Roots, a filter or the config.
    Setting,
    /// It moves no client, such as a report of a backlog.
    Routine,
}

/// The hub's answers to queries.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub snapshot: Snapshot,
    /// Those of the snapshot, which most checkers go through several times.
    pub entries: Vec<(Server, EntrySummary)>,
    pub budget: Budget,
    pub next_deadline: Option<Millis>,
    pub is_idle: bool,
    /// The index of the entry that serves each client.
    pub seats: Vec<(Client, u32)>,
}

/// The stages of a run's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub(crate) enum Milestone {
    #[strum(to_string = "faults have stopped")]
    Healed,
    /// Each client has made a call, which may have been told of an earlier loss.
    #[strum(to_string = "every client has reconnected")]
    Reconnected,
    /// Each client has called and listed, and each server has announced an update.
    #[strum(to_string = "every client has been served")]
    Served,
    #[strum(to_string = "nothing should remain")]
    Emptied,
    #[strum(to_string = "nothing should be remembered")]
    Forgotten,
}

impl Status {
    pub fn entries(&self) -> impl Iterator<Item = (Server, &EntrySummary)> {
        self.entries.iter().map(|(server, entry)| (*server, entry))
    }

    pub fn seat(&self, client: Client) -> Option<u32> {
        self.seats
            .iter()
            .find(|(other, _)| *other == client)
            .map(|(_, index)| *index)
    }
}
