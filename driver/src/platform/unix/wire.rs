//! What a host and its keeper say to each other.
//!
//! Over the lifeline, a socket pair, the host sends the server's three pipes and then, once
//! greeted, the image as a line of JSON. The keeper sends [`Report`]s, a line each. Later orders are
//! signals, because those can be sent from a `Drop`, with no runtime left.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::Failure;
use crate::process::SweepResult;

/// Goes up with any change to this file's formats.
pub(super) const VERSION: u32 = 1;
/// The server's input is closed: begin the orderly sequence.
pub(super) const CLOSE: Signal = Signal::USR1;
/// Kill the tree now.
pub(super) const KILL: Signal = Signal::USR2;

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Hello { version: u32 },
    Started { pid: u32 },
    Failed(Failure),
    Exited { wait_status: i32 },
    Swept(SweepResult),
}

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// The caller still holds the other end, so this cannot raise SIGPIPE.
pub(super) fn send_stdio(lifeline: impl AsFd, stdio: &[BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(stdio));
    sendmsg(
        lifeline,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// They are not marked close-on-exec, which macOS cannot do here. A launch closes them anyway.
pub(super) fn receive_stdio(lifeline: impl AsFd) -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(
        lifeline,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::empty(),
    )?;
    let descriptors = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors
        .try_into()
        .map_err(|_| io::Error::other("the server's pipes did not arrive"))
}
