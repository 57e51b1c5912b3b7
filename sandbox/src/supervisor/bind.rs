//! Binds sockets for a command, since binding one to a path makes a file.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::fs::{Mode, ResolveFlags};
use rustix::io::Errno;
use rustix::net::SocketAddrUnix;
use vouchsafe_common::disk::Stat;
use vouchsafe_common::paths::through;

use super::call::Address;
use super::caller::{Caller, HANDLE};
use super::resolve::split;
use super::{Answer, Reply, Supervisor};
use crate::write_gate::{Entry, Node, Sharing};

impl Address {
    pub fn copy(&self, caller: &Caller) -> Answer<Vec<u8>> {
        if !(2..=size_of::<libc::sockaddr_storage>()).contains(&(self.length as usize)) {
            return Err(Errno::INVAL);
        }
        caller.read(self.bytes, self.length as usize)
    }
}

/// The path in a socket's address, if it has one.
fn path_in(address: &[u8]) -> Option<&[u8]> {
    let path = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    path.split_str("\0").next().filter(|path| !path.is_empty())
}

impl Supervisor {
    pub(super) fn bind(&self, caller: &Caller, address: Address) -> Answer {
        let bytes = address.copy(caller)?;
        match (&self.host, path_in(&bytes)) {
            (None, None) => return Ok(Reply::Continue),
            (None, Some(path)) => {
                self.bind_path(caller, &caller.duplicate(address.socket)?, path)?;
            }
            (Some(host), path) => host.sockets.bind(caller, address.socket, &bytes, |socket| {
                self.bind_path(caller, socket, path.ok_or(Errno::INVAL)?)
            })?,
        }
        Ok(Reply::Done)
    }

    /// Gives the status of the file that it made.
    fn bind_path(&self, caller: &Caller, socket: &OwnedFd, path: &[u8]) -> Answer<Stat> {
        let lookup = caller.lookup_text(libc::AT_FDCWD, path.into(), false);
        // A socket is bound by a path and not a handle, so nothing else may move meanwhile. That
        // also makes the supervisor's working directory this call's to set.
        let bound = self.in_turn(caller, Sharing::Alone, |turn| {
            let entry = caller.entry(&lookup)?;
            let start = caller.descriptor(libc::AT_FDCWD)?;
            let address = SocketAddrUnix::new(spelling(&start, path, &entry))?;
            let bind = || {
                rustix::process::fchdir(&start)?;
                Ok(rustix::net::bind(socket, &address)?)
            };
            self.make_at(turn, &entry, &Node::Socket(&bind))?;
            Ok(entry.stat_again().ok_or(Errno::NOENT)?)
        });
        bound.map_err(|error| if error == Errno::EXIST { Errno::ADDRINUSE } else { error })
    }
}

/// A socket reports the path that it was bound by. So that is the one that the caller gave, unless
/// it would lead the supervisor somewhere else, as `/proc/self` does.
fn spelling(start: &OwnedFd, given: &[u8], entry: &Entry) -> PathBuf {
    let head = Path::new(".").join(OsStr::from_bytes(split(given).0));
    let dir = rustix::fs::openat2(start, head, HANDLE, Mode::empty(), ResolveFlags::NO_MAGICLINKS);
    let id = |dir: &OwnedFd| Stat::of(dir).ok().map(|stat| stat.id);
    match dir {
        Ok(dir) if id(&dir).is_some() && id(&dir) == id(&entry.dir) => {
            OsStr::from_bytes(given).into()
        }
        _ => through(&entry.dir).join(entry.bare_name()),
    }
}
