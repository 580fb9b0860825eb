//! The floor for any shim and daemon: two hops that copy bytes and parse nothing.
//!
//! Bytes cannot be routed unread, so each session gets a server of its own. Each direction of each
//! hop is a thread in a blocking `read`, which is the fewest system calls that a copy can take.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::{env, thread};

use crate::support::{Result, echo};

/// The first argument that makes this executable the relay's daemon.
pub const DAEMON: &str = "relay-daemon";
/// The first argument that makes this executable the relay's shim.
pub const SHIM: &str = "relay-shim";

/// Joins each connection to a new echo server.
pub fn daemon(socket: &str) -> Result<()> {
    for stream in UnixListener::bind(socket)?.incoming() {
        let (from_shim, mut server) = (stream?, Command::new(env::current_exe()?));
        let mut server = server
            .arg(echo::ROLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (to_server, from_server) = server
            .stdin
            .take()
            .zip(server.stdout.take())
            .ok_or("no pipes")?;
        let to_shim = from_shim.try_clone()?;
        thread::spawn(move || copy(from_shim, to_server));
        thread::spawn(move || {
            copy(from_server, to_shim);
            server.wait()
        });
    }
    Ok(())
}

/// Joins standard input and output to the daemon.
pub fn shim(socket: &str) -> Result<()> {
    let (input, output) = echo::raw_stdio()?;
    let to_daemon = UnixStream::connect(socket)?;
    let from_daemon = to_daemon.try_clone()?;
    thread::spawn(move || copy(from_daemon, output));
    copy(input, to_daemon);
    Ok(())
}

/// Not `io::copy`, which would splice: a pool has to see the bytes.
fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
}
