//! TCP connections, which unlike pipes can be polled here.

use std::io::{self, IoSlice};
use std::net::{TcpListener, TcpStream};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use mcpool_driver::{Runtime, Stream};
use smol::Async;
use smol::io::{AsyncRead, AsyncWrite};

use super::sys;

struct Connection(Async<TcpStream>);

/// Takes a connection. A server that inherited it would keep it open after this process closed it.
pub fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
    let (socket, _) = listener.accept()?;
    sys::keep_from_children(&socket)?;
    Ok(socket)
}

/// Hands a connection to the runtime.
pub fn into_stream(socket: TcpStream, _: &dyn Runtime) -> io::Result<Arc<dyn Stream>> {
    Ok(Arc::new(Connection(Async::new(socket)?)))
}

impl Stream for Connection {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut &self.0).poll_read(context, buffer)
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_readable(context)
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut &self.0).poll_write_vectored(context, slices)
    }
}
