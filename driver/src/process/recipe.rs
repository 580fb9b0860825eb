//! How to start a program, and what to say when it does not start.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Descriptor;
use crate::platform;

/// How to start a program. `Debug` shows no argument and no variable's value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Recipe {
    /// A path, or a name with no slash to look up on the `PATH` in [`env`](Self::env).
    ///
    /// Windows also tries the endings in `PATHEXT`, so that `npx` finds `npx.cmd`.
    pub program: OsString,
    /// The arguments after the program's name. They reach it as text, even through a batch file.
    pub args: Vec<OsString>,
    /// The working directory, or `None` for the host's. Relative programs start from here.
    pub cwd: Option<PathBuf>,
    /// The whole environment: nothing is inherited. Of two equal names, the later wins.
    ///
    /// Windows ignores the case of names, and adds the host's `SystemRoot`, `SystemDrive`, `windir`,
    /// `ComSpec`, `PATHEXT`, `TEMP` and `TMP` where they are missing, as programs fail without them.
    pub env: Vec<(OsString, OsString)>,
    /// The file mode mask, or `None` for the host's. Windows has none.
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
        let spellings = platform::spellings(self);
        let files_in = |folder: PathBuf| {
            let paths = spellings.iter().map(move |name| folder.join(name));
            paths.filter(|path| path.is_file())
        };
        if (program.as_encoded_bytes().iter()).any(|byte| std::path::is_separator((*byte).into())) {
            let file = files_in(cwd.into()).next();
            return std::path::absolute(file.unwrap_or_else(|| cwd.join(program)));
        }
        let files: Vec<_> = platform::search_path(self.variable("PATH"))
            .into_iter()
            .flat_map(|folder| files_in(cwd.join(folder)))
            .collect();
        // A file that is not executable is better than none: its error says what to fix.
        let executable = files.iter().find(|file| platform::is_executable(file));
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

    /// The value that [`env`](Self::env) gives to `name`.
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        let mut env = self.env.iter();
        let (_, value) = env.rfind(|(key, _)| platform::is_same_variable(key, name))?;
        Some(value)
    }

    /// Refuses what no system can pass on.
    pub(super) fn check(&self) -> io::Result<()> {
        let invalid = |message: String| Err(io::Error::new(ErrorKind::InvalidInput, message));
        let refuse_nul = |text: &OsStr, what: fmt::Arguments<'_>| {
            if text.as_encoded_bytes().contains(&0) {
                return invalid(format!("{what} contains a NUL byte: remove it"));
            }
            Ok(())
        };
        refuse_nul(&self.program, format_args!("the program's name"))?;
        for (number, argument) in (1..).zip(&self.args) {
            refuse_nul(argument, format_args!("argument {number}"))?;
        }
        for (name, value) in &self.env {
            if !platform::is_variable_name(name) {
                // Not shown, because what follows the `=` is probably a secret.
                return invalid(
                    "a variable's name is empty or contains `=`: give name and value apart".into(),
                );
            }
            refuse_nul(name, format_args!("variable {name:?}"))?;
            refuse_nul(value, format_args!("variable {name:?}"))?;
        }
        let cwd = self.cwd.as_deref().unwrap_or(Path::new(""));
        refuse_nul(cwd.as_os_str(), format_args!("path {cwd:?}"))
    }
}

/// Starts a program that is to outlive this process, and returns once it is executing.
///
/// `stdio` is its standard input, output and error, with `None` for the null device. It inherits
/// nothing else that is open. With no `cwd` in the recipe it runs in `/`, or in Windows's folder.
///
/// On Unix it is outside this process's tree and session. On Windows it has no console, and cannot
/// be a batch file. It leaves this process's job if the job allows that, and its tree if this
/// program has called [`run_keeper_if_asked`](super::run_keeper_if_asked).
pub fn detach(recipe: &Recipe, stdio: [Option<Descriptor>; 3]) -> io::Result<()> {
    recipe.check()?;
    platform::detach(recipe, stdio)
}

/// What keeps a program from starting, on any system: the cause, then the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Obstacle<'a> {
    #[error("working directory {0:?} does not exist: create it, or choose another")]
    NoDirectory(&'a Path),
    #[error("cannot enter working directory {0:?} ({1}): choose another")]
    ClosedDirectory(&'a Path, &'a io::Error),
    #[error("program {0:?} was not found: install it, or correct the path")]
    NoProgram(&'a Path),
    #[error("program {0:?} is a directory: name the file to run")]
    IsDirectory(&'a Path),
    #[error("the arguments and environment of {0:?} are too large: pass the data in a file")]
    TooLarge(&'a Path),
}
