//! The daemon's socket: a named pipe, whose random name is in a file in the home.
//!
//! Pipes have one namespace for all users, so a name that could be foreseen could be taken first.
//! They are tokio's, which lets a read and a write be in flight at once, and cancels on drop. Its
//! reactor runs on the thread that `async-compat` keeps.

use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_compat::Compat;
use mcpool_driver::{Runtime, Stream};
use smol::Timer;
use smol::future::{FutureExt, block_on, poll_fn};
use tokio::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, FILE_SHARE_WRITE};

use super::rights::own_token;
use super::sys::security::Descriptor;
use super::{files, lock, sys};

/// What a pipe holds in each direction, and the most that one write takes.
const BUFFER: usize = 64 << 10;

/// The daemon's end of its socket.
pub struct Listener {
    instances: Instances,
    /// There is always one, so that the name never falls free.
    waiting: NamedPipeServer,
    /// Held so that it cannot be deleted.
    _file: File,
}

impl Listener {
    /// The file in a home that leads to the daemon.
    pub const FILE: &str = "daemon.pipe";

    /// Listens for the owner alone, replacing any name that is there: the caller must hold the lock.
    pub fn bind(home: &Path) -> io::Result<Self> {
        let (instances, waiting) = Instances::begin()?;
        let path = home.join(Self::FILE);
        drop(files::append_private(&path)?);
        fs::write(&path, &instances.id)?;
        let file = File::options()
            .read(true)
            .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE)
            .open(path)?;
        Ok(Self {
            instances,
            waiting,
            _file: file,
        })
    }

    /// Waits for the next connection.
    pub async fn accept(&mut self) -> io::Result<Socket> {
        let connected = self.waiting.connect().await;
        let pipe = std::mem::replace(&mut self.waiting, self.instances.create(false)?);
        connected.map(|()| Socket::of(End::Server(pipe)))
    }
}

/// Makes the instances of one pipe: each connection takes one.
struct Instances {
    id: String,
    sddl: String,
}

impl Instances {
    fn begin() -> io::Result<(Self, NamedPipeServer)> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let token = own_token()?;
        let (user, integrity) = (token.user, token.integrity);
        let instances = Self {
            id: format!("{:032x}", u128::from_le_bytes(random)),
            // For this user alone, and not to be read or written from a lower integrity level.
            sddl: format!("O:{user}D:P(A;;GA;;;{user})S:(ML;;NWNR;;;{integrity})"),
        };
        let first = instances.create(true)?;
        Ok((instances, first))
    }

    fn create(&self, is_first: bool) -> io::Result<NamedPipeServer> {
        let mut options = ServerOptions::new();
        options
            .first_pipe_instance(is_first)
            .reject_remote_clients(true)
            .in_buffer_size(BUFFER as u32)
            .out_buffer_size(BUFFER as u32);
        let descriptor = Descriptor::parse(&self.sddl)?;
        in_reactor(|| descriptor.create_pipe(&options, &pipe_name(&self.id)))
    }
}

fn pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\mcpool-{id}")
}

pub(super) fn in_reactor<T>(make: impl FnOnce() -> T) -> T {
    block_on(Compat::new(async { make() }))
}

/// One end of a connection. `Read` and `Write` block.
pub struct Socket {
    end: End,
    patience: Option<Duration>,
}

enum End {
    Client(NamedPipeClient),
    Server(NamedPipeServer),
}

/// The two ends have the same methods, and no trait for them.
macro_rules! on_pipe {
    ($socket:ident.$($call:tt)*) => {
        match &$socket.end {
            End::Client(pipe) => pipe.$($call)*,
            End::Server(pipe) => pipe.$($call)*,
        }
    };
}

impl Socket {
    fn of(end: End) -> Self {
        Self {
            end,
            patience: None,
        }
    }

    /// Connects to the daemon of `home`. With none, the error is `NotFound` or `ConnectionRefused`.
    pub fn connect(home: &Path) -> io::Result<Self> {
        // The name of a daemon that has gone may be anyone's by now.
        if !lock::nudge_holder(home)? {
            return Err(io::ErrorKind::NotFound.into());
        }
        let id = fs::read_to_string(home.join(Listener::FILE)).unwrap_or_default();
        // Anything else could lead out of the pipes' namespace.
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Self::open(&id).map_err(|error| match error.kind() {
            _ if error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed()) => {
                io::ErrorKind::ConnectionRefused.into()
            }
            kind @ io::ErrorKind::PermissionDenied => {
                io::Error::new(kind, "the daemon runs elevated, or as another user")
            }
            _ => error,
        })
    }

    /// By tokio's default, the server may identify the client but cannot act as it.
    fn open(id: &str) -> io::Result<Self> {
        let pipe = in_reactor(|| ClientOptions::new().open(pipe_name(id)))?;
        Ok(Self::of(End::Client(pipe)))
    }

    /// Both ends of a connection within this process.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (instances, server) = Instances::begin()?;
        let client = Self::open(&instances.id)?;
        block_on(server.connect())?;
        Ok((client, Self::of(End::Server(server))))
    }

    pub(super) fn peer(&self) -> io::Result<u32> {
        match self.end {
            End::Client(_) => sys::pipe_server(self.as_handle()),
            End::Server(_) => sys::pipe_client(self.as_handle()),
        }
    }

    /// The process at the other end.
    pub fn peer_pid(&self) -> Option<u32> {
        self.peer().ok()
    }

    /// Whether the other end has closed.
    pub fn is_hung_up(&self) -> bool {
        sys::pipe_is_broken(self.as_handle())
    }

    /// Makes a read that has waited this long fail with `WouldBlock`.
    pub fn set_patience(&mut self, patience: Option<Duration>) -> io::Result<()> {
        self.patience = patience;
        Ok(())
    }

    /// Nothing to do: [`Socket::try_read`] and [`Socket::try_write`] never block.
    pub fn stop_blocking(&self) -> io::Result<()> {
        Ok(())
    }

    /// Reads what has come, or fails with `WouldBlock`.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        on_pipe!(self.try_read(buffer))
    }

    /// Begins a write, or fails with `WouldBlock` while the last one is in flight.
    pub fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        on_pipe!(self.try_write(&gather(slices)))
    }

    pub(super) fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_pipe!(self.poll_write_ready(context))
    }

    /// Hands it to a runtime.
    pub fn into_stream(self, _: &dyn Runtime) -> io::Result<Arc<dyn Stream>> {
        Ok(Arc::new(self))
    }
}

/// The beginning of `slices` in one piece, since pipes have no vectored write.
pub(super) fn gather(slices: &[IoSlice<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for slice in slices {
        bytes.extend_from_slice(&slice[..slice.len().min(BUFFER - bytes.len())]);
    }
    bytes
}

impl Stream for Socket {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_readable(context))?;
            match self.try_read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_pipe!(self.poll_read_ready(context))
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_writable(context))?;
            match self.try_write(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }
}

impl AsHandle for Socket {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        on_pipe!(self.as_handle())
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let late = async {
            self.patience.map_or_else(Timer::never, Timer::after).await;
            Err(io::ErrorKind::WouldBlock.into())
        };
        block_on(poll_fn(|context| self.poll_read(context, buffer)).or(late))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        block_on(poll_fn(|context| {
            self.poll_write(context, &[IoSlice::new(bytes)])
        }))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::sys::security::Access;
    use super::*;

    #[test]
    fn a_pipe_is_its_users_alone() {
        let (_, pipe) = Instances::begin().unwrap();
        let grants = Access::of(pipe.as_handle()).unwrap().grants().unwrap();
        let allowed: Vec<_> = grants.unwrap().into_iter().map(|(sid, _)| sid).collect();
        assert_eq!(allowed, [own_token().unwrap().user]);
    }
}
