//! Makes, removes, renames and alters files for a command.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid, fstat,
};
use rustix::io::Errno;

use super::call::{Attribute, Name, Node};
use super::caller::{Caller, Entry, path_of};
use super::git::{self, Treatment};
use super::layout::Layout;
use super::open::read_plain;
use super::places::Place;
use super::{Answer, errno};
use crate::paths::through;
use crate::sandbox::mount;

/// The most that is copied to a diverted file.
const MAX_SETTINGS: u64 = 16 << 20;

/// What may be put at a writable path.
#[derive(PartialEq, Eq)]
pub enum Room {
    Anything,
    /// No link or special file, and no directory that was filled elsewhere.
    GitState,
}

impl Layout {
    pub fn writable(&self, path: &Path) -> Answer<Room> {
        match self.places.at(path) {
            Place::Writable => Ok(Room::Anything),
            Place::Git { real, copy } if git::treatment(real, copy, path) == Treatment::State => {
                Ok(Room::GitState)
            }
            Place::Absent => Err(Errno::ACCESS),
            _ => Err(Errno::ROFS),
        }
    }

    /// Checks a name that is to be given to something new.
    pub fn vacant(&self, entry: &Entry) -> Answer<Room> {
        if entry.open().is_ok() { Err(Errno::EXIST) } else { self.writable(&entry.path()?) }
    }

    /// Checks a name that is to be taken from its file.
    fn movable(&self, entry: &Entry) -> Answer<Room> {
        let path = entry.path()?;
        let masked = |file| fstat(file).is_ok_and(|it| *self.place(&path, &it) == Place::Masked);
        if entry.open().is_ok_and(|file| self.places.is_pinned(&path) || masked(file)) {
            return Err(Errno::BUSY);
        }
        self.writable(&path)
    }

    fn alterable(&self, file: &OwnedFd) -> Answer<()> {
        let (path, stat) = (path_of(file)?, fstat(file)?);
        match self.place(&path, &stat) {
            Place::Masked => Err(Errno::ROFS),
            Place::Absent if path.is_relative() || stat.st_nlink == 0 => Ok(()),
            _ => self.writable(&path).map(drop),
        }
    }

    pub fn make(&self, caller: &Caller, name: Name, node: &Node) -> Answer<()> {
        let entry = caller.entry(&caller.lookup(name)?)?;
        let room = self.vacant(&entry)?;
        let (dir, name) = (&entry.dir, &entry.name[..]);
        caller.adopt_umask()?;
        match *node {
            Node::Directory(mode) => rustix::fs::mkdirat(dir, name, mode),
            _ if room == Room::GitState => Err(Errno::PERM),
            Node::Link(target) => rustix::fs::symlinkat(caller.text(target)?, dir, name),
            Node::Special(mode) => {
                let kind = match mode & libc::S_IFMT {
                    0 => FileType::RegularFile,
                    _ => FileType::from_raw_mode(mode),
                };
                rustix::fs::mknodat(dir, name, kind, Mode::from_raw_mode(mode), 0)
            }
        }
    }

    pub fn remove(&self, caller: &Caller, name: Name) -> Answer<()> {
        let entry = caller.entry(&caller.lookup(name)?)?;
        entry.open()?;
        self.movable(&entry)?;
        rustix::fs::unlinkat(&entry.dir, &entry.name[..], name.flags)
    }

    pub fn rename(&self, caller: &Caller, from: Name, to: Name, how: RenameFlags) -> Answer<()> {
        let from = caller.entry(&caller.lookup(from)?)?;
        let to = caller.entry(&caller.lookup(to)?)?;
        let (file, target) = (from.open()?, to.path()?);
        let vacated = self.movable(&from)?;
        if let Place::Git { real, copy } = self.places.at(&target)
            && let Treatment::Diverted(copy) = git::treatment(real, copy, &target)
            && how.is_empty()
        {
            replace(&copy, read_plain(&file)?).map_err(errno)?;
            return rustix::fs::unlinkat(&from.dir, from.bare_name(), AtFlags::empty());
        }
        // A directory put there would bring in whatever it holds.
        if self.places.is_pinned(&target) {
            return Err(Errno::BUSY);
        }
        fits(&file, self.movable(&to)?)?;
        if how.contains(RenameFlags::EXCHANGE) {
            fits(&to.open()?, vacated)?;
        }
        if how.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        rustix::fs::renameat_with(&from.dir, &from.name[..], &to.dir, &to.name[..], how)
    }

    pub fn link(&self, caller: &Caller, from: Name, to: Name) -> Answer<()> {
        let file = caller.file(from)?;
        let to = caller.entry(&caller.lookup(to)?)?;
        fits(&file, self.vacant(&to)?)?;
        // Programs take this error as their cue to copy instead.
        self.alterable(&file).or(Err(Errno::XDEV))?;
        rustix::fs::linkat(CWD, through(&file), &to.dir, &to.name[..], AtFlags::SYMLINK_FOLLOW)
    }

    pub fn alter(&self, caller: &Caller, name: Name, attribute: Attribute) -> Answer<()> {
        let file = caller.file(name)?;
        self.alterable(&file)?;
        let (path, kind) = (through(&file), mount::file_type(&file).map_err(errno)?);
        match attribute {
            Attribute::Mode(_) if kind.is_symlink() => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => rustix::fs::chmod(path, mode),
            Attribute::Owner(user, group) => {
                let given = |id| Some(id).filter(|id| *id != u32::MAX);
                rustix::fs::chown(
                    path,
                    given(user).map(Uid::from_raw),
                    given(group).map(Gid::from_raw),
                )
            }
            Attribute::Times(address) => {
                rustix::fs::utimensat(CWD, path, &times(caller, address)?, AtFlags::empty())
            }
            Attribute::Length(length) => {
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                rustix::fs::ftruncate(rustix::fs::open(path, flags, Mode::empty())?, length)
            }
        }
    }
}

fn fits(file: &OwnedFd, room: Room) -> Answer<()> {
    let plain = mount::file_type(file).map_err(errno)?.is_file();
    if plain || room == Room::Anything { Ok(()) } else { Err(Errno::PERM) }
}

fn replace(path: &Path, content: impl Read) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    if io::copy(&mut content.take(MAX_SETTINGS), &mut draft)? == MAX_SETTINGS {
        return Err(Errno::FBIG.into());
    }
    Ok(draft.persist(path).map(drop)?)
}

fn times(caller: &Caller, address: u64) -> Answer<Timestamps> {
    let mut words = [0, libc::UTIME_NOW, 0, libc::UTIME_NOW];
    if address != 0 {
        let bytes = caller.read(address, size_of_val(&words))?;
        words = std::array::from_fn(|n| i64::from_ne_bytes(bytes.as_chunks().0[n]));
    }
    let time = |n: usize| Timespec { tv_sec: words[n], tv_nsec: words[n + 1] };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
