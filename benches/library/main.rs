//! Times the library beside Qwen Code's pool and a plain rmcp client. Linux only.
//!
//! ```text
//! cargo bench --bench library
//! cargo bench --bench library -- --rounds 9 --sides rmcp,tokio "raw calls"
//! ```

mod calls;
mod qwen;
mod sessions;
mod shapes;
mod sides;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::Parser;

use sides::{Runtime, Side};
use support::echo::Tool;
use support::rounds::{Options, Scenario};
use support::table::{rate, size, time};
use support::{Result, echo, table};

const SIDES: &[(&str, Side)] = &[
    ("qwen", Side::Qwen),
    ("rmcp", Side::Rmcp(Runtime::Tokio)),
    ("rmcp-threads", Side::Rmcp(Runtime::TokioThreads)),
    ("smol", Side::Pool(Runtime::Smol)),
    ("tokio", Side::Pool(Runtime::Tokio)),
    ("tokio-threads", Side::Pool(Runtime::TokioThreads)),
];

const SCENARIOS: &[Scenario<Side>] = &[
    Scenario {
        measures: &[rate("raw calls/s, 64 in flight")],
        run: |side, window| calls::raw(side, window, calls::PLAIN),
    },
    Scenario {
        measures: &[rate("typed calls/s, 64 in flight")],
        run: |side, window| calls::typed(side, window, calls::PLAIN),
    },
    Scenario {
        measures: &[rate("raw calls/s, stateless era")],
        run: |side, window| calls::raw(side, window, calls::STATELESS),
    },
    Scenario {
        measures: &[rate("raw calls/s, 10,000 sessions")],
        run: |side, window| calls::raw(side, window, calls::CROWDED),
    },
    Scenario {
        measures: &[time("typed 1 MB result")],
        run: |side, window| shapes::call(side, window, Tool::Large, 0),
    },
    Scenario {
        measures: &[time("typed 1 MB request")],
        run: |side, window| shapes::call(side, window, Tool::Echo, 1_000_000),
    },
    Scenario {
        measures: &[time("typed deep result, 4,095 objects")],
        run: |side, window| shapes::call(side, window, Tool::Deep, 0),
    },
    Scenario {
        measures: &[time("typed list of 2,000 tools")],
        run: shapes::long_list,
    },
    Scenario {
        measures: &[time("warm acquire and release")],
        run: sessions::warm_acquire,
    },
    Scenario {
        measures: &[
            time("100 release_session, 10 entries"),
            time("100 release_session, 10,000 entries"),
        ],
        run: sessions::release,
    },
    Scenario {
        measures: &[size("memory, 10,000 sessions with a lease")],
        run: sessions::memory,
    },
];

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let outcome = match (arguments.next().as_deref(), arguments.next()) {
        (Some(echo::ROLE), _) => echo::serve(),
        (Some(sessions::WEIGH), Some(runtime)) => sessions::weigh(&runtime),
        _ => benchmark(&Options::parse()),
    };
    support::exit_code(outcome)
}

fn benchmark(options: &Options) -> Result<()> {
    if !options.bench {
        eprintln!("Nothing was timed: run `cargo bench --bench library`.");
        return Ok(());
    }
    let sides = options.sides(SIDES)?;
    if sides.iter().any(|(_, side)| *side == Side::Qwen) {
        qwen::install()?;
    }
    let rows = options.run(SCENARIOS, &sides)?;
    let names: Vec<_> = sides.iter().map(|(name, _)| *name).collect();
    table::print(&names, "smol", &rows);
    println!("\"none\" is a scenario that does not run on that side. The peers' calls are typed.");
    if cfg!(debug_assertions) {
        println!("This is an unoptimized build, so the figures cannot be compared.");
    }
    Ok(())
}
