//! Looking at one path and putting an earlier version there. No link on the way is followed.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;
use cap_tempfile::TempFile;
use rustix::fs::{Mode, OFlags, fchmod};
use vouchsafe_journal::Hash;
use vouchsafe_policy::AbsPath;

use super::file::copy_metadata;
use super::target::{Target, open_directory, read_at_most};
use crate::workspace::{Content, MAX_KEPT, Unread, Version};

/// What is at a path now.
pub(super) enum Sight {
    Is(Option<Version>),
    /// A file or link stands where one of its directories was.
    Behind(PathBuf),
}

pub(super) fn look(path: &AbsPath) -> Sight {
    match Target::locate(path).and_then(|target| version(&target)) {
        Ok(version) => Sight::Is(version),
        Err(_) => {
            let blocks = |dir: &&Path| dir.symlink_metadata().is_ok_and(|it| !it.is_dir());
            let unreadable = Sight::Is(Some(Version::Unread { why: Unread::Unreadable }));
            let blocker = path.ancestors().skip(1).filter(blocks).last();
            blocker.map_or(unreadable, |it| Sight::Behind(it.to_owned()))
        }
    }
}

fn version(target: &Target) -> io::Result<Option<Version>> {
    let Some(metadata) = &target.metadata else { return Ok(None) };
    let mode = metadata.mode() & 0o777;
    Ok(Some(if metadata.is_dir() {
        Version::Directory { mode }
    } else if metadata.is_symlink() {
        let link = target.parent.read_link_contents(&target.name)?;
        Version::Link { digest: Hash::of(link.as_os_str().as_bytes()) }
    } else {
        Version::file(&read_at_most(target.open_file()?, MAX_KEPT)?, mode)
    }))
}

/// The paths in a directory.
pub(super) fn children(dir: &AbsPath) -> io::Result<Vec<PathBuf>> {
    let entries = Target::locate(dir)?.open_directory()?.entries()?;
    entries.map(|entry| Ok(dir.join(entry?.file_name()))).collect()
}

/// Fails unless `expected` is still there.
fn confirm(target: &Target, expected: Option<Version>) -> io::Result<()> {
    let same = Version::same(version(&target.afresh(target.parent.try_clone()?))?, expected);
    if same { Ok(()) } else { Err(io::Error::other("it changed just now")) }
}

pub(super) fn remove(path: &AbsPath, expected: Version) -> io::Result<()> {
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

/// Replaces `expected`, and gives what is there afterwards unless it is a directory.
pub(super) fn put(
    path: &AbsPath,
    expected: Option<Version>,
    wanted: Version,
    bytes: &[u8],
) -> io::Result<Option<Content>> {
    let mut target = Target::locate(path)?;
    target.parent = target.make_parent()?;
    let Target { parent, name, .. } = &target;
    match wanted {
        Version::File { mode, .. } => {
            let mut staged = TempFile::new(parent)?;
            // Owner and attributes are kept where they can be.
            let _ = target.open_file().and_then(|old| copy_metadata(&old, staged.as_file()));
            fchmod(staged.as_file(), Mode::from_raw_mode(mode))?;
            staged.write_all(bytes)?;
            confirm(&target, expected)?;
            staged.replace(name)?;
            Ok(Some(Content::File { bytes: bytes.to_vec(), mode }))
        }
        Version::Link { .. } => {
            let link = PathBuf::from(OsStr::from_bytes(bytes));
            expected.map_or(Ok(()), |old| remove(path, old))?;
            parent.symlink_contents(&link, name)?;
            Ok(Some(Content::Link(link)))
        }
        Version::Directory { mode } => {
            parent.create_dir(name)?;
            // Its files have yet to be put in it.
            let made = open_directory(parent, Path::new(name), OFlags::RDONLY)?;
            Ok(fchmod(made, Mode::from_raw_mode(mode | 0o700)).map(|()| None)?)
        }
        Version::Unread { .. } => Err(ErrorKind::InvalidInput.into()),
    }
}
