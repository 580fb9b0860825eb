//! What Linux and macOS share: process groups, the keeper, the lifeline and the sweep.

mod files;
mod handle;
mod host;
mod image;
mod keeper;
mod keeping;
mod kept;
mod names;
mod pipes;
mod sweep;
mod tree;
mod watched;
mod wire;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use mcpool_core::Exit;

pub use files::*;
pub(crate) use host::detach;
pub use host::raise_descriptor_limit;
pub(super) use image::{Failure, Image, Placement, Step, settle_in};
pub(crate) use keeper::assist_if_asked;
pub(crate) use names::*;
pub(crate) use pipes::{pipe, streams};
pub(crate) use tree::Tree;

pub(crate) use super::os::{process_ids, read_memory, read_process};
pub use super::os::{release_unused_memory, this_program};

/// An open pipe or file: a descriptor on Unix, and a handle on Windows.
pub type Descriptor = std::os::fd::OwnedFd;

pub(crate) fn exit_of(status: ExitStatus) -> Option<Exit> {
    (status.code().map(Exit::Code)).or(status.signal().map(Exit::Signal))
}
