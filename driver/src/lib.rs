//! Carries out the commands of mcpool's core, on any runtime.

pub mod process;
mod runtime;
mod sys;

pub use runtime::{Runtime, Stream, Task};
