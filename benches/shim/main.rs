//! Times `mcpool run` beside a direct pipe, a byte relay and rmcp-mux. Linux only.
//!
//! ```text
//! cargo bench --bench shim
//! cargo bench --bench shim -- --rounds 9 --sides rmcp-mux,mcpool "1 MB"
//! ```
//!
//! `MCPOOL_BIN` names an mcpool to time in place of this checkout's.

mod relay;
mod scenarios;
mod session;
mod sides;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::Parser;

use sides::Side;
use support::rounds::Options;
use support::{Result, echo, table};

const SIDES: &[(&str, Side)] = &[
    ("direct", Side::Direct),
    ("relay", Side::Relay),
    ("rmcp-mux", Side::Mux),
    ("mcpool", Side::Mcpool),
];

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let outcome = match (arguments.next().as_deref(), arguments.next()) {
        (Some(echo::ROLE), None) => echo::serve(),
        (Some(relay::DAEMON), Some(socket)) => relay::daemon(&socket),
        (Some(relay::SHIM), Some(socket)) => relay::shim(&socket),
        _ => benchmark(&Options::parse()),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn benchmark(options: &Options) -> Result<()> {
    if !options.bench {
        eprintln!("Nothing was timed: run `cargo bench --bench shim`.");
        return Ok(());
    }
    let sides = options.sides(SIDES)?;
    if sides.iter().any(|(_, side)| *side == Side::Mux) {
        sides::install_peers()?;
    }
    let rows = options.run(scenarios::ALL, &sides)?;
    let names: Vec<_> = sides.iter().map(|(name, _)| *name).collect();
    table::print(&names, "mcpool", &rows);
    if cfg!(debug_assertions) {
        println!("This is an unoptimized build, so the figures cannot be compared.");
    }
    Ok(())
}
