//! The pool's decisions, one behaviour a test, in the words of a trace.

mod budget;
mod drain;
mod failure;
mod idling;
mod leases;
mod parking;
mod restart;
mod scene;
mod snapshot;
