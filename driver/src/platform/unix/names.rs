//! How programs, files and variables are named.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::process::Recipe;

/// Searched when a recipe has no `PATH`, as the C library would.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

pub(in crate::platform) fn decode(bytes: &[u8]) -> OsString {
    OsString::from_vec(bytes.into())
}

pub(crate) fn is_same_variable(name: &OsStr, other: &str) -> bool {
    name == other
}

pub(crate) fn is_variable_name(name: &OsStr) -> bool {
    !name.is_empty() && !name.as_bytes().contains(&b'=')
}

/// The file names that the recipe's program may have.
pub(crate) fn spellings(recipe: &Recipe) -> Vec<OsString> {
    vec![recipe.program.clone()]
}

/// The folders in a recipe's `PATH`.
pub(crate) fn search_path(path: Option<&OsStr>) -> Vec<PathBuf> {
    std::env::split_paths(path.unwrap_or(DEFAULT_PATH.as_ref())).collect()
}

/// The URI of an absolute path.
pub(crate) fn file_uri(path: &Path, escape: fn(&[u8]) -> String) -> String {
    format!("file://{}", escape(path.as_os_str().as_bytes()))
}

pub(crate) fn is_executable(file: &Path) -> bool {
    access(file, Access::EXEC_OK).is_ok()
}
