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

mod sides;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::Parser;

use sides::Side;
use support::echo;
use support::rounds::Options;

const SIDES: &[(&str, Side)] = &[
    ("direct", Side::Direct),
    ("relay", Side::Relay),
    ("rmcp-mux", Side::Mux),
    ("mcpool", Side::Mcpool),
];

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let outcome = match (arguments.next().as_deref(), arguments.next()) {
        (Some(echo::ROLE), _) => echo::serve(),
        (Some(relay::DAEMON), Some(socket)) => relay::daemon(&socket),
        (Some(relay::SHIM), Some(socket)) => relay::shim(&socket),
        _ => Options::parse().compare(SIDES, &[Side::Mux], scenarios::ALL),
    };
    support::exit_code(outcome)
}
