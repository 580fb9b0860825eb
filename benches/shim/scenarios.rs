//! The loads, and what is measured under each.

use std::time::Duration;

use crate::sides::Side;
use crate::support::Result;
use crate::support::echo::{MEGABYTE, Tool};
use crate::support::load::{self, CROWD, Caller, Measuring};
use crate::support::pipe::Session;
use crate::support::processes::on_one_core;
use crate::support::programs::evict_from_cache;
use crate::support::rounds::{Scenario, median_seconds, timed};
use crate::support::table::{size, time};

/// Every scenario, in the order of the table.
pub const ALL: &[Scenario<Side>] = &[
    Scenario {
        measures: &[time("p50 round trip, 1 session")],
        run: |side, window| round_trip(side, window, Tool::Echo, ""),
    },
    Scenario {
        measures: &[time("p50 round trip, all on one core")],
        run: |side, window| on_one_core(|| round_trip(side, window, Tool::Echo, "")),
    },
    Scenario {
        measures: &[load::THROUGHPUT, time("CPU for a call, pool only")],
        run: |side, window| crowd(side, window, load::crowd),
    },
    Scenario {
        measures: &[
            size("PSS with 16 shims, just started"),
            size("PSS with 16 shims, after a rest"),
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
    Scenario {
        measures: &[time("start to tool list, server warm")],
        run: warm_start,
    },
];

fn round_trip(side: Side, window: Duration, tool: Tool, pad: &str) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut session = started.open()?;
    let median = load::round_trip(&mut session, window, tool, pad)?;
    started.expect_pooled()?;
    Ok(vec![median])
}

/// The direct pipe and the relay have no server to keep warm, so their times include its start.
fn warm_start(side: Side, window: Duration) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut holder = started.open()?;
    holder.call(Tool::Echo, "")?;
    let median = median_seconds(window, || timed(|| started.open()))?;
    started.expect_pooled()?;
    Ok(vec![median])
}

fn crowd(side: Side, window: Duration, measure: Measuring<Session>) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut sessions = (0..CROWD)
        .map(|_| started.open())
        .collect::<Result<Vec<_>>>()?;
    let pool = started.processes(&sessions)?;
    measure(&mut sessions, &pool, window)
}
