//! `mcpool login`: signs in to a remote server through a browser.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use mcpool_core::Transport;
use mcpool_driver::remote::{self, LoginRequest, TokenStore};
use smol::future::FutureExt;

use crate::cli::Run;
use crate::clients;
use crate::home::Home;
use crate::platform::System;
use crate::remote::{Address, network_variables, tokens};
use crate::sharing::Surroundings;
use crate::terminal::{self, printable};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Login {
    /// A server that has asked for a login, or one in a config file
    name: String,
    /// The config file to find NAME in [default: servers.json in the pool's home]
    #[arg(long, value_name = "FILE", conflicts_with = "url")]
    config: Option<PathBuf>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Your client ID metadata document, for an issuer that takes one in place of registration
    #[arg(long, value_name = "URL")]
    client_metadata_url: Option<String>,
    #[command(flatten)]
    address: Address,
}

/// Signs in, and returns when the tokens are stored.
pub fn run(options: &Login) -> Result<()> {
    let home = Home::locate()?;
    home.create()?;
    let (store, name) = (tokens(&home), printable(&options.name));
    let request = request(options, &store)?;
    let env = network_variables(&Surroundings::current()?);
    let login = async {
        let document = options.client_metadata_url.as_deref();
        let login = remote::Login::begin(&store, request, &env, document).await?;
        let (server, url) = (login.server(), login.url());
        terminal::print(format_args!(
            "To sign in to {name} ({server}), open:\n{url}"
        ))?;
        if !options.no_browser {
            open_browser(url);
        }
        Ok(login.finish().await?)
    };
    let late = async {
        smol::Timer::after(PATIENCE).await;
        Err(anyhow!("the browser did not come back within 10 minutes"))
    };
    smol::block_on(login.or(late)).with_context(|| format!("cannot sign in to `{name}`"))?;
    Ok(terminal::print(format_args!("Signed in to {name}."))?)
}

/// What is named on the command line goes first, then a server that waits for a login, then the
/// pool's own config, then an earlier login.
fn request(options: &Login, store: &TokenStore) -> Result<LoginRequest> {
    let name = &options.name;
    if let Some(server) = options.address.server()? {
        return Ok(LoginRequest::of(name, &server.split().0)?);
    }
    let configured = || {
        let run = Run {
            config: options.config.clone(),
            ..Run::default()
        };
        let launch = clients::hello_by_name(name, &run)?.launch;
        let is_remote = launch.transport != Transport::Stdio;
        ensure!(is_remote, "`{name}` is a local command, and has no login");
        Ok(LoginRequest::of(name, &launch)?)
    };
    if options.config.is_some() {
        return configured();
    }
    match store.request(name)? {
        Some(asked) if asked.is_open() => Ok(asked),
        Some(earlier) => configured().or(Ok(earlier)),
        None if clients::own_file()?.path.exists() => configured(),
        None => Err(anyhow!(
            "no server called `{name}` has asked for a login; give its --url, or a --config file"
        )),
    }
}

/// The address has been printed, so a machine with no browser loses nothing.
fn open_browser(url: &str) {
    let browser = std::env::var_os("BROWSER").filter(|browser| !browser.is_empty());
    let (opener, args) = System::HERE.opener();
    let (program, args) = browser.map_or((opener.into(), args), |browser| (browser, &[]));
    let mut command = Command::new(program);
    command.args(args).arg(url).stdin(Stdio::null());
    let _ = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
