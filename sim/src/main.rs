//! The `mcpool-sim` command.

use std::error::Error;
use std::io::{ErrorKind, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use cpu_time::ProcessTime;
use mcpool_core::pool::record::{self, Record};
use mcpool_sim::{
    Bounds, Script, Setup, Switch, Tally, Violation, explore, replay, replay_record, run_seed,
    shrink,
};

type Outcome = Result<(), Box<dyn Error>>;

/// Finds, shrinks and replays races in mcpool's core.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Plays random runs. Each seed draws the options and the mix of faults too
    Run {
        /// The seed of the first run. Each later run takes the next
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How many runs
        #[arg(long, default_value_t = 1000)]
        runs: u64,
        /// Where to write the shrunk script of a failure
        #[arg(long, default_value = "failure.sim")]
        out: PathBuf,
    },
    /// Tries every interleaving within bounds
    Explore {
        #[command(flatten)]
        bounds: Bounds,
        /// A switch to turn on, such as daemon or queues
        #[arg(long, value_name = "SWITCH")]
        set: Vec<Switch>,
        /// Where to write the shrunk script of a failure
        #[arg(long, default_value = "failure.sim")]
        out: PathBuf,
    },
    /// Plays a script, and prints what happens
    Replay {
        /// A script, or what `mcpool trace` wrote
        file: PathBuf,
        /// Prints a Mermaid sequence diagram
        #[arg(long)]
        mermaid: bool,
    },
}

/// A run is mostly small, short-lived allocations.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { seed, runs, out } => run(seed, runs, &out),
        Command::Explore { bounds, set, out } => explore_all(bounds, &set, &out),
        Command::Replay { file, mermaid } => replay_file(&file, mermaid),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let is_closed_pipe = error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe);
    if !is_closed_pipe {
        eprintln!("mcpool-sim: {error}");
    }
    ExitCode::FAILURE
}

fn run(first_seed: u64, runs: u64, failure_file: &Path) -> Outcome {
    let (began, mut total) = (ProcessTime::now(), Tally::default());
    for seed in (0..runs).map(|run| first_seed.wrapping_add(run)) {
        let run = run_seed(seed);
        total.add(&run.tally);
        if let Some(violation) = run.violation {
            return report(
                &format!("seed {seed}"),
                &run.script,
                &violation,
                failure_file,
            );
        }
    }
    let (seconds, mut out) = (began.elapsed().as_secs_f64(), stdout());
    for (rare, count) in total.rare_states() {
        writeln!(out, "{count:>10}  {rare}")?;
    }
    let rate = total.events as f64 / seconds;
    writeln!(
        out,
        "{runs} runs, {} steps and {} events in {seconds:.1} s of CPU: {rate:.0} events/s",
        total.steps, total.events
    )?;
    Ok(writeln!(out, "digest {:016x}", total.digest)?)
}

fn explore_all(bounds: Bounds, switches: &[Switch], failure_file: &Path) -> Outcome {
    let setup = switches
        .iter()
        .fold(Setup::default(), |setup, switch| setup.turn(*switch, true));
    let Bounds {
        sessions,
        names,
        configs,
        faults,
        calls,
    } = bounds;
    writeln!(
        stdout(),
        "bounds: {sessions} sessions, {names} names, {configs} configs, {faults} faults, {calls} calls"
    )?;
    let began = ProcessTime::now();
    let found = explore(setup, bounds);
    if let Some((script, violation)) = &found.failure {
        return report("a path", script, violation, failure_file);
    }
    let seconds = began.elapsed().as_secs_f64();
    Ok(writeln!(
        stdout(),
        "{} states and {} transitions, to a depth of {}, in {seconds:.1} s of CPU: no violation",
        found.states,
        found.transitions,
        found.depth
    )?)
}

fn report(origin: &str, script: &Script, violation: &Violation, file: &Path) -> Outcome {
    // A panic has been shown once, and shrinking repeats it many times.
    std::panic::set_hook(Box::new(|_| {}));
    let (shrunk, violation) = shrink(script, violation);
    let text = format!("# {}\n{shrunk}", violation.to_string().replace('\n', " "));
    let (before, after) = (script.actions.len(), shrunk.actions.len());
    writeln!(
        stdout(),
        "{origin} fails under {}: {before} steps, shrunk to {after}\n\n{text}",
        violation.checker
    )?;
    std::fs::write(file, text).map_err(|error| {
        format!("cannot write {file:?}: {error}. Choose another file with --out")
    })?;
    Err(format!("a promise was broken. See how with: mcpool-sim replay {file:?}").into())
}

fn replay_file(file: &Path, as_mermaid: bool) -> Outcome {
    let text =
        std::fs::read_to_string(file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
    let (trace, outcome): (_, Outcome) = if text
        .trim_start_matches('\u{feff}')
        .starts_with(record::MAGIC)
    {
        let record = Record::parse(&text).map_err(|error| format!("{file:?}, {error}"))?;
        let (trace, difference) = replay_record(&record);
        (
            trace,
            difference.map_or(Ok(()), |it| Err(it.to_string().into())),
        )
    } else {
        let script = Script::parse(&text).map_err(|error| format!("{file:?}, {error}"))?;
        let (trace, outcome) = replay(&script);
        (trace, outcome.map_err(Into::into))
    };
    write!(
        stdout(),
        "{}",
        if as_mermaid {
            trace.mermaid()
        } else {
            trace.to_string()
        }
    )?;
    outcome
}
