//! Messages between vouchsafe's own processes: a length in four bytes, and then JSON.

pub mod words;

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::SendFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Far above the largest argument list that the kernel accepts by default.
const MAX_MESSAGE: usize = 64 << 20;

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
