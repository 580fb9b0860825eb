//! The places that a server is told it may work in.

use std::io;
use std::path::Path;

use mcpool_core::Roots;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// One root. Sessions share a server only when their roots are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// A `file://` URI.
    pub uri: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Root {
    /// The root at `path`. A relative path is taken from the current directory, which can fail.
    pub fn from_path(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let uri = crate::platform::file_uri(&path, |it| percent_encode(it, ESCAPED).to_string());
        Ok(Self { uri, name: None })
    }
}

/// A session's roots cannot change, because its servers were never told that it has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the session was opened without roots. Give it or its pool some, even an empty list")]
pub struct NoRoots;

pub(super) fn known(roots: &[Root]) -> Roots {
    Roots::known(&serde_json::to_string(roots).expect("roots are plain data"))
}
