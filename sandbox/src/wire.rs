//! Messages between the agent, the holder and each command's init.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::plan::Plan;
use super::probe::Targets;
pub use vouchsafe_common::frames::{receive, send, send_bytes};

const MAX_DESCRIPTORS: usize = 5;

/// Asks the holder for an init. Carries the init's channel, the write gate's, and then the three
/// standard streams.
pub const SPAWN: u8 = b's';
/// The same, for a command whose supervisor is to make all of its opens.
pub const SPAWN_UNDER_SCRUTINY: u8 = b'S';
/// Gives the holder a descriptor to keep.
pub const ADOPT: u8 = b'a';
/// Has the holder keep no init ready, until the next request.
pub const REST: u8 = b'r';
/// From a command to its supervisor. It carries the listener, or nothing if it is to be traced.
pub const SUPERVISE: u8 = b'l';
/// Ask the holder for a TCP socket. Each carries a channel, on which the holder answers.
pub const TCP_V4: u8 = b'4';
pub const TCP_V6: u8 = b'6';
/// The same for each of its network's tables of sockets, which it sends one after the other.
pub const TCP_TABLES: u8 = b't';

/// The agent's first message to an init. Each later byte is a signal, and end of file is "kill".
/// The init answers with a `Result<()>` once the command has started, and an `Exit` when it ends.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub plan: Plan,
    pub probe: Option<Targets>,
}

/// A request is one byte, so requests from different threads cannot interleave.
pub fn send_request(socket: &UnixStream, request: u8, fds: &[BorrowedFd]) -> io::Result<()> {
    send_descriptors(socket, request, fds, SendFlags::empty())
}

pub fn send_descriptors(
    socket: impl AsFd,
    byte: u8,
    fds: &[BorrowedFd],
    flags: SendFlags,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    retry_on_intr(|| {
        rustix::net::sendmsg(
            &socket,
            &[IoSlice::new(&[byte])],
            &mut control,
            flags | SendFlags::NOSIGNAL,
        )
    })?;
    Ok(())
}

/// `None` once the agent is gone.
pub fn receive_request(socket: &UnixStream) -> Option<(u8, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut request = [0];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut request)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    });
    if received.ok()?.bytes == 0 {
        return None;
    }
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Some((request[0], fds))
}

/// Sends a descriptor, or why there is none.
pub fn send_file(socket: &UnixStream, file: Result<OwnedFd>) -> io::Result<()> {
    send(socket, &file.as_ref().map(drop))?;
    file.map_or(Ok(()), |file| send_request(socket, ADOPT, &[file.as_fd()]))
}

pub fn receive_file(socket: &UnixStream) -> io::Result<Result<OwnedFd>> {
    if let Err(error) = receive::<Result<()>>(socket)? {
        return Ok(Err(error));
    }
    let file = receive_request(socket).and_then(|(_, mut fds)| fds.pop());
    file.map(Ok).ok_or_else(|| io::Error::other("a descriptor did not arrive"))
}
