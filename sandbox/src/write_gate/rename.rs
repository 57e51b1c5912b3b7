//! Renames. A file's is judged as a removal and a write, and a directory's by all that it holds.

use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::{is_within, moved};
use vouchsafe_common::sync::lock;

use super::arrivals::Move;
use super::content::Content;
use super::ledger::{Record, Refusal};
use super::names::Departure;
use super::site::{Loss, Site};
use super::visit::Moment;
use super::{Entry, Found, Gate, Outcome, Stop, Turn, is_package_dir};
use crate::gitfiles::roles::{GitPath, Role, is_dot_git, is_repository};

/// Says whether the command may not read a file.
pub type IsMasked<'a> = &'a dyn Fn(&Path, &Stat) -> bool;

impl Turn<'_> {
    /// Something must have the name `from`.
    pub fn rename(
        &self,
        from: &Entry,
        to: &Entry,
        how: RenameFlags,
        is_masked: IsMasked,
    ) -> Outcome<()> {
        self.require_alone()?;
        let file = from.found.as_ref().ok_or(Errno::NOENT)?;
        if how.contains(RenameFlags::EXCHANGE) {
            return self.exchange(from, to, is_masked);
        }
        // These do nothing, or fail, whatever the names are.
        match to.stat() {
            Some(_) if how.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
            Some(there) if there.id == file.stat.id && from.path == to.path => return Ok(()),
            Some(there) if there.id == file.stat.id && file.stat.links > 1 && !there.is_dir() => {
                return Ok(());
            }
            Some(there) if there.is_dir() && !file.stat.is_dir() => return Err(Errno::ISDIR.into()),
            Some(there) if !there.is_dir() && file.stat.is_dir() => {
                return Err(Errno::NOTDIR.into());
            }
            _ if is_within(&to.path, &from.path) => return Err(Errno::INVAL.into()),
            _ if !file.stat.is_dir() && (from.name.ends_with(b"/") || to.name.ends_with(b"/")) => {
                return Err(Errno::NOTDIR.into());
            }
            _ => {}
        }
        if file.stat.is_dir() {
            self.rename_directory(from, file, to, how, is_masked)
        } else {
            self.rename_file(from, file, to, how)
        }
    }

    fn rename_file(&self, from: &Entry, file: &Found, to: &Entry, how: RenameFlags) -> Outcome<()> {
        let is_link = |stat: &Stat| stat.kind == Kind::Link;
        let source = self.gate.site(&from.path, is_link(&file.stat));
        let target =
            self.gate.site(&to.path, is_link(&file.stat) || to.stat().is_some_and(is_link));
        let departure = self.departure(from, &source)?;
        if departure == Departure::Never {
            return Err(self.refuse(source.path, Refusal::History));
        }
        self.admit_name(&target, file.stat.kind)?;
        // An object is named for its content, so the one that is there is as good as the new one.
        let mut is_redundant = false;
        if let (Some(git), Some(_)) = (&target.git, &to.found) {
            is_redundant = git.role == Role::Object;
            if !is_redundant {
                self.spare_history(&target, git)?;
            }
        }
        let is_copied = is_redundant || target.guard.is_some();
        if target.guard.is_some() {
            if !matches!(file.stat.kind, Kind::File | Kind::Link) {
                return Err(self.refuse(target.path, Refusal::NotAFile));
            }
            self.publish(to, &target, Content::of(file))?;
        }
        if source.role() == Some(Role::Lock) {
            self.refuse_pop_of_mask(source.path, &target)?;
            if let Some(git) = target.git.as_ref().filter(|it| it.inner.starts_with("index")) {
                let files = self.judge_index(source.path, git)?;
                if git.inner == "index" {
                    self.note_staging(files, git);
                }
            }
            self.release_lock(&source, file, target.git.as_ref())?;
        }
        let loss = match () {
            () if is_copied => Loss::Name,
            // From there on nothing would be kept of it, or it could be written freely.
            () if self.is_out_of_sight(&target) || departure == Departure::Provisional => {
                Loss::AllContent
            }
            () => Loss::Nothing,
        };
        if departure == Departure::Provisional {
            self.defer_removal(&source, file, loss)?;
        }
        self.prepare(&source, Some(file), loss)?;
        if is_copied {
            from.remove(AtFlags::empty())?;
            self.leave_nothing(source.path, file);
            lock(&self.gate.tracker).note_rename(source.path, target.path);
            return Ok(());
        }
        // Where letter case makes no difference, both names can be the same file's.
        let replaced = to.found.as_ref().filter(|it| it.stat.id != file.stat.id);
        self.prepare(&target, replaced, Loss::Name)?;
        from.rename(to, how)?;
        replaced.into_iter().for_each(|it| self.leave_nothing(target.path, it));
        self.leave(source.path, None);
        self.arrive(source.path, &target, file.stat);
        // Another command may read it under this name. The rename has been made, whatever comes of this.
        let _ = self.gate.flush(&mut lock(&self.gate.tracker));
        if source.role() == Some(Role::Lock) {
            target.git.iter().for_each(|git| self.follow_head(git));
            // The rename has been made, so it is not reported as failed.
            let _ = self.look_at_locked_refs(&source, Moment::Unlocking);
        }
        Ok(())
    }

    /// Call this when a file has come to a path by a rename.
    fn arrive(&self, from: &Path, site: &Site, stat: Stat) {
        if !stat.is_dir() {
            lock(&self.gate.tracker).note_rename(from, site.path);
        }
        self.leave(site.path, Some(stat));
        // What is the command's own is altered unjudged, and is only looked for in the ledger.
        if site.is_gits() || site.guard.is_some() {
            lock(&self.gate.tracker).forget(&stat);
        }
        if stat.links > 1 && !stat.is_dir() {
            lock(&self.gate.hard_links).add(stat.id.inode, site.path);
        }
    }

    /// Whether what happens at a path stays out of the ledger, now or for a later command.
    fn is_out_of_sight(&self, site: &Site) -> bool {
        site.is_gits()
            || self.gate.terms.disposable_around(site.path).is_some()
            || site.path.iter().any(is_package_dir)
    }

    fn rename_directory(
        &self,
        from: &Entry,
        dir: &Found,
        to: &Entry,
        how: RenameFlags,
        is_masked: IsMasked,
    ) -> Outcome<()> {
        if to.found.is_some() && !disk::list(&to.path)?.is_empty() {
            return Err(Errno::NOTEMPTY.into());
        }
        let source = self.gate.site(&from.path, false);
        let target = self.gate.site(&to.path, false);
        let was_repository = self.spare_git_directory(from, &source)?;
        self.refuse_if_denied(&source)?;
        self.admit_directory(&target)?;
        let contents = self.list_for_move(&from.path, is_masked)?;
        if contents.iter().any(|it| it.is_masked) && !self.masks_announced {
            return Err(Stop::MovesMasks { from: from.path.clone(), to: to.path.clone() });
        }
        let moving = Move { from: &from.path, to: &to.path, was_repository };
        self.admit_moved_name(&target, &moving)?;
        let departures = self.admit_move(&moving, &contents)?;
        if let Some(git) = &target.git {
            self.enter_whole(git)?;
        }
        let heads = contents.iter().filter(|it| it.path.ends_with("HEAD"));
        for dir in heads.filter_map(|it| it.path.parent()) {
            if is_repository(dir, &disk::exists) {
                self.note_moving_repository(dir)?;
                let to = moved(dir, moving.from, moving.to).ok_or(Errno::INVAL)?;
                let record = Record::RepositoryMoves { from: dir.to_owned(), to };
                lock(&self.gate.tracker).ledger.push(&record);
            }
        }

        self.prepare(&source, Some(dir), Loss::Nothing)?;
        self.prepare(&target, to.found.as_ref(), Loss::Nothing)?;
        self.note_relocation(&moving, &dir.stat, [&source, &target])?;
        self.note_moving_packages(&moving, &dir.stat, &contents);
        let arrivals = self.prepare_contents(&moving, &contents, &departures)?;
        from.rename(to, how)?;
        self.leave(source.path, None);
        self.leave(target.path, Some(dir.stat));
        for (old, new, stat) in arrivals {
            self.leave(&old, None);
            self.arrive(&old, &self.gate.site(&new, stat.kind == Kind::Link), stat);
        }
        self.gate.follow_move(moving.from, moving.to);
        if !was_repository && is_dot_git(to.bare_name()) {
            self.note_new_repository(&to.path)?;
        }
        Ok(())
    }

    /// Refuses to move the person's git directory, or a part of one that holds history. Says
    /// whether it is a git directory.
    fn spare_git_directory(&self, from: &Entry, site: &Site) -> Outcome<bool> {
        let is_git_dir = is_dot_git(from.bare_name()) || is_repository(site.path, &disk::exists);
        let is_persons = match &site.git {
            Some(git) if git.holds_history() && !self.is_agents(git)? => true,
            // A bare one is the same repository under any name.
            _ => is_dot_git(from.bare_name()) && !self.is_agents_dir(site.path)?,
        };
        if is_persons { Err(self.refuse(site.path, Refusal::History)) } else { Ok(is_git_dir) }
    }

    fn list_for_move(&self, dir: &Path, is_masked: IsMasked) -> Outcome<Vec<Moved>> {
        let found = disk::beneath(dir, |path, stat| !is_masked(path, stat));
        let found = found.map_err(|_| self.refuse(dir, Refusal::Unlistable))?;
        let moved = found.into_iter().map(|(path, seen)| {
            let is_masked = is_masked(&path, &seen);
            let real = is_masked.then(|| self.gate.store.host_stat(&path).ok()).flatten();
            Moved { stat: real.unwrap_or(seen), path, is_masked }
        });
        Ok(moved.collect())
    }

    /// Writes each file's old and new path into the ledger, and gives those with its status.
    fn prepare_contents(
        &self,
        moving: &Move,
        contents: &[Moved],
        departures: &[PathBuf],
    ) -> Outcome<Vec<(PathBuf, PathBuf, Stat)>> {
        let mut arrivals = Vec::new();
        for Moved { path, stat, is_masked } in contents {
            let new = moved(path, moving.from, moving.to).ok_or(Errno::INVAL)?;
            let is_link = stat.kind == Kind::Link;
            let source = self.gate.site(path, is_link);
            let target = self.gate.site_where(&new, is_link, &|it| moving.exists(self.gate, it));
            let stays_in = |git: &&GitPath| is_within(git.common(), moving.to) && source.is_gits();
            target.git.iter().filter(|it| !stays_in(it)).for_each(|git| self.note_stored(git));
            let is_provisional = departures.contains(path);
            let is_lost = is_provisional || self.is_out_of_sight(&target) && !source.is_gits();
            // It may be a new file by now, as a protected one is made when it arrives.
            let file = (is_lost || target.guard.is_some()).then(|| Entry::at(path)).transpose()?;
            let file = file.and_then(|entry| entry.found).filter(|_| !is_masked);
            let stat = file.as_ref().map_or(*stat, |file| file.stat);
            if let Some(file) = file.as_ref().filter(|_| is_provisional) {
                self.defer_removal(&source, file, Loss::AllContent)?;
            }
            // Git's own files move with it, and are written down so that undo can move them back.
            let kind = match source.is_gits() && target.is_gits() {
                true => Some(super::ledger::PathKind::Moved),
                false => self.ledger_kind(&source, Some(&stat), Loss::Nothing)?,
            };
            if let Some(kind) = kind {
                lock(&self.gate.tracker).touch(path, Some(&stat), kind, false);
                lock(&self.gate.tracker).note_alias(path, &stat);
                if let Some(file) = file.filter(|_| is_lost)
                    && !lock(&self.gate.tracker).is_own(&stat)
                {
                    self.keep(path, &file, Loss::AllContent)?;
                }
            }
            let kind = match kind {
                Some(super::ledger::PathKind::Moved) => kind,
                _ if target.is_gits() => None,
                _ => self.ledger_kind(&Site { git: None, ..target }, Some(&stat), Loss::Nothing)?,
            };
            if let Some(kind) = kind {
                lock(&self.gate.tracker).touch(&new, None, kind, false);
            }
            arrivals.push((path.clone(), new, stat));
        }
        self.gate.flush(&mut lock(&self.gate.tracker))?;
        Ok(arrivals)
    }

    /// Swaps two names, if nothing protected and nothing of git's is at or beneath either.
    fn exchange(&self, one: &Entry, other: &Entry, is_masked: IsMasked) -> Outcome<()> {
        let mut before = Vec::new();
        for (from, to) in [(one, other), (other, one)] {
            let stat = *from.stat().ok_or(Errno::NOENT)?;
            let mut all = vec![Moved { path: from.path.clone(), stat, is_masked: false }];
            if stat.is_dir() {
                all.extend(self.list_for_move(&from.path, is_masked)?);
            }
            for Moved { path, stat, is_masked } in all {
                let new = moved(&path, &from.path, &to.path).ok_or(Errno::INVAL)?;
                let is_plain = |path: &Path| {
                    let site = self.gate.site(path, stat.kind == Kind::Link);
                    site.guard.is_none() && site.git.is_none() && !self.is_out_of_sight(&site)
                };
                let shapes = new.file_name().is_some_and(|name| name.eq_ignore_ascii_case("HEAD"));
                if is_masked || shapes || !is_plain(&path) || !is_plain(&new) {
                    return Err(self.refuse(&path, Refusal::Aliased));
                }
                before.push((path, new, stat));
            }
        }
        let mut tracker = lock(&self.gate.tracker);
        for path in before.iter().flat_map(|(old, new, _)| [old, new]) {
            tracker.touch(path, disk::stat(path).as_ref(), super::ledger::PathKind::Plain, false);
        }
        self.gate.flush(&mut tracker)?;
        one.rename(other, RenameFlags::EXCHANGE)?;
        before.iter().for_each(|(old, ..)| tracker.leave(old, None));
        before.iter().for_each(|(_, new, stat)| tracker.leave(new, Some(*stat)));
        Ok(())
    }
}

impl Gate {
    /// Call this when a directory has been renamed.
    pub(super) fn follow_move(&self, from: &Path, to: &Path) {
        self.protect(|protection| protection.follow_move(from, to));
        lock(&self.repositories).follow_move(from, Some(to));
        let mut tracker = lock(&self.tracker);
        tracker.follow_move(from, to);
        // The rename has been made, so it is not reported as failed.
        let _ = self.flush(&mut tracker);
    }
}

/// Something beneath a directory that is being renamed.
pub(super) struct Moved {
    pub path: PathBuf,
    pub stat: Stat,
    pub is_masked: bool,
}
