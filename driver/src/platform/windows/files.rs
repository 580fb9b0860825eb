//! Files for their owner alone.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::sys;

/// Creates a folder and its missing parents, for this user alone. One that exists is left as it is.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    // Nothing is inherited from above, and all that is made inside inherits the one entry.
    let access = format!("D:P(A;OICI;FA;;;{})", sys::current_user()?);
    let path = std::path::absolute(path)?;
    let missing: Vec<_> = path.ancestors().take_while(|it| !it.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        // Only the canonical form may pass 247 characters, and some virtual drives have none.
        let parent = folder.parent().and_then(|it| it.canonicalize().ok());
        let long = (parent.zip(folder.file_name())).map(|(parent, name)| parent.join(name));
        match sys::create_folder(long.as_deref().unwrap_or(folder), &access) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => {}
            result => result?,
        }
    }
    Ok(())
}

/// Opens or creates a file in a private folder, so that it can be locked.
#[cfg(feature = "remote")]
pub(crate) fn open_private_file(path: &Path) -> io::Result<std::fs::File> {
    // A file that is open only for appending cannot be locked.
    (std::fs::File::options()
        .create(true)
        .read(true)
        .append(true))
    .open(path)
}

/// Does nothing: a folder cannot be flushed, and NTFS logs a rename by itself.
#[cfg(feature = "remote")]
pub(crate) fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}
