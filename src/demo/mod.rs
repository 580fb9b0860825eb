//! `mcpool demo`: runs several sessions without the pool and with it, and measures both.

mod report;
mod server;
mod session;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use async_signal::Signal;
use mcpool_driver::process::{ProcessTable, proportional_memory};
use serde_json::Value;
use smol::future::FutureExt;
use smol::process::{Command, Stdio};
use smol::stream::StreamExt;

use crate::console::Progress;
use crate::home::Home;
use crate::platform::process;
use crate::sharing::{self, PlanError, Request, Surroundings};
use crate::terminal::printable;
use report::{Measurement, Report};
pub use server::serve;
use session::Session;

/// Why the demo has no result.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    /// The command cannot be started.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// A session did not get as far as the tool list.
    #[error("session {number} {side} failed: {explanation}")]
    Server {
        /// Which session, from 1.
        number: usize,
        /// With the pool, or without.
        side: &'static str,
        /// What happened, and the end of the server's stderr.
        explanation: String,
    },
    /// The shims ran their servers directly.
    #[error("the sessions did not use the pool, so there is nothing to compare{0}")]
    NotPooled(String),
    /// `mcpool stop` failed.
    #[error("cannot stop the demo's pool: {0}")]
    Stop(String),
    /// A signal arrived.
    #[error("the demo was interrupted")]
    Interrupted,
    /// The system refused something.
    #[error("cannot run the demo")]
    Io(#[from] io::Error),
}

/// Measures `command`, or the built-in server if it is empty, and prints the result. It lists the
/// server's tools and calls none.
pub fn run(command: Vec<OsString>, sessions: usize) -> Result<(), DemoError> {
    let built_in = command.is_empty();
    let mcpool = std::env::current_exe()?;
    let command = if built_in {
        vec![mcpool.clone().into(), "demo-server".into()]
    } else {
        command
    };
    let request = Request {
        command,
        ..Request::default()
    };
    let plan = sharing::plan(&request, &Surroundings::current()?)?;
    let name = if built_in { "demo".into() } else { plan.name };

    // Before anything is made that a signal would leave behind.
    let mut signals = process::signals(&[Signal::Int, Signal::Term, Signal::Hup])?;
    let scratch = tempfile::Builder::new().prefix("mcpool-demo-").tempdir()?;
    let home = Home::at(std::path::absolute(scratch.path())?.join("home"));
    mcpool_driver::create_private_folder(home.path())?;
    if crate::sandbox::confinement().is_some() {
        // This daemon starts inside the same confinement as its only shims.
        std::fs::write(home.config_file(), "allow_confined = true\n")?;
    }
    let mut demo = Demo {
        mcpool,
        home,
        program: plan.program,
        command: request.command,
        open: Vec::new(),
    };

    eprintln!("Starting {sessions} sessions of {name} without the pool, then with it…");
    let (direct, pooled) = smol::block_on(async {
        let interrupted = async {
            signals.next().await;
            Err(DemoError::Interrupted)
        };
        let measured = demo.compare(sessions).or(interrupted).await;
        let stopped = demo.stop().await;
        measured.and_then(|measured| stopped.map(|()| measured))
    })?;
    let report = Report {
        name,
        built_in,
        scope: plan.scope,
        direct,
        pooled,
    };
    match write!(io::stdout(), "{report}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

struct Demo {
    mcpool: PathBuf,
    home: Home,
    /// As it was found: on Windows, `npx` alone would not start `npx.cmd`.
    program: PathBuf,
    command: Vec<OsString>,
    open: Vec<Session>,
}

impl Demo {
    async fn compare(&mut self, sessions: usize) -> Result<(Measurement, Measurement), DemoError> {
        // Neither side should pay for an install or a cold disk cache.
        self.start(1, false).await?;
        self.close_sessions().await;

        let starts = self.start(sessions, false).await?;
        let direct = self.measure(starts, sessions as u64, None)?;
        self.close_sessions().await;

        let starts = self.start(sessions, true).await?;
        let status = self.mcpool().args(["status", "--json"]).output().await?;
        let status: Value = serde_json::from_slice(&status.stdout).unwrap_or_default();
        let daemon = status["daemon"]["pid"]
            .as_u64()
            .and_then(|pid| pid.try_into().ok());
        match (daemon, status["subprocessCount"].as_u64()) {
            (Some(_), Some(servers)) if status["total"] != 0 => {
                Ok((direct, self.measure(starts, servers, daemon)?))
            }
            _ => Err(DemoError::NotPooled(self.open[0].last_words())),
        }
    }

    /// Opens sessions one after another, and gives the time that each took to its tool list.
    async fn start(&mut self, sessions: usize, pooled: bool) -> Result<Vec<Duration>, DemoError> {
        let side = if pooled {
            "with the pool"
        } else {
            "without the pool"
        };
        let mut starts = Vec::new();
        let progress = Progress::begin("Starting");
        for number in 1..=sessions {
            progress.say(&format!("Starting session {number} of {sessions} {side}"));
            let mut command = if pooled {
                self.mcpool()
            } else {
                Command::new(&self.program)
            };
            if pooled {
                command.args(["run", "--"]).arg(&self.command[0]);
            }
            command.args(&self.command[1..]);
            let failed = |explanation| DemoError::Server {
                number,
                side,
                explanation,
            };
            let session = Session::spawn(command)
                .map_err(|error| failed(format!("cannot start the server: {error}")))?;
            starts.push(
                self.open
                    .push_mut(session)
                    .list_tools()
                    .await
                    .map_err(failed)?,
            );
        }
        Ok(starts)
    }

    fn measure(
        &self,
        starts: Vec<Duration>,
        servers: u64,
        daemon: Option<u32>,
    ) -> io::Result<Measurement> {
        let table = ProcessTable::read()?;
        let roots = self.open.iter().map(Session::pid).chain(daemon);
        let pids: BTreeSet<_> = roots
            .flat_map(|root| table.tree(root))
            .map(|p| p.pid)
            .collect();
        let memory = pids
            .iter()
            .filter_map(|&pid| proportional_memory(pid))
            .sum();
        Ok(Measurement {
            starts,
            servers,
            processes: pids.len(),
            memory,
        })
    }

    /// This program, on the scratch home and with the default settings.
    fn mcpool(&self) -> Command {
        let mut command = Command::new(&self.mcpool);
        for name in crate::settings::variables() {
            command.env_remove(name);
        }
        command
            .env("MCPOOL_HOME", self.home.path())
            .stdin(Stdio::null());
        command
    }

    async fn close_sessions(&mut self) {
        let _progress = Progress::begin("Closing the sessions");
        session::close_all(&mut self.open).await;
    }

    async fn stop(&mut self) -> Result<(), DemoError> {
        // Shims first: one that is left would start the daemon again.
        self.close_sessions().await;
        let stop = self.mcpool().arg("stop").output().await?;
        if stop.status.success() {
            return Ok(());
        }
        let message = String::from_utf8_lossy(&stop.stderr);
        Err(DemoError::Stop(printable(message.trim()).into_owned()))
    }
}
