//! What each system's `files` finds out.

use std::path::PathBuf;

/// How another user could change what a folder holds.
#[derive(Debug)]
pub enum Exposure {
    /// This path belongs to the user so described.
    Foreign(PathBuf, String),
    /// Others may write to this path.
    Writable(PathBuf),
}

/// What tells one file, or one version of it, from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileFacts {
    /// Its volume, and its number there.
    pub id: (u64, u64),
    /// Its size in bytes.
    pub len: u64,
    /// Whether it is open, and has no name any more.
    pub is_deleted: bool,
    /// A time that moves on with each write, in no particular unit.
    pub changed: (i64, i64),
}
