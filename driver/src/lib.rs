//! Carries out the commands of mcpool's core, on any runtime.

mod runtime;

pub use runtime::{Runtime, Stream, Task};
