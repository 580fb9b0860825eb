//! TCP connections, which are descriptors like any other.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use mcpool_driver::{Runtime, Stream};

/// Takes a connection, which no server inherits.
pub fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
    Ok(listener.accept()?.0)
}

/// Hands a connection to the runtime.
pub fn into_stream(socket: TcpStream, runtime: &dyn Runtime) -> io::Result<Arc<dyn Stream>> {
    runtime.adopt(socket.into())
}
