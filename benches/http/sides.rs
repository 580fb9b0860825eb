//! The HTTP fronts, each started afresh on loopback, in a scratch home.

use std::net::SocketAddr;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use crate::support::echo::Order;
use crate::support::http::Session;
use crate::support::programs::{self, Running};
use crate::support::script::{Era, Script};
use crate::support::{Result, echo, processes};

/// What stands between the sessions and the one server.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The `mcp-proxy` crate.
    Proxy,
    /// `mcpool serve`.
    Mcpool,
}

/// A side that is ready for sessions. Dropping it stops it.
pub struct Started {
    side: Side,
    front: Running,
    address: SocketAddr,
    _home: TempDir,
}

impl Side {
    /// Starts the front, and waits until it listens.
    pub fn start(self) -> Result<Started> {
        let home = TempDir::new()?;
        let (server, role) = (json!(env::current_exe()?), echo::ROLE);
        let (front, address) = match self {
            Self::Proxy => {
                let address = programs::free_address()?;
                let (host, port) = (address.ip(), address.port());
                let config = format!(
                    r#"
                    proxy = {{ name = "bench", listen = {{ host = "{host}", port = {port} }} }}
                    observability = {{ log_level = "error" }}
                    backends = [{{ name = "echo", transport = "stdio", command = {server}, args = ["{role}"] }}]
                    "#
                );
                fs::write(home.path().join("proxy.toml"), config)?;
                let mut command =
                    programs::at_home(programs::peer("mcp-proxy", "mcp-proxy"), home.path());
                command.args(["--config", "proxy.toml"]);
                (programs::start_listener(command, address)?, address)
            }
            Self::Mcpool => {
                let config = json!({"mcpServers": {"echo": {"command": server, "args": [role]}}});
                fs::write(home.path().join(programs::SERVERS), config.to_string())?;
                programs::serve(home.path())?
            }
        };
        Ok(Started {
            side: self,
            front,
            address,
            _home: home,
        })
    }
}

impl Started {
    /// Opens a session, as far as its handshake.
    pub fn open(&self) -> Result<Session> {
        let (path, prefix, order) = match self.side {
            Side::Proxy => ("/", "echo/", Order::TypeFirst),
            Side::Mcpool => ("/mcp/echo", "", Order::Sorted),
        };
        Session::open(
            self.address,
            path,
            Script::new(prefix, order, Era::Handshake),
        )
    }

    /// The front and its helpers: everything but the server.
    pub fn processes(&self) -> Result<Vec<u32>> {
        processes::without_servers(&[self.front.0.id()])
    }
}
