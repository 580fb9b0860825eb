//! What the benchmarks share: a server, interleaved rounds, process accounting and the table.

pub mod echo;
pub mod lines;
pub mod processes;
pub mod rounds;
pub mod table;

/// Any fault ends a benchmark: a figure from a run that went wrong means nothing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
