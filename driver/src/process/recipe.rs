//! How to start a program, and what to say when it does not start.

use std::ffi::{CString, OsStr, OsString};
use std::fmt;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::sys::{Failure, Image, Step};

/// Searched when a recipe has no `PATH`, as the C library would.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// How to start a program. `Debug` shows no argument and no variable's value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Recipe {
    /// A path, or a name with no slash to look up on the `PATH` in [`env`](Self::env).
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// The working directory, or `None` for the host's. Relative programs start from here.
    pub cwd: Option<PathBuf>,
    /// The whole environment: nothing is inherited. Of two equal names, the later wins.
    pub env: Vec<(OsString, OsString)>,
    /// The file mode mask, or `None` for the host's.
    pub umask: Option<u32>,
}

impl fmt::Debug for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Recipe")
            .field("program", &self.program)
            .field("cwd", &self.cwd)
            .finish_non_exhaustive()
    }
}

impl Recipe {
    /// The absolute path that starting this recipe executes. Symbolic links are not resolved.
    pub fn find_program(&self) -> io::Result<PathBuf> {
        let program = &self.program;
        let cwd = self.cwd.as_deref().unwrap_or(Path::new(""));
        if program.as_bytes().contains(&b'/') {
            return std::path::absolute(cwd.join(program));
        }
        let path = self.env.iter().rfind(|(name, _)| name == "PATH");
        let path = path.map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value);
        let files: Vec<_> = std::env::split_paths(path)
            .map(|directory| cwd.join(directory).join(program))
            .filter(|candidate| candidate.is_file())
            .collect();
        // A file that is not executable is better than none: its error says what to fix.
        let executable = files
            .iter()
            .find(|file| access(*file, Access::EXEC_OK).is_ok());
        match executable.or(files.first()) {
            Some(file) => std::path::absolute(file),
            None => Err(io::Error::new(
                ErrorKind::NotFound,
                format!(
                    "program {program:?} was not found on its PATH: install it, or give its full path"
                ),
            )),
        }
    }

    pub(super) fn image(&self) -> io::Result<Image> {
        let invalid = |message: String| io::Error::new(ErrorKind::InvalidInput, message);
        let c_string = |bytes: &[u8], what: fmt::Arguments<'_>| {
            CString::new(bytes)
                .map_err(|_| invalid(format!("{what} contains a NUL byte: remove it")))
        };
        let mut argv = vec![c_string(
            self.program.as_bytes(),
            format_args!("the program's name"),
        )?];
        for (number, argument) in (1..).zip(&self.args) {
            argv.push(c_string(
                argument.as_bytes(),
                format_args!("argument {number}"),
            )?);
        }
        let mut envp = Vec::new();
        let mut names = std::collections::HashSet::new();
        for (name, value) in self.env.iter().rev().filter(|(name, _)| names.insert(name)) {
            if name.is_empty() || name.as_bytes().contains(&b'=') {
                // Not shown, because what follows the `=` is probably a secret.
                return Err(invalid(
                    "a variable's name is empty or contains `=`: give name and value apart".into(),
                ));
            }
            let pair = [name.as_bytes(), b"=", value.as_bytes()].concat();
            envp.push(c_string(&pair, format_args!("variable {name:?}"))?);
        }
        envp.reverse();
        let path =
            |path: &Path| c_string(path.as_os_str().as_bytes(), format_args!("path {path:?}"));
        Ok(Image {
            cwd: self.cwd.as_deref().map(path).transpose()?,
            path: path(&self.find_program()?)?,
            argv,
            envp,
            umask: self.umask,
        })
    }
}

/// Words the failure to launch `image`: the cause, then the remedy.
pub(super) fn explain(image: &Image, failure: Failure) -> io::Error {
    let path = Path::new(OsStr::from_bytes(image.path.as_bytes()));
    let cause = io::Error::from_raw_os_error(failure.errno);
    let message = match (failure.step, Errno::from_raw_os_error(failure.errno)) {
        (Step::EnterDirectory, errno) => {
            let cwd = OsStr::from_bytes(image.cwd.as_deref().unwrap_or_default().to_bytes());
            match errno {
                Errno::NOENT => format!(
                    "working directory {cwd:?} does not exist: create it, or choose another"
                ),
                _ => format!("cannot enter working directory {cwd:?} ({cause}): choose another"),
            }
        }
        (Step::Execute, Errno::NOENT) if path.exists() => {
            format!(
                "the interpreter or loader of {path:?} was not found: check its `#!` line and line endings"
            )
        }
        (Step::Execute, Errno::NOENT | Errno::NOTDIR) => {
            format!("program {path:?} was not found: install it, or correct the path")
        }
        (Step::Execute, Errno::ACCESS) if path.is_dir() => {
            format!("program {path:?} is a directory: name the file to run")
        }
        (Step::Execute, Errno::ACCESS) => {
            format!(
                "program {path:?} is not executable: run `chmod +x` on it, or name its interpreter first"
            )
        }
        (Step::Execute, Errno::TOOBIG) => {
            format!(
                "the arguments and environment of {path:?} are too large: pass the data in a file"
            )
        }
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
        Some(Errno::NOSYS) => ": Linux 5.9 or later is needed",
        Some(_) => "",
    };
    io::Error::new(
        cause.kind(),
        format!("cannot start {program:?} ({cause}){remedy}"),
    )
}
