//! Opens files to be read, since Landlock cannot take one out of a tree that it allows.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use super::SharedHost;
use crate::disk::{self, Kind};
use crate::paths::through;
use crate::sandbox::root_only;
use crate::sandbox::supervisor::call::Name;
use crate::sandbox::supervisor::caller::Caller;
use crate::sandbox::supervisor::layout::{Layout, is_placeless};
use crate::sandbox::supervisor::open::open_fifo;
use crate::sandbox::supervisor::places::Place;
use crate::sandbox::supervisor::resolve::{Lookup, path_of, process_in};
use crate::sandbox::supervisor::{Answer, Reply, errno, processes};
use crate::sync::lock;
use crate::write_gate::Found;

impl SharedHost {
    pub fn read(&self, layout: &Layout, caller: &Caller, lookup: &Lookup, flags: OFlags) -> Answer {
        let (path, file) = locate(caller, lookup)?;
        self.reopen(layout, caller, &path, file, flags)
    }

    /// For an open that changes no file.
    pub fn reopen(
        &self,
        layout: &Layout,
        caller: &Caller,
        path: &Path,
        mut file: Found,
        flags: OFlags,
    ) -> Answer {
        let stat = file.stat;
        let is_stream = layout.streams.contains_key(&stat.id);
        match layout.place(path, &stat) {
            Place::Masked => return Err(Errno::ACCESS),
            _ if is_placeless(path, &stat) => {}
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
        if stat.kind == Kind::Other && path.ends_with("ptmx") {
            lock(&self.terminals).add(&opened)?;
        }
        Ok(Reply::file(opened, flags))
    }
}

/// The file that a path leads to, and where that is.
fn locate(caller: &Caller, lookup: &Lookup) -> Answer<(PathBuf, Found)> {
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
    let Ok((path, Found { handle, stat })) = locate(caller, &lookup) else {
        return Ok(Reply::Continue);
    };
    let access = access.map(|mode| Access::from_bits_retain(mode as _));
    let asks = |right| access.is_some_and(|access| access.intersects(right));
    match layout.place(&path, &stat) {
        _ if path.is_relative() || layout.streams.contains_key(&stat.id) => {}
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

/// Root owns the system's secrets, and so needs no capability to read them.
fn require_public(path: &Path) -> Answer<()> {
    if let Some(pid) = process_in(path) {
        return if processes::is_own(pid) { Ok(()) } else { Err(Errno::NOENT) };
    }
    let is_public = |dir| rustix::fs::lstat(dir).is_ok_and(|it| root_only::is_public(it.st_mode));
    let public = || path.ancestors().all(is_public);
    if rustix::process::geteuid().is_root() && !public() { Err(Errno::ACCESS) } else { Ok(()) }
}
