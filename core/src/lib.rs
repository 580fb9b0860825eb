//! The decisions of mcpool, as pure reducers: events go in, and commands come out.
//!
//! There is no I/O, clock, thread or randomness here, so a simulator can replay any race.
//!
//! - [`pool`] decides which connections exist, and who holds them.
//! - [`router`] carries many sessions' messages on one connection.
//! - [`hub`] joins the two, and is what a driver runs.
//! - [`shim`] is the memory that lets a session outlive the daemon.
//! - [`front`] gives each message of an HTTP client to the right response.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod config;
mod error;
pub mod front;
pub mod hub;
mod ids;
mod key;
mod lazy;
pub mod message;
pub mod pool;
pub mod router;
mod secrets;
pub mod shim;
mod table;
mod time;

pub use config::{Filter, Launch, OAuthConfig, OsBytes, ServerConfig, SessionView, Transport};
pub use error::{AcquireError, CallError, Cause, Exit, Failure, Phase, ServerError};
pub use ids::{ClientId, EntryId, KeyId, LeaseId, Name, SessionId, SpawnId, Ticket};
pub use key::{ConnectionId, Era, Fingerprint, Key, Profile, Roots};
pub use pool::{BudgetMode, BudgetPolicy};
pub use secrets::Secrets;
pub use time::Time;
