//! Keeps a file just before its content would be lost, and brings it back.
//!
//! A file that is removed or replaced gets a second name here, which costs no copy. A link cannot
//! cross a mount, so this goes by handles on the host's own mounts and not the command's.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::is_within;
use vouchsafe_common::sync::lock;

use super::entry::reopen;
use super::{Entry, Found, Terms, ledger};

/// A file up to this size is simply copied. A larger one may take half of the free space.
const SMALL: u64 = 1 << 20;
/// Each takes a descriptor.
const MAX_RESERVED: usize = 500;
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Default)]
pub struct Store {
    /// The directory of all sessions, and this store's path from it.
    place: Option<(OwnedFd, PathBuf)>,
    /// The directory of open ledgers, and the name that this one has there.
    listing: Option<(OwnedFd, String)>,
    /// Made when it is first needed.
    dir: OnceLock<OwnedFd>,
    /// The person's directories, each with a handle on the host's mount of it.
    roots: Vec<(PathBuf, OwnedFd)>,
    files: AtomicU64,
    /// Handles on the originals of some copies, by the copy's number. See [`Self::reserve_room`].
    reserved: Mutex<HashMap<u64, OwnedFd>>,
}

pub(super) fn on_host(host: &Path, path: &Path) -> io::Result<OwnedFd> {
    disk::open(&host.join(path.strip_prefix("/").unwrap_or(path)), DIRECTORY)
}

/// A handle on the directory of all sessions, and the path from it to a command's `dir`.
fn place_of(host: &Path, dir: &Path) -> io::Result<(OwnedFd, PathBuf)> {
    let sessions = dir.ancestors().nth(2).ok_or(Errno::INVAL)?;
    let inner = dir.strip_prefix(sessions).or(Err(Errno::INVAL))?;
    Ok((on_host(host, sessions)?, inner.to_owned()))
}

impl Store {
    pub(super) fn for_command(terms: &Terms, host: &Path) -> io::Result<Self> {
        let state = terms.state.as_ref();
        let place = state.map(|it| place_of(host, &it.of_command())).transpose()?;
        let listing =
            state.map(|it| io::Result::Ok((on_host(host, &it.open_ledgers)?, it.ledger_name())));
        // A root that is one file has no names to lose.
        let roots = terms.roots.iter().filter_map(|it| Some((it.clone(), on_host(host, it).ok()?)));
        Ok(Self { place, listing: listing.transpose()?, roots: roots.collect(), ..Self::default() })
    }

    /// The store in `dir`, for use outside any sandbox.
    pub fn at(dir: &Path) -> io::Result<Self> {
        let root = Path::new("/");
        let roots = vec![(root.to_owned(), disk::open(root, DIRECTORY)?)];
        Ok(Self { place: Some(place_of(root, dir)?), roots, ..Self::default() })
    }

    fn dir(&self) -> io::Result<&OwnedFd> {
        if let Some(dir) = self.dir.get() {
            return Ok(dir);
        }
        let (sessions, path) = self.place.as_ref().ok_or(Errno::ROFS)?;
        for dir in path.parent().into_iter().chain([path.as_path()]) {
            match rustix::fs::mkdirat(sessions, dir, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            // The command's umask may be in force.
            rustix::fs::chmodat(sessions, dir, Mode::RWXU, AtFlags::empty())?;
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let dir = rustix::fs::openat(sessions, path, flags, Mode::empty())?;
        Ok(self.dir.get_or_init(|| dir))
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(self.dir()?, name, flags, Mode::RUSR | Mode::WUSR)?;
        rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        Ok(file.into())
    }

    pub(super) fn create_ledger(&self) -> io::Result<File> {
        let file = self.create(ledger::FILE)?;
        file.lock()?;
        if let Some((open_ledgers, name)) = &self.listing {
            // Without this, the ledger is still settled when its own session is opened again.
            let _ =
                rustix::fs::linkat(self.dir()?, ledger::FILE, open_ledgers, name, AtFlags::empty());
        }
        Ok(file)
    }

    /// Call this once the ledger is closed.
    pub(super) fn unlist_ledger(&self) {
        if let Some((open_ledgers, name)) = &self.listing {
            let _ = rustix::fs::unlinkat(open_ledgers, name, AtFlags::empty());
        }
    }

    /// Makes a kept file's content, and every name here, last through a power cut.
    pub(super) fn sync(&self, copy: u64) -> io::Result<()> {
        let kept = self.find(copy)?;
        if let Ok(file) = kept.open(OFlags::RDONLY, Mode::empty(), Mode::empty()) {
            rustix::fs::fdatasync(file)?;
        }
        Ok(rustix::fs::fsync(self.dir()?)?)
    }

    /// The directory that holds `path`, on the host's mount of it.
    fn host_dir(&self, path: &Path) -> io::Result<OwnedFd> {
        let dir = path.parent().ok_or(Errno::INVAL)?;
        let mut roots = self.roots.iter().filter(|(root, _)| is_within(dir, root));
        let (root, handle) = roots.next().ok_or(Errno::XDEV)?;
        let rest = Path::new(".").join(dir.strip_prefix(root).or(Err(Errno::XDEV))?);
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(rustix::fs::openat2(handle, rest, DIRECTORY, Mode::empty(), resolve)?)
    }

    /// What the host has at `path`, where the command may see a mask.
    pub(super) fn host_stat(&self, path: &Path) -> io::Result<Stat> {
        Stat::at(self.host_dir(path)?, path.file_name().unwrap_or_default())
    }

    /// Keeps a file that is about to lose the name `path`, and gives the number that it has here.
    pub fn keep_name(&self, path: &Path, file: &Found) -> io::Result<u64> {
        // Through another name, the file could still be changed.
        if file.stat.links > 1 { self.keep_copy(file) } else { self.keep_inode(path, file) }
    }

    /// The same, for a file that is never written in place, whatever names it has.
    pub(super) fn keep_inode(&self, path: &Path, file: &Found) -> io::Result<u64> {
        let link = || {
            let number = self.files.fetch_add(1, Ordering::Relaxed);
            let name = path.file_name().unwrap_or_default();
            let from = self.host_dir(path)?;
            let to = self.dir()?;
            rustix::fs::linkat(from, name, to, number.to_string(), AtFlags::empty())?;
            io::Result::Ok(number)
        };
        link().or_else(|_| self.keep_copy(file))
    }

    /// Keeps what a file holds now, and gives the number of the copy.
    pub fn keep_copy(&self, file: &Found) -> io::Result<u64> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let name = number.to_string();
        if file.stat.kind == Kind::Link {
            let target = rustix::fs::readlinkat(&file.handle, "", [])?;
            rustix::fs::symlinkat(target, self.dir()?, name)?;
            return Ok(number);
        }
        let copied = self.create(&name).and_then(|copy| copy_file(file, &copy));
        if copied.is_err() {
            let _ = rustix::fs::unlinkat(self.dir()?, &name, AtFlags::empty());
        }
        copied.map(|()| number)
    }

    /// If this fails, the file goes with the others that no account needs.
    pub(super) fn discard(&self, copy: u64) {
        let _ = self.dir().map(|dir| rustix::fs::unlinkat(dir, copy.to_string(), AtFlags::empty()));
    }

    pub fn find(&self, copy: u64) -> io::Result<Found> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Found::of(rustix::fs::openat(self.dir()?, copy.to_string(), flags, Mode::empty())?)
    }

    /// Keeps a file's blocks in use after it is removed, until its copy is brought back. The copy
    /// may be on another file system, and the command may fill this one meanwhile.
    pub(super) fn reserve_room(&self, copy: u64, file: &Found) {
        let mut reserved = lock(&self.reserved);
        if reserved.len() < MAX_RESERVED {
            reserved.extend(file.handle.try_clone().map(|handle| (copy, handle)));
        }
    }

    /// Moves a kept file to `path`, where nothing may be. On one file system that takes no room.
    pub(super) fn bring_back(&self, copy: u64, path: &Path) -> io::Result<()> {
        self.move_out(copy, path, RenameFlags::NOREPLACE).or_else(|_| match Entry::at(path)? {
            Entry { found: Some(_), .. } => Err(Errno::EXIST.into()),
            entry => replace_with_copy(&entry, &self.find(copy)?),
        })
    }

    /// The same, in place of the file that is there.
    pub(super) fn bring_over(&self, copy: u64, path: &Path) -> io::Result<()> {
        self.move_out(copy, path, RenameFlags::empty())
            .or_else(|_| replace_with_copy(&Entry::at(path)?, &self.find(copy)?))
    }

    fn move_out(&self, copy: u64, path: &Path, how: RenameFlags) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        lock(&self.reserved).remove(&copy);
        let to = self.host_dir(path)?;
        Ok(rustix::fs::renameat_with(self.dir()?, copy.to_string(), to, name, how)?)
    }
}

/// Gives an empty file another's content, mode, attributes and time.
fn copy_file(from: &Found, to: &File) -> io::Result<()> {
    let mut source = File::from(reopen(&from.handle, OFlags::RDONLY, Mode::empty())?);
    // Where the file system shares blocks, a copy of any size takes no time and no room.
    if rustix::fs::ioctl_ficlone(to, &source).is_err() {
        if from.stat.size > SMALL && from.stat.size > disk::Space::of(to)?.free / 2 {
            return Err(Errno::NOSPC.into());
        }
        io::copy(&mut source, &mut &*to)?;
    }
    disk::copy_metadata(&source, to)?;
    set_modified(to, from.stat.modified)
}

pub(super) fn set_modified(file: &File, nanoseconds: i64) -> io::Result<()> {
    const SECOND: i64 = 1_000_000_000;
    let last_modification = Timespec {
        tv_sec: nanoseconds.div_euclid(SECOND),
        tv_nsec: nanoseconds.rem_euclid(SECOND),
    };
    let last_access = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT };
    Ok(rustix::fs::futimens(file, &Timestamps { last_access, last_modification })?)
}

impl Entry {
    /// Gives the name to a new file once `fill` has made that whole, so that no failure and no
    /// kill leaves a part of one.
    pub(super) fn replace(&self, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let dir = Dir::from_std_file(self.dir.try_clone()?.into());
        let staged = TempFile::new(&dir)?;
        fill(&staged.as_file().try_clone()?.into_std())?;
        staged.replace(self.bare_name())
    }

    pub(super) fn replace_with_link(&self, target: &[u8]) -> io::Result<()> {
        if self.found.is_none() {
            return Ok(rustix::fs::symlinkat(target, &self.dir, self.bare_name())?);
        }
        let staged = format!(".vouchsafe-{:016x}", getrandom::u64().map_err(io::Error::other)?);
        rustix::fs::symlinkat(target, &self.dir, &staged)?;
        rustix::fs::renameat(&self.dir, &staged, &self.dir, self.bare_name()).map_err(|error| {
            let _ = rustix::fs::unlinkat(&self.dir, &staged, AtFlags::empty());
            error.into()
        })
    }
}

/// Puts a copy of a file or link at `entry`, in one step.
pub fn replace_with_copy(entry: &Entry, file: &Found) -> io::Result<()> {
    match file.stat.kind {
        Kind::Link => {
            entry.replace_with_link(rustix::fs::readlinkat(&file.handle, "", [])?.as_bytes())
        }
        _ => entry.replace(|copy| copy_file(file, copy)),
    }
}
