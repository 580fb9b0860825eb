//! The lock that makes one daemon for each home: a file that its holder lets nobody else write to.
//!
//! It ends with its holder's handle, and until then the file cannot be deleted.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_READ;

/// The lock's file in a home.
pub const FILE: &str = "daemon.lock";

/// Takes the lock until the file is dropped, or gives `None` if another daemon has it. So it does
/// in the instant that someone looks for the holder, and the shim then starts another daemon.
pub fn take(home: &Path) -> io::Result<Option<File>> {
    open_barring_writers(File::options().append(true).create(true), home)
}

/// Says whether a daemon holds the lock. It needs no nudge, since its pipe cannot be deleted.
pub fn nudge_holder(home: &Path) -> io::Result<bool> {
    match open_barring_writers(File::options().read(true), home) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        file => Ok(file?.is_none()),
    }
}

fn open_barring_writers(options: &mut OpenOptions, home: &Path) -> io::Result<Option<File>> {
    match options.share_mode(FILE_SHARE_READ).open(home.join(FILE)) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => {
            Ok(None)
        }
        file => file.map(Some),
    }
}

/// The file whose lock is the turn to start a daemon.
pub fn turn_file(home: &Path) -> io::Result<File> {
    let mut options = File::options();
    options
        .read(true)
        .append(true)
        .create(true)
        .open(home.join("start.lock"))
}
