//! How a program is started as a keeper, and finds out that it was.

use std::ffi::{CStr, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Image;
use crate::platform::os::{LOADER_VARIABLES, this_program};
use crate::process::{Recipe, can_keep};

pub(super) const NAME: &CStr = c"mcpool-keeper";
const MARKER: &str = "--run-as-keeper";
pub(super) const REMEDY: &str =
    "call `run_keeper_if_asked()` on the first line of its `main`, or use `Keeper::None`";

pub(crate) fn assist_if_asked() {
    if !asked() {
        // The path may be relative to a directory that the host will leave.
        drop(this_program());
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
    let is_this_program = || file(program).is_some_and(|id| Some(id) == file(&this_program()));
    if !can_keep() && (asked() || is_this_program()) {
        return Err(io::Error::other(format!(
            "this program is named as a keeper but cannot act as one: {REMEDY}"
        )));
    }
    // The host's binary may need these to load. The keeper gets no other variable.
    let libraries =
        std::env::vars_os().filter(|(name, _)| LOADER_VARIABLES.iter().any(|it| name == it));
    let recipe = Recipe {
        program: std::path::absolute(program)?.into(),
        args: vec![MARKER.into()],
        env: libraries.collect(),
        ..Recipe::default()
    };
    let mut image = Image::of(&recipe)?;
    image.argv[0] = NAME.into();
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_cannot_keep_is_not_started_again() {
        for program in [this_program(), std::env::current_exe().unwrap()] {
            let error = image(&program).err().unwrap().to_string();
            assert!(error.contains("run_keeper_if_asked"), "{error}");
        }
    }
}
