//! Writes down each path that one of git's operations changes, and what it leaves there.

use std::path::Path;

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::sync::lock;

use super::fixtures::Judged;
use super::operation::Operation;
use super::progress::{Event, Remains, Step, Subject, is_same};
use super::site::{Loss, Site};
use super::{Found, Gate, Turn};
use crate::gitfiles::roles::{GitPath, in_dot_git};

impl Turn<'_> {
    /// Call this before a file of a working tree is changed. It gives the step, if that is a new one
    /// of an operation.
    pub(super) fn begin_file_step(&self, site: &Site, now: Option<&Stat>) -> Option<Step> {
        let path = site.path;
        let mut operations = lock(&self.gate.operations);
        let operation = operations.of(self.actor.thread)?;
        // A project can have a bare repository among its files, as for its tests.
        let is_tracked = |git: &GitPath| {
            !site.is_gits()
                && !in_dot_git(path)
                && !git.dir.starts_with(&operation.progress.place.common)
        };
        if !site.git.as_ref().is_none_or(is_tracked) || self.goes_on_with(operation, path) {
            return None;
        }
        let is_own = match operation.progress.remains.get(path) {
            Some(Remains::Finished(left)) => is_same(left.as_ref(), now),
            Some(Remains::Unfinished(_)) => true,
            // Taking the step back would bring back a removal that has never been judged.
            None if now.is_none() && lock(&self.gate.tracker).removals.contains_key(path) => {
                return None;
            }
            Some(Remains::Shared) | None => false,
        };
        let subject = if is_own { Subject::OwnFile } else { Subject::AnothersFile };
        let git = GitPath::of(path, &disk::exists);
        let is_in_a_repository = git.is_some();
        let judged = git.filter(|it| it.inner == "head").map(|_| Judged::beside(path));
        let judged = judged.and_then(Result::ok).map(|it| it.digest());
        Some(Step { is_in_a_repository, judged, ..self.step(path, subject, now) })
    }

    /// Whether the thread is still at that path. If not, it has finished those of its earlier calls.
    pub(super) fn goes_on_with(&self, operation: &mut Operation, path: &Path) -> bool {
        let unfinished = operation.unfinished.get(&self.actor.thread);
        let goes_on = unfinished.is_some_and(|paths| paths.iter().any(|it| it == path));
        // A rename has two paths, and is made after both have been noted.
        if !self.has_stepped.replace(true) && !goes_on {
            self.gate.note_pause(operation, self.actor.thread);
        }
        goes_on
    }

    pub(super) fn step(&self, path: &Path, subject: Subject, before: Option<&Stat>) -> Step {
        Step {
            path: path.to_owned(),
            subject,
            before: before.copied(),
            copy: None,
            thread: self.actor.thread,
            is_in_a_repository: matches!(subject, Subject::State | Subject::Log),
            judged: None,
            relocation: None,
        }
    }

    pub(super) fn note_file_step(&self, step: Step) {
        if let Some(operation) = lock(&self.gate.operations).of(self.actor.thread) {
            operation.is_reporting = false;
            operation.files.insert(step.path.clone());
            self.note_unfinished(operation, &step.path);
            self.gate.advance(operation, Event::Changing(step));
        }
    }

    pub(super) fn note_unfinished(&self, operation: &mut Operation, path: &Path) {
        operation.unfinished.entry(self.actor.thread).or_default().push(path.to_owned());
        let remains = Remains::Unfinished(disk::file_clock());
        self.gate.advance(operation, Event::Leaves(path.to_owned(), remains));
    }

    /// Call this when a draft is opened. It may be published by a thread that is no part of git.
    pub(super) fn note_draft(&self, site: &Site, file: Option<&Found>) {
        match &site.git {
            Some(git) => self.note_state_step(site, git, file, Loss::AllContent),
            // Git removes a file before it writes it.
            None if file.is_none() => {
                self.begin_file_step(site, None).into_iter().for_each(|it| self.note_file_step(it));
            }
            None => {}
        }
    }
}

impl Gate {
    /// Call this when a thread has gone on from the paths that it was changing.
    pub(super) fn note_pause(&self, operation: &mut Operation, thread: i32) {
        for path in operation.unfinished.remove(&thread).into_iter().flatten() {
            let now = disk::stat(&path);
            let is_shared = operation.files.contains(&path)
                && !lock(&self.tracker).still_has(&path, now.as_ref());
            let remains = if is_shared { Remains::Shared } else { Remains::Finished(now) };
            self.advance(operation, Event::Leaves(path, remains));
        }
    }
}
