//! Windows: Job Objects, and threads for what cannot be polled.

mod command;
mod detach;
mod files;
mod names;
mod sys;
mod table;
mod threads;
mod tree;

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use mcpool_core::Exit;

pub(crate) use detach::{assist_if_asked, detach};
pub use files::*;
pub(crate) use names::*;
pub(crate) use sys::{pipe, process_ids};
pub(crate) use table::{read_memory, read_process};
pub use threads::on_threads;
pub(crate) use threads::streams;
pub(crate) use tree::Tree;

/// An open pipe or file: a descriptor on Unix, and a handle on Windows.
pub type Descriptor = std::os::windows::io::OwnedHandle;

/// A path that starts the running program again, or after an upgrade its new release.
pub fn this_program() -> PathBuf {
    std::env::current_exe()
        .unwrap_or_else(|_| std::env::args_os().next().unwrap_or_default().into())
}

/// Does nothing here: Windows has no such limit.
pub fn raise_descriptor_limit() -> io::Result<()> {
    Ok(())
}

/// Does nothing here: the heap hands large blocks back by itself.
pub fn release_unused_memory() {}

pub(crate) fn exit_of(status: ExitStatus) -> Option<Exit> {
    status.code().map(Exit::Code)
}
