//! What an operation does to git's own files: the index, the refs and their logs, and the state of a
//! merge or a rebase. Objects are only added, so they need no step.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::sync::lock;

use super::operation::Operation;
use super::progress::{Baseline, Event, Step, Subject};
use super::site::{Loss, Site};
use super::{Entry, Found, Store, Turn};
use crate::gitfiles::roles::{Format, GitPath, Role, in_dot_git};
use crate::gitfiles::{hash_of, index, refs};

const TABLES: &str = "reftable/tables.list";

impl Turn<'_> {
    /// Call this before a change in a git directory. `file` is what is there now.
    pub(super) fn note_state_step(
        &self,
        site: &Site,
        git: &GitPath,
        file: Option<&Found>,
        loss: Loss,
    ) {
        // `git mv` tells a submodule where its files are now.
        let is_settings =
            git.role == Role::Judged(Format::Config) && git.dir.parent().is_some_and(in_dot_git);
        if !(is_state(git) || is_settings) || !site.is_gits() {
            return;
        }
        let mut operations = lock(&self.gate.operations);
        let operation = operations.of(self.actor.thread);
        let operation = operation.filter(|it| !is_settings || it.progress.verb == "mv");
        let Some(operation) =
            operation.filter(|it| it.progress.lasts() && !it.progress.is_overtaken)
        else {
            return;
        };
        if !self.goes_on_with(operation, site.path) {
            self.note_unfinished(operation, site.path);
        }
        if let Some(step) = self.keep_state(operation, site.path, git, file, loss) {
            // With no room for a copy, git still works as it does outside.
            let event = if step.is_reversible() { Event::Changing(step) } else { Event::Overtaken };
            self.gate.advance(operation, event);
        }
        // The lines only matter if the supervisor is killed, and git can work without them.
        let _ = lock(&self.gate.tracker).ledger.flush(&self.gate.store);
    }

    /// `None` if the operation loses nothing here that it has not kept already.
    fn keep_state(
        &self,
        operation: &mut Operation,
        path: &Path,
        git: &GitPath,
        file: Option<&Found>,
        loss: Loss,
    ) -> Option<Step> {
        let before = file.map(|it| &it.stat);
        if operation.state.contains(path) || loss == Loss::Nothing && before.is_some() {
            return None;
        }
        // A log can be long, and is put back by cutting it.
        if loss == Loss::SomeContent && git.inner.starts_with("logs/") {
            let is_first = operation.logs.insert(path.to_owned());
            return is_first.then(|| self.step(path, Subject::Log, before));
        }
        let store = &self.gate.store;
        let copy = file.filter(|it| it.stat.kind == Kind::File).and_then(|file| match loss {
            Loss::Name if git.inner == "index" => store.keep_inode(path, file).ok(),
            Loss::Name => store.keep_name(path, file).ok(),
            _ => store.keep_copy(file).ok(),
        });
        operation.state.insert(path.to_owned());
        Some(Step { copy, ..self.step(path, Subject::State, before) })
    }

    /// Call this when the command has taken a lock, so that nobody else can change what it guards.
    pub(super) fn compare_with_baseline(&self, site: &Site, git: &GitPath) {
        let mut operations = lock(&self.gate.operations);
        let Some(operation) = operations.of(self.actor.thread).filter(|it| it.progress.lasts())
        else {
            return;
        };
        let known = operation.progress.baselines.get(&site.path.with_extension(""));
        if known.is_some_and(|it| !it.holds(&self.gate.store, git.common())) {
            self.gate.advance(operation, Event::Overtaken);
        }
        if git.inner == "index.lock" {
            self.add_baselines(operation, git);
        }
    }

    /// Call this when a lock has been renamed.
    pub(super) fn follow_head(&self, git: &GitPath) {
        if git.inner == "head"
            && let Some(operation) = lock(&self.gate.operations).of(self.actor.thread)
            && operation.progress.lasts()
        {
            self.add_baselines(operation, git);
        }
    }

    /// Notes all that a commit in this checkout could change, whether or not git is going to.
    pub(super) fn add_baselines(&self, operation: &mut Operation, git: &GitPath) {
        let common = git.common();
        let index = git.dir.join("index");
        let mut paths = vec![index.clone()];
        if refs::uses_reftable(common) {
            paths.extend([git.dir.join(TABLES), common.join(TABLES)]);
        } else {
            paths.extend([git.dir.join("HEAD"), common.join("packed-refs")]);
            paths.extend(refs::branch(&git.dir, common).and_then(|it| file_of_branch(common, &it)));
        }
        for path in paths {
            if !operation.progress.baselines.contains_key(&path) {
                let file = Entry::at(&path).ok().and_then(|it| it.found);
                let index = file.as_ref().filter(|it| path == index && it.stat.kind == Kind::File);
                let copy = index.and_then(|it| self.gate.store.keep_inode(&path, it).ok());
                let baseline = Baseline { file: file.map(|it| it.stat), path, copy };
                self.gate.advance(operation, Event::Knows(baseline));
            }
        }
    }

    /// Call this before a lock is released. `successor` is the lock, if it replaces what it guards.
    pub(super) fn move_baseline(
        &self,
        operation: &mut Operation,
        site: &Site,
        successor: Option<&Found>,
    ) {
        let Some(git) = site.git.as_ref().filter(|_| operation.progress.lasts()) else { return };
        let guarded = git.inner.trim_end_matches(".lock");
        let is_a_ref = ["head", "packed-refs", "merge_autostash", TABLES].contains(&guarded)
            || guarded.starts_with("refs/");
        // Git changes an index only by replacing it with its lock.
        let new_index = successor.filter(|it| guarded == "index" && it.stat.kind == Kind::File);
        if !is_a_ref && new_index.is_none() {
            return;
        }
        let path = site.path.with_extension("");
        let store = &self.gate.store;
        let former = operation.progress.baselines.get(&path).and_then(|it| it.copy);
        let baseline = Baseline {
            file: successor.map(|it| it.stat).or_else(|| disk::stat(&path)),
            copy: new_index.and_then(|it| store.keep_name(site.path, it).ok()),
            path,
        };
        self.gate.advance(operation, Event::Knows(baseline));
        former.into_iter().for_each(|copy| store.discard(copy));
    }
}

impl Baseline {
    /// Whether nobody else has changed it. An editor's `git status` writes the index at any time.
    pub fn holds(&self, store: &Store, common: &Path) -> bool {
        let stages_the_same = |copy| {
            let open = |it: Found| it.open(OFlags::RDONLY, Mode::empty(), Mode::empty());
            store.find(copy).and_then(open).is_ok_and(|kept| {
                index::stage_the_same(std::fs::File::from(kept), &self.path, hash_of(common))
            })
        };
        match (self.file, disk::stat(&self.path)) {
            (Some(left), Some(now)) => {
                left.is_unchanged(&now) || self.copy.is_some_and(stages_the_same)
            }
            (left, now) => left.is_none() && now.is_none(),
        }
    }
}

/// Settings and hooks are judged, so they are not put back unseen.
fn is_state(git: &GitPath) -> bool {
    match git.role {
        Role::History => true,
        Role::State => {
            !["objects", "lfs"].contains(&git.inner.split('/').next().unwrap_or_default())
        }
        Role::Judged(format) => matches!(
            format,
            Format::Steps
                | Format::Strategy
                | Format::SigningOption
                | Format::ApplyOptions
                | Format::SequencerOptions
        ),
        _ => false,
    }
}

/// A command chooses what `HEAD` says, and a lock is made beside this file.
fn file_of_branch(common: &Path, branch: &str) -> Option<PathBuf> {
    let is_a_name = branch.split('/').all(|it| !it.is_empty() && !it.starts_with('.'));
    is_a_name.then(|| common.join("refs/heads").join(branch))
}
