//! The daemon's socket: a Unix socket in its home.

use std::fs::{self, Permissions};
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpool_driver::{Runtime, Stream};
use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::{AddressFamily, RecvFlags, SocketAddrUnix, SocketType};
use smol::Async;

use super::flavour;

/// The longest path that a socket's address holds on every Unix.
const MAX_PATH: usize = 103;

/// Connections that may wait to be accepted. The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;

/// The daemon's end of its socket.
pub struct Listener(Async<UnixListener>);

impl Listener {
    /// The file in a home that leads to the daemon.
    pub const FILE: &str = "daemon.sock";

    /// Listens for the owner alone, replacing any socket that is there: the caller must hold the
    /// lock.
    pub fn bind(home: &Path) -> io::Result<Self> {
        let file = home.join(Self::FILE);
        match fs::remove_file(&file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // macOS has no flag to make it close-on-exec from the start.
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        with_address(home, |path| {
            Ok(rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?)
        })?;
        // Nobody can connect before `listen`, so the mode is in time whatever the umask.
        fs::set_permissions(file, Permissions::from_mode(0o600))?;
        rustix::net::listen(&socket, BACKLOG)?;
        Async::new(socket.into()).map(Self)
    }

    /// Waits for the next connection.
    pub async fn accept(&mut self) -> io::Result<Socket> {
        let (socket, _) = self.0.read_with(UnixListener::accept).await?;
        Ok(socket.into())
    }
}

/// One end of a connection. `Read` and `Write` block until [`Socket::stop_blocking`].
pub struct Socket(UnixStream);

impl Socket {
    /// Connects to the daemon of `home`. With none, the error is `NotFound` or `ConnectionRefused`.
    pub fn connect(home: &Path) -> io::Result<Self> {
        match with_address(home, |path| UnixStream::connect(path)) {
            // macOS says so of a plain file in the socket's place, which a new daemon replaces.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTSOCK) => {
                Err(io::ErrorKind::ConnectionRefused.into())
            }
            socket => socket.map(Self::from),
        }
    }

    /// Both ends of a connection within this process.
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (one.into(), other.into()))
    }

    /// The process at the other end.
    pub fn peer_pid(&self) -> Option<u32> {
        flavour::peer_pid(self)
    }

    /// Whether the other end has closed, and left nothing to read.
    pub fn is_hung_up(&self) -> bool {
        let peeked = rustix::net::recv(self, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        matches!(peeked, Ok((0, _)) | Err(Errno::CONNRESET))
    }

    /// Makes a read that has waited this long fail with `WouldBlock`.
    pub fn set_patience(&mut self, patience: Option<Duration>) -> io::Result<()> {
        match self.0.set_read_timeout(patience) {
            // macOS says so once the other end has closed, and then no read waits.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => Ok(()),
            result => result,
        }
    }

    /// Readies it for [`Socket::try_read`] and [`Socket::try_write`].
    pub fn stop_blocking(&self) -> io::Result<()> {
        self.0.set_nonblocking(true)
    }

    /// Reads what has come, or fails with `WouldBlock`.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::read(self, &mut *buffer))?)
    }

    /// Writes what there is room for, or fails with `WouldBlock`.
    pub fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::writev(self, slices))?)
    }

    /// Hands it to a runtime.
    pub fn into_stream(self, runtime: &dyn Runtime) -> io::Result<Arc<dyn Stream>> {
        runtime.adopt(self.0.into())
    }
}

impl From<UnixStream> for Socket {
    fn from(socket: UnixStream) -> Self {
        flavour::tune(&socket);
        Self(socket)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Calls `action` with a path to the socket that fits in an address.
fn with_address<T>(home: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let file = home.join(Listener::FILE);
    if file.as_os_str().len() <= MAX_PATH {
        return action(&file);
    }
    flavour::with_short_path(home, |short| action(&short.join(Listener::FILE)))
}
