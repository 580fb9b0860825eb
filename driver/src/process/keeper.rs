//! Choosing a keeper, and becoming one.

use std::ffi::{CStr, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Recipe;
use crate::sys::Image;

pub(super) const NAME: &CStr = c"mcpool-keeper";
const MARKER: &str = "--run-as-keeper";
/// Reaches the running binary even when its file has been replaced or removed.
pub const THIS_PROGRAM: &str = "/proc/self/exe";
pub(super) const REMEDY: &str =
    "call `run_keeper_if_asked()` on the first line of its `main`, or use `Keeper::None`";

static CAN_KEEP: AtomicBool = AtomicBool::new(false);

/// The program that stands between a host and each server, and ends the server's whole tree even
/// when the host is killed. It takes no part in the server's messages.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Keeper {
    /// No keeper. A `/bin/sh` in the server's process group kills that group if the host dies.
    #[default]
    None,
    /// The path of a program that calls [`run_keeper_if_asked`].
    Program(PathBuf),
}

impl Keeper {
    /// The running program, which must call [`run_keeper_if_asked`]. Survives an upgrade on disk.
    pub fn this_program() -> Self {
        Self::Program(THIS_PROGRAM.into())
    }
}

/// Returns at once, unless this process was started as a keeper: then it never returns.
///
/// Call it on the first line of `main`, before any thread or runtime starts.
pub fn run_keeper_if_asked() {
    if !asked() {
        CAN_KEEP.store(true, Ordering::Relaxed);
        return;
    }
    let result = super::keeping::run();
    if let Err(error) = &result {
        let _ = writeln!(
            io::stderr(),
            "mcpool-keeper: {error}; only a pool can start a keeper"
        );
    }
    std::process::exit(result.is_err().into());
}

fn asked() -> bool {
    std::env::args_os().eq([OsStr::from_bytes(NAME.to_bytes()), OsStr::new(MARKER)])
}

/// How to start `program` as a keeper. Refuses when that would run a host's own `main` again.
pub(super) fn image(program: &Path) -> io::Result<Image> {
    let file = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_this_program =
        || file(program).is_some_and(|id| Some(id) == file(Path::new(THIS_PROGRAM)));
    if !CAN_KEEP.load(Ordering::Relaxed) && (asked() || is_this_program()) {
        return Err(io::Error::other(format!(
            "this program is named as a keeper but cannot act as one: {REMEDY}"
        )));
    }
    // The host's binary may need this to load. The keeper gets no other variable.
    let libraries = std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH");
    let recipe = Recipe {
        program: std::path::absolute(program)?.into(),
        args: vec![MARKER.into()],
        env: libraries.collect(),
        ..Recipe::default()
    };
    let mut image = recipe.image()?;
    image.argv[0] = NAME.into();
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_cannot_keep_is_not_started_again() {
        for program in [THIS_PROGRAM.into(), std::env::current_exe().unwrap()] {
            let error = image(&program).err().unwrap().to_string();
            assert!(error.contains("run_keeper_if_asked"), "{error}");
        }
    }
}
