//! The config files of MCP clients: where they are, what they say, and how to start what they name.

mod list;
mod locations;
pub mod reader;
pub mod shown;
mod start;
mod wrapper;

pub use list::list;
pub use locations::{discover, same_file};
pub use reader::{Client, Entry, ReadError, Source};
pub use start::{hello, hello_by_name};
pub use wrapper::wrapped;

use crate::home::{Home, HomeError};

/// The pool's own config file, which need not exist.
pub fn own_file() -> Result<Source, HomeError> {
    Ok(Source::at(&Home::locate()?.path().join("servers.json")))
}
