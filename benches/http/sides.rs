//! The HTTP fronts, each started afresh on loopback, in a scratch home.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use crate::session::Session;
use crate::support::echo::Order;
use crate::support::programs::{self, Running};
use crate::support::script::Script;
use crate::support::{Result, echo, processes};

/// mcpool checks this on every call. The peer runs with no authentication, and ignores it.
pub const TOKEN: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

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
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let (server, role) = (json!(env::current_exe()?), echo::ROLE);
        let (mut command, file, config);
        match self {
            Self::Proxy => {
                command = programs::at_home(programs::peer("mcp-proxy", "mcp-proxy"), home.path());
                let (host, port) = (address.ip(), address.port());
                file = "proxy.toml";
                config = format!(
                    r#"
                    proxy = {{ name = "bench", listen = {{ host = "{host}", port = {port} }} }}
                    observability = {{ log_level = "error" }}
                    backends = [{{ name = "echo", transport = "stdio", command = {server}, args = ["{role}"] }}]
                    "#
                );
            }
            Self::Mcpool => {
                command = programs::at_home(programs::mcpool()?, home.path());
                command.env("MCPOOL_TOKEN", TOKEN).stderr(Stdio::null());
                command.args(["serve", "--listen", &address.to_string()]);
                file = "servers.json";
                config = json!({"mcpServers": {"echo": {"command": server, "args": [role]}}})
                    .to_string();
            }
        }
        fs::write(home.path().join(file), config)?;
        command.args(["--config", file]).stdin(Stdio::null());
        let front = Running(command.stdout(Stdio::null()).spawn()?);
        programs::await_listening(|| TcpStream::connect(address))?;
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
        match self.side {
            Side::Proxy => Session::open(self.address, "/", Script::new("echo/", Order::TypeFirst)),
            Side::Mcpool => {
                Session::open(self.address, "/mcp/echo", Script::new("", Order::Sorted))
            }
        }
    }

    /// The front and its helpers: everything but the server.
    pub fn processes(&self) -> Result<Vec<u32>> {
        processes::without_servers(&[self.front.0.id()])
    }
}
