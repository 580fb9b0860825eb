//! Files for their owner alone.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Creates a folder and its missing parents, for this user alone. One that exists is left as it is.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens or creates a file in a private folder, so that it can be locked.
#[cfg(feature = "remote")]
pub(crate) fn open_private_file(path: &Path) -> io::Result<std::fs::File> {
    use std::os::unix::fs::OpenOptionsExt;
    (std::fs::File::options()
        .create(true)
        .append(true)
        .mode(0o600))
    .open(path)
}

/// Makes a rename in this folder outlast a power cut.
#[cfg(feature = "remote")]
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    std::fs::File::open(path)?.sync_all()
}
