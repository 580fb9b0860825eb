//! The pool's home: one folder with the daemon's socket, lock, settings and logs.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::io::FdFlags;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use rustix::process::{getegid, geteuid};

const SOCKET: &str = "daemon.sock";

/// The longest path that a socket's address holds on every Unix.
const MAX_SOCKET_PATH: usize = 103;

/// Connections that may wait to be accepted. The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;

/// Where a pool keeps its files. There is one daemon for each.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

/// Why a home cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// Neither the environment nor the user database gives a home.
    #[error("cannot find your home folder; set HOME or MCPOOL_HOME to an absolute path")]
    Unknown,
    /// The folder cannot be made or read.
    #[error("cannot use {0:?} as the pool's home: {1}; set MCPOOL_HOME to a folder of your own")]
    Io(PathBuf, io::Error),
    /// The home, or a folder above it, is someone else's.
    #[error(
        "{0:?} belongs to another user (uid {1}), who could replace the pool's socket; \
         set MCPOOL_HOME to a folder of your own"
    )]
    Foreign(PathBuf, u32),
    /// Others may write to the home, or rename a folder above it.
    #[error(
        "other users can write to {0:?}, and so replace the pool's socket; \
         run `chmod go-w` on it, or set MCPOOL_HOME to a folder of your own"
    )]
    Exposed(PathBuf),
}

impl Home {
    /// `MCPOOL_HOME`, or else `~/.mcpool`. Nothing else counts: some clients strip variables such
    /// as `XDG_RUNTIME_DIR`, and all must find the same daemon.
    pub fn locate() -> Result<Self, HomeError> {
        let chosen = std::env::var_os("MCPOOL_HOME").filter(|path| !path.is_empty());
        Self::resolve(chosen.map(PathBuf::from), std::env::home_dir)
    }

    fn resolve(
        chosen: Option<PathBuf>,
        user_home: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<Self, HomeError> {
        let path = chosen.unwrap_or_else(|| "~/.mcpool".into());
        // No shell expands the `~` in a client's config file.
        let path = match path.strip_prefix("~") {
            Ok(rest) => (user_home().filter(|home| home.is_absolute()))
                .ok_or(HomeError::Unknown)?
                .join(rest),
            Err(_) => std::path::absolute(&path).map_err(|error| HomeError::Io(path, error))?,
        };
        Ok(Self::at(path))
    }

    /// The home at an absolute `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Makes the folder if need be, and checks that no other user controls it.
    pub fn create(&self) -> Result<(), HomeError> {
        let failed = |error| HomeError::Io(self.path.clone(), error);
        create_private_dir(&self.path).map_err(failed)?;
        let real = self.path.canonicalize().map_err(failed)?;
        // The path as given counts too: whoever controls a symlink in it controls the home.
        let given = self.path.ancestors().filter(|_| self.path != real);
        for path in real.ancestors().chain(given) {
            let metadata = path.symlink_metadata().map_err(failed)?;
            check_control(path, &metadata, path == real)?;
        }
        Ok(())
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that the running daemon holds a lock on.
    pub fn lock_file(&self) -> PathBuf {
        self.path.join("daemon.lock")
    }

    /// The daemon's socket. It may be too long for an address: use [`Home::connect`].
    pub fn socket_file(&self) -> PathBuf {
        self.path.join(SOCKET)
    }

    /// The settings.
    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    /// The names of the servers that ask their clients questions.
    pub fn askers_file(&self) -> PathBuf {
        self.path.join("askers.json")
    }

    /// The token that `mcpool serve` has generated.
    pub fn token_file(&self) -> PathBuf {
        self.path.join("token.json")
    }

    /// The folder of the logs.
    pub fn logs_dir(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// Listens on the socket, replacing any that is there: the caller must hold the lock.
    pub fn bind(&self) -> io::Result<UnixListener> {
        match fs::remove_file(self.socket_file()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        self.with_address(|path| Ok(rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?))?;
        // Nobody can connect before `listen`, so the mode is in time whatever the umask.
        fs::set_permissions(self.socket_file(), Permissions::from_mode(0o600))?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(socket.into())
    }

    /// Connects to the daemon, creating nothing. With none, the error is `NotFound` or
    /// `ConnectionRefused`.
    pub fn connect(&self) -> io::Result<UnixStream> {
        self.with_address(|path| UnixStream::connect(path))
    }

    /// Calls `action` with a path to the socket that fits in an address.
    fn with_address<T>(&self, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        use std::os::fd::AsRawFd;

        let socket = self.socket_file();
        if socket.as_os_str().len() <= MAX_SOCKET_PATH {
            return action(&socket);
        }
        if !cfg!(target_os = "linux") {
            let message = "the pool's home is too long for a socket; set a shorter MCPOOL_HOME";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let folder = fs::File::open(&self.path)?;
        action(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).as_ref())
    }
}

/// Makes a folder, and any above it, for the owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn check_control(path: &Path, metadata: &Metadata, is_home: bool) -> Result<(), HomeError> {
    let (me, owner) = (geteuid().as_raw(), metadata.uid());
    if owner != me && (is_home || owner != 0) {
        return Err(HomeError::Foreign(path.into(), owner));
    }
    // Many systems give each user a group of their own, and a umask that lets it write.
    let own_group = metadata.gid() == getegid().as_raw() && metadata.gid() == me;
    let writable = metadata.mode() & if own_group { 0o002 } else { 0o022 } != 0;
    // In a sticky folder such as /tmp, others can add files but cannot replace ours.
    let sticky = metadata.mode() & 0o1000 != 0 && !is_home;
    if writable && !sticky && !metadata.is_symlink() {
        return Err(HomeError::Exposed(path.into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_is_always_absolute() {
        let resolve = |chosen: Option<&str>| {
            let home = Home::resolve(chosen.map(Into::into), || Some("/u".into()));
            home.unwrap().path
        };
        assert_eq!(resolve(None), Path::new("/u/.mcpool"));
        assert_eq!(resolve(Some("~/p")), Path::new("/u/p"));
        assert_eq!(
            resolve(Some("p")),
            std::env::current_dir().unwrap().join("p")
        );
        assert!(matches!(
            Home::resolve(None, || None),
            Err(HomeError::Unknown)
        ));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_socket_is_private_and_works_at_any_depth() {
        let scratch = tempfile::tempdir().unwrap();
        for name in ["short".to_owned(), "long".repeat(60)] {
            let home = Home::at(scratch.path().join(name));
            assert_eq!(home.connect().unwrap_err().kind(), io::ErrorKind::NotFound);
            assert!(!home.path().exists());
            home.create().unwrap();
            drop(home.bind().unwrap());
            let listener = home.bind().unwrap();
            let _client = home.connect().unwrap();
            listener.accept().unwrap();
            assert_eq!(home.path().metadata().unwrap().mode() & 0o777, 0o700);
            assert_eq!(home.socket_file().metadata().unwrap().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn a_home_that_others_control_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let parent = scratch.path().join("parent");
        let home = Home::at(parent.join("home"));
        home.create().unwrap();
        let chmod = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        chmod(&parent, 0o777).unwrap();
        assert!(matches!(home.create(), Err(HomeError::Exposed(_))));
        chmod(&parent, 0o1777).unwrap();
        home.create().unwrap();
        chmod(home.path(), 0o1777).unwrap();
        assert!(matches!(home.create(), Err(HomeError::Exposed(_))));
        if geteuid().is_root() {
            std::os::unix::fs::chown(home.path(), Some(4242), None).unwrap();
            assert!(matches!(home.create(), Err(HomeError::Foreign(_, 4242))));
        }
    }
}
