//! A name that a call has been resolved to, and the calls themselves.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use bstr::ByteSlice;
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::through;

/// Added to every open. They do not show in the descriptor that the command gets.
const OWN: OFlags = OFlags::CLOEXEC.union(OFlags::NOCTTY);

/// A name in a directory, whether or not anything has it.
pub struct Entry {
    pub dir: OwnedFd,
    /// One component, with any slashes that followed it.
    pub name: Vec<u8>,
    /// There is no link in it.
    pub path: PathBuf,
    /// What had the name when it was resolved, which may be a link.
    pub found: Option<Found>,
}

/// A handle on a file, so that the one that was judged is the one that is changed.
pub struct Found {
    pub handle: OwnedFd,
    pub stat: Stat,
}

pub enum Node<'a> {
    Directory(Mode),
    Special(FileType, Mode),
    Link(&'a [u8]),
    /// This binds a socket to the name.
    Socket(&'a dyn Fn() -> io::Result<()>),
}

pub enum Attribute {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    Length(u64),
    SetExtended { name: Vec<u8>, value: Vec<u8>, flags: XattrFlags },
    RemoveExtended(Vec<u8>),
}

impl Entry {
    pub fn new(dir: OwnedFd, name: &[u8], dir_path: &Path) -> io::Result<Self> {
        let bare = name.trim_end_with(|c| c == '/');
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let found = match rustix::fs::openat(&dir, bare, flags, Mode::empty()) {
            Ok(handle) => Some(Found::of(handle)?),
            Err(Errno::NOENT) => None,
            Err(error) => return Err(error.into()),
        };
        let path = match bare {
            b"." => dir_path.to_owned(),
            b".." => dir_path.parent().unwrap_or(dir_path).to_owned(),
            _ => dir_path.join(OsStr::from_bytes(bare)),
        };
        Ok(Self { dir, name: name.to_owned(), path, found })
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        let dir = path.parent().unwrap_or(path);
        let name = path.file_name().map_or(&b"."[..], OsStr::as_bytes);
        Self::new(disk::open(dir, OFlags::PATH | OFlags::DIRECTORY)?, name, dir)
    }

    pub fn bare_name(&self) -> &OsStr {
        OsStr::from_bytes(self.name.trim_end_with(|c| c == '/'))
    }

    /// Whether it is `.` or `..`, which nothing can be made at, moved from or removed from.
    pub fn is_dots(&self) -> bool {
        [".", ".."].iter().any(|dots| self.bare_name() == *dots)
    }

    pub fn stat(&self) -> Option<&Stat> {
        self.found.as_ref().map(|found| &found.stat)
    }

    /// What has the name by now.
    pub fn stat_again(&self) -> Option<Stat> {
        Stat::at(&self.dir, self.bare_name()).ok()
    }

    /// Fails if the name has been taken meanwhile.
    pub fn create(&self, flags: OFlags, mode: Mode, umask: Mode) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::EXCL | OWN;
        Ok(with_umask(umask, || rustix::fs::openat(&self.dir, &self.name[..], flags, mode))?)
    }

    pub fn make(&self, node: &Node, umask: Mode) -> io::Result<()> {
        let name = &self.name[..];
        with_umask(umask, || match *node {
            Node::Directory(mode) => Ok(rustix::fs::mkdirat(&self.dir, name, mode)?),
            Node::Special(kind, mode) => Ok(rustix::fs::mknodat(&self.dir, name, kind, mode, 0)?),
            Node::Link(target) => Ok(rustix::fs::symlinkat(target, &self.dir, name)?),
            Node::Socket(bind) => bind(),
        })
    }

    pub fn remove(&self, flags: AtFlags) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.dir, &self.name[..], flags)?)
    }

    pub fn rename(&self, to: &Self, how: RenameFlags) -> io::Result<()> {
        Ok(rustix::fs::renameat_with(&self.dir, &self.name[..], &to.dir, &to.name[..], how)?)
    }

    /// Gives `file` this name too.
    pub fn link(&self, file: &Found) -> io::Result<()> {
        let name = &self.name[..];
        Ok(rustix::fs::linkat(
            CWD,
            through(&file.handle),
            &self.dir,
            name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }
}

impl Found {
    pub fn of(handle: OwnedFd) -> io::Result<Self> {
        Ok(Self { stat: Stat::of(&handle)?, handle })
    }

    /// `mode` and `umask` matter only to `O_TMPFILE`, which makes a file in this directory.
    pub fn open(&self, flags: OFlags, mode: Mode, umask: Mode) -> io::Result<OwnedFd> {
        let open = || reopen(&self.handle, flags, mode);
        if flags.contains(OFlags::TMPFILE) { with_umask(umask, open) } else { open() }
    }

    pub fn alter(&self, attribute: &Attribute) -> io::Result<()> {
        let file = &self.handle;
        let empty = AtFlags::EMPTY_PATH;
        Ok(match attribute {
            Attribute::Mode(_) if self.stat.kind == Kind::Link => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => match rustix::fs::fchmod(file, *mode) {
                // It is a mere handle.
                Err(Errno::BADF) => rustix::fs::chmod(through(file), *mode),
                changed => changed,
            },
            Attribute::Owner(user, group) => rustix::fs::chownat(file, "", *user, *group, empty),
            Attribute::Times(times) => rustix::fs::utimensat(file, "", times, empty),
            Attribute::Length(_) if self.stat.is_dir() => Err(Errno::ISDIR),
            Attribute::Length(_) if self.stat.kind != Kind::File => Err(Errno::INVAL),
            Attribute::Length(length) => {
                rustix::fs::ftruncate(reopen(file, OFlags::WRONLY, Mode::empty())?, *length)
            }
            Attribute::SetExtended { name, value, flags } => {
                rustix::fs::setxattr(through(file), &name[..], value, *flags)
            }
            Attribute::RemoveExtended(name) => rustix::fs::removexattr(through(file), &name[..]),
        }?)
    }
}

/// Opens the very file that a handle is on.
pub(super) fn reopen(file: impl AsFd, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(through(file), (flags - OFlags::NOFOLLOW) | OWN, mode)?)
}

/// The kernel must apply the caller's mask, since it knows when a directory's default access list
/// overrides that. All threads share one mask, so those that need another wait.
fn with_umask<T>(umask: Mode, create: impl FnOnce() -> T) -> T {
    static IN_FORCE: RwLock<Option<Mode>> = RwLock::new(None);
    let in_force = IN_FORCE.read().unwrap_or_else(PoisonError::into_inner);
    if *in_force == Some(umask) {
        return create();
    }
    drop(in_force);
    let mut in_force = IN_FORCE.write().unwrap_or_else(PoisonError::into_inner);
    rustix::process::umask(umask);
    *in_force = Some(umask);
    create()
}
