//! Messages between the agent, the holder and each command's init.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::plan::Plan;
use super::probe::Targets;

/// Far above the largest argument list that the kernel accepts by default.
const MAX_MESSAGE: usize = 64 << 20;
const MAX_DESCRIPTORS: usize = 4;

/// Asks the holder for an init. Carries the init's channel, then the three standard streams.
pub const SPAWN: u8 = b's';
/// Gives the holder a descriptor to keep.
pub const ADOPT: u8 = b'a';
/// Has the holder keep no init ready, until the next request.
pub const REST: u8 = b'r';
/// Ask the holder for a TCP socket. Each carries a channel, on which the holder answers.
pub const TCP_V4: u8 = b'4';
pub const TCP_V6: u8 = b'6';

/// The agent's first message to an init. Each later byte is a signal, and end of file is "kill".
/// The init answers with a `Result<()>` once the command has started, and an `Exit` when it ends.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub plan: Plan,
    pub probe: Option<Targets>,
}

pub fn send(socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    if body.len() > MAX_MESSAGE {
        return Err(too_long());
    }
    send_bytes(socket, &[&(body.len() as u32).to_le_bytes(), body.as_slice()].concat())
}

/// Never raises `SIGPIPE`, whatever the process has done with that signal.
pub fn send_bytes(socket: &UnixStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let sent = retry_on_intr(|| rustix::net::send(socket, bytes, SendFlags::NOSIGNAL))?;
        bytes = &bytes[sent..];
    }
    Ok(())
}

/// Reads one message and no more, so that the socket is readable only when another is waiting.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "its process ended"),
        _ => error,
    })?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_MESSAGE {
        return Err(too_long());
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

fn too_long() -> io::Error {
    io::Error::other(format!("the message is over the limit of {} MiB", MAX_MESSAGE >> 20))
}

/// A request is one byte, so requests from different threads cannot interleave.
pub fn send_request(socket: &UnixStream, request: u8, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    retry_on_intr(|| {
        rustix::net::sendmsg(socket, &[IoSlice::new(&[request])], &mut control, SendFlags::NOSIGNAL)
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
