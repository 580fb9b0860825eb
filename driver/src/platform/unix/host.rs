//! What a long-lived host needs for itself.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::handle::Handle;
use super::image::{Image, Placement, explain_system};
use crate::platform::os;
use crate::process::Recipe;

static LIMIT_BEFORE_RAISE: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's soft limit on descriptors as far as it may. Windows has none.
///
/// Programs started through this module still get the limit from before: one that uses `select`,
/// or closes every possible descriptor, breaks or crawls under a high one.
pub fn raise_descriptor_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    LIMIT_BEFORE_RAISE.get_or_init(|| limit);
    // `None` is no limit.
    let current = limit.maximum.into_iter().chain(os::MAX_DESCRIPTORS).min();
    if limit.current.unwrap_or(u64::MAX) < current.unwrap_or(u64::MAX) {
        setrlimit(Resource::Nofile, Rlimit { current, ..limit })?;
    }
    Ok(())
}

/// The limit to give a child, if it should not inherit ours.
pub(super) fn usual_descriptor_limit() -> Option<Rlimit> {
    let before = LIMIT_BEFORE_RAISE.get()?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    Some(Rlimit {
        current: before.current.min(maximum).or(before.current),
        maximum,
    })
}

pub(super) fn null_device() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

pub(crate) fn detach(recipe: &Recipe, stdio: [Option<OwnedFd>; 3]) -> io::Result<()> {
    let mut image = Image::of(recipe)?;
    image.cwd.get_or_insert_with(|| c"/".into());
    let null = null_device().map_err(|error| explain_system(&recipe.program, error))?;
    let stdio = stdio
        .each_ref()
        .map(|given| given.as_ref().map_or(null.as_fd(), AsFd::as_fd));
    // The handle is that of the process between, whose work is done.
    Handle::launch(&image, stdio, Placement::Detached).map(drop)
}
