//! File operations that are safe on a hostile tree.
//!
//! Paths are absolute. The kernel refuses a symbolic link anywhere in one, and a change is made
//! by a single name beneath a handle on its directory.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, XattrFlags,
};
use rustix::time::ClockId;
use serde::{Deserialize, Serialize};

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

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Link,
            FileType::Socket => Self::Socket,
            FileType::Fifo => Self::Fifo,
            _ => Self::Other,
        }
    }
}

/// Names a file for as long as it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// Names a file across renames and reboots. The birth time tells a reused inode apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// Zero where the file system keeps none.
    pub born: i64,
}

/// Stands for a file's content, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: i64,
}

/// Times are nanoseconds since the Unix epoch.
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
    /// Something is mounted at its name, as a mask is.
    #[serde(skip)]
    pub is_mount: bool,
}

impl Stat {
    pub fn identity(&self) -> Identity {
        Identity { inode: self.id.inode, born: self.born }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { size: self.size, modified: self.modified }
    }

    pub fn is_dir(&self) -> bool {
        self.kind == Kind::Directory
    }

    /// Whether both describe one file with one content, whatever its name and mode.
    pub fn is_unchanged(&self, other: &Self) -> bool {
        self.identity() == other.identity() && self.stamp() == other.stamp()
    }

    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, OsStr::new(""))
    }

    pub fn at(dir: impl AsFd, name: &OsStr) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
        let raw = fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let nanos = |time: fs::StatxTimestamp| {
            time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into())
        };
        let has_birth = raw.stx_mask & StatxFlags::BTIME.bits() != 0;
        let device = fs::makedev(raw.stx_dev_major, raw.stx_dev_minor);
        Ok(Self {
            kind: FileType::from_raw_mode(raw.stx_mode.into()).into(),
            id: FileId { device, inode: raw.stx_ino },
            size: raw.stx_size,
            mode: u32::from(raw.stx_mode) & 0o777,
            links: raw.stx_nlink,
            born: if has_birth { nanos(raw.stx_btime) } else { 0 },
            modified: nanos(raw.stx_mtime),
            changed: nanos(raw.stx_ctime),
            is_mount: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        })
    }
}

pub fn open(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(fs::openat2(fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn open_dir(path: &Path) -> io::Result<OwnedFd> {
    open(path, OFlags::RDONLY | OFlags::DIRECTORY)
}

pub fn try_stat(path: &Path) -> io::Result<Stat> {
    Stat::of(open(path, OFlags::PATH)?)
}

pub fn stat(path: &Path) -> Option<Stat> {
    try_stat(path).ok()
}

pub fn exists(path: &Path) -> bool {
    open(path, OFlags::PATH).is_ok()
}

pub fn is(path: &Path, kind: Kind) -> bool {
    stat(path).is_some_and(|stat| stat.kind == kind)
}

/// Whether the error only says that the path does not lead to such a thing any more.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
}

/// Shows `visit` each name in a directory, with its kind and its inode number. That takes no call
/// for each file, which makes it several times quicker than [`list`].
pub fn names(dir: &OwnedFd, mut visit: impl FnMut(&OsStr, Kind, u64)) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut reader = fs::RawDir::new(dir, &mut buffer);
    while let Some(entry) = reader.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        match entry.file_type() {
            // Some file systems leave the kind out of a listing.
            FileType::Unknown => match Stat::at(dir, name) {
                Ok(stat) => visit(name, stat.kind, stat.id.inode),
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            },
            kind => visit(name, kind.into(), entry.ino()),
        }
    }
    Ok(())
}

pub fn list(path: &Path) -> io::Result<Vec<(OsString, Stat)>> {
    let dir = open_dir(path)?;
    let mut found = Vec::new();
    names(&dir, |name, _, _| found.push((name.to_owned(), Stat::at(&dir, name))))?;
    found.retain(|(_, stat)| !stat.as_ref().is_err_and(is_gone));
    found.into_iter().map(|(name, stat)| Ok((name, stat?))).collect()
}

/// Everything beneath `top`, each directory before what it holds. `enter` picks the directories.
pub fn beneath(
    top: &Path,
    mut enter: impl FnMut(&Path, &Stat) -> bool,
) -> io::Result<Vec<(PathBuf, Stat)>> {
    let mut found = Vec::new();
    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        let children = match list(&dir) {
            Err(error) if is_gone(&error) => continue,
            children => children?,
        };
        for (name, stat) in children {
            let path = dir.join(name);
            if stat.is_dir() && enter(&path, &stat) {
                pending.push(path.clone());
            }
            found.push((path, stat));
        }
    }
    Ok(found)
}

/// Opens a regular file of at most `limit` bytes.
pub fn open_file(path: &Path, limit: u64) -> io::Result<(File, Stat)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::from(crate::own_opens::note(path, || open(path, flags))?);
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

/// Reads one of the user's own settings files, which may be reached through links.
pub fn read_through_links(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read(&path.canonicalize()?, limit)
}

/// Makes a directory of vouchsafe's own.
pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Locks a directory of vouchsafe's own until the result is dropped.
pub fn lock(dir: &Path) -> io::Result<File> {
    let file = File::open(dir)?;
    file.lock()?;
    Ok(file)
}

/// Gives a file that is to replace another that one's owner, attributes and mode.
pub fn copy_metadata(from: impl AsFd, to: impl AsFd) -> io::Result<()> {
    let stat = fs::fstat(&from)?;
    // Only root can give a file away, and not every attribute can be set: keep what can be kept.
    let _ = std::os::unix::fs::fchown(&to, None, Some(stat.st_gid));
    let _ = std::os::unix::fs::fchown(&to, Some(stat.st_uid), None);
    let mut names = vec![0_u8; 1 << 16];
    let listed = fs::flistxattr(&from, &mut names[..]).unwrap_or(0);
    let names = names[..listed].split(|byte| *byte == 0);
    // As with any write, the privileges that the old content had do not pass to the new.
    for name in names.filter(|it| !it.is_empty() && *it != b"security.capability") {
        let mut value = vec![0_u8; 1 << 16];
        if let Ok(length) = fs::fgetxattr(&from, name, &mut value[..]) {
            let _ = fs::fsetxattr(&to, name, &value[..length], XattrFlags::empty());
        }
    }
    Ok(fs::fchmod(to, Mode::from_raw_mode(stat.st_mode & 0o777))?)
}

/// The room on a file system, in bytes.
pub struct Space {
    /// What an ordinary user can still write.
    pub free: u64,
    size: u64,
    /// This user has no room left for even a small file.
    pub is_exhausted: bool,
}

impl Space {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        let space = fs::fstatvfs(file)?;
        let bytes = |blocks: u64| blocks.saturating_mul(space.f_frsize);
        let own = if rustix::process::geteuid().is_root() { space.f_bfree } else { space.f_bavail };
        let is_exhausted = space.f_blocks > 0 && bytes(own) < 64 << 10;
        Ok(Self { free: bytes(space.f_bavail), size: bytes(space.f_blocks), is_exhausted })
    }

    /// What a command that starts now must leave free. On a disk that is nearly full it may go
    /// down to half of the usual floor. Below that it gets only enough to help clear the disk.
    pub fn floor(&self) -> u64 {
        let usual = (self.size / 20).min(1 << 30);
        let allowance = (usual / 256).min(self.free / 2);
        (self.free / 2).clamp(usual / 2, usual).min(self.free - allowance)
    }
}

/// Now, in nanoseconds since the Unix epoch. No file that has been written has a later time, though
/// some have a later one than [`file_clock`] gives.
pub fn fine_clock() -> i64 {
    read_clock(ClockId::Realtime)
}

/// Now, by the clock that files are stamped with, in nanoseconds since the Unix epoch.
pub fn file_clock() -> i64 {
    read_clock(ClockId::RealtimeCoarse)
}

/// Waits until a file that is changed gets a later time than this, unless that is in the future.
pub fn await_tick_after(time: i64) {
    for _ in (0..100).take_while(|_| (file_clock()..=fine_clock()).contains(&time)) {
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
}

fn read_clock(clock: ClockId) -> i64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec.saturating_mul(1_000_000_000).saturating_add(now.tv_nsec)
}
