//! Writes that leave the old file or the new, whenever the process dies.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcpool_driver::create_private_folder;
use siphasher::sip::SipHasher13;

use crate::home::Home;
use crate::platform::files;

/// How many backups of one file are kept, beside the very first.
const BACKUPS: usize = 9;

/// A file that is written beside its target, and removed unless it takes the target's place.
struct Draft {
    file: File,
    path: PathBuf,
}

impl Draft {
    /// The name is fixed, so one that a killed process left is cleared by the next.
    fn write(target: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".mcpool".as_ref()]);
        let path = target.with_file_name(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let file = files::create_private(&path)?;
        let mut draft = Self { file, path };
        draft.file.write_all(bytes)?;
        files::sync(&draft.file)?;
        Ok(draft)
    }

    fn commit(self, target: &Path) -> io::Result<()> {
        files::replace(&self.path, target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit there is nothing to remove.
        let _ = fs::remove_file(&self.path);
    }
}

/// Writes a file that only its owner can read.
pub(super) fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Draft::write(path, bytes)?.commit(path)
}

/// Whether the file may be replaced. A rename would succeed even on one that is read-only.
pub(super) fn is_writable(path: &Path) -> bool {
    files::may_write(path)
        && (path.metadata()).is_ok_and(|file| file.is_file() && !file.permissions().readonly())
}

/// Replaces the file that `path` leads to, with its mode and owner kept. Does nothing, and
/// returns false, unless it still holds `old`.
pub(super) fn replace(path: &Path, old: &str, new: &str) -> io::Result<bool> {
    let target = files::real_path(path)?;
    let draft = Draft::write(&target, new.as_bytes())?;
    files::copy_access(&target, &draft.file)?;
    // Clients take no lock, so this comes last, after all that is slow.
    let unchanged = fs::read(&target)? == old.as_bytes();
    if unchanged {
        draft.commit(&target)?;
    }
    Ok(unchanged)
}

/// Keeps a copy of the file at `path` in the pool's home, and returns where.
pub(super) fn back_up(home: &Home, path: &Path, text: &str) -> io::Result<PathBuf> {
    let mut hasher = SipHasher13::new();
    hasher.write(path.as_os_str().as_encoded_bytes());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = format!("{}-{:016x}", name.trim_start_matches('.'), hasher.finish());
    let folder = home.path().join("backups").join(folder);
    create_private_folder(&folder)?;

    let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let backup = folder.join(now.replace(':', ""));
    write_private(&backup, text.as_bytes())?;

    let kept = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut kept = kept.collect::<io::Result<Vec<_>>>()?;
    // A killed run's draft must not pass for the first backup.
    kept.sort_by_key(|path| (path.extension() == Some("mcpool".as_ref()), path.clone()));
    let drafts = kept.partition_point(|path| path.extension() != Some("mcpool".as_ref()));
    let (kept, drafts) = kept.split_at(drafts);
    let surplus = kept.iter().skip(1).rev().skip(BACKUPS);
    surplus.chain(drafts).try_for_each(fs::remove_file)?;
    Ok(backup)
}

/// Keeps other installs waiting until the file is dropped.
pub(super) fn lock(home: &Home) -> io::Result<File> {
    let file = File::create(home.path().join("installs.lock"))?;
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_changed_is_left_as_it_is() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("file");
        fs::write(&path, "theirs").unwrap();
        assert!(!replace(&path, "old", "new").unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "theirs");
        assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn the_first_backup_and_the_latest_are_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path());
        let back_up = |turn: usize| back_up(&home, "/a/b".as_ref(), &turn.to_string()).unwrap();
        let backups: Vec<_> = (0..12).map(back_up).collect();
        let left = backups.iter().flat_map(fs::read_to_string);
        assert_eq!(left.collect::<Vec<_>>().join(" "), "0 3 4 5 6 7 8 9 10 11");
    }
}
