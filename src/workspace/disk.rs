//! File operations that are safe on a hostile tree.
//!
//! Paths are absolute. The kernel refuses a symbolic link anywhere in one, and a change is made
//! by a single name beneath a handle on its directory.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use serde::{Deserialize, Serialize};

use crate::paths::through;
use crate::sandbox::FileId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Directory,
    Link,
    Socket,
    Fifo,
    Other,
}

impl Kind {
    /// Whether opening it can reach a process outside the sandbox.
    pub fn is_channel(self) -> bool {
        matches!(self, Self::Socket | Self::Fifo)
    }
}

/// Names a file across renames and reboots. The birth time tells a reused inode apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    born: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: Kind,
    pub id: FileId,
    pub size: u64,
    pub mode: u32,
    pub links: u32,
    born: i64,
    pub modified: i64,
    pub changed: i64,
}

impl Stat {
    pub fn identity(&self) -> Identity {
        Identity { inode: self.id.inode, born: self.born }
    }

    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, OsStr::new(""))
    }

    fn at(dir: impl AsFd, name: &OsStr) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
        let raw = fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let nanos = |time: fs::StatxTimestamp| {
            time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into())
        };
        let has_birth = raw.stx_mask & StatxFlags::BTIME.bits() != 0;
        let device = fs::makedev(raw.stx_dev_major, raw.stx_dev_minor);
        Ok(Self {
            kind: match FileType::from_raw_mode(raw.stx_mode.into()) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Directory,
                FileType::Symlink => Kind::Link,
                FileType::Socket => Kind::Socket,
                FileType::Fifo => Kind::Fifo,
                _ => Kind::Other,
            },
            id: FileId { device, inode: raw.stx_ino },
            size: raw.stx_size,
            mode: u32::from(raw.stx_mode) & 0o777,
            links: raw.stx_nlink,
            born: if has_birth { nanos(raw.stx_btime) } else { 0 },
            modified: nanos(raw.stx_mtime),
            changed: nanos(raw.stx_ctime),
        })
    }
}

fn open(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(fs::openat2(fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn open_dir(path: &Path) -> io::Result<Dir> {
    Ok(Dir::from_std_file(open(path, OFlags::RDONLY | OFlags::DIRECTORY)?.into()))
}

/// Acts on a name in its directory. A command cannot prevent that by taking permissions away.
fn in_parent<T>(path: &Path, act: impl Fn(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let dir = Dir::from_std_file(open(parent, OFlags::PATH | OFlags::DIRECTORY)?.into());
    match act(&dir, name) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(parent).map_err(|_| error)?;
            act(&dir, name)
        }
        done => done,
    }
}

/// Gives the owner back the use of a file or directory.
pub fn unlock(path: &Path) -> io::Result<()> {
    let handle = open(path, OFlags::PATH)?;
    let stat = Stat::of(&handle)?;
    let needed = match stat.kind {
        Kind::Directory => 0o700,
        Kind::File => 0o600,
        _ => return Ok(()),
    };
    std::fs::set_permissions(through(&handle), Permissions::from_mode(stat.mode | needed))
}

pub fn try_stat(path: &Path) -> io::Result<Stat> {
    Stat::of(open(path, OFlags::PATH)?)
}

pub fn stat(path: &Path) -> Option<Stat> {
    try_stat(path).ok()
}

pub fn is(path: &Path, kind: Kind) -> bool {
    stat(path).is_some_and(|stat| stat.kind == kind)
}

/// Whether the error only says that the path does not lead to such a thing any more.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
}

pub fn list(dir: &Dir, limit: usize) -> io::Result<Vec<(OsString, Stat)>> {
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut reader = fs::RawDir::new(dir, &mut buffer);
    let mut found = Vec::new();
    while let Some(entry) = reader.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        if found.len() == limit {
            return Err(io::Error::new(ErrorKind::QuotaExceeded, "it holds too many files"));
        }
        match Stat::at(dir, name) {
            Ok(stat) => found.push((name.to_owned(), stat)),
            Err(error) if is_gone(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// Opens a regular file of at most `limit` bytes.
pub fn open_file(path: &Path, limit: u64) -> io::Result<(File, Stat)> {
    let file = File::from(open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    match Stat::of(&file)? {
        stat if stat.kind != Kind::File => Err(io::Error::other("it is not a regular file")),
        stat if stat.size > limit => Err(ErrorKind::FileTooLarge.into()),
        stat => Ok((file, stat)),
    }
}

pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, stat) = open_file(path, limit)?;
    let mut bytes = Vec::with_capacity(stat.size as usize);
    file.take(stat.size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_link(path: &Path) -> io::Result<PathBuf> {
    let target = fs::readlinkat(open(path, OFlags::PATH)?, "", Vec::new())?;
    Ok(OsStr::from_bytes(target.as_bytes()).into())
}

/// Creates a file that must not exist yet.
pub fn create(path: &Path, mode: u32) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    in_parent(path, |dir, name| Ok(fs::openat(dir, name, flags, Mode::from_raw_mode(mode))?.into()))
}

pub fn write_new(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    create(path, mode)?.write_all(bytes)
}

/// Writes a new file in place of whatever is there.
pub fn write_over(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    remove(path)?;
    write_new(path, bytes, mode)
}

pub fn copy_new(from: &Path, to: &Path, mode: u32, limit: u64) -> io::Result<()> {
    copy_into(from, &mut create(to, mode)?, limit)
}

/// Copies content and modification time, which git compares with the times in its index.
pub fn copy_into(from: &Path, to: &mut File, limit: u64) -> io::Result<()> {
    let (file, stat) = open_file(from, limit)?;
    let modified = file.metadata()?.modified()?;
    io::copy(&mut file.take(stat.size), to)?;
    to.set_modified(modified)
}

pub fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    in_parent(path, |dir, name| dir.symlink_contents(target, name))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    in_parent(from, |old, name| in_parent(to, |new, new_name| old.rename(name, new, new_name)))
}

pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    in_parent(from, |old, name| in_parent(to, |new, new_name| old.hard_link(name, new, new_name)))
}

pub fn make_dirs(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|dir| !is(dir, Kind::Directory)).collect();
    missing.into_iter().rev().try_for_each(|dir| in_parent(dir, |at, name| at.create_dir(name)))
}

/// Makes a directory of vouchsafe's own.
pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn remove_empty_dir(path: &Path) -> io::Result<()> {
    in_parent(path, |dir, name| dir.remove_dir(name))
}

/// Removes whatever is there, without recursing on the stack.
pub fn remove(path: &Path) -> io::Result<()> {
    match in_parent(path, |dir, name| dir.remove_file(name)) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {}
        Err(error) if is_gone(&error) => return Ok(()),
        done => return done,
    }
    let (mut pending, mut emptied) = (vec![path.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let empty = |pending: &mut Vec<PathBuf>| {
            let dir = open_dir(&path)?;
            for (name, stat) in list(&dir, usize::MAX)? {
                match stat.kind {
                    Kind::Directory => pending.push(path.join(name)),
                    _ => dir.remove_file(name)?,
                }
            }
            io::Result::Ok(())
        };
        empty(&mut pending).or_else(|_| unlock(&path).and_then(|()| empty(&mut pending)))?;
        emptied.push(path);
    }
    let mut removals = emptied.iter().rev().map(|dir| remove_empty_dir(dir));
    removals.find(|done| done.as_ref().is_err_and(|error| !is_gone(error))).unwrap_or(Ok(()))
}

/// Reads one of the user's own settings files, which may be reached through links.
pub fn read_through_links(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read(&path.canonicalize()?, limit)
}

/// Files outside the index that something was derived from.
#[derive(Default)]
pub struct Sources(Vec<(PathBuf, Option<Stat>)>);

impl Sources {
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), Self::look(path)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn unchanged(&self) -> bool {
        self.0.iter().all(|(path, seen)| Self::look(path) == *seen)
    }

    fn look(path: &Path) -> Option<Stat> {
        Stat::of(fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?).ok()
    }
}
