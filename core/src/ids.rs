//! The numbers that name things. None is ever reused.

use serde::{Deserialize, Serialize};

/// A server's name, cheap to clone.
pub type Name = smol_str::SmolStr;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);
    )*};
}

ids! {
    /// One agent conversation or client window.
    SessionId;
    /// One session's use of one server. It outlives moves from one entry to another.
    ClientId;
    /// One session's hold on one entry.
    LeaseId;
    /// One place in the pool, which keeps its id across reconnects and restarts.
    EntryId;
    /// One process or connection. Each is spawned once and reported gone once.
    SpawnId;
    /// One distinct [`Key`](crate::Key). The pool sees only this, so it holds no secret.
    KeyId;
    /// Pairs a restart or a drain with its result.
    Ticket;
}

/// Advances `counter` and returns its new value, so ids start from 1.
pub(crate) fn next(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter
}
