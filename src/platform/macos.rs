//! What macOS does in its own way.

use std::ffi::{c_char, c_int};
use std::io;
use std::os::unix::net::UnixStream;

use nix::sys::socket::{getsockopt, sockopt};

pub(super) use super::unix::link::with_short_path;
use super::{Mismatch, Rights, Socket, compare};

/// Near Linux's default. With macOS's 8 KiB, a large result would take hundreds of turns.
const SOCKET_BUFFER: usize = 256 << 10;

/// Checks that the peer has this process's user and groups, and, `with_confinement`, that both or
/// neither are in a sandbox.
pub fn check_peer(socket: &Socket, with_confinement: bool) -> Result<(), Mismatch> {
    // The kernel lists only some of a process's groups, so ours are asked for in the same way.
    let (ours, _other_end) = Socket::pair()?;
    let rights = |socket| peer_rights(socket, with_confinement);
    compare(&rights(&ours)?, &rights(socket)?)
}

/// Why this process may be confined in ways that cannot be compared, if it may.
pub fn confinement() -> Option<&'static str> {
    match is_sandboxed(std::process::id().cast_signed()) {
        Ok(false) => None,
        Ok(true) => Some("macOS has put this process in a sandbox"),
        Err(_) => Some("macOS does not say whether this process is in a sandbox"),
    }
}

fn peer_rights(socket: &Socket, with_confinement: bool) -> io::Result<Rights> {
    let peer = getsockopt(socket, sockopt::LocalPeerCred)?;
    // The first is the effective group, and the order of the others means nothing. Zeros pad the
    // list, so `wheel` shows only as the effective group.
    let mut groups = peer.groups().to_vec();
    let effective = groups.first().copied();
    groups.sort_unstable();
    groups.dedup();
    let mut rights = vec![
        ("user", peer.uid().to_string()),
        ("groups", format!("{effective:?} {groups:?}")),
    ];
    if with_confinement {
        let pid = getsockopt(socket, sockopt::LocalPeerPid)?;
        rights.push(("sandbox", is_sandboxed(pid)?.to_string()));
    }
    Ok(rights)
}

/// Covers both the App Sandbox and `sandbox-exec`.
#[allow(unsafe_code, reason = "no crate wraps this function of libSystem")]
fn is_sandboxed(pid: c_int) -> io::Result<bool> {
    unsafe extern "C" {
        fn sandbox_check(pid: c_int, operation: *const c_char, filter: c_int, ...) -> c_int;
    }
    // SAFETY: with no operation and no filter, it reads no pointer and no further argument.
    match unsafe { sandbox_check(pid, std::ptr::null(), 0) } {
        ..0 => Err(io::Error::last_os_error()),
        answer => Ok(answer > 0),
    }
}

pub(super) fn peer_pid(socket: &Socket) -> Option<u32> {
    let pid = getsockopt(socket, sockopt::LocalPeerPid).ok()?;
    pid.try_into().ok()
}

pub(super) fn tune(socket: &UnixStream) {
    // A socket that keeps its small buffers is only slower.
    let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER);
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(socket, SOCKET_BUFFER);
}

/// Nothing to do: the daemon is started by its own path, and so has its name.
pub fn name_this_process() {}

/// Never known here, so an upgrade shows only in the daemon's version.
pub fn runs_replaced_program(_pid: u32) -> bool {
    false
}
