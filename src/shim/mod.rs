//! `mcpool run`: stands between a client's stdio and the daemon.

mod relay;

use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, anyhow, bail};
use mcpool_core::hub::{Resume, Sharing};
use mcpool_core::{Launch, OsBytes};

use crate::cli::Run;
use crate::control::{Hello, Request, Response};
use crate::dial::{self, IfAbsent};
use crate::home::Home;
use crate::settings::{self, Settings};
use crate::sharing::{self, Plan, Scope, Surroundings};
use crate::{daemon, sandbox, terminal};

/// An open connection to a pool.
struct Connection {
    socket: UnixStream,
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
    let hello = hello(&run, plan(&run, run.scope)?);
    let connected = home.map_err(Into::into).and_then(|home| {
        if let Some(why) = sandbox::confinement().filter(|_| !settings.allow_confined) {
            bail!(
                "{why}; set allow_confined in {} to share all the same",
                home.config_file().display()
            );
        }
        Ok((connect(&home, &hello, None)?, home))
    });
    match connected {
        Ok((connection, home)) => relay::run(connection, &hello.name, |resume| {
            connect(&home, &hello, resume)
        }),
        Err(error) => {
            terminal::complain(format_args!(
                "running the server directly, unshared: {error:#}"
            ));
            run_directly(&run, settings)
        }
    }
}

fn connect(home: &Home, hello: &Hello, resume: Option<Resume>) -> Result<Connection> {
    let request = Request::Run(Box::new(Hello {
        resume,
        ..hello.clone()
    }));
    welcomed(dial::ask(home, &request, IfAbsent::Start)?)
}

fn welcomed(answer: Option<(Response, UnixStream)>) -> Result<Connection> {
    match answer {
        Some((Response::Welcome { max_message_bytes }, socket)) => Ok(Connection {
            socket,
            max_message_bytes,
        }),
        _ => bail!("the pool did not take the session"),
    }
}

/// Becomes the server. A filter must still hold, so then the server runs under a pool of its own.
fn run_directly(run: &Run, settings: Settings) -> Result<()> {
    let plan = plan(run, Some(Scope::Session))?;
    if run.include_tools.is_none() && run.exclude_tools.is_empty() {
        let mut command = std::process::Command::new(&plan.program);
        let error = command.args(&plan.args).env_clear().envs(&plan.env).exec();
        return Err(error).with_context(|| format!("cannot run {}", plan.program.display()));
    }
    let hello = hello(run, plan);
    let name = hello.name.clone();
    let socket = daemon::embed(Settings {
        allow_confined: true,
        ..settings
    })?;
    let response = dial::exchange(&socket, &Request::Run(Box::new(hello)))?;
    let connection = welcomed(response.map(|response| (response, socket)))?;
    relay::run(connection, &name, |_| {
        Err(anyhow!("this session has no daemon; restart it"))
    })
}

fn plan(run: &Run, scope: Option<Scope>) -> Result<Plan> {
    let request = sharing::Request {
        name: run.name.clone(),
        scope,
        keep_env: run.keep_env.clone(),
        drop_env: run.drop_env.clone(),
        serial: run.serial,
        command: run.command.clone(),
    };
    Ok(sharing::plan(&request, &Surroundings::current()?)?)
}

fn hello(run: &Run, plan: Plan) -> Hello {
    let bytes = |text: std::ffi::OsString| OsBytes(text.into_vec());
    // People write lists as "a, b".
    let names = |list: &Vec<String>| list.iter().map(|name| name.trim().to_owned()).collect();
    Hello {
        name: plan.name.into(),
        launch: Launch {
            command: Some(bytes(plan.program.into())),
            args: plan.args.into_iter().map(bytes).collect(),
            cwd: Some(bytes(plan.cwd.into())),
            noise: plan
                .env
                .keys()
                .filter(|name| plan.scope == Scope::Session && sharing::is_noise(name))
                .cloned()
                .map(bytes)
                .collect(),
            env: plan
                .env
                .into_iter()
                .map(|(name, value)| (bytes(name), bytes(value)))
                .collect(),
            umask: Some(plan.umask),
            stamps: plan.stamps,
            ..Launch::default()
        },
        sharing: Sharing {
            private: plan.scope == Scope::Session,
            insists: plan.explicit_scope,
            starts_fresh: !plan.explicit_scope && !plan.known_shareable,
            hides_roots: plan.scope == Scope::Global,
            keep_warm: run.keep_warm,
            serial: plan.serial,
        },
        include_tools: run.include_tools.as_ref().map(names),
        exclude_tools: names(&run.exclude_tools),
        resume: None,
    }
}
