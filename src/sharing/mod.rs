//! Works out how a server would be started for one session, and so with whom it may be shared.
//!
//! Two sessions share only when their [`Plan`]s are equal. What is left out of a plan is left
//! out of the server's environment, so a mistake here can cost a feature but cannot pass one
//! session's credentials to another.

mod environment;
mod files;
mod known;
mod launch;
mod launchers;
mod naming;
#[cfg(all(test, unix))]
mod tests;
mod variables;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::platform::System;
use crate::platform::files::{real_path, umask};
use known::Known;
use launch::Launch;
pub use naming::validate as valid_name;

pub use environment::{is_noise, listed};
pub use variables::Environment;

/// How widely a server is shared, from narrowest to widest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// A private process, never handed on
    Session,
    /// Shared by sessions in the same folder with the same environment
    Project,
    /// Shared across folders: runs in your home, with no roots and no project variables
    Global,
}

/// What the user asked for on the command line.
#[derive(Clone, Default)]
pub struct Request {
    /// The server's name, if not the default.
    pub name: Option<String>,
    /// The scope, if not the default.
    pub scope: Option<Scope>,
    /// Variables to keep though they count as noise. A trailing `*` matches any ending.
    pub keep_env: Vec<String>,
    /// Variables to leave out. A trailing `*` matches any ending; `keep_env` wins.
    pub drop_env: Vec<String>,
    /// Whether the server gets one call at a time.
    pub serial: bool,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

/// What the session would pass on to a server that it started itself.
#[derive(Clone)]
pub struct Surroundings {
    /// The session's whole environment.
    pub env: Environment,
    /// The canonical working directory.
    pub cwd: PathBuf,
    /// The user's home.
    pub home: PathBuf,
}

impl Surroundings {
    /// Those of this process. A user without a home gets the root directory.
    pub fn current() -> Result<Self, PlanError> {
        Ok(Self {
            env: std::env::vars_os().collect(),
            cwd: real_path(".".as_ref()).map_err(PlanError::WorkingDirectory)?,
            home: std::env::home_dir().unwrap_or_else(|| "/".into()),
        })
    }
}

/// How to start a server.
#[derive(Clone, PartialEq, Eq)]
pub struct Plan {
    /// The name in `status` and `logs`.
    pub name: String,
    /// How widely it is shared.
    pub scope: Scope,
    /// Whether the user chose the scope.
    pub explicit_scope: bool,
    /// Whether the server is known to hold no conversation state.
    pub known_shareable: bool,
    /// Whether it gets one call at a time.
    pub serial: bool,
    /// The executable's absolute path. The file itself may be a symlink.
    pub program: PathBuf,
    /// The arguments, without the program.
    pub args: Vec<OsString>,
    /// The canonical working directory.
    pub cwd: PathBuf,
    /// The server's whole environment.
    pub env: Environment,
    /// The file mode creation mask, on a system that has one.
    pub umask: Option<u32>,
    /// Each label (`executable`, `script`, `.env`, `folder`) at most once, with its files' version.
    pub stamps: Vec<(String, String)>,
}

/// Leaves out the arguments and the environment, which may hold secrets.
impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("name", &self.name)
            .field("scope", &self.scope)
            .field("program", &self.program)
            .field("cwd", &self.cwd)
            .finish_non_exhaustive()
    }
}

/// Why a request cannot be turned into a plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The command is empty.
    #[error("no command given; put the server's command after `--`")]
    NoCommand,
    /// There is no such program.
    #[error("cannot find the program `{program}`; {remedy}")]
    NotFound {
        /// The program, cut short of anything that may be a secret.
        program: String,
        /// What to do about it.
        remedy: &'static str,
    },
    /// The program exists and may not be executed.
    #[error("{0:?} is not an executable file; {remedy}", remedy = System::HERE.how_to_start_a_file())]
    NotExecutable(PathBuf),
    /// `--name` is unusable.
    #[error(
        "--name must have 1 to {} characters, and no control characters",
        naming::MAX_NAME_CHARS
    )]
    BadName,
    /// `--keep-env` or `--drop-env` was given something other than a name.
    #[error("{0} takes a variable's name, or a prefix and `*`; set values in the client's config")]
    BadVariable(&'static str),
    /// The working directory is gone.
    #[error("cannot read the working directory ({0}); start the client in a folder that exists")]
    WorkingDirectory(io::Error),
}

/// Decides how to start the server that `request` names.
pub fn plan(request: &Request, surroundings: &Surroundings) -> Result<Plan, PlanError> {
    let (program, args) = request.command.split_first().ok_or(PlanError::NoCommand)?;
    let Surroundings { env, cwd, home } = surroundings;
    let search_path = files::SearchPath::new(env, cwd);
    let program = search_path.find(program, cwd)?;

    let launch = Launch::read(&request.command, cwd, &search_path);
    let known = known::recognise(&launch);
    let name = match &request.name {
        Some(name) => naming::validate(name)?,
        None => naming::default_name(&launch, known.as_ref(), &program),
    };
    // It looks for a file by each variable's value, which only a global server needs.
    let must_stay = LazyCell::new(|| {
        files::cannot_leave_cwd(&launch, cwd)
            || environment::global_values(request, env)
                .iter()
                .any(|value| files::is_local_path(value, &launch, cwd))
    });
    let scope = request.scope.unwrap_or_else(|| match &known {
        Some(known) if known.scope != Scope::Global => known.scope,
        Some(known) if known.is_certain && !*must_stay && !files::depends_on_cwd(&launch, cwd) => {
            Scope::Global
        }
        _ => Scope::Project,
    });

    let mut args = args.to_vec();
    let mut server_cwd = cwd.clone();
    if scope == Scope::Global && !*must_stay {
        files::anchor_paths(&mut args, &launch, cwd);
        // Service accounts often have a home that does not exist.
        server_cwd = real_path(home).unwrap_or_else(|_| "/".into());
    }

    Ok(Plan {
        name,
        scope,
        explicit_scope: request.scope.is_some(),
        known_shareable: known.as_ref().and_then(Known::is_shareable) == Some(true),
        serial: request.serial || known.is_some_and(|known| known.serial),
        env: environment::for_server(request, env, scope, &server_cwd, &search_path)?,
        stamps: files::stamps(&program, &launch, &server_cwd),
        umask: umask(),
        program,
        args,
        cwd: server_cwd,
    })
}

/// What can be told of a command without running it.
pub struct Identity {
    /// Whether the server can be shared, if it is a known one.
    pub shareable: Option<bool>,
    /// The word that names its package, image or module.
    pub package: Option<OsString>,
}

/// Looks at a command that need not be runnable here.
pub fn identify(command: &[OsString], surroundings: &Surroundings) -> Identity {
    let Surroundings { env, cwd, .. } = surroundings;
    let search_path = files::SearchPath::new(env, cwd);
    let launch = Launch::read(command, cwd, &search_path);
    Identity {
        shareable: known::recognise(&launch).and_then(|known| known.is_shareable()),
        package: launch.target_word,
    }
}
