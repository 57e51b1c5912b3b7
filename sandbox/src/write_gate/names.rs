//! Making, linking and removing names.

use std::path::Path;

use bstr::ByteSlice;
use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::sync::lock;

use super::content::Content;
use super::ledger::Refusal;
use super::open::is_locked;
use super::site::{Guard, Loss, Site};
use super::tracker::Removal;
use super::{Entry, Found, Node, Outcome, Turn};
use crate::gitfiles::refs::MAX_LISTED;
use crate::gitfiles::roles::{Format, GitPath, LINK_TEST_TARGET, Role, is_dot_git};

/// What becomes of a file that the command means to take from its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Free,
    /// It goes for now, and is put back unless it is written again or its removal is allowed.
    Provisional,
    /// It stays, since it may be the only copy of a commit.
    Never,
}

impl Turn<'_> {
    /// Nothing may have the name.
    pub fn make(&self, entry: &Entry, node: &Node) -> Outcome<()> {
        let _name = self.lock_name(entry)?;
        let kind = match node {
            Node::Directory(_) => Kind::Directory,
            Node::Link(_) => Kind::Link,
            Node::Special(FileType::RegularFile, _) => Kind::File,
            Node::Special(..) | Node::Socket(_) => Kind::Other,
        };
        let site = self.gate.site(&entry.path, kind == Kind::Link);
        let is_link_test =
            site.role() == Some(Role::LinkTest) && matches!(node, Node::Link(LINK_TEST_TARGET));
        if !is_link_test {
            self.admit_name(&site, kind)?;
        }
        match (node, site.guard) {
            (Node::Link(target), Some(_)) => {
                return self.publish(entry, &site, Content::Link((*target).into()));
            }
            (Node::Directory(_), _) => self.admit_directory(&site)?,
            (_, Some(_)) => return Err(self.refuse(site.path, Refusal::NotAFile)),
            (_, None) => {}
        }
        self.prepare(&site, None, Loss::Nothing)?;
        entry.make(node, self.umask()?)?;
        if let Some(stat) = entry.stat_again() {
            self.leave_own(site.path, stat);
        }
        if kind == Kind::Directory && is_dot_git(entry.bare_name()) {
            self.note_new_repository(site.path)?;
        }
        if kind == Kind::Directory {
            self.note_if_git_directory(&site);
        }
        Ok(())
    }

    /// A directory runs nothing, so it may be made nearly anywhere.
    pub(super) fn admit_directory(&self, site: &Site) -> Outcome<()> {
        self.refuse_if_denied(site)?;
        // It would be in the way of the file that may have to be put back there.
        self.settle_removals(&[site.path.to_owned()])?;
        match &site.git {
            Some(git) if git.role == Role::Migration && !self.is_agents(git)? => {
                Err(self.refuse(site.path, Refusal::Migration))
            }
            // Git gives up on a repository in which it cannot read one of these.
            Some(GitPath { role: Role::Judged(format), .. }) if *format != Format::Unknown => {
                Err(self.refuse(site.path, Refusal::NotAFile))
            }
            _ => Ok(()),
        }
    }

    /// For a change that has no content to show. The broker records the denial.
    pub(super) fn refuse_if_denied(&self, site: &Site) -> Outcome<()> {
        if self.gate.denies(site.path) {
            self.require(vec![self.propose(site, Guard::Rule, None, None)])?;
        }
        Ok(())
    }

    /// `source` is where `file` is, unless it has no name yet. Nothing may have the name `to`.
    pub fn link(&self, file: &Found, source: Option<&Path>, to: &Entry) -> Outcome<()> {
        let _name = self.lock_name(to)?;
        let is_link = file.stat.kind == Kind::Link;
        let site = self.gate.site(&to.path, is_link);
        if file.stat.is_dir() {
            return Err(Errno::PERM.into());
        }
        self.admit_name(&site, file.stat.kind)?;
        if site.guard.is_some() {
            // That is how a file is written in one step, so it is one more way to propose content.
            return match source {
                None => self.publish(to, &site, Content::of(file)),
                Some(_) => Err(self.refuse(site.path, Refusal::Aliased)),
            };
        }
        if let Some(source) = source.filter(|it| self.gate.terms.disposable_around(it).is_none()) {
            lock(&self.gate.tracker).note_alias(source, &file.stat);
        }
        self.prepare(&site, None, Loss::Nothing)?;
        to.link(file)?;
        match source {
            Some(source) => {
                self.leave(site.path, Some(file.stat));
                let mut names = lock(&self.gate.hard_links);
                [source, site.path].iter().for_each(|name| names.add(file.stat.id.inode, name));
            }
            None => self.leave_own(site.path, file.stat),
        }
        Ok(())
    }

    /// Something must have the name.
    pub fn remove(&self, entry: &Entry, flags: AtFlags) -> Outcome<()> {
        let _name = self.lock_name(entry)?;
        let file = entry.found.as_ref().ok_or(Errno::NOENT)?;
        let is_dir = file.stat.is_dir();
        // The kernel has the right error for each of these.
        if is_dir != flags.contains(AtFlags::REMOVEDIR) || !is_dir && entry.name.ends_with(b"/") {
            return Err(if is_dir { Errno::ISDIR } else { Errno::NOTDIR }.into());
        }
        self.refuse_removal_of_worktree(&entry.path)?;
        let site = self.gate.site(&entry.path, file.stat.kind == Kind::Link);
        if is_dir {
            return self.remove_directory(entry, &site, file);
        }
        // It is then a file like any other, of which a copy is kept.
        let site = if self.is_a_fixture(&site, file) {
            Site { git: None, guard: None, ..site }
        } else {
            site
        };
        match (self.departure(entry, &site)?, &site.git) {
            (Departure::Never, git) => {
                let mut tracker = lock(&self.gate.tracker);
                git.iter().for_each(|git| tracker.leave_object(git.common(), &file.stat));
                return Ok(());
            }
            (Departure::Provisional, _) => self.defer_removal(&site, file, Loss::Name)?,
            (Departure::Free, Some(git)) if git.role == Role::Lock => {
                self.release_lock(&site, file, None)?;
            }
            (Departure::Free, Some(git)) if dismantles(&site, git) && !self.is_agents(git)? => {
                return Err(self.refuse(site.path, Refusal::History));
            }
            (Departure::Free, _) => {}
        }
        self.prepare(&site, Some(file), Loss::Name)?;
        entry.remove(flags)?;
        self.leave_nothing(site.path, file);
        Ok(())
    }

    fn remove_directory(&self, entry: &Entry, site: &Site, dir: &Found) -> Outcome<()> {
        self.refuse_if_denied(site)?;
        // Without either, git no longer takes the directory for a repository.
        if let Some(git) =
            site.git.as_ref().filter(|it| it.inner == "refs" || it.inner == "objects")
            && git.common() == git.dir
            && !self.is_agents(git)?
        {
            return Err(Errno::NOTEMPTY.into());
        }
        self.prepare(site, Some(dir), Loss::Name)?;
        entry.remove(AtFlags::REMOVEDIR)?;
        self.leave(site.path, None);
        lock(&self.gate.repositories).follow_move(site.path, None);
        Ok(())
    }

    pub(super) fn leave_nothing(&self, path: &Path, file: &Found) {
        let mut tracker = lock(&self.gate.tracker);
        tracker.leave(path, None);
        if file.stat.links <= 1 {
            let is_open = file.stat.kind == Kind::File
                && tracker.is_unsettled(&file.stat)
                && self.gate.sweeper.is_being_written(&file.handle);
            let open = is_open.then(|| file.handle.try_clone().ok()).flatten();
            tracker.forget_nameless(path, &file.stat, open);
        }
    }

    /// Decides what taking the file at `entry` from its name comes to, or refuses that.
    pub(super) fn departure(&self, entry: &Entry, site: &Site) -> Outcome<Departure> {
        self.pass_fence(site.path)?;
        // What relies on these must not find them missing even for a moment.
        if let Some(guard @ (Guard::Rule | Guard::Waypoint)) = site.guard {
            self.require(vec![self.propose(site, guard, Some(entry), None)])?;
            return Ok(Departure::Free);
        }
        let is_protected = matches!(site.guard, Some(Guard::File(_) | Guard::Git(Format::Unknown)));
        let Some(git) = &site.git else {
            return Ok(if is_protected { Departure::Provisional } else { Departure::Free });
        };
        if git.role != Role::Lock && self.gate.terms.distant_worktrees.contains(&git.dir) {
            return Err(self.refuse(&git.dir, Refusal::DistantWorktree));
        }
        let is_allowed = match git.role {
            Role::Object | Role::Judged(Format::Unknown) => false,
            _ if is_protected => false,
            Role::History => self.follows_git(site, git),
            Role::Judged(Format::Config) if git.inner == "config" => false,
            Role::Judged(
                Format::Config | Format::CommonDir | Format::WorktreeDir | Format::Alternates,
            ) => self.actor.is_git(),
            _ => true,
        };
        match git.role {
            _ if is_allowed => Ok(Departure::Free),
            _ if !matches!(site.guard, Some(Guard::File(_))) && self.is_agents(git)? => {
                Ok(Departure::Free)
            }
            _ if is_protected => Ok(Departure::Provisional),
            Role::Object => Ok(Departure::Never),
            _ => Err(self.refuse(site.path, Refusal::History)),
        }
    }

    /// Keeps a protected file durably, before it is taken from its name.
    pub(super) fn defer_removal(&self, site: &Site, file: &Found, loss: Loss) -> Outcome<()> {
        // Nothing is put back of which no copy can be had, so that is judged at once.
        let Some(copy) = self.keep(site.path, file, loss)? else {
            let mut proposal = self.propose(site, site.guard.unwrap_or(Guard::Rule), None, None);
            proposal.old = Some(Content::of(file));
            return self.require(vec![proposal]).map(drop);
        };
        self.gate.store.reserve_room(copy, file);
        let owner = match &site.git {
            Some(git) => git.dir.clone(),
            None => self.gate.protection().owner_of(site.path),
        };
        let mut tracker = lock(&self.gate.tracker);
        tracker.defer_removal(site.path, Removal { content: Content::of(file), copy, owner });
        self.gate.flush(&mut tracker)?;
        tracker.ledger.sync()?;
        drop(tracker);
        Ok(self.gate.store.sync(copy)?)
    }
}

/// Whether removing this file is no part of git's housekeeping. `git clean -ff` is git too, and
/// removes the repositories beneath its own like any other files.
fn dismantles(site: &Site, git: &GitPath) -> bool {
    if git.role != Role::History || git.common() != git.dir || is_locked(site, git) {
        return false;
    }
    let is_listed = |list: &str, name: &[u8]| {
        let text = disk::read(&git.dir.join(list), MAX_LISTED).unwrap_or_default();
        text.lines().any(|line| line.ends_with(name))
    };
    match git.inner.split_once('/') {
        Some(("reftable", table)) => {
            table == "tables.list" || is_listed("reftable/tables.list", table.as_bytes())
        }
        // A log may follow its ref.
        Some(("logs", _)) => site.path.strip_prefix(git.dir.join("logs")).is_ok_and(|name| {
            let row = [b" ", name.as_os_str().as_encoded_bytes()].concat();
            disk::exists(&git.dir.join(name)) || is_listed("packed-refs", &row)
        }),
        _ => !git.inner.starts_with("sharedindex.") && !git.inner.ends_with("autostash"),
    }
}
