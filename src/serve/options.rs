//! The flags of `mcpool serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use mcpool_core::BudgetMode;

use crate::home::Home;
use crate::settings::{self, Settings};

#[derive(Args)]
pub struct Options {
    /// The servers, as `mcpServers` JSON. It is read again when it changes
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// Where to listen, such as 127.0.0.1:8808. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: SocketAddr,
    /// Ask for no token. Only on a loopback address
    #[arg(long)]
    pub no_auth: bool,
    /// A name that clients reach this server by, besides its address and localhost
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host)]
    pub allow_host: Vec<String>,
    /// How many of the configured servers may run at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub mcp_client_budget: Option<u32>,
    /// What happens at the budget: off, warn or enforce [default: warn]
    #[arg(long, value_name = "M", value_parser = budget_mode)]
    pub mcp_budget_mode: Option<BudgetMode>,
    /// How many connections may be open
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// How many sessions may be open
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    pub max_sessions: u32,
    /// How long a session stays with no request open
    #[arg(long, value_name = "MS", default_value_t = 1_800_000, value_parser = value_parser!(u64).range(1..))]
    pub session_idle_ms: u64,
}

impl Options {
    /// The home's settings, with the flags and the kill switch on top.
    pub fn settings(&self, home: &Home) -> Result<Settings> {
        let mut settings = Settings::load_with(home, |variable| match variable {
            "MCPOOL_BUDGET" => self.mcp_client_budget.map(|limit| limit.to_string()),
            // Or a mode that the flag replaces could be refused for want of a limit.
            "MCPOOL_BUDGET_MODE" => self.mcp_budget_mode.map(|_| "off".into()),
            _ => None,
        })?;
        settings.budget_mode = self.mcp_budget_mode.unwrap_or(settings.budget_mode);
        ensure!(
            settings.budget.is_some() || settings.budget_mode != BudgetMode::Enforce,
            "--mcp-budget-mode enforce needs a limit; add --mcp-client-budget N"
        );
        if settings::disabled()? {
            settings.transports.clear();
        }
        Ok(settings)
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let wanted = |why| format!("{why}; give a host and a port, such as 127.0.0.1:8808");
    let found = text
        .to_socket_addrs()
        .map_err(|why| wanted(why.to_string()))?;
    // Of the two addresses of `localhost`, every client tries this one.
    (found.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| wanted("it has no address".into()))
}

fn host(text: &str) -> Result<String, &'static str> {
    match text.parse::<hyper::http::uri::Authority>() {
        Ok(authority) if authority.host() == text && !text.contains('*') => Ok(text.into()),
        _ => Err("give one name with no scheme or port, such as mcp.example.com"),
    }
}

fn budget_mode(text: &str) -> Result<BudgetMode, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "it must be off, warn or enforce")
}
