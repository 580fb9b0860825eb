//! One user's sessions, with or without the pool, in a scratch home.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::client::Client;
use crate::servers::{SERVERS, Server};
use crate::support::{Result, processes, programs};

/// The default drain delay, and the time that a server has to close. Both sides wait this long,
/// since Node gives memory back while it idles.
const REST: Duration = Duration::from_secs(30 + 5);

/// What stands between a session and its servers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    /// Nothing.
    Direct,
    /// `mcpool run`, with default settings.
    Mcpool,
}

/// Dropping it stops the daemon.
pub struct Desk {
    side: Side,
    home: TempDir,
    mcpool: PathBuf,
}

impl Desk {
    /// Starts nothing.
    pub fn new(side: Side) -> Result<Self> {
        Ok(Self {
            side,
            home: TempDir::new()?,
            mcpool: programs::mcpool()?,
        })
    }

    /// Opens a session in a terminal pane of its own. Its servers start side by side.
    pub fn open(&self, pane: usize) -> Result<Vec<Client>> {
        let root = &format!("file://{}", self.home.path().display());
        let connect = |server: &Server| {
            let mut command = self.launcher(server);
            command.args(["-y", server.package]).args(server.arguments);
            command
                .env("TMUX_PANE", format!("%{pane}"))
                .stderr(Stdio::null());
            Client::open(command, root).map_err(|error| format!("{}: {error}", server.name))
        };
        scope(|scope| {
            let starts: Vec<_> = SERVERS
                .iter()
                .map(|server| scope.spawn(move || connect(server)))
                .collect();
            starts
                .into_iter()
                .map(|start| Ok(start.join().map_err(|_| "a start panicked")??))
                .collect()
        })
    }

    /// The PSS of every process after the drain delay, by when the pool must run `running` servers.
    pub fn memory_at_rest(&self, sessions: &[Vec<Client>], running: usize) -> Result<u64> {
        sleep(REST);
        let mut roots: Vec<u32> = sessions.iter().flatten().map(Client::pid).collect();
        if self.side == Side::Mcpool {
            let output = self
                .command(&self.mcpool)
                .args(["status", "--json"])
                .output()?;
            let status: Value = serde_json::from_slice(&output.stdout)?;
            match status["daemon"]["pid"].as_u64() {
                Some(pid) if status["subprocessCount"] == running => roots.push(pid.try_into()?),
                _ => return Err(format!("{running} servers should be running: {status}").into()),
            }
        }
        // It leaves out echo servers only, and there are none here.
        processes::pss(&processes::without_servers(&roots)?)
    }

    fn launcher(&self, server: &Server) -> Command {
        if self.side == Side::Direct {
            return self.command("npx");
        }
        let mut command = self.command(&self.mcpool);
        command.args(["run", "--name", server.name, "--", "npx"]);
        command
    }

    /// It runs where the packages are installed, so npx finds them with no network.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let node = programs::outside("conda/bin");
        let mut command = programs::at_home(program, self.home.path());
        command
            .current_dir(programs::outside("adoption"))
            .env("PATH", format!("{}:/usr/bin:/bin", node.display()))
            .env("npm_config_offline", "true")
            .env("npm_config_update_notifier", "false");
        command
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if self.side == Side::Mcpool {
            match self.command(&self.mcpool).arg("stop").output() {
                Ok(output) if output.status.success() => {}
                failure => eprintln!("mcpool stop failed: {failure:?}"),
            }
        }
    }
}
