//! A recipe in the kernel's terms, and what to say when it does not start.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit};
use serde::{Deserialize, Serialize};

use crate::process::{Obstacle, Recipe};

/// What to execute, in the kernel's terms.
#[derive(Serialize, Deserialize)]
pub(crate) struct Image {
    /// Contains a slash.
    pub path: CString,
    pub argv: Vec<CString>,
    pub envp: Vec<CString>,
    pub cwd: Option<CString>,
    pub umask: Option<u32>,
}

/// Where a new process stands among the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    /// Leads a new process group.
    NewGroup,
    /// Joins a group of the caller's session.
    InGroup(Pid),
    /// Leads a new session.
    NewSession,
    /// Leads a new group, and on Linux is killed when the calling thread ends.
    Tied,
    /// Is a grandchild in a new session. The child between exits at once.
    Detached,
}

/// The part of a launch that failed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Step {
    Prepare,
    EnterDirectory,
    Execute,
}

/// Why a launch failed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub step: Step,
    pub errno: i32,
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::at(Step::Prepare, errno)
    }
}

impl Failure {
    pub fn at(step: Step, errno: Errno) -> Self {
        Self {
            step,
            errno: errno.raw_os_error(),
        }
    }
}

impl Image {
    pub(super) fn of(recipe: &Recipe) -> io::Result<Self> {
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        let argv = [&recipe.program].into_iter().chain(&recipe.args);
        let mut names = HashSet::new();
        let mut envp = Vec::new();
        for (name, value) in (recipe.env.iter().rev()).filter(|(name, _)| names.insert(name)) {
            envp.push(CString::new(
                [name.as_bytes(), b"=", value.as_bytes()].concat(),
            )?);
        }
        envp.reverse();
        Ok(Self {
            cwd: (recipe.cwd.as_ref().map(|cwd| c_string(cwd.as_os_str()))).transpose()?,
            path: c_string(recipe.find_program()?.as_os_str())?,
            argv: argv.map(|text| c_string(text)).collect::<Result<_, _>>()?,
            envp,
            umask: recipe.umask,
        })
    }
}

impl Placement {
    /// Moves the calling process. It makes system calls only, so a new child may call it.
    pub fn take(self) -> Result<(), Errno> {
        match self {
            Self::NewGroup | Self::Tied => process::setpgid(None, None),
            Self::InGroup(group) => process::setpgid(None, Some(group)),
            Self::NewSession | Self::Detached => process::setsid().map(drop),
        }
    }
}

/// Sets the calling process's limit and mask. It makes system calls only, so a new child may call it.
pub(crate) fn settle_in(descriptor_limit: Option<Rlimit>, umask: Option<u32>) -> Result<(), Errno> {
    if let Some(umask) = umask {
        // The width of a mode differs by system.
        process::umask(Mode::from_bits_truncate(umask as _));
    }
    descriptor_limit.map_or(Ok(()), |limit| process::setrlimit(Resource::Nofile, limit))
}

/// Words the failure to launch `image`: the cause, then the remedy.
pub(super) fn explain(image: &Image, failure: Failure) -> io::Error {
    let path = Path::new(OsStr::from_bytes(image.path.as_bytes()));
    let cause = io::Error::from_raw_os_error(failure.errno);
    let message = match (failure.step, Errno::from_raw_os_error(failure.errno)) {
        (Step::EnterDirectory, errno) => {
            let cwd = OsStr::from_bytes(image.cwd.as_deref().unwrap_or_default().to_bytes());
            match errno {
                Errno::NOENT => Obstacle::NoDirectory(cwd.as_ref()).to_string(),
                _ => Obstacle::ClosedDirectory(cwd.as_ref(), &cause).to_string(),
            }
        }
        (Step::Execute, Errno::NOENT) if path.exists() => {
            format!(
                "the interpreter or loader of {path:?} was not found: check its `#!` line and line endings"
            )
        }
        (Step::Execute, Errno::NOENT | Errno::NOTDIR) => Obstacle::NoProgram(path).to_string(),
        (Step::Execute, Errno::ACCESS) if path.is_dir() => Obstacle::IsDirectory(path).to_string(),
        (Step::Execute, Errno::ACCESS) => {
            format!(
                "program {path:?} is not executable: run `chmod +x` on it, or name its interpreter first"
            )
        }
        (Step::Execute, Errno::TOOBIG) => Obstacle::TooLarge(path).to_string(),
        _ => return explain_system(path.as_os_str(), cause),
    };
    io::Error::new(cause.kind(), message)
}

/// Words a failure that lies with the system and not with `program`.
pub(super) fn explain_system(program: &OsStr, cause: io::Error) -> io::Error {
    let remedy = match Errno::from_io_error(&cause) {
        // Not the system's: already worded.
        None => return cause,
        Some(Errno::MFILE | Errno::NFILE | Errno::TOOMANYREFS) => {
            ": no file descriptors are left; raise `ulimit -n`, or run fewer servers"
        }
        Some(Errno::AGAIN) => ": no processes are left; raise `ulimit -u`, or run fewer servers",
        Some(Errno::NOSYS) if cfg!(target_os = "linux") => ": Linux 5.9 or later is needed",
        Some(_) => "",
    };
    io::Error::new(
        cause.kind(),
        format!("cannot start {program:?} ({cause}){remedy}"),
    )
}
