//! Keeps the credentials in git's settings and logs from a command.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, FileId};
use vouchsafe_common::paths::{fold, is_within};
use vouchsafe_common::sync::lock;

use super::content::Content;
use super::entry::reopen;
use super::invocation::Invocation;
use super::ledger::Note;
use super::site::Site;
use super::{Entry, Found, Gate, Outcome, Stop, Turn};
use crate::gitfiles::credentials::{credentials_in, with_credentials, without_credentials};
use crate::gitfiles::reflogs;
use crate::gitfiles::refs::MAX_LISTED;

/// The first word of the name of a copy that has no credentials.
const COPY: &str = "without-credentials";

/// The file of which this is such a copy, by the path that the kernel gives for it.
pub fn original_of(copy: &Path) -> Option<FileId> {
    let mut numbers =
        copy.to_str()?.strip_prefix("/memfd:")?.strip_prefix(COPY)?.split_whitespace();
    Some(FileId { device: numbers.next()?.parse().ok()?, inode: numbers.next()?.parse().ok()? })
}

impl Gate {
    /// Whether the supervisor must make every open itself.
    pub fn hides_credentials(&self) -> bool {
        !self.terms.credentialed.is_empty()
    }

    /// Whether the command must not read this file as it is, under this name or any other.
    pub fn holds_credentials(&self, path: &Path, file: &Found) -> bool {
        self.hides_credentials()
            && file.stat.kind == disk::Kind::File
            && self.is_credentialed(path)
            && !self.is_own(&file.stat)
    }

    /// Git writes the next version of its settings into their lock.
    pub fn is_credentialed(&self, path: &Path) -> bool {
        let path = fold(path);
        let path = path.trim_end_matches(" (deleted)").trim_end_matches(".lock");
        self.terms.credentialed.iter().any(|known| is_within(path.as_ref(), fold(known).as_ref()))
    }

    /// Whether such a file is beneath this directory. It is known by its path, so that must stay.
    pub fn leads_to_credentials(&self, dir: &Path) -> bool {
        let dir = fold(dir);
        self.terms.credentialed.iter().any(|known| is_within(fold(known).as_ref(), dir.as_ref()))
    }

    /// Whether a command that opens this path for writing gets a draft.
    pub fn is_judged(&self, path: &Path) -> bool {
        self.site(path, false).guard.is_some()
    }

    /// Opens a copy of such a file, in memory, that has none of them.
    pub fn open_without_credentials(&self, file: &Found, flags: OFlags) -> io::Result<OwnedFd> {
        let shown = reflogs::shown(read_whole(file)?).ok_or(Errno::ACCESS)?;
        let FileId { device, inode } = file.stat.id;
        let name = format!("{COPY} {device} {inode}");
        let mut copy = File::from(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?);
        copy.write_all(&shown)?;
        // Git gives the next version the mode of the one that it read.
        rustix::fs::fchmod(&copy, Mode::from_raw_mode(file.stat.mode))?;
        reopen(&copy, flags - OFlags::CREATE - OFlags::DIRECT, Mode::empty())
    }

    /// What the command is shown of the `real` content at `path`.
    pub(super) fn shown(&self, path: &Path, real: Content) -> Content {
        match real.bytes().filter(|_| self.is_credentialed(path)).and_then(without_credentials) {
            Some(shown) => real.with_bytes(shown),
            None => real,
        }
    }

    /// What the command has written for `path`, with the credentials of the `file` that is there.
    pub(super) fn completed(&self, path: &Path, file: Option<&Found>, written: Content) -> Content {
        let real = file.filter(|_| self.is_credentialed(path)).map(Content::of);
        match real.as_ref().and_then(Content::bytes).zip(written.bytes()) {
            Some((real, edited)) => written.with_bytes(with_credentials(real, edited)),
            None => written,
        }
    }

    /// Call this when a thread begins a transfer. Git may log the addresses on its command line.
    pub(super) fn note_transfer(&self, thread: i32) {
        let invocation = Invocation::of(thread);
        let given = invocation.words().flat_map(|it| reflogs::passwords_in(it.as_bytes()));
        lock(&self.own_credentials).extend(given);
    }

    /// Whether this log, or this file of settings, tells the command nothing that it did not know.
    pub(super) fn has_only_own_credentials(&self, path: &Path) -> io::Result<bool> {
        let bytes = disk::read(path, MAX_LISTED)?;
        let found = match reflogs::directory_of(path) {
            Some(_) => reflogs::credentials_in(&bytes),
            None => credentials_in(&bytes),
        };
        let own = lock(&self.own_credentials);
        Ok(!found.is_empty() && found.iter().all(|it| own.contains(it)))
    }
}

impl Turn<'_> {
    /// Call this before a file is changed in place. By overwriting what is around a password in a
    /// ref's log, a command could keep it from being recognised. So the password goes first.
    pub(super) fn clear_log(&self, entry: &Entry, site: &Site, file: &Found) -> Outcome<()> {
        if site.guard.is_some() || !self.gate.holds_credentials(site.path, file) {
            return Ok(());
        }
        let real = read_whole(file)?;
        if reflogs::credentials_in(&real).is_empty() {
            return Ok(());
        }
        let cleared = reflogs::shown(real).ok_or(Errno::ACCESS)?;
        entry.replace(|mut log| {
            log.write_all(&cleared)?;
            Ok(rustix::fs::fchmod(log, Mode::from_raw_mode(file.stat.mode))?)
        })?;
        self.gate.note(Note::PasswordRemoved(site.path.to_owned()));
        Err(Stop::Raced)
    }
}

/// A log can be much longer than any file that is judged.
fn read_whole(file: &Found) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::from(reopen(&file.handle, OFlags::RDONLY, Mode::empty())?);
    match file.take(MAX_LISTED).read_to_end(&mut bytes)? as u64 {
        MAX_LISTED => Err(Errno::ACCESS.into()),
        _ => Ok(bytes),
    }
}
