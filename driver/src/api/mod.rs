//! The library's public API. `mcpool-smol` and `mcpool-tokio` re-export all of it.

mod asks;
mod builder;
mod call;
mod events;
mod lease;
mod mailbox;
mod pool;
#[cfg(feature = "rmcp")]
mod rmcp_client;
mod roots;
#[cfg(feature = "rmcp")]
mod rounds;
mod session;
mod sync;
mod transports;
#[cfg(feature = "rmcp")]
mod typed;

pub use builder::Builder;
pub use call::RawJson;
pub use events::{Events, Notification};
pub use lease::{Connection, Lease};
pub use pool::Pool;
pub use roots::{NoRoots, Root};
pub use session::{Session, SessionOptions};
pub use sync::Synced;

pub use crate::process::{Keeper, run_keeper_if_asked};
#[cfg(feature = "remote")]
pub use crate::remote::{Login, LoginRequest, RemoteError, TokenStore};
pub use mcpool_core::{
    AcquireError, BudgetMode, BudgetPolicy, CallError, Era, Filter, OAuthConfig, ServerConfig,
    SessionView, Transport, pool::EntryOptions, pool::MissingLimit,
};
/// The version of rmcp whose types this API uses.
#[cfg(feature = "rmcp")]
pub use rmcp;

/// What a pool reports: events, snapshots, results, and the details of errors.
pub mod report {
    pub use mcpool_core::hub::{
        EntryEvent, EntryEventKind, EntryRestart, RestartOutcome, RestartResult,
    };
    pub use mcpool_core::pool::{
        Budget, BudgetEvent, ConnectionStatus, DisabledReason, DrainError, DrainReport, EntryState,
        EntrySummary, ServerSummary, Snapshot,
    };
    pub use mcpool_core::{Cause, ConnectionId, Exit, Failure, Name, Phase, ServerError};
}

/// What a host implements to run a pool on a runtime of its own.
pub mod runtime {
    pub use crate::{Runtime, Stream, Task};
}
