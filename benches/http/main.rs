//! Times `mcpool serve` beside the `mcp-proxy` crate. Linux only.
//!
//! ```text
//! cargo bench --bench http
//! cargo bench --bench http -- --rounds 9 "1 MB"
//! ```
//!
//! `MCPOOL_BIN` names an mcpool to time in place of this checkout's.

mod sides;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use sides::Side;
use support::Result;
use support::echo::{self, MEGABYTE, Tool};
use support::http::Session;
use support::load::{self, CROWD, Measuring};
use support::processes::on_one_core;
use support::programs::evict_from_cache;
use support::rounds::{Options, Scenario};
use support::table::{size, time};

const SIDES: &[(&str, Side)] = &[("mcp-proxy", Side::Proxy), ("mcpool", Side::Mcpool)];

const SCENARIOS: &[Scenario<Side>] = &[
    Scenario {
        measures: &[time("p50 round trip, 1 session")],
        run: |side, window| round_trip(side, window, Tool::Echo, ""),
    },
    Scenario {
        measures: &[time("p50 round trip, all on one core")],
        run: |side, window| on_one_core(|| round_trip(side, window, Tool::Echo, "")),
    },
    Scenario {
        measures: &[load::THROUGHPUT, time("CPU for a call, front only")],
        run: |side, window| crowd(side, window, load::crowd),
    },
    Scenario {
        measures: &[
            size("PSS with 16 sessions, just started"),
            size("PSS with 16 sessions, after a rest"),
        ],
        run: |side, window| evict_from_cache().and_then(|()| crowd(side, window, load::memory)),
    },
    Scenario {
        measures: &[time("1 MB result")],
        run: |side, window| round_trip(side, window, Tool::Large, ""),
    },
    Scenario {
        measures: &[time("1 MB request")],
        run: |side, window| round_trip(side, window, Tool::Echo, &MEGABYTE),
    },
    Scenario {
        measures: &[time("deep result, 4,095 objects")],
        run: |side, window| round_trip(side, window, Tool::Deep, ""),
    },
];

fn main() -> ExitCode {
    support::exit_code(match std::env::args().nth(1).as_deref() {
        Some(echo::ROLE) => echo::serve(),
        _ => Options::parse().compare(SIDES, &[Side::Proxy], SCENARIOS),
    })
}

fn round_trip(side: Side, window: Duration, tool: Tool, pad: &str) -> Result<Vec<f64>> {
    let started = side.start()?;
    Ok(vec![load::round_trip(
        &mut started.open()?,
        window,
        tool,
        pad,
    )?])
}

fn crowd(side: Side, window: Duration, measure: Measuring<Session>) -> Result<Vec<f64>> {
    let started = side.start()?;
    let sessions = (0..CROWD).map(|_| started.open());
    let mut sessions = sessions.collect::<Result<Vec<_>>>()?;
    measure(&mut sessions, &started.processes()?, window)
}
