//! The operator's commands: `status`, `restart`, `trace` and `stop`. None of them starts a daemon.

mod help;
mod overview;
mod progress;
pub mod table;
#[cfg(test)]
pub mod tests;
pub mod text;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mcpool_core::hub::{RestartOutcome, RestartResult};
use mcpool_core::pool::Skip;
use mcpool_driver::process::ProcessInfo;
use serde::Serialize;

pub use help::{completions, parse_arguments};
pub use overview::Overview;
pub use progress::Progress;

use crate::control::{Request, Response, Status};
use crate::dial::{self, IfAbsent};
use crate::home::Home;
use crate::terminal::{complain, print, printable};

/// How long a daemon that has drained may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

fn ask(request: &Request) -> Result<Option<Response>> {
    Ok(dial::ask(&Home::locate()?, request, IfAbsent::GiveUp)?.map(|(response, _)| response))
}

/// Prints `value` as one line.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(print(serde_json::to_string(value)?)?)
}

/// Asks the daemon what is running, and measures it.
pub fn overview(home: &Home) -> Result<Overview> {
    let status = match dial::ask(home, &Request::Status, IfAbsent::GiveUp)? {
        Some((Response::Status(status), _)) => status,
        _ => Status::default(),
    };
    Overview::measure(status).context("cannot read the process table")
}

/// Prints what is running.
pub fn status(json: bool) -> Result<()> {
    let overview = overview(&Home::locate()?)?;
    if json {
        return print_json(&overview.to_json()?);
    }
    Ok(text::show(&table::page(&overview, text::stdout_width()))?)
}

/// Restarts a server, or one entry of it.
pub fn request_restart(name: &str, entry: Option<u32>) -> Result<RestartResult> {
    let name = name.into();
    Ok(match ask(&Request::Restart { name, entry })? {
        Some(Response::Restarted(result)) => result,
        _ => RestartResult::skipped(Skip::NotRunning),
    })
}

/// A sentence for each entry that a restart touched. It is an `Err` if the entry is not up again.
pub fn describe_restart(
    name: &str,
    entry: Option<u32>,
    result: &RestartResult,
) -> Vec<Result<String, String>> {
    let describe = |entry: Option<u32>, outcome: &RestartOutcome| {
        let label = entry.map_or(name.into(), |index| format!("{name} (entry {index})"));
        match (outcome.duration_ms, outcome.reason.as_deref()) {
            (Some(millis), _) => Ok(format!("Restarted {label} in {millis} ms.")),
            (_, Some("not_running")) => Err(format!(
                "{label} is not running; `mcpool status` shows what is"
            )),
            (_, reason) => Err(format!(
                "{label} was not restarted: {}",
                reason.unwrap_or_default()
            )),
        }
    };
    match result {
        RestartResult::One(outcome) => vec![describe(entry, outcome)],
        RestartResult::Several { entries } => (entries.iter())
            .map(|entry| describe(Some(entry.entry_index), &entry.outcome))
            .collect(),
    }
}

/// Restarts a server, and fails unless all of it is up again.
pub fn restart(name: &str, entry: Option<u32>, json: bool) -> Result<ExitCode> {
    let progress = Progress::begin(&format!("Restarting {name}"));
    let result = request_restart(name, entry)?;
    drop(progress);
    if json {
        print_json(&result)?;
    } else {
        for sentence in describe_restart(name, entry, &result) {
            match sentence {
                Ok(sentence) => print(printable(&sentence))?,
                Err(sentence) => complain(sentence),
            }
        }
    }
    Ok(if result.restarted() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Prints the record of the pool's events.
pub fn trace() -> Result<()> {
    let Some(Response::Trace(trace)) = ask(&Request::Trace)? else {
        bail!(
            "no daemon is running, so there is no trace. Take it while the sessions are still open"
        );
    };
    Ok(print(trace.trim_end())?)
}

/// Drains the pool, and returns when the daemon has exited.
pub fn stop() -> Result<()> {
    let progress = Progress::begin("Stopping the servers, within 10 s");
    let Some(Response::Stopped { pid, report }) = ask(&Request::Stop)? else {
        drop(progress);
        return Ok(print("No daemon is running.")?);
    };
    let deadline = Instant::now() + EXIT_PATIENCE;
    while ProcessInfo::read(pid)?.is_some_and(|daemon| !daemon.zombie) {
        if Instant::now() > deadline {
            bail!("the daemon, process {pid}, has stopped its servers but has not exited");
        }
        sleep(Duration::from_millis(2));
    }
    drop(progress);
    if let Some(left) = report.errors.first() {
        bail!(
            "{} (entry {}) may still be running: {}",
            left.server_name,
            left.entry_index,
            left.error
        );
    }
    let killed = if report.forced > 0 {
        format!(", {} of them by force", report.forced)
    } else {
        String::new()
    };
    let servers = text::count((report.drained + report.forced) as usize, "server");
    Ok(print(format_args!(
        "Stopped the daemon and {servers}{killed}."
    ))?)
}
