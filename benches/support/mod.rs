//! What the benchmarks share: a server, interleaved rounds, process accounting and the table.

#![allow(dead_code, reason = "each benchmark uses its own part")]

pub mod echo;
pub mod http;
pub mod lines;
pub mod load;
pub mod pipe;
pub mod processes;
pub mod programs;
pub mod rounds;
pub mod script;
pub mod table;

/// Any fault ends a benchmark: a figure from a run that went wrong means nothing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Reports a fault.
pub fn exit_code(outcome: Result<()>) -> std::process::ExitCode {
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return std::process::ExitCode::FAILURE;
    }
    std::process::ExitCode::SUCCESS
}
