//! Files: their modes, owners and identities.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, access};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use crate::platform::{Exposure, FileFacts};

/// `path` made absolute, with its symlinks resolved.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// Makes a file that must not exist yet, for the owner alone.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600).open(path)
}

/// Opens a file to append to. If it is new, it is for the owner alone.
pub fn append_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600).open(path)
}

/// Whether other users have no access to a file.
pub fn is_private(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.mode() & 0o077 == 0)
}

/// Looks for another user who could write to `folder`, or put another in its place.
pub fn exposure(folder: &Path) -> io::Result<Option<Exposure>> {
    let real = folder.canonicalize()?;
    // The path as given counts too: whoever controls a symlink in it controls the folder.
    let given = folder.ancestors().filter(|_| folder != real);
    for path in real.ancestors().chain(given) {
        if let Some(found) = exposure_of(path, &path.symlink_metadata()?, path == real) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn exposure_of(path: &Path, metadata: &Metadata, is_last: bool) -> Option<Exposure> {
    let (me, owner) = (geteuid().as_raw(), metadata.uid());
    if owner != me && (is_last || owner != 0) {
        return Some(Exposure::Foreign(path.into(), format!("uid {owner}")));
    }
    // Many systems give each user a group of their own, and a umask that lets it write.
    let own_group = metadata.gid() == getegid().as_raw() && metadata.gid() == me;
    let writable = metadata.mode() & if own_group { 0o002 } else { 0o022 } != 0;
    // In a sticky folder such as /tmp, others can add files but cannot replace ours.
    let sticky = metadata.mode() & 0o1000 != 0 && !is_last;
    (writable && !sticky && !metadata.is_symlink()).then(|| Exposure::Writable(path.into()))
}

/// Gives `file` the owner and the mode of the file at `model`.
pub fn copy_access(model: &Path, file: &File) -> io::Result<()> {
    let (theirs, ours) = (model.metadata()?, file.metadata()?);
    if (theirs.uid(), theirs.gid()) != (ours.uid(), ours.gid()) {
        fchown(file, Some(theirs.uid()), Some(theirs.gid()))?;
    }
    file.set_permissions(theirs.permissions())
}

/// Puts `from` in the place of `to` in one step, which lasts through a power cut.
pub fn replace(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)?;
    sync(&File::open(to.parent().unwrap_or(to))?)
}

/// Waits until what was written to `file` is stored.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // There std asks for `F_FULLFSYNC`, which most network shares lack.
        Err(error)
            if cfg!(target_os = "macos") && Errno::from_io_error(&error) == Some(Errno::NOTSUP) =>
        {
            Ok(rustix::fs::fsync(file)?)
        }
        result => result,
    }
}

/// Whether this process may execute a file.
pub fn may_execute(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok()
}

/// Whether this process may write to a file.
pub fn may_write(path: &Path) -> bool {
    access(path, Access::WRITE_OK).is_ok()
}

/// The facts of an open file.
pub fn facts(file: &File) -> io::Result<FileFacts> {
    file.metadata().map(facts_in)
}

/// The facts of the file or folder that `path` leads to.
pub fn facts_at(path: &Path) -> io::Result<FileFacts> {
    path.metadata().map(facts_in)
}

fn facts_in(file: Metadata) -> FileFacts {
    FileFacts {
        id: (file.dev(), file.ino()),
        len: file.len(),
        is_deleted: file.nlink() == 0,
        changed: (file.ctime(), file.ctime_nsec()),
    }
}

/// The file mode creation mask. It can be read only by setting it, so it is briefly a strict one.
pub fn umask() -> Option<u32> {
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    // `mode_t` has 16 bits on macOS.
    #[allow(clippy::useless_conversion)]
    Some(mask.bits().into())
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_that_others_control_is_exposed() {
        let scratch = tempfile::tempdir().unwrap();
        let parent = scratch.path().join("parent");
        let folder = parent.join("home");
        mcpool_driver::create_private_folder(&folder).unwrap();
        let after_chmod = |path: &Path, mode| {
            set_permissions(path, Permissions::from_mode(mode)).unwrap();
            exposure(&folder).unwrap()
        };
        assert!(matches!(
            after_chmod(&parent, 0o777),
            Some(Exposure::Writable(_))
        ));
        assert!(after_chmod(&parent, 0o1777).is_none());
        assert!(matches!(
            after_chmod(&folder, 0o1777),
            Some(Exposure::Writable(_))
        ));
        if geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(4242), None).unwrap();
            let found = exposure(&folder).unwrap();
            assert!(matches!(found, Some(Exposure::Foreign(_, owner)) if owner == "uid 4242"));
        }
    }
}
