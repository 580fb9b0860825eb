//! Times what no peer does or survives: both eras, remote servers, long lists, fan-out, crowds,
//! noisy neighbours and the console. Linux only.
//!
//! ```text
//! cargo bench --bench wide
//! cargo bench --bench wide -- --sides shim "1,000 sessions"
//! ```
//!
//! `MCPOOL_BIN` names an mcpool to time in place of this checkout's.

mod features;
mod pressure;
mod site;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::Parser;

use site::Side;
use support::echo;
use support::rounds::{Options, Scenario};
use support::script::Era;
use support::table::{rate, size, time};

const SIDES: &[(&str, Side)] = &[("shim", Side::Shim), ("http", Side::Http)];

const SCENARIOS: &[Scenario<Side>] = &[
    Scenario {
        measures: &[
            time("handshake era: round trip"),
            rate("handshake era: calls/s, 16 sessions"),
        ],
        run: |side, window| features::era(side, window, Era::Handshake),
    },
    Scenario {
        measures: &[
            time("stateless era: round trip"),
            rate("stateless era: calls/s, 16 sessions"),
        ],
        run: |side, window| features::era(side, window, Era::Stateless),
    },
    Scenario {
        measures: &[
            time("remote server: round trip"),
            rate("remote server: calls/s, 16 sessions"),
            time("remote server: 1 MB result"),
        ],
        run: features::remote,
    },
    Scenario {
        measures: &[
            time("list of 2,000 tools"),
            time("list of 2,000 tools, half filtered out"),
        ],
        run: features::long_lists,
    },
    Scenario {
        measures: &[time("one notification to 100 sessions")],
        run: features::fan_out,
    },
    Scenario {
        measures: &[
            time("install, 500 servers in a 10 MB file"),
            time("uninstall of the same"),
        ],
        run: features::install,
    },
    Scenario {
        measures: &[
            time("100 sessions, 10 servers: the pool's CPU for a call"),
            size("100 sessions, 10 servers: PSS"),
            time("100 sessions, 10 servers: status"),
        ],
        run: |side, window| pressure::crowd(side, window, 100, 10),
    },
    Scenario {
        measures: &[
            time("1,000 sessions, 100 servers: the pool's CPU for a call"),
            size("1,000 sessions, 100 servers: PSS"),
            time("1,000 sessions, 100 servers: status"),
        ],
        run: |side, window| pressure::crowd(side, window, 1000, 100),
    },
    Scenario {
        measures: &[
            time("50 MB result"),
            time("beside 50 MB results: p99 call"),
            time("beside 50 MB results: slowest call"),
            time("beside them, in another pool: p99 call"),
            time("beside them, in another pool: slowest call"),
            size("after 50 MB results: PSS"),
        ],
        run: pressure::huge_results,
    },
    Scenario {
        measures: &[
            time("beside a flood: p99 call"),
            time("beside a flood: slowest call"),
        ],
        run: pressure::flood,
    },
];

fn main() -> ExitCode {
    support::exit_code(match std::env::args().nth(1).as_deref() {
        Some(echo::ROLE) => echo::serve(),
        _ => mcpool_driver::process::raise_descriptor_limit()
            .map_err(Into::into)
            .and_then(|()| Options::parse().compare(SIDES, &[], SCENARIOS)),
    })
}
