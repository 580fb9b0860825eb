//! The `mcpool` command.

mod askers;
mod cli;
mod clients;
mod console;
mod control;
mod daemon;
mod demo;
mod dial;
mod doctor;
mod hello;
mod home;
mod install;
mod login;
mod logs;
mod platform;
mod remote;
mod sandbox;
mod serve;
mod settings;
mod sharing;
mod shim;
mod terminal;
mod top;
mod usage;

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::Command;
use crate::home::Home;

fn main() -> ExitCode {
    mcpool_driver::process::run_keeper_if_asked();
    let outcome = match console::parse_arguments() {
        Command::Run(run) => shim::run(run).map(|()| ExitCode::SUCCESS),
        other => run(other),
    };
    outcome.unwrap_or_else(|error| {
        terminal::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Apart from `main`, or each shim would keep a stack frame with room for every command.
#[inline(never)]
fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(_) => unreachable!("a shim starts from `main`"),
        Command::Status { json } => console::status(json)?,
        Command::Restart { name, entry, json } => return console::restart(&name, entry, json),
        Command::Doctor { config, json } => return doctor::run(&config, json),
        Command::Top => top::run()?,
        Command::Completions { shell } => console::completions(shell)?,
        Command::Trace => console::trace()?,
        Command::Login(options) => login::run(&options)?,
        Command::Stop => console::stop()?,
        Command::Logs { name, follow } => logs::show(&Home::locate()?, name.as_deref(), follow)?,
        Command::Serve(options) => serve::run(options)?,
        Command::Install { options, share } => return install::install(&options, &share),
        Command::Uninstall(options) => return install::uninstall(&options),
        Command::List { config, json } => return clients::list(config.as_deref(), json),
        Command::Demo { sessions, command } => demo::run(command, sessions.into())?,
        Command::DemoServer => demo::serve()?,
        Command::Daemon => daemon::run()?,
    }
    Ok(ExitCode::SUCCESS)
}
