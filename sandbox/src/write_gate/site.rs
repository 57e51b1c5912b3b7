//! What a path is to the gate, and the bookkeeping that goes with changing it.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{PoisonError, RwLockReadGuard};

use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{Protected, is_secret};

use super::ledger::{PathKind, Refusal};
use super::progress::Step;
use super::{Found, Gate, Outcome, Protection, Turn};
use crate::gitfiles::roles::{Format, GitPath, Role, in_dot_git, is_dot_git};

/// A larger file that there is no room to copy is changed in place all the same, since a database
/// of that size could otherwise not be opened. The account says that it was not kept.
const ALWAYS_KEPT: u64 = 64 << 20;
/// Copying more than this holds up other calls noticeably.
const QUICK_COPY: u64 = 1 << 20;

/// Why the content at a path is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guard {
    /// A policy's rule names it, or it is one of vouchsafe's own files.
    Rule,
    File(Protected),
    Git(Format),
    /// A `.git` file, which names the real git directory.
    Pointer,
    /// A link on the way to a protected path.
    Waypoint,
}

#[derive(Clone)]
pub(super) struct Site<'a> {
    pub path: &'a Path,
    pub git: Option<GitPath>,
    pub guard: Option<Guard>,
    pub is_instructions: bool,
}

/// What a change would destroy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    Nothing,
    /// The file loses this name, and perhaps its last.
    Name,
    /// The file stays, and any part of its content may change.
    SomeContent,
    AllContent,
}

impl Site<'_> {
    pub fn role(&self) -> Option<Role> {
        self.git.as_ref().map(|git| git.role)
    }

    /// Whether it is one of git's own files, which undo leaves to git.
    pub fn is_gits(&self) -> bool {
        self.git.as_ref().is_some_and(|git| match git.role {
            Role::Judged(Format::Unknown) => false,
            Role::Object | Role::Judged(Format::Config) => true,
            // Any directory can be made to look like a repository, which must hide no change.
            _ => in_dot_git(&git.dir) && !matches!(self.guard, Some(Guard::File(_))),
        })
    }
}

impl Gate {
    pub(super) fn protection(&self) -> RwLockReadGuard<'_, Protection> {
        self.protection.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn protect(&self, change: impl FnOnce(&mut Protection)) {
        change(&mut self.protection.write().unwrap_or_else(PoisonError::into_inner));
    }

    /// For finding out whether a directory is a repository.
    pub(super) fn exists(&self, path: &Path) -> bool {
        // Git only asks whether it could enter these two, and a socket passes for that.
        let could_be_a_socket =
            || (path.ends_with("objects") || path.ends_with("refs")) && !in_dot_git(path);
        self.sockets_unseen.load(Ordering::Relaxed) && could_be_a_socket() || disk::exists(path)
    }

    /// `is_link` is whether a symbolic link is there, or is to be.
    pub(super) fn site<'a>(&self, path: &'a Path, is_link: bool) -> Site<'a> {
        self.site_where(path, is_link, &|path| self.exists(path))
    }

    /// The same, in a tree where these paths exist.
    pub(super) fn site_where<'a>(
        &self,
        path: &'a Path,
        is_link: bool,
        exists: &dyn Fn(&Path) -> bool,
    ) -> Site<'a> {
        let git = GitPath::of(path, exists);
        let protection = self.protection();
        let protected = match git.as_ref().filter(|git| in_dot_git(&git.dir)) {
            // By its name all of `.git` is protected. Its files go by their roles instead.
            Some(_) => protection.by_target(path),
            None => protection.of(path, is_link),
        };
        let guard = match (git.as_ref().map(|git| git.role), protected) {
            _ if self.restricts(path) => Some(Guard::Rule),
            (_, Some(Protected::Git)) if !is_link && path.file_name().is_some_and(is_dot_git) => {
                Some(Guard::Pointer)
            }
            (_, Some(why @ (Protected::Git | Protected::RunsCode))) => Some(Guard::File(why)),
            (Some(Role::Judged(format)), _) => Some(Guard::Git(format)),
            _ => (is_link && protection.is_waypoint(path)).then_some(Guard::Waypoint),
        };
        Site { path, git, guard, is_instructions: protected == Some(Protected::Instructions) }
    }
}

impl Turn<'_> {
    /// Call this before any change. It writes the path into the ledger, and keeps what `file`,
    /// which is there now, stands to lose.
    pub(super) fn prepare(&self, site: &Site, file: Option<&Found>, loss: Loss) -> Outcome<()> {
        self.pass_fence(site.path)?;
        let stat = file.map(|file| &file.stat);
        if let Some(git) = &site.git {
            self.enter_repository(site, git)?;
            self.spare_log(site, git, file, loss)?;
            self.note_state_step(site, git, file, loss);
        }
        let Some(kind) = self.ledger_kind(site, stat, loss)? else { return Ok(()) };
        self.note_if_patching(site);
        let by_git = self.is_checking_out();
        let step = self.begin_file_step(site, stat);
        let is_stage = lock(&self.gate.tracker).touch(site.path, stat, kind, by_git);
        // If a rename is taken back, the file goes from its new name and needs a copy for its old one.
        let loss = if step.is_some() && loss == Loss::Nothing { Loss::AllContent } else { loss };
        let mut copy = None;
        if let Some(file) = file.filter(|_| loss != Loss::Nothing)
            && (step.is_some() || is_stage || !lock(&self.gate.tracker).is_own(&file.stat))
        {
            copy = self.keep(site.path, file, loss)?;
        }
        if let Some(step) = step {
            copy.zip(file)
                .into_iter()
                .for_each(|(copy, file)| self.gate.store.reserve_room(copy, file));
            self.note_file_step(Step { copy, ..step });
        }
        Ok(self.gate.flush(&mut lock(&self.gate.tracker))?)
    }

    /// `None` for a change that stays out of the ledger.
    pub(super) fn ledger_kind(
        &self,
        site: &Site,
        stat: Option<&Stat>,
        loss: Loss,
    ) -> Outcome<Option<PathKind>> {
        if let Some(git) = site.git.as_ref().filter(|_| site.is_gits()) {
            return Ok(match git.role {
                Role::Lock | Role::LinkTest => None,
                Role::Excludes if !self.is_agents(git)? => Some(PathKind::Plain),
                // Undo would otherwise bring back what had not been there.
                _ if loss != Loss::Name || self.is_from_scratch(site, git) => None,
                _ => self.may_go_whole(git)?.then_some(PathKind::Git),
            });
        }
        if site.guard.is_some() {
            let may_go = site.git.as_ref().map(|git| self.may_go_whole(git)).transpose()?;
            let with_repository = loss == Loss::Name && may_go == Some(true);
            return Ok(Some(if with_repository { PathKind::Git } else { PathKind::Guarded }));
        }
        // What one of git's operations changes may have to be taken back, wherever it lies.
        let is_followed = || lock(&self.gate.operations).of(self.actor.thread).is_some();
        let disposable = self.gate.terms.disposable_around(site.path);
        // A key that a test makes in a cache would be masked from it, if it were not known for its own.
        match disposable
            .filter(|_| !site.is_instructions && !is_followed() && !is_secret(site.path))
        {
            Some(dir) => {
                let files = usize::from(!stat.is_some_and(Stat::is_dir));
                lock(&self.gate.tracker).count(dir, site.path, files);
                Ok(None)
            }
            None => Ok(Some(PathKind::Plain)),
        }
    }

    /// Whether a command may remove all of this git directory, which undo must then bring back.
    fn may_go_whole(&self, git: &GitPath) -> io::Result<bool> {
        Ok(git.common() != git.dir || self.is_agents(git)?)
    }

    /// Gives the number of the copy. There is none of a secret, nor of what cannot be read.
    pub(super) fn keep(&self, path: &Path, file: &Found, loss: Loss) -> Outcome<Option<u64>> {
        let Gate { terms, tracker, store, .. } = self.gate;
        let stat = &file.stat;
        if !matches!(stat.kind, Kind::File | Kind::Link) || terms.secrets.contains(&stat.identity())
        {
            return Ok(None);
        }
        if let Some(copy) = lock(tracker).copy_of(stat) {
            return Ok(Some(copy));
        }
        if stat.size > QUICK_COPY {
            (self.actor.before_waiting)();
        }
        let kept = match loss {
            Loss::Name => store.keep_name(path, file),
            _ => store.keep_copy(file),
        };
        match kept {
            Ok(copy) => {
                lock(tracker).kept(stat, copy);
                Ok(Some(copy))
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            Err(_) if loss == Loss::SomeContent && stat.size > ALWAYS_KEPT => Ok(None),
            Err(error) if is_full(&error) => Err(self.refuse(path, Refusal::NoRoom)),
            Err(error) => Err(error.into()),
        }
    }

    /// Call this after a change that left a file of the command's own making or writing at `path`.
    pub(super) fn leave_own(&self, path: &Path, stat: Stat) {
        let mut tracker = lock(&self.gate.tracker);
        tracker.leave(path, Some(stat));
        if !stat.is_dir() {
            tracker.own(path, stat);
            drop(tracker);
            self.gate.wake_sweeper();
        }
    }

    /// Call this after any other change.
    pub(super) fn leave(&self, path: &Path, stat: Option<Stat>) {
        lock(&self.gate.tracker).leave(path, stat);
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
