//! Remote servers on the command line: `mcpool run --url`.

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use mcpool_core::hub::Sharing;
use mcpool_core::{OAuthConfig, OsBytes, ServerConfig, Transport};
use mcpool_driver::os_bytes;
use mcpool_driver::remote::{self, CERTIFICATE_VARIABLES, PROXY_VARIABLES, TokenStore};

use crate::cli::Run;
use crate::control::Hello;
use crate::hello;
use crate::home::Home;
use crate::sharing::{Scope, Surroundings, listed, valid_name};

// Where a remote server is, and how to sign in to it. clap would make a doc comment here the
// description of `run` and `login`.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Remote server")]
pub struct Address {
    /// The address of a remote server: http, https, ws or wss
    #[arg(long)]
    pub url: Option<String>,
    /// Its transport [default: ws for a ws or wss URL; else http, then sse if that is refused]
    #[arg(long, requires = "url")]
    transport: Option<Protocol>,
    /// A header for each request. It may be repeated
    #[arg(long, value_name = "K: V", requires = "url")]
    header: Vec<String>,
    /// An OAuth client that was registered beforehand
    #[arg(long, value_name = "ID", requires = "url")]
    oauth_client_id: Option<String>,
    /// That client's secret
    #[arg(long, value_name = "SECRET", requires = "oauth_client_id")]
    oauth_client_secret: Option<String>,
    /// The scopes to ask for [default: those that the server names]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "url")]
    oauth_scopes: Vec<String>,
    /// The audiences to ask for
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "url")]
    oauth_audiences: Vec<String>,
    /// The authorization endpoint [default: discovered]
    #[arg(long, value_name = "URL", requires = "url")]
    oauth_authorization_url: Option<String>,
    /// The token endpoint [default: discovered]
    #[arg(long, value_name = "URL", requires = "url")]
    oauth_token_url: Option<String>,
    /// The endpoint for registering a client [default: discovered]
    #[arg(long, value_name = "URL", requires = "url")]
    oauth_registration_url: Option<String>,
    /// Where the browser returns [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "URI", requires = "url")]
    oauth_redirect_uri: Option<String>,
    /// Send the token in this query parameter, and not in a header
    #[arg(long, value_name = "NAME", requires = "url")]
    oauth_token_param_name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    /// Streamable HTTP
    Http,
    /// The older HTTP with server-sent events
    Sse,
    /// WebSocket
    #[value(alias = "websocket")]
    Ws,
}

impl Address {
    /// The server that these options describe, if they have a URL.
    pub fn server(&self) -> Result<Option<ServerConfig>> {
        let Some(url) = &self.url else {
            return Ok(None);
        };
        let oauth = OAuthConfig {
            client_id: self.oauth_client_id.clone(),
            client_secret: self.oauth_client_secret.clone(),
            scopes: self.oauth_scopes.clone(),
            audiences: self.oauth_audiences.clone(),
            authorization_url: self.oauth_authorization_url.clone(),
            token_url: self.oauth_token_url.clone(),
            redirect_uri: self.oauth_redirect_uri.clone(),
            token_param_name: self.oauth_token_param_name.clone(),
            registration_url: self.oauth_registration_url.clone(),
        };
        let scheme = url.split(':').next().unwrap_or_default().to_lowercase();
        let mut server = ServerConfig {
            transport: Some(match (self.transport, &*scheme) {
                (Some(Protocol::Ws), _) | (_, "ws" | "wss") => Transport::Websocket,
                (Some(Protocol::Sse), _) => Transport::Sse,
                (Some(Protocol::Http) | None, _) => Transport::Http,
            }),
            url: Some(url.clone()),
            oauth: Some(oauth).filter(|oauth| *oauth != OAuthConfig::default()),
            ..ServerConfig::default()
        };
        for header in &self.header {
            let (name, value) = (header.split_once(':'))
                .context("a --header has no colon; write it as 'Name: value'")?;
            (server.headers.entry(name.trim().to_ascii_lowercase()))
                .and_modify(|earlier| *earlier = format!("{earlier}, {}", value.trim()))
                .or_insert_with(|| value.trim().into());
        }
        Ok(Some(server))
    }
}

/// Asks for the remote `server`, as a session in `surroundings` would reach it.
pub fn hello(server: &ServerConfig, run: &Run, surroundings: &Surroundings) -> Result<Hello> {
    let mut here = surroundings.clone();
    here.env.retain(|name| !listed(&run.drop_env, name));
    let own = server.env.iter();
    (here.env).extend(own.map(|(name, value)| (name.into(), value.into())));
    let mut launch = server.split().0;
    launch.timeout = server.timeout.map(Duration::from_millis);
    launch.env = network_variables(&here);
    let host = remote::check(&launch).context("cannot use the remote server")?;
    let sharing = Sharing {
        private: run.scope == Some(Scope::Session),
        insists: run.scope.is_some(),
        hides_roots: run.scope == Some(Scope::Global),
        serial: run.serial,
        keep_warm: run.keep_warm,
        ..Sharing::default()
    };
    let name = run.name.as_deref().map_or(Ok(host), valid_name)?;
    Ok(hello::for_launch(run, &name, launch, sharing))
}

/// The session's proxy and certificate variables, by name. The daemon is in another folder, so
/// their paths are made absolute.
pub fn network_variables(surroundings: &Surroundings) -> Vec<(OsBytes, OsBytes)> {
    let absolute = |paths: &OsStr| {
        let paths = std::env::split_paths(paths).map(|path| surroundings.cwd.join(path));
        std::env::join_paths(paths).ok()
    };
    let set = (surroundings.env.iter()).filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, value)| {
        let value = if listed(&PROXY_VARIABLES, name) {
            value.clone()
        } else if listed(&CERTIFICATE_VARIABLES, name) {
            absolute(value).unwrap_or_else(|| value.clone())
        } else {
            return None;
        };
        let name = surroundings.env.system().usual_spelling(name);
        Some((os_bytes(name), os_bytes(value)))
    })
    .collect()
}

/// Where the command keeps OAuth tokens.
pub fn tokens(home: &Home) -> TokenStore {
    TokenStore::at(home.path().join("tokens"))
}
