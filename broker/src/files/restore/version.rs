//! Looking at one path and putting an earlier version there. No link on the way is followed.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_tempfile::TempFile;
use rustix::fs::{CWD, Mode, OFlags, fchmod};
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::write_gate::{Attribute, Entry, replace_with_copy};

use crate::workspace::{MAX_KEPT, Unread, Version};
use vouchsafe_common::target::{Target, open_directory, read_at_most};

/// What is at a path now.
pub enum Sight {
    Is(Option<Version>),
    /// A file or link stands where one of its directories was.
    Behind(PathBuf),
}

/// A file is read only if its digest `is_wanted`.
pub fn look(path: &AbsPath, is_wanted: bool) -> Sight {
    match Target::locate(path).and_then(|target| version(&target, is_wanted)) {
        Ok(version) => Sight::Is(version),
        Err(_) => {
            let blocks = |dir: &&Path| dir.symlink_metadata().is_ok_and(|it| !it.is_dir());
            let unreadable = Sight::Is(Some(Version::Unread { why: Unread::Unreadable }));
            let blocker = path.ancestors().skip(1).filter(blocks).last();
            blocker.map_or(unreadable, |it| Sight::Behind(it.to_owned()))
        }
    }
}

fn version(target: &Target, is_read: bool) -> io::Result<Option<Version>> {
    if target.metadata.is_none() {
        return Ok(None);
    }
    let stat = Stat::at(&target.parent, &target.name)?;
    Ok(Some(match stat.kind {
        Kind::Directory => Version::Directory { mode: stat.mode },
        Kind::Link => {
            let link = target.parent.read_link_contents(&target.name)?;
            Version::Link { digest: Hash::of(link.as_os_str().as_bytes()) }
        }
        Kind::File if is_read && stat.size <= MAX_KEPT => {
            Version::file(&read_at_most(target.open_file()?, MAX_KEPT)?, &stat)
        }
        Kind::File => Version::stamped(&stat),
        _ => Unread::Special.into(),
    }))
}

/// The paths in a directory.
pub fn children(dir: &AbsPath) -> io::Result<Vec<PathBuf>> {
    let entries = Target::locate(dir)?.open_directory()?.entries()?;
    entries.map(|entry| Ok(dir.join(entry?.file_name()))).collect()
}

/// Fails unless `expected` is still there.
fn confirm(target: &Target, expected: Option<Version>) -> io::Result<()> {
    let is_read = expected.is_some_and(|it| it.digest().is_some());
    let now = version(&target.afresh(target.parent.try_clone()?), is_read)?;
    if Version::same(now, expected) { Ok(()) } else { Err(io::Error::other("it changed just now")) }
}

pub(crate) fn remove(path: &AbsPath, expected: Version) -> io::Result<()> {
    let target = Target::locate(path)?;
    if target.metadata.is_none() {
        return Ok(());
    }
    confirm(&target, Some(expected))?;
    match expected {
        Version::Directory { .. } => target.parent.remove_dir(&target.name),
        _ => target.parent.remove_file(&target.name),
    }
}

fn with_parent(path: &AbsPath) -> io::Result<Target> {
    let mut target = Target::locate(path)?;
    target.parent = target.make_parent()?;
    Ok(target)
}

/// Replaces `expected` with what the journal holds.
pub(crate) fn put(
    path: &AbsPath,
    expected: Option<Version>,
    wanted: Version,
    bytes: &[u8],
) -> io::Result<()> {
    let target = with_parent(path)?;
    let Target { parent, name, .. } = &target;
    match wanted {
        Version::File { mode, .. } => {
            let mut staged = TempFile::new(parent)?;
            // Owner and attributes are kept where they can be.
            let _ = target.open_file().and_then(|old| disk::copy_metadata(&old, staged.as_file()));
            fchmod(staged.as_file(), Mode::from_raw_mode(mode))?;
            staged.write_all(bytes)?;
            confirm(&target, expected)?;
            staged.replace(name)
        }
        Version::Link { .. } => {
            expected.map_or(Ok(()), |old| remove(path, old))?;
            parent.symlink_contents(OsStr::from_bytes(bytes), name)
        }
        Version::Directory { mode } => {
            parent.create_dir(name)?;
            // Its files have yet to be put in it.
            let made = open_directory(parent, Path::new(name), OFlags::RDONLY)?;
            Ok(fchmod(made, Mode::from_raw_mode(mode | 0o700))?)
        }
        Version::Stamped { .. } | Version::Unread { .. } => Err(ErrorKind::InvalidInput.into()),
    }
}

/// Replaces `expected` with a kept file. On one file system that takes no time and no room.
pub(crate) fn move_back(
    path: &AbsPath,
    expected: Option<Version>,
    wanted: Version,
    kept: &Path,
) -> io::Result<()> {
    let target = with_parent(path)?;
    confirm(&target, expected)?;
    match rustix::fs::renameat(CWD, kept, &target.parent, &target.name) {
        Ok(()) => finish(path, wanted),
        Err(_) => {
            copy_back(path, expected, wanted, kept).map(|()| drop(std::fs::remove_file(kept)))
        }
    }
}

pub(crate) fn copy_back(
    path: &AbsPath,
    expected: Option<Version>,
    wanted: Version,
    source: &Path,
) -> io::Result<()> {
    confirm(&with_parent(path)?, expected)?;
    replace_with_copy(&Entry::at(path)?, &Entry::at(source)?.found.ok_or(ErrorKind::NotFound)?)?;
    finish(path, wanted)
}

pub(crate) fn set_mode(
    path: &AbsPath,
    expected: Option<Version>,
    wanted: Version,
) -> io::Result<()> {
    confirm(&Target::locate(path)?, expected)?;
    finish(path, wanted)
}

fn finish(path: &AbsPath, wanted: Version) -> io::Result<()> {
    let file = Entry::at(path)?.found.ok_or(ErrorKind::NotFound)?;
    let mode = if let Version::Directory { mode } = wanted { Some(mode) } else { wanted.mode() };
    match mode.filter(|mode| *mode != file.stat.mode) {
        Some(mode) => file.alter(&Attribute::Mode(Mode::from_raw_mode(mode))),
        None => Ok(()),
    }
}
