//! A recipe in std's terms, and what to say when it does not start.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use windows_sys::Win32::Foundation::{
    ERROR_BAD_EXE_FORMAT, ERROR_ELEVATION_REQUIRED, ERROR_EXE_MACHINE_TYPE_MISMATCH,
    ERROR_FILENAME_EXCED_RANGE,
};

use super::names::is_batch_file;
use crate::process::{Obstacle, Recipe};

/// Without these, sockets, batch files or temporary files fail in most programs.
const BASE_VARIABLES: [&str; 7] = [
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "TEMP",
    "TMP",
];

/// std runs a batch file through `cmd.exe`, and escapes the arguments so that they stay text. It
/// also keeps variables by name whatever their case, in the order that Windows needs.
pub(super) fn command(recipe: &Recipe) -> io::Result<Command> {
    let fail = |kind, obstacle: Obstacle<'_>| Err(io::Error::new(kind, obstacle.to_string()));
    if let Some(cwd) = &recipe.cwd {
        let not_a_directory = ErrorKind::NotADirectory.into();
        match cwd.metadata() {
            Ok(file) if file.is_dir() => {}
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return fail(error.kind(), Obstacle::NoDirectory(cwd));
            }
            other => {
                let error = other.err().unwrap_or(not_a_directory);
                return fail(error.kind(), Obstacle::ClosedDirectory(cwd, &error));
            }
        }
    }
    let path = recipe.find_program()?;
    if path.is_dir() {
        return fail(ErrorKind::IsADirectory, Obstacle::IsDirectory(&path));
    }
    // `cmd.exe` would start even so.
    if !path.exists() && is_batch_file(&path) {
        return fail(ErrorKind::NotFound, Obstacle::NoProgram(&path));
    }
    if is_batch_file(&path) {
        check_batch_file(&path, recipe)?;
    }
    let base = BASE_VARIABLES
        .into_iter()
        .filter(|name| recipe.variable(name).is_none());
    let mut command = Command::new(path);
    command
        .args(&recipe.args)
        .env_clear()
        .envs(base.filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(recipe.env.iter().map(|(name, value)| (name, value)));
    if let Some(cwd) = &recipe.cwd {
        command.current_dir(cwd);
    }
    Ok(command)
}

/// Refuses what `cmd.exe` would not leave as it is.
fn check_batch_file(path: &Path, recipe: &Recipe) -> io::Result<()> {
    let refuse = |what: &str| {
        let why = format!(
            "{what}, which cannot be passed for the batch file {path:?}: \
             change that, or name the program that the file starts"
        );
        Err(io::Error::new(ErrorKind::InvalidInput, why))
    };
    // std escapes `%` in the arguments only.
    if path.as_os_str().as_encoded_bytes().contains(&b'%') {
        return refuse("the program's path contains `%`");
    }
    for (number, argument) in (1..).zip(&recipe.args) {
        if (argument.as_encoded_bytes().iter()).any(|byte| b"\r\n".contains(byte)) {
            return refuse(&format!("argument {number} contains a line break"));
        }
    }
    Ok(())
}

/// Words the failure to start the program at `path`: the cause, then the remedy.
pub(super) fn explain(path: &Path, cause: io::Error) -> io::Error {
    let message = match cause.raw_os_error().map(i32::cast_unsigned) {
        _ if cause.kind() == ErrorKind::NotFound && !path.exists() => {
            Obstacle::NoProgram(path).to_string()
        }
        Some(ERROR_BAD_EXE_FORMAT | ERROR_EXE_MACHINE_TYPE_MISMATCH) => {
            format!("{path:?} is not a program for this system: name its interpreter first")
        }
        Some(ERROR_FILENAME_EXCED_RANGE) => Obstacle::TooLarge(path).to_string(),
        Some(ERROR_ELEVATION_REQUIRED) => {
            format!("program {path:?} asks to run as an administrator: use one that does not")
        }
        _ => format!("cannot start {path:?} ({cause})"),
    };
    io::Error::new(cause.kind(), message)
}
