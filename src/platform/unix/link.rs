//! A short path to any folder, for systems with no `/proc`.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

/// Calls `action` with a link to `folder`, which lasts no longer than the call.
///
/// The link is in `/tmp`, as `TMPDIR` is itself long on macOS. The new folder around it keeps other
/// users from replacing it.
pub fn with_short_path<T>(
    folder: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let scratch = tempfile::Builder::new()
        .prefix("mcpool-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in("/tmp")?;
    let link = scratch.path().join("home");
    symlink(folder, &link)?;
    action(&link)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_socket_in_a_deep_folder_outlasts_the_link() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("long".repeat(60));
        std::fs::create_dir(&folder).unwrap();
        let bind = |short: &Path| Ok((UnixListener::bind(short.join("s"))?, short.to_owned()));
        let (listener, link) = with_short_path(&folder, bind).unwrap();
        assert!(!link.parent().unwrap().exists() && folder.join("s").exists());
        let _client =
            with_short_path(&folder, |short| UnixStream::connect(short.join("s"))).unwrap();
        listener.accept().unwrap();
    }
}
