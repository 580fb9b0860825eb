//! The operator's commands: `status`, `restart`, `trace` and `stop`. None of them starts a daemon.

use std::fmt::Write;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use mcpool_core::hub::{RestartOutcome, RestartResult};
use mcpool_driver::process::ProcessInfo;
use serde::Serialize;

use crate::control::{Request, Response, Status};
use crate::dial::{self, IfAbsent};
use crate::home::Home;
use crate::terminal::{complain, print, printable};

/// How long a daemon that has drained may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

fn ask(request: &Request) -> Result<Option<Response>> {
    Ok(dial::ask(&Home::locate()?, request, IfAbsent::GiveUp)?.map(|(response, _)| response))
}

fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(print(serde_json::to_string(value)?)?)
}

/// Prints what is running.
pub fn status(json: bool) -> Result<()> {
    let status = match ask(&Request::Status)? {
        Some(Response::Status(status)) => status,
        _ => Status::default(),
    };
    if json {
        print_json(&status)
    } else {
        Ok(print(describe(&status)?)?)
    }
}

fn describe(status: &Status) -> Result<String> {
    let Some(daemon) = &status.daemon else {
        return Ok("No daemon is running. `mcpool run` starts one.".into());
    };
    let names = status
        .pool
        .by_name
        .keys()
        .map(|name| printable(name).chars().count());
    let width = names.max().unwrap_or(0).max("SERVER".len());
    let mut text = format!(
        "{:width$}  ENTRY  STATE         SESSIONS  CALLS      PID\n",
        "SERVER"
    );
    for (name, server) in &status.pool.by_name {
        let name = printable(name);
        for entry in &server.entry_summary {
            let state = format!("{:?}", entry.state).to_lowercase();
            let pid = entry.pid.map_or("-".into(), |pid| pid.to_string());
            let (index, refs, calls) = (entry.entry_index, entry.refs, entry.calls);
            let private = if entry.pooled { "" } else { "  private" };
            writeln!(
                text,
                "{name:width$}  {index:>5}  {state:12}  {refs:>8}  {calls:>5}  {pid:>7}{private}"
            )?;
        }
        if server.disabled_reason.is_some() {
            writeln!(text, "{name:width$}  not started: the budget is full")?;
        }
        if !server.differ_in.is_empty() {
            let differences: Vec<_> = server
                .differ_in
                .iter()
                .map(|what| printable(what))
                .collect();
            writeln!(
                text,
                "{:width$}  these differ in {}",
                "",
                differences.join(", ")
            )?;
        }
    }
    write!(
        text,
        "\nDaemon {}, process {}.",
        printable(&daemon.version),
        daemon.pid
    )?;
    Ok(text)
}

/// Restarts a server, and fails unless all of it is up again.
pub fn restart(name: &str, entry: Option<u32>, json: bool) -> Result<ExitCode> {
    let result = match ask(&Request::Restart {
        name: name.into(),
        entry,
    })? {
        Some(Response::Restarted(result)) => result,
        _ => RestartResult::skipped(mcpool_core::pool::Skip::NotRunning),
    };
    let report = |label: String, outcome: &RestartOutcome| {
        match (outcome.duration_ms, outcome.reason.as_deref()) {
            (Some(millis), _) => {
                return print(format_args!(
                    "Restarted {} in {millis} ms.",
                    printable(&label)
                ));
            }
            (_, Some("not_running")) => complain(format_args!(
                "{label} is not running; `mcpool status` shows what is"
            )),
            (_, reason) => complain(format_args!(
                "{label} was not restarted: {}",
                reason.unwrap_or_default()
            )),
        }
        Ok(())
    };
    let label =
        |entry: Option<u32>| entry.map_or(name.into(), |index| format!("{name} (entry {index})"));
    match &result {
        _ if json => print_json(&result)?,
        RestartResult::One(outcome) => report(label(entry), outcome)?,
        RestartResult::Several { entries } => {
            entries
                .iter()
                .try_for_each(|entry| report(label(Some(entry.entry_index)), &entry.outcome))?;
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
    let Some(Response::Stopped { pid, report }) = ask(&Request::Stop)? else {
        return Ok(print("No daemon is running.")?);
    };
    let deadline = Instant::now() + EXIT_PATIENCE;
    while ProcessInfo::read(pid)?.is_some_and(|daemon| !daemon.zombie) {
        if Instant::now() > deadline {
            bail!("the daemon, process {pid}, has stopped its servers but has not exited");
        }
        sleep(Duration::from_millis(2));
    }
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
    let count = report.drained + report.forced;
    Ok(print(format_args!(
        "Stopped the daemon and {count} server{}{killed}.",
        if count == 1 { "" } else { "s" }
    ))?)
}
