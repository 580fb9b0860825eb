//! The ways to reach the echo server, each started afresh in a scratch home.

use std::env;
use std::ffi::OsStr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::relay;
use crate::support::load::Caller;
use crate::support::pipe::Session;
use crate::support::programs::{self, Running, mcpool};
use crate::support::script::Era;
use crate::support::{Result, echo, processes};

const SOCKET: &str = "socket";

/// What stands between a session and the server.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// Nothing: each session has a server on a pipe.
    Direct,
    /// See [`relay`].
    Relay,
    /// The rmcp-mux daemon and its proxy.
    Mux,
    /// `mcpool run`.
    Mcpool,
}

/// A side that is ready for sessions. Dropping it stops its daemon.
pub struct Started {
    side: Side,
    daemon: Option<Running>,
    home: TempDir,
}

impl Side {
    /// Starts the side's daemon, unless its shim does that.
    pub fn start(self) -> Result<Started> {
        let mut started = Started {
            side: self,
            daemon: None,
            home: TempDir::new()?,
        };
        let mut daemon;
        match self {
            Self::Direct | Self::Mcpool => return Ok(started),
            Self::Relay => {
                daemon = started.command(env::current_exe()?);
                daemon.args([relay::DAEMON, SOCKET]);
            }
            Self::Mux => {
                daemon = started.command(mux("rmcp-mux"));
                daemon.arg("--socket").arg(started.socket());
                // Its defaults are five sessions at a time, and requests of up to 1 MiB.
                daemon.args([
                    "--max-active-clients",
                    "64",
                    "--max-request-bytes",
                    "8000000",
                ]);
                daemon
                    .args(["--log-level", "error", "--cmd"])
                    .arg(env::current_exe()?);
                daemon.args(["--", echo::ROLE]);
            }
        }
        started.daemon = Some(Running(
            daemon.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?,
        ));
        // Neither daemon says when it is ready, and the socket's file appears before it listens.
        programs::await_listening(|| UnixStream::connect(started.socket()))?;
        Ok(started)
    }
}

impl Started {
    /// Opens a session, as far as its tool list.
    pub fn open(&self) -> Result<Session> {
        let this = env::current_exe()?;
        let mut command = self.command(match self.side {
            Side::Direct | Side::Relay => this.clone(),
            Side::Mux => mux("rmcp-mux-proxy"),
            Side::Mcpool => mcpool()?,
        });
        match self.side {
            Side::Direct => command.arg(echo::ROLE),
            Side::Relay => command.args([relay::SHIM, SOCKET]),
            Side::Mux => command.args(["--socket", SOCKET]),
            Side::Mcpool => command.args(["run", "--"]).arg(this).arg(echo::ROLE),
        };
        let mut session = Session::open(command, Era::Handshake)?;
        session.ask("tools/list", "{}", echo::TOOLS)?;
        Ok(session)
    }

    /// The shims of these sessions, the daemon and its helpers: everything but the servers.
    pub fn processes(&self, sessions: &[Session]) -> Result<Vec<u32>> {
        let mut roots: Vec<u32> = sessions.iter().map(Session::pid).collect();
        roots.extend(self.daemon.as_ref().map(|daemon| daemon.0.id()));
        roots.extend(self.expect_pooled()?);
        processes::without_servers(&roots)
    }

    /// On mcpool's side, fails unless one server runs under the daemon, and gives the daemon's pid.
    pub fn expect_pooled(&self) -> Result<Option<u32>> {
        if self.side != Side::Mcpool {
            return Ok(None);
        }
        programs::daemon_of(self.home.path(), 1).map(Some)
    }

    fn socket(&self) -> PathBuf {
        self.home.path().join(SOCKET)
    }

    /// rmcp-mux reads a config from `HOME`, and puts a control socket and an event log there.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        programs::at_home(program, self.home.path())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.side == Side::Mcpool {
            programs::stop_daemon(self.home.path());
        }
        // Before its home is removed, or it could write there again.
        self.daemon = None;
    }
}

fn mux(program: &str) -> PathBuf {
    programs::peer("rmcp-mux", program)
}
