//! What `mcpool run` saves someone with eight sessions and six servers started through npx.
//! Linux only. A round takes a few minutes, and several GB without the pool.
//!
//! ```text
//! cargo bench --bench adoption -- --rounds 3
//! ```
//!
//! `MCPOOL_BIN` names an mcpool to measure in place of this checkout's.

mod client;
mod desk;
mod servers;

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;

use desk::{Desk, Side};
use servers::SERVERS;
use support::rounds::{Options, Scenario, median};
use support::table::{size, time};
use support::{Result, programs};

const SESSIONS: usize = 8;
/// How many servers are called at first. They come first in `SERVERS`, and can be shared.
const CALLED: usize = 2;
const FURTHER_SESSIONS: usize = 3;
const SIDES: &[(&str, Side)] = &[("direct", Side::Direct), ("mcpool", Side::Mcpool)];

const DAY: Scenario<Side> = Scenario {
    measures: &[
        size("PSS, 2 of 6 servers called"),
        time("a further session's tool lists, 2 of 6 called"),
        size("PSS, all 6 called"),
        time("a further session's tool lists, all 6 called"),
    ],
    run: day,
};

fn main() -> ExitCode {
    support::exit_code(benchmark(&Options::parse()))
}

fn benchmark(options: &Options) -> Result<()> {
    if options.bench {
        programs::install("adoption")?;
    }
    options.compare(SIDES, &[], &[DAY])?;
    let servers: Vec<_> = SERVERS
        .iter()
        .map(|server| format!("{} ({})", server.name, server.package))
        .collect();
    println!("{SESSIONS} sessions, each with {}.", servers.join(", "));
    println!("Every session calls the first {CALLED}, and later all. No browser is opened.");
    Ok(())
}

fn day(side: Side, _: Duration) -> Result<Vec<f64>> {
    let desk = Desk::new(side)?;
    let mut sessions = (0..SESSIONS)
        .map(|pane| desk.open(pane))
        .collect::<Result<Vec<_>>>()?;
    let mut values = Vec::new();
    for called in [&SERVERS[..CALLED], SERVERS] {
        for session in &mut sessions {
            for (client, server) in session.iter_mut().zip(called) {
                client.call(server)?;
            }
        }
        let running = called
            .iter()
            .map(|server| if server.is_private { SESSIONS } else { 1 });
        let memory = desk.memory_at_rest(&sessions, running.sum())?;
        let mut times = Vec::new();
        for pane in SESSIONS..SESSIONS + FURTHER_SESSIONS {
            let began = Instant::now();
            let further = desk.open(pane)?;
            times.push(began.elapsed().as_secs_f64());
            let mut pairs = further.iter().zip(&sessions[0]);
            if pairs.any(|(new, old)| new.tools != old.tools) {
                return Err("a further session got other tools".into());
            }
        }
        eprintln!(
            "  {side:?}, {} called: {memory} bytes, {times:.4?} s",
            called.len()
        );
        values.extend([memory as f64, median(&times)]);
    }
    Ok(values)
}
