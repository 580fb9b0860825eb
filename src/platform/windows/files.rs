//! Files: their access lists and identities.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::{Component, Path, PathBuf};

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_FLAG_BACKUP_SEMANTICS, FILE_WRITE_DATA,
    READ_CONTROL, WRITE_DAC, WRITE_OWNER,
};

use super::rights::own_token;
use super::sys::security::{Access, Descriptor};
use crate::platform::{Exposure, FileFacts};

/// The system and the administrators, who like root can take anything, and two names for the owner.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];

/// The rights by which what a folder holds can be changed.
const CHANGING: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;

/// `path` made absolute, with its links resolved if the result is a path that any program can use.
///
/// Many cannot use one that begins with `\\?\`, and `cmd` cannot run in the share behind a mapped
/// drive. Such a path stays as it was given.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    match dunce::canonicalize(path) {
        Ok(real) if !is_verbatim(&real) => Ok(real),
        // The drivers of some RAM disks and virtual drives cannot name a file that they have.
        Err(error) if !path.exists() => Err(error),
        _ => std::path::absolute(path),
    }
}

fn is_verbatim(path: &Path) -> bool {
    matches!(path.components().next(), Some(Component::Prefix(prefix)) if prefix.kind().is_verbatim())
}

/// Makes a file that must not exist yet, for the owner alone.
pub fn create_private(path: &Path) -> io::Result<File> {
    let user = own_token()?.user;
    // `P` keeps it from inheriting anything from its folder.
    Descriptor::parse(&format!("O:{user}D:P(A;;FA;;;{user})"))?.create_file(path)
}

/// Opens a file to append to. If it is new, it is for the owner alone.
pub fn append_private(path: &Path) -> io::Result<File> {
    match create_private(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::options().append(true).open(path),
    }
}

/// Opens a file or a folder only to ask about it, which no other opener can forbid.
fn inspect(path: &Path, access: u32) -> io::Result<File> {
    let mut options = File::options();
    options
        .access_mode(access)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}

fn access_of(path: &Path) -> io::Result<Access> {
    Access::of(inspect(path, READ_CONTROL)?.as_handle())
}

fn is_trusted(sid: &str, user: &str) -> bool {
    sid == user || TRUSTED.contains(&sid)
}

fn gives_others(access: &Access, rights: u32) -> io::Result<bool> {
    let user = own_token()?.user;
    let counts = |(sid, mask): &(String, u32)| mask & rights != 0 && !is_trusted(sid, &user);
    Ok(access
        .grants()?
        .is_none_or(|grants| grants.iter().any(counts)))
}

/// Whether other users have no access to a file.
pub fn is_private(path: &Path) -> io::Result<bool> {
    Ok(!gives_others(&access_of(path)?, u32::MAX)?)
}

/// Looks for another user who could write to `folder`.
///
/// The folders above it are not asked: by default anyone may add to the root of a drive, and
/// another folder in this one's place would have another owner.
pub fn exposure(folder: &Path) -> io::Result<Option<Exposure>> {
    let access = access_of(folder)?;
    let user = own_token()?.user;
    Ok(match access.owner()? {
        Some(owner) if !is_trusted(&owner, &user) => Some(Exposure::Foreign(folder.into(), owner)),
        _ => gives_others(&access, CHANGING)?.then(|| Exposure::Writable(folder.into())),
    })
}

/// Gives `file`, which is from [`create_private`], the access list of the file at `model`.
pub fn copy_access(model: &Path, file: &File) -> io::Result<()> {
    access_of(model)?.give_to(file)
}

/// Puts `from` in the place of `to` in one step. It fails while a program holds `to` open and
/// forbids that.
pub fn replace(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Waits until what was written to `file` is stored.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Always: here a file's extension decides that.
pub fn may_execute(_: &Path) -> bool {
    true
}

/// Whether this process may write to a file.
pub fn may_write(path: &Path) -> bool {
    // A file that is in use may be free again in a moment.
    !inspect(path, FILE_WRITE_DATA)
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// The facts of an open file.
pub fn facts(file: &File) -> io::Result<FileFacts> {
    let file = winapi_util::file::information(file)?;
    Ok(FileFacts {
        id: (file.volume_serial_number(), file.file_index()),
        len: file.file_size(),
        is_deleted: file.number_of_links() == 0,
        changed: (file.last_write_time().unwrap_or(0).cast_signed(), 0),
    })
}

/// The facts of the file or folder that `path` leads to.
pub fn facts_at(path: &Path) -> io::Result<FileFacts> {
    facts(&inspect(path, 0)?)
}

/// Windows has no file mode creation mask.
pub fn umask() -> Option<u32> {
    None
}

#[cfg(test)]
mod tests {
    use tokio::net::windows::named_pipe::ServerOptions;

    use super::*;

    #[test]
    fn a_file_that_everyone_may_read_is_not_private_and_not_exposed() {
        let scratch = tempfile::tempdir().unwrap();
        let (file, user) = (scratch.path().join("file"), own_token().unwrap().user);
        let access = Descriptor::parse(&format!("O:{user}D:P(A;;FA;;;{user})(A;;FR;;;WD)"));
        access.unwrap().create_file(&file).unwrap();
        assert!(!is_private(&file).unwrap() && exposure(&file).unwrap().is_none());

        let copy = scratch.path().join("copy");
        copy_access(&file, &create_private(&copy).unwrap()).unwrap();
        assert!(!is_private(&copy).unwrap());
    }

    #[test]
    fn a_folder_that_everyone_may_change_is_exposed() {
        let scratch = tempfile::tempdir().unwrap();
        // Wine keeps a file's list as a Unix mode, which its umask narrows unless it is set later.
        let name = format!(r"\\.\pipe\mcpool-test-{}", std::process::id());
        let open = Descriptor::parse("D:P(A;OICI;FA;;;WD)").unwrap();
        let model =
            super::super::socket::in_reactor(|| open.create_pipe(&ServerOptions::new(), &name));
        let folder = inspect(scratch.path(), READ_CONTROL | WRITE_DAC).unwrap();
        Access::of(model.unwrap().as_handle())
            .unwrap()
            .give_to(&folder)
            .unwrap();
        assert!(matches!(
            exposure(scratch.path()).unwrap(),
            Some(Exposure::Writable(_))
        ));
    }

    #[test]
    fn a_private_folder_may_be_deep_and_passes_its_list_on() {
        let scratch = tempfile::tempdir().unwrap();
        let name = "long".repeat(35);
        let folder = scratch.path().join(&name).join(&name);
        mcpool_driver::create_private_folder(&folder).unwrap();
        create_private(&folder.join("own")).unwrap();
        assert!(is_private(&folder).unwrap() && is_private(&folder.join("own")).unwrap());
        // Wine gives a new file a Unix mode, and no inherited entry.
        if std::env::var_os("WINECONFIGDIR").is_none() {
            fs::write(folder.join("heir"), "").unwrap();
            let grants = access_of(&folder.join("heir")).unwrap().grants().unwrap();
            let allowed: Vec<_> = grants.unwrap().into_iter().map(|(sid, _)| sid).collect();
            assert_eq!(allowed, [own_token().unwrap().user]);
        }
    }

    #[test]
    fn a_real_path_has_no_verbatim_prefix() {
        let scratch = tempfile::tempdir().unwrap();
        let verbatim = scratch.path().canonicalize().unwrap();
        assert!(is_verbatim(&verbatim) && !is_verbatim(&real_path(&verbatim).unwrap()));
    }
}
