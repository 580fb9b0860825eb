//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::clients::Client;
use crate::login::Login;
use crate::remote::Address;
use crate::sharing::Scope;

/// Share one MCP server process among all your agent sessions.
///
/// Put `mcpool run --` in front of a server's command in your client's config.
#[derive(Parser)]
#[command(name = "mcpool", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

// Deferred, so that each shim does not pay for the options of every other command.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Stand in for a server's command, and share its process with other sessions
    Run(Run),
    /// Show each server's sessions, state, calls and memory, and what the pool saves
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Watch the same live, with restart and logs at a key
    Top,
    /// Restart a server. Its sessions stay
    Restart {
        /// The server's name, as `status` shows it
        name: String,
        /// Restart only the process with this entry number
        #[arg(long, value_name = "N")]
        entry: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Sign in to a remote server that uses OAuth
    Login(Box<Login>),
    /// Stop every server and the daemon, and return when they are gone
    Stop,
    /// Show what the servers and the pool have logged
    Logs {
        /// Show only this server's log
        name: Option<String>,
        /// Go on printing new lines
        #[arg(short, long)]
        follow: bool,
    },
    /// Check the daemon, the settings and your clients' configs, and say what to do
    Doctor {
        /// Check this file, in place of your clients' own. It may be repeated
        #[arg(long, value_name = "FILE")]
        config: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the pool's latest events as a script for `mcpool-sim replay`. It holds no secret
    Trace,
    /// Offer the servers of a config file over HTTP, until Ctrl-C or SIGTERM
    Serve(crate::serve::Options),
    /// Put `mcpool run` in front of the servers in your clients' config files
    Install {
        #[command(flatten)]
        options: Installing,
        /// Share these servers, though they are not known to be shareable
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        share: Vec<String>,
    },
    /// Undo `install`, and keep any edits made since
    Uninstall(Installing),
    /// Show the configured servers. Runs nothing, and shows no secret
    List {
        /// Read this file [default: the pool's servers.json and your clients' files]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Measure several sessions with and without the pool
    Demo {
        /// How many sessions to open
        #[arg(long, default_value_t = 8, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=100))]
        sessions: u8,
        /// Your own server's command, in place of the built-in server
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    DemoServer,
    #[command(hide = true)]
    Daemon,
}

#[derive(Args)]
pub struct Installing {
    /// Change this file alone. A project's own files are changed only when named
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Change only this client's files; with --config, read the file as this client's
    #[arg(long, value_name = "C", value_delimiter = ',')]
    pub client: Vec<Client>,
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args, Clone, Default)]
pub struct Run {
    /// The name in `status` and `logs` [default: from the package or program]
    #[arg(long, value_name = "N")]
    pub name: Option<String>,
    /// Who shares the process [default: project, unless the server is known to need another]
    #[arg(long)]
    pub scope: Option<Scope>,
    /// Offer this session only these tools and prompts
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub include_tools: Option<Vec<String>>,
    /// Hide these tools and prompts from this session
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub exclude_tools: Vec<String>,
    /// Pass on a variable that is otherwise dropped as noise; a trailing * matches any ending
    #[arg(long, value_name = "V", value_delimiter = ',')]
    pub keep_env: Vec<String>,
    /// Leave a variable out of the server's environment, so that it cannot keep sessions apart
    #[arg(long, value_name = "V", value_delimiter = ',')]
    pub drop_env: Vec<String>,
    /// Send the server one call at a time
    #[arg(long)]
    pub serial: bool,
    /// Keep the server running even if it is never called
    #[arg(long)]
    pub keep_warm: bool,
    /// The config file to find NAME in [default: servers.json in the pool's home]
    #[arg(
        long,
        value_name = "FILE",
        requires = "server",
        conflicts_with = "command"
    )]
    pub config: Option<PathBuf>,
    /// A server from a config file, in place of a command
    #[arg(value_name = "NAME", conflicts_with_all = ["command", "url"])]
    pub server: Option<String>,
    /// The server's command and its arguments
    #[arg(last = true, required_unless_present_any = ["server", "url"], conflicts_with = "url")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub address: Box<Address>,
}
