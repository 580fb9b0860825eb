//! Checks the pool's home, its settings and its daemon.

use std::fs;
use std::time::Duration;

use mcpool_core::pool::DisabledReason;

use super::{Findings, Topic};
use crate::control::{Daemon, Request, Response, Status};
use crate::dial::{self, IfAbsent};
use crate::home::Home;
use crate::platform::{System, files, process};
use crate::sandbox::{self, Mismatch};
use crate::settings::{self, Settings};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const RENEW: &str =
    "run `mcpool stop`; open sessions carry on with a new daemon, but servers lose their state";

pub(super) fn check(findings: &mut Findings) {
    let home = match Home::locate() {
        Ok(home) => home,
        Err(error) => return findings.error(Topic::Home, error, "set MCPOOL_HOME"),
    };
    let is_safe = check_home(&home, findings);
    check_settings(&home, findings);
    if is_safe {
        check_daemon(&home, findings);
    }
}

/// Says whether the socket in it can be trusted.
fn check_home(home: &Home, findings: &mut Findings) -> bool {
    let path = home.path().display();
    let is_missing = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    if home.path().symlink_metadata().is_err_and(is_missing) {
        let message = format!("the first session will make the pool's home, {path}");
        findings.ok(Topic::Home, message);
        return true;
    }
    // It exists, so this only checks it.
    if let Err(error) = home.create() {
        findings.error(Topic::Home, error, "set MCPOOL_HOME");
        return false;
    }
    let message = format!("no other user can change the pool's home, {path}");
    findings.ok(Topic::Home, message);
    if files::is_private(&home.socket_file()).is_ok_and(|private| !private) {
        let message = format!("{} is open to other users", home.socket_file().display());
        findings.problem(Topic::Home, message, System::HERE.how_to_close_a_socket());
    }
    true
}

fn check_settings(home: &Home, findings: &mut Findings) {
    let remedy = "correct or remove it; no session can start until then";
    match settings::disabled() {
        Ok(false) => {}
        Ok(true) => findings.note(
            Topic::Settings,
            "MCPOOL_DISABLE is set, so clients started from here bypass the pool",
            "unset it",
        ),
        Err(error) => findings.problem(Topic::Settings, error, remedy),
    }
    let settings = match Settings::load(home) {
        Ok(settings) => settings,
        Err(error) => return findings.problem(Topic::Settings, error, remedy),
    };
    findings.ok(Topic::Settings, "the settings are valid");
    match sandbox::confinement() {
        None => findings.ok(Topic::Sandbox, "this shell shows no sign of a sandbox"),
        Some(why) if settings.allow_confined => {
            findings.ok(
                Topic::Sandbox,
                format!("{why}, and the settings allow that"),
            );
        }
        Some(why) => findings.problem(
            Topic::Sandbox,
            format!("{why}, so sessions started from here share nothing"),
            format!(
                "if all your sessions are confined alike, as in one container, \
                 put `allow_confined = true` in {}",
                home.config_file().display()
            ),
        ),
    }
}

fn check_daemon(home: &Home, findings: &mut Findings) {
    match dial::ask(home, &Request::Status, IfAbsent::GiveUp) {
        Ok(Some((Response::Status(status), _))) => {
            if let Some(daemon) = &status.daemon {
                check_release(daemon, findings);
                check_running(home, &status, findings);
            }
        }
        Ok(_) => findings.ok(
            Topic::Daemon,
            "no daemon runs; the first session starts one",
        ),
        Err(error) if error.is::<Mismatch>() => findings.problem(
            Topic::Sandbox,
            format!("{error:#}, so sessions started from here share nothing"),
            "give the sessions in this sandbox or login an MCPOOL_HOME of their own",
        ),
        Err(error) => findings.problem(
            Topic::Daemon,
            format!("{error:#}"),
            "see `mcpool logs`; if the daemon is stuck, kill the process that its log names",
        ),
    }
}

fn check_release(Daemon { pid, version }: &Daemon, findings: &mut Findings) {
    let daemon = format!("the daemon, process {pid},");
    if version != VERSION {
        let message = format!("{daemon} is version {version}, and this program is {VERSION}");
        findings.problem(Topic::Daemon, message, RENEW);
    } else if process::runs_replaced_program(*pid) {
        let message = format!("{daemon} runs a program that has since been replaced or removed");
        findings.note(Topic::Daemon, message, RENEW);
    } else {
        let message = format!("{daemon} answers on its socket, and is version {version}");
        findings.ok(Topic::Daemon, message);
    }
}

fn check_running(home: &Home, status: &Status, findings: &mut Findings) {
    let changed = fs::metadata(home.config_file()).and_then(|file| file.modified());
    let age = changed.ok().and_then(|time| time.elapsed().ok());
    if age.is_some_and(|age| age < Duration::from_millis(status.notes.uptime_ms)) {
        let message = "the settings have changed since the daemon read them";
        findings.note(Topic::Settings, message, RENEW);
    }
    for (name, server) in &status.pool.by_name {
        if server.disabled_reason == Some(DisabledReason::Budget) {
            let message = format!("`{name}` was refused, because the budget is full");
            let remedy = "raise `budget` in the settings, then run `mcpool stop`";
            findings.problem(Topic::Daemon, message, remedy);
        }
        let shared = server.entry_summary.iter().filter(|e| e.pooled).count();
        if shared > 1 && !server.differ_in.is_empty() {
            findings.note(
                Topic::Daemon,
                format!("sessions cannot all share `{name}`: it has {shared} entries"),
                "`mcpool status` shows what they differ in; if the server does not need that, \
                 give `mcpool run` the flag `--drop-env VARIABLE` or `--scope global`",
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_of_another_version_is_a_problem() {
        for (version, problems) in [(VERSION, 0), ("0.0.0-old", 1)] {
            let (pid, version) = (std::process::id(), version.into());
            let mut findings = Findings::default();
            check_release(&Daemon { pid, version }, &mut findings);
            assert_eq!(findings.problems(), problems);
        }
    }
}
