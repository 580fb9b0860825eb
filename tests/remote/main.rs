//! Remote servers, through the library on both runtimes and through the command.
//!
//! Every server here is a mock on loopback that the test itself starts.

mod command;
mod issuer;
mod library;
mod mock;
mod oauth;
mod world;
