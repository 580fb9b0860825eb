//! What a long-lived host needs for itself.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::handle::Handle;
use super::recipe::{Recipe, explain_system};
use crate::sys::Placement;

static LIMIT_BEFORE_RAISE: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's soft limit on descriptors to its hard limit.
///
/// Programs started through this module still get the limit from before: one that uses `select`,
/// or closes every possible descriptor, breaks or crawls under a high one.
pub fn raise_descriptor_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    LIMIT_BEFORE_RAISE.get_or_init(|| limit);
    Ok(setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )?)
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

/// Starts a program outside this process's tree and session, and returns once it is executing.
///
/// `stdio` is its standard input, output and error, with `None` for `/dev/null`. It inherits no
/// other descriptor. With no `cwd` in the recipe it runs in `/`.
pub fn detach(recipe: &Recipe, stdio: [Option<BorrowedFd<'_>>; 3]) -> io::Result<()> {
    let mut image = recipe.image()?;
    image.cwd.get_or_insert_with(|| c"/".into());
    let null = null_device().map_err(|error| explain_system(&recipe.program, error))?;
    let stdio = stdio.map(|descriptor| descriptor.unwrap_or(null.as_fd()));
    // The handle is that of the process between, whose work is done.
    Handle::launch(&image, stdio, Placement::Detached).map(drop)
}
