//! Opens files to be read, since Landlock cannot take one out of a tree that it allows. The `full`
//! tier has mounts for that, and needs this only for git's settings.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::through;
use vouchsafe_common::sync::lock;

use super::call::Name;
use super::caller::Caller;
use super::layout::{Layout, is_placeless};
use super::open::open_fifo;
use super::places::Place;
use super::resolve::{Lookup, path_of, process_in};
use super::terminals::Terminals;
use super::{Answer, Handed, Reply, Supervisor, errno, processes};
use crate::root_only;
use crate::sys;
use crate::write_gate::Found;

pub struct Reader {
    terminals: Mutex<Terminals>,
    /// Whatever can be named is in the command's view.
    is_in_view: bool,
}

impl Reader {
    /// `streams` are those of the standard streams that may be the command's private terminal.
    pub fn on_host(streams: &[OwnedFd]) -> io::Result<Self> {
        Ok(Self { terminals: Terminals::among(streams)?.into(), is_in_view: false })
    }

    /// The supervisor is not bound by the command's Landlock rules, so `layout` gets those instead.
    pub fn in_view(layout: &mut Layout, streams: &[OwnedFd]) -> io::Result<Self> {
        for (path, place) in
            [("/etc", Place::Public), ("/proc", Place::Public), ("/dev", Place::Device)]
        {
            layout.places.set(path.as_ref(), place);
        }
        Ok(Self { is_in_view: true, ..Self::on_host(streams)? })
    }

    /// For an open that changes no file.
    pub(super) fn open(
        &self,
        Supervisor { layout, gate, draft_numbers, .. }: &Supervisor,
        caller: &Caller,
        path: &Path,
        mut file: Found,
        flags: OFlags,
    ) -> Answer {
        if gate.holds_credentials(path, &file) {
            let copy = gate.open_without_credentials(&file, flags).map_err(errno)?;
            // With such a number, it can be made to look like the file that it stands for.
            return Ok(Reply::File(Handed {
                fd: copy,
                flags,
                number: draft_numbers.choose(caller),
            }));
        }
        let stat = file.stat;
        layout.late_masks.note_open(&stat);
        let is_stream = layout.streams.contains_key(&stat.id);
        match layout.place(path, &stat) {
            // Here the mask is what was found, and cannot be opened unless it is a substitute.
            Place::Masked if self.is_in_view && stat.is_mount => {}
            Place::Masked => {
                let substitute = layout.substitutes.get(path).ok_or(Errno::ACCESS)?;
                file.handle = substitute.try_clone().map_err(errno)?;
            }
            _ if is_placeless(path, &stat) => {}
            Place::Absent if self.is_in_view => {}
            Place::Device if self.is_in_view && path == Path::new("/dev/tty") => {
                file.handle = lock(&self.terminals).controlling_in_view(caller)?;
            }
            Place::Device if self.is_in_view => {}
            // Landlock allows no more than the stream was opened for.
            Place::Absent | Place::Device if is_stream => {}
            Place::Absent if layout.places.is_pinned(path) => return Err(Errno::ACCESS),
            Place::Absent => return Err(Errno::NOENT),
            Place::Device => {
                file.handle = lock(&self.terminals).admit(caller, file.handle, path)?
            }
            _ if stat.kind == Kind::Other => return Err(Errno::ACCESS),
            Place::Public => require_public(path)?,
            Place::ReadOnly | Place::Gated | Place::Private => {}
        }
        if stat.kind == Kind::Fifo {
            return open_fifo(caller, &file, flags);
        }
        let opened = file.open(flags, Mode::empty(), Mode::empty()).map_err(errno)?;
        if stat.kind == Kind::Other && path.ends_with("ptmx") && !self.is_in_view {
            lock(&self.terminals).add(&opened)?;
        }
        Ok(Reply::file(opened, flags))
    }
}

/// The file that a path leads to, and where that is.
pub(super) fn locate(caller: &Caller, lookup: &Lookup) -> Answer<(PathBuf, Found)> {
    // Most paths are absolute and have no link in them, and then need not be asked for.
    let is_whole = lookup.text.starts_with(b"/")
        && !lookup.text.ends_with(b"/")
        && !lookup.text.ends_with(b"/.");
    if let Some(path) = is_whole.then(|| caller.plain_path(lookup.dir, &lookup.text)).flatten() {
        match disk::open(&path, OFlags::PATH).and_then(Found::of).map_err(errno) {
            Ok(file) if file.stat.kind != Kind::Link => return Ok((path, file)),
            Err(Errno::NOENT) => return Err(Errno::NOENT),
            _ => {}
        }
    }
    let handle = caller.find(lookup)?;
    Ok((path_of(&handle)?, Found::of(handle).map_err(errno)?))
}

/// Makes files outside the view look absent, since tools that search the directories above a
/// project fail on one that they can see and not read. This is a courtesy and hides nothing.
pub fn look(layout: &Layout, caller: &Caller, name: Name, access: Option<u32>) -> Answer {
    let Ok(lookup) = caller.lookup(name) else { return Ok(Reply::Continue) };
    let (path, Found { handle, stat }) = match locate(caller, &lookup) {
        Ok(found) => found,
        Err(error) if lookup.redirected => return Err(error),
        Err(_) => return Ok(Reply::Continue),
    };
    let access = access.map(|mode| Access::from_bits_retain(mode as _));
    let asks = |right| access.is_some_and(|access| access.intersects(right));
    match layout.place(&path, &stat) {
        _ if path.is_relative() || layout.streams.contains_key(&stat.id) => {}
        Place::Masked if layout.substitutes.get(&path).is_some() && !asks(Access::WRITE_OK) => {}
        Place::Masked if asks(Access::READ_OK | Access::WRITE_OK) => return Err(Errno::ACCESS),
        Place::Absent if path == Path::new("/dev/shm") || stat.links == 0 => {}
        Place::Absent if !layout.places.is_pinned(&path) => return Err(Errno::NOENT),
        Place::Absent | Place::Public | Place::ReadOnly if asks(Access::WRITE_OK) => {
            return Err(Errno::ROFS);
        }
        _ => {}
    }
    match access.filter(|_| lookup.redirected) {
        Some(access) => rustix::fs::access(through(&handle), access).map(|()| Reply::Done),
        None => Ok(Reply::Continue),
    }
}

/// A substitute is described as it is read, and a redirected path as what it leads to. `buffer` is
/// the address of the caller's `stat`.
pub fn describe(layout: &Layout, caller: &Caller, name: Name, buffer: u64) -> Answer {
    let answer = |file: &OwnedFd| {
        caller.write(buffer, &sys::raw_status(file).map_err(errno)?).map(|()| Reply::Done)
    };
    let Ok(lookup) = caller.lookup(name) else { return Ok(Reply::Continue) };
    if lookup.redirected {
        // `readlink` is not redirected, so a link to a file passes for that file.
        let followed =
            caller.lookup(Name { flags: AtFlags::empty(), ..name }).and_then(|it| caller.find(&it));
        let is_file = |file: &OwnedFd| Stat::of(file).is_ok_and(|it| it.kind == Kind::File);
        return answer(&followed.ok().filter(is_file).map_or_else(|| caller.find(&lookup), Ok)?);
    }
    let substitute = || {
        let (path, file) = locate(caller, &lookup).ok()?;
        layout.substitutes.get(&path).filter(|_| layout.place(&path, &file.stat) == Place::Masked)
    };
    match (!layout.substitutes.is_empty()).then(substitute).flatten() {
        Some(file) => answer(&file),
        None if name.flags.is_empty() => look(layout, caller, name, None),
        None => Ok(Reply::Continue),
    }
}

/// C libraries and runtimes fall back on `stat` where the kernel lacks this call.
pub fn statx(layout: &Layout, caller: &Caller, name: Name) -> Answer {
    let is_redirected =
        layout.redirects_places && caller.lookup(name).is_ok_and(|it| it.redirected);
    match name.flags.is_empty() {
        _ if is_redirected => Err(Errno::NOSYS),
        true => look(layout, caller, name, None),
        false => Ok(Reply::Continue),
    }
}

/// Root owns the system's secrets, and so needs no capability to read them.
fn require_public(path: &Path) -> Answer<()> {
    if let Some(pid) = process_in(path) {
        return if processes::is_own(pid) { Ok(()) } else { Err(Errno::NOENT) };
    }
    let is_public = |dir| rustix::fs::lstat(dir).is_ok_and(|it| root_only::is_public(it.st_mode));
    let public = || path.ancestors().all(is_public);
    if rustix::process::geteuid().is_root() && !public() { Err(Errno::ACCESS) } else { Ok(()) }
}
