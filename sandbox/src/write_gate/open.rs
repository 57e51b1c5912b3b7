//! Opens that write, create or truncate.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::through;
use vouchsafe_common::sync::lock;

use super::ledger::Refusal;
use super::site::{Loss, Site};
use super::{Entry, Found, Outcome, Stop, Turn};
use crate::gitfiles::roles::{GitPath, Role};

pub struct Opened {
    pub fd: OwnedFd,
    /// It is a private file, whose content is judged when it is closed.
    pub is_draft: bool,
}

impl Turn<'_> {
    /// `entry` must be a plain file, or absent with `flags` creating one.
    pub fn open(&self, entry: &Entry, flags: OFlags, mode: Mode) -> Outcome<Opened> {
        let _name = self.lock_name(entry)?;
        let site = self.gate.site(&entry.path, false);
        if entry.name.ends_with(b"/") {
            return Err(if entry.found.is_some() { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        if let Some(file) = &entry.found {
            // A file is not kept, or given a new inode, for an open that is going to fail.
            require_writable(file)?;
        }
        self.refuse_commit_of_mask(&site)?;
        if site.guard.is_some() {
            self.note_draft(&site, entry.found.as_ref());
            let fd = self.open_draft(entry, &site, flags, mode)?;
            return Ok(Opened { fd, is_draft: true });
        }
        let fd = match &entry.found {
            Some(file) => self.open_in_place(entry, &site, file, flags)?,
            None => self.create(entry, &site, flags, mode)?,
        };
        Ok(Opened { fd, is_draft: false })
    }

    fn create(&self, entry: &Entry, site: &Site, flags: OFlags, mode: Mode) -> Outcome<OwnedFd> {
        self.admit_name(site, Kind::File)?;
        self.prepare(site, None, Loss::Nothing)?;
        let fd = match entry.create(flags, mode, self.umask()?) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(Stop::Raced),
            created => created?,
        };
        let stat = Stat::of(&fd)?;
        self.leave_open(entry, &fd, stat);
        self.note_lock(site, &stat);
        Ok(fd)
    }

    fn open_in_place(
        &self,
        entry: &Entry,
        site: &Site,
        file: &Found,
        flags: OFlags,
    ) -> Outcome<OwnedFd> {
        if let Some(git) = &site.git {
            let adds_to_a_log = flags.contains(OFlags::APPEND)
                && !flags.contains(OFlags::TRUNC)
                && git.inner.starts_with("logs/");
            if !adds_to_a_log {
                self.spare_history(site, git)?;
            }
        }
        let loss = if flags.contains(OFlags::TRUNC) { Loss::AllContent } else { Loss::SomeContent };
        let target = self.prepare_in_place(entry, site, file, loss)?;
        let fd = open_past_the_sweeper(target.file(file), flags)?;
        let stat = Stat::of(&fd)?;
        target.other_names().iter().for_each(|name| self.leave_own(name, stat));
        self.leave_open(entry, &fd, stat);
        Ok(fd)
    }

    /// Call this before the command is handed `file`.
    fn leave_open(&self, entry: &Entry, file: &OwnedFd, stat: Stat) {
        let mut tracker = lock(&self.gate.tracker);
        tracker.leave(&entry.path, Some(stat));
        tracker.own(&entry.path, stat);
        tracker.watch(entry, file, &stat);
        drop(tracker);
        self.gate.wake_sweeper();
    }

    /// Refuses to destroy an object of the person's, or to change their refs or index in any way
    /// but git's own.
    pub(super) fn spare_history(&self, site: &Site, git: &GitPath) -> Outcome<()> {
        let is_allowed = match git.role {
            Role::Object => false,
            Role::History => self.follows_git(site, git),
            _ => true,
        };
        if is_allowed || self.is_agents(git)? {
            return Ok(());
        }
        Err(self.refuse(site.path, Refusal::History))
    }

    pub(super) fn follows_git(&self, site: &Site, git: &GitPath) -> bool {
        is_locked(site, git) || self.actor.is_git()
    }
}

/// Git, and the libraries that do its work, hold a file's lock while they change it or its log.
pub(super) fn is_locked(site: &Site, git: &GitPath) -> bool {
    let locked = match site.path.strip_prefix(git.dir.join("logs")) {
        Ok(name) => git.dir.join(name),
        Err(_) => site.path.to_owned(),
    };
    disk::exists(&locked.with_added_extension("lock"))
}

fn require_writable(file: &Found) -> Outcome<()> {
    if file.stat.mode & 0o200 != 0 && file.stat.links == 1 {
        return Ok(());
    }
    Ok(rustix::fs::accessat(CWD, through(&file.handle), Access::WRITE_OK, AtFlags::empty())?)
}

/// An open that does not wait fails during the instant for which the sweeper holds a lease.
fn open_past_the_sweeper(file: &Found, flags: OFlags) -> Outcome<OwnedFd> {
    match file.open(flags, Mode::empty(), Mode::empty()) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Stop::Raced),
        opened => Ok(opened?),
    }
}
