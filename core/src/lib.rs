//! The decisions of mcpool, as pure reducers: events go in, and commands come out.
//!
//! There is no I/O, clock, thread or randomness here, so a simulator can replay any race.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod config;
mod error;
mod ids;
mod key;
pub mod message;
pub mod pool;
pub mod router;
mod secrets;
mod table;
mod time;

pub use config::{Filter, Launch, OAuthConfig, OsBytes, ServerConfig, SessionView, Transport};
pub use error::{AcquireError, CallError, Cause, Exit, Failure, Phase};
pub use ids::{ClientId, EntryId, KeyId, LeaseId, Name, SessionId, SpawnId, Ticket};
pub use key::{ConnectionId, Fingerprint, Key, Profile, Roots};
pub use pool::{BudgetMode, BudgetPolicy};
pub use time::Time;
