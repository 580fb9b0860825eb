//! `mcpool run`: stands between a client's stdio and the daemon.

mod dialer;
mod relay;

use anyhow::{Context, Result, bail};
use mcpool_core::Launch;
use mcpool_driver::os_string;

use self::dialer::Dialer;
use crate::cli::Run;
use crate::control::{Hello, Request, Response};
use crate::home::Home;
use crate::platform::{Socket, process};
use crate::settings::{self, Settings};
use crate::sharing::{Scope, Surroundings};
use crate::{clients, daemon, dial, hello, remote, sandbox, terminal};

/// An open connection to a pool.
struct Connection {
    socket: Socket,
    max_message_bytes: usize,
}

/// Runs one session, until the client has ended it.
pub fn run(run: Run) -> Result<()> {
    if settings::disabled()? {
        return run_directly(&run, Settings::default());
    }
    let home = Home::locate();
    let settings = home
        .as_ref()
        .map_or(Ok(Settings::default()), Settings::load)?;
    let hello = wanted(&run)?;
    let name = hello.name.clone();
    let connected = home.map_err(Into::into).and_then(|home| {
        if let Some(why) = sandbox::confinement().filter(|_| !settings.allow_confined) {
            bail!(
                "{why}; set allow_confined in {} to share all the same",
                home.config_file().display()
            );
        }
        let mut dialer = Dialer::new(home, &run, hello);
        Ok((dialer.connect(None)?, dialer))
    });
    match connected {
        Ok((connection, dialer)) => relay::run(connection, &name, Some(dialer)),
        Err(error) => {
            terminal::complain(format_args!(
                "running the server directly, unshared: {error:#}"
            ));
            run_directly(&run, settings)
        }
    }
}

fn welcomed(answer: Option<(Response, Socket)>) -> Result<Connection> {
    match answer {
        Some((Response::Welcome { max_message_bytes }, socket)) => Ok(Connection {
            socket,
            max_message_bytes,
        }),
        _ => bail!("the pool did not take the session"),
    }
}

/// Becomes the server. A filter must still hold, so then the server runs under a pool of its own.
#[inline(never)] // Its large frame must not stay under a shim that has a daemon.
fn run_directly(run: &Run, settings: Settings) -> Result<()> {
    let hello = wanted(&Run {
        scope: Some(Scope::Session),
        ..run.clone()
    })?;
    let Launch { args, env, .. } = &hello.launch;
    if let (Some(program), Some(cwd)) = (&hello.launch.command, &hello.launch.cwd)
        && hello.include_tools.is_none()
        && hello.exclude_tools.is_empty()
    {
        let mut command = std::process::Command::new(os_string(program));
        command
            .args(args.iter().map(os_string))
            .current_dir(os_string(cwd))
            .env_clear()
            .envs(
                env.iter()
                    .map(|(name, value)| (os_string(name), os_string(value))),
            );
        let error = process::hand_over(&mut command);
        return Err(error).with_context(|| format!("cannot run {}", program.lossy()));
    }
    let name = hello.name.clone();
    let mut socket = daemon::embed(Settings {
        allow_confined: true,
        ..settings
    })?;
    let response = dial::exchange(&mut socket, &Request::Run(Box::new(hello)))?;
    let connection = welcomed(response.map(|response| (response, socket)))?;
    relay::run(connection, &name, None)
}

/// The server that the command line asks for.
fn wanted(run: &Run) -> Result<Hello> {
    match (&run.server, run.address.server()?) {
        (Some(name), _) => clients::hello_by_name(name, run),
        (_, Some(server)) => remote::hello(&server, run, &Surroundings::current()?),
        (None, None) => hello::for_command(run, &Surroundings::current()?),
    }
}
