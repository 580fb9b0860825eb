//! One config file, reached through shims or over HTTP.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::echo::{self, Order};
use crate::support::load::Caller;
use crate::support::programs::{self, Running, SERVERS};
use crate::support::script::{Era, Script};
use crate::support::{Result, http, pipe, processes};

/// The interface that sessions use.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// `mcpool run NAME`.
    Shim,
    /// `mcpool serve`.
    Http,
}

/// A pool in a scratch home. Dropping it stops the pool.
pub struct Site {
    front: Option<(Running, SocketAddr)>,
    home: TempDir,
}

/// A session on either side.
pub enum Session {
    Shim(pipe::Session),
    Http(http::Session),
}

/// The config of an echo server.
pub fn server(flavour: &str) -> Result<Value> {
    Ok(json!({"command": env::current_exe()?, "args": [echo::ROLE, flavour]}))
}

impl Site {
    /// `servers` is an `mcpServers` object.
    pub fn start(side: Side, servers: &Value) -> Result<Self> {
        let home = TempDir::new()?;
        fs::write(
            home.path().join(SERVERS),
            json!({"mcpServers": servers}).to_string(),
        )?;
        let front = (side == Side::Http).then(|| programs::serve(home.path()));
        Ok(Self {
            front: front.transpose()?,
            home,
        })
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Where it listens, on the HTTP side.
    pub fn address(&self) -> Option<SocketAddr> {
        self.front.as_ref().map(|(_, address)| *address)
    }

    pub fn open(&self, name: &str, era: Era) -> Result<Session> {
        if let Some(address) = self.address() {
            let script = Script::new("", Order::Sorted, era);
            return http::Session::open(address, &format!("/mcp/{name}"), script)
                .map(Session::Http);
        }
        let mut command = programs::at_home(programs::mcpool()?, self.home());
        command.args(["run", "--config", SERVERS, name]);
        pipe::Session::open(command, era).map(Session::Shim)
    }

    pub fn open_many(&self, count: usize, name: &str, era: Era) -> Result<Vec<Session>> {
        (0..count).map(|_| self.open(name, era)).collect()
    }

    /// The process that routes. A daemon must have this many entries.
    pub fn router(&self, entries: usize) -> Result<u32> {
        match &self.front {
            Some((front, _)) => Ok(front.0.id()),
            None => programs::daemon_of(self.home(), entries),
        }
    }

    /// The router, its keepers and the shims of these sessions.
    pub fn processes(&self, entries: usize, sessions: &[Session]) -> Result<Vec<u32>> {
        let mut roots = vec![self.router(entries)?];
        roots.extend(sessions.iter().filter_map(|session| match session {
            Session::Shim(session) => Some(session.pid()),
            Session::Http(_) => None,
        }));
        processes::without_servers(&roots)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        programs::stop_daemon(self.home());
    }
}

impl Session {
    fn caller(&mut self) -> &mut dyn Caller {
        match self {
            Self::Shim(session) => session,
            Self::Http(session) => session,
        }
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Shim(session) => session.as_fd(),
            Self::Http(session) => session.as_fd(),
        }
    }
}

impl Caller for Session {
    fn post(&mut self, write: &dyn Fn(&mut Script) -> Result<&[u8]>) -> Result<()> {
        self.caller().post(write)
    }

    fn receive(&mut self) -> Result<bool> {
        self.caller().receive()
    }

    fn hear(&mut self, notice: &str) -> Result<()> {
        self.caller().hear(notice)
    }
}
