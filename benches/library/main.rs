//! Times the library beside Qwen Code's pool and a plain rmcp client. Linux only.
//!
//! ```text
//! cargo bench --bench library
//! cargo bench --bench library -- --rounds 9 --sides rmcp,tokio "raw calls"
//! ```

mod calls;
mod qwen;
mod sessions;
mod sides;
#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "each benchmark uses its own part")]
mod support;

use std::process::ExitCode;

use clap::Parser;

use sides::{Runtime, Side};
use support::rounds::{Options, Scenario};
use support::table::{Measure, Unit};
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
        measures: &[measure("raw calls/s, 64 in flight", Unit::PerSecond)],
        run: calls::raw,
    },
    Scenario {
        measures: &[measure("typed calls/s, 64 in flight", Unit::PerSecond)],
        run: calls::typed,
    },
    Scenario {
        measures: &[measure("warm acquire and release", Unit::Seconds)],
        run: sessions::warm_acquire,
    },
    Scenario {
        measures: &[
            measure("100 release_session, 10 entries", Unit::Seconds),
            measure("100 release_session, 10,000 entries", Unit::Seconds),
        ],
        run: sessions::release,
    },
    Scenario {
        measures: &[measure("memory, 10,000 sessions with a lease", Unit::Bytes)],
        run: sessions::memory,
    },
];

const fn measure(name: &'static str, unit: Unit) -> Measure {
    Measure { name, unit }
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let outcome = match (arguments.next().as_deref(), arguments.next()) {
        (Some(echo::ROLE), None) => echo::serve(),
        (Some(sessions::WEIGH), Some(runtime)) => sessions::weigh(&runtime),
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
