//! Makes git's change to a working tree all or nothing.
//!
//! Git goes on when one file cannot be written, and may then record the file as changed anyway.
//! The next `git commit -a` would silently take that change back. So while git holds the lock on
//! an index, the gate notes each file that it changes. If one is refused, or git is killed before
//! it has moved `HEAD`, the index stays as it was and so do the files.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use vouchsafe_common::disk::{self, Space, Stat};
use vouchsafe_common::sync::lock;

use super::invocation::Invocation;
use super::ledger::{Note, Record, Refusal};
use super::site::{Guard, Site};
use super::visit::Moment;
use super::withdrawal::{self, Event, Position, Progress, Release, Step, Tree, make_parents};
use super::{Entry, Gate, Outcome, Store, Turn};
use crate::gitfiles::roles::{GitPath, Role};

const INDEX_LOCK: &str = "index.lock";

pub(super) struct Checkout {
    /// The thread that took the lock.
    pub owner: i32,
    invocation: Invocation,
    seen: HashSet<PathBuf>,
    pub is_spoilt: bool,
}

impl Checkout {
    pub fn new(owner: i32, invocation: Invocation) -> Self {
        Self { owner, invocation, seen: HashSet::new(), is_spoilt: false }
    }
}

impl Turn<'_> {
    /// Call this when the command has created a file in a git directory.
    pub(super) fn note_lock(&self, site: &Site, stat: &Stat) {
        let Some(git) = site.git.as_ref().filter(|git| git.role == Role::Lock) else { return };
        let mut tracker = lock(&self.gate.tracker);
        tracker.locks.insert(site.path.to_owned(), stat.identity());
        tracker.ledger.push(&Record::Locked { path: site.path.to_owned(), file: stat.identity() });
        // The line only matters if the supervisor is killed, and git can work without it.
        let _ = tracker.ledger.flush(&self.gate.store);
        drop(tracker);
        // If this fails, any ref under the lock that goes is put down to the command.
        let _ = self.look_at_locked_refs(site, Moment::Locking);
        // A first checkout, as of a clone, has nothing to go back to and nothing to take back.
        if git.inner == INDEX_LOCK && disk::exists(&git.dir.join("index")) {
            let checkout = Checkout::new(self.actor.thread, Invocation::of(self.actor.thread));
            lock(&self.gate.checkouts).insert(site.path.to_owned(), checkout);
        }
    }

    /// The lock of the checkout that this call is part of, or that changed `path`.
    pub(super) fn checkout_of(&self, path: &Path) -> Option<PathBuf> {
        let checkouts = lock(&self.gate.checkouts);
        let is_it = |it: &Checkout| it.owner == self.actor.thread || it.seen.contains(path);
        checkouts.iter().find(|(_, it)| is_it(it)).map(|(lock, _)| lock.clone())
    }

    /// Call this when a masked file cannot be removed. Git would go on, with an index that the
    /// file no longer matches.
    pub fn refuse_checkout_of_mask(&self, path: &Path) {
        if self.checkout_of(path).is_some() {
            self.gate.note(Note::Refused { path: path.to_owned(), why: Refusal::Masked });
            self.gate.spoil_checkout(path, self.actor.thread);
        }
    }

    /// Whether the call comes from the thread that holds the lock on an index, and writes what the
    /// repository has.
    pub(super) fn is_checking_out(&self) -> bool {
        lock(&self.gate.checkouts)
            .values()
            .any(|it| it.owner == self.actor.thread && !it.invocation.applies_a_patch())
    }

    pub(super) fn is_first_in_checkout(&self, site: &Site) -> bool {
        let checkouts = lock(&self.gate.checkouts);
        let own = checkouts.values().find(|it| it.owner == self.actor.thread);
        site.git.is_none() && own.is_some_and(|it| !it.seen.contains(site.path))
    }

    pub(super) fn note_in_checkout(&self, path: &Path, before: Option<&Stat>, copy: Option<u64>) {
        let mut checkouts = lock(&self.gate.checkouts);
        let own = checkouts.iter_mut().find(|(_, it)| it.owner == self.actor.thread);
        let Some((lock_file, checkout)) = own else { return };
        checkout.seen.insert(path.to_owned());
        let step = Step { path: path.to_owned(), before: before.copied(), copy, at: now() };
        lock(&self.gate.tracker).note_checkout(lock_file, Event::Changing(step));
    }

    /// Call this before a lock is renamed to `target`, or with `None` removed.
    pub(super) fn release_lock(&self, site: &Site, target: Option<&GitPath>) -> Outcome<()> {
        let lock_file = site.path;
        if lock(&self.gate.checkouts).contains_key(lock_file) {
            self.end_checkout(site, target.is_some())?;
        } else if target.is_some_and(|it| it.bears_on_refs() && it.role == Role::History) {
            let checkouts = lock(&self.gate.checkouts);
            for (held, _) in checkouts.iter().filter(|(_, it)| it.owner == self.actor.thread) {
                lock(&self.gate.tracker).note_checkout(held, Event::Committing);
            }
        }
        let mut tracker = lock(&self.gate.tracker);
        tracker.locks.remove(lock_file);
        // As when the lock was taken, git can work without these lines.
        let _ = tracker.ledger.flush(&self.gate.store);
        drop(tracker);
        // A lock that is renamed is itself the change, so the refs are looked at after that.
        if target.is_none() {
            self.look_at_locked_refs(site, Moment::Unlocking)?;
        }
        Ok(())
    }

    fn end_checkout(&self, site: &Site, replaces_index: bool) -> Outcome<()> {
        let lock_file = site.path;
        let progress = self.gate.progress_at(lock_file);
        // Git gives up on a full disk and leaves the files that it has cut short.
        let is_full = || {
            Entry::at(lock_file).and_then(|it| Space::of(it.dir)).is_ok_and(|it| it.is_exhausted)
        };
        let is_spoilt = lock(&self.gate.checkouts).get(lock_file).is_some_and(|it| it.is_spoilt)
            || !replaces_index && !progress.steps.is_empty() && is_full();
        if is_spoilt {
            self.require_alone()?;
            // Git goes on to remove its lock, and the files are put back then.
            if replaces_index {
                return Err(Errno::ACCESS.into());
            }
            withdrawal::withdraw(&mut &*self.gate, lock_file, &progress.steps);
        } else if replaces_index {
            // Put back later, a removed file would be there to be added by the next commit.
            let paths: Vec<_> = progress.steps.iter().map(|step| step.path.clone()).collect();
            self.settle_removals(&paths)?;
        }
        let checkout = lock(&self.gate.checkouts).remove(lock_file).filter(|_| !is_spoilt);
        let release = checkout.and_then(|it| self.release(site, &it, &progress, replaces_index));
        let event = match (release, disk::stat(lock_file).filter(|_| replaces_index)) {
            (Some(release), _) => Some(Event::Released(Box::new(release))),
            (None, Some(index)) if progress.released.is_some() && !progress.has_begun() => {
                Some(Event::IndexRewritten(index))
            }
            (None, _) => progress.has_begun().then_some(Event::Unlocked),
        };
        event.into_iter().for_each(|it| lock(&self.gate.tracker).note_checkout(lock_file, it));
        Ok(())
    }

    /// What it takes to withdraw a checkout once git has let go of the lock. `None` for one that
    /// is whole by then.
    fn release(
        &self,
        site: &Site,
        checkout: &Checkout,
        progress: &Progress,
        replaces_index: bool,
    ) -> Option<Release> {
        let git = site.git.as_ref()?;
        let invocation = &checkout.invocation;
        // A plain `git reset` changes no file.
        let has_changed =
            !progress.steps.is_empty() || replaces_index && invocation.verb() == "reset";
        let is_whole = || replaces_index && !invocation.moves_head_next(&git.dir);
        // A program with git built in may stay for hours after it has finished.
        if !has_changed || is_whole() || !self.actor.is_git() {
            return None;
        }
        let Entry { path, found, .. } = Entry::at(&git.dir.join("index")).ok()?;
        let former = found?;
        let mut index = former.stat;
        let mut copy = None;
        if replaces_index {
            index = disk::stat(site.path)?;
            copy = Some(self.gate.store.keep_name(&path, &former).ok()?);
        }
        Some(Release {
            owner: checkout.owner,
            common: git.common().to_owned(),
            position: Position::of(&git.dir, git.common()),
            former: Step { path, before: Some(former.stat), copy, at: now() },
            index,
        })
    }

    /// Has the removals of these paths judged now, of those that are still waiting for that.
    pub(super) fn settle_removals(&self, paths: &[PathBuf]) -> Outcome<()> {
        let mut proposals = Vec::new();
        let mut settled = Vec::new();
        for path in paths {
            let Some(removal) = lock(&self.gate.tracker).removals.get(path).cloned() else {
                continue;
            };
            settled.push(path);
            if disk::exists(&removal.owner) && !disk::exists(path) {
                let site = self.gate.site(path, true);
                proposals.push(self.propose(&site, site.guard.unwrap_or(Guard::Rule), None, None));
            }
        }
        self.require(proposals)?;
        let mut tracker = lock(&self.gate.tracker);
        settled.into_iter().for_each(|path| tracker.settle_removal(path));
        // On a full disk a removal that passed is still no reason to fail.
        let _ = self.gate.flush(&mut tracker);
        Ok(())
    }
}

impl Gate {
    /// Call this when a change to `path` has been refused or has failed.
    pub(super) fn spoil_checkout(&self, path: &Path, thread: i32) {
        let mut checkouts = lock(&self.checkouts);
        let affected =
            checkouts.values_mut().filter(|it| it.owner == thread || it.seen.contains(path));
        affected.for_each(|it| it.is_spoilt = true);
    }

    pub(super) fn progress_at(&self, lock_file: &Path) -> Progress {
        lock(&self.tracker).checkouts.get(lock_file).cloned().unwrap_or_default()
    }

    /// Whether some of the command's changes may yet be taken back.
    pub(super) fn has_unfinished_checkout(&self) -> bool {
        !lock(&self.checkouts).is_empty()
            || lock(&self.tracker).checkouts.values().any(|it| it.released.is_some())
    }

    /// Call this when a thread exits or starts a program. If that is git's, its checkout stands. So
    /// does that of a git which the command has outlived, as it would outside.
    pub(super) fn finish_checkouts_of(&self, thread: i32) {
        self.finish_checkouts(|owner| {
            owner == thread || !disk::exists(format!("/proc/{owner}").as_ref())
        });
    }

    /// Call this when the command starts a program.
    pub fn note_program(&self, thread: i32, path: &[u8]) {
        if path.ends_with(b"/git") {
            lock(&self.new_gits).insert(thread);
        }
        // Git runs these hooks once it has finished.
        if [&b"/post-checkout"[..], b"/post-merge"].iter().any(|hook| path.ends_with(hook)) {
            self.finish_checkouts(|_| true);
        }
    }

    fn finish_checkouts(&self, is_over: impl Fn(i32) -> bool) {
        let mut tracker = lock(&self.tracker);
        let finished = tracker.checkouts.iter().filter_map(|(lock_file, progress)| {
            let (release, _) = progress.released.as_ref()?;
            is_over(release.owner).then(|| (lock_file.clone(), release.former.copy))
        });
        for (lock_file, former_index) in finished.collect::<Vec<_>>() {
            tracker.note_checkout(&lock_file, Event::Finished);
            if tracker.ledger.flush(&self.store).is_ok() {
                former_index.into_iter().for_each(|copy| self.store.discard(copy));
            }
        }
    }

    /// Finishes or takes back what each git had done that was ended with the command.
    pub(super) fn end_checkouts(&self) {
        lock(&self.checkouts).clear();
        let checkouts = lock(&self.tracker).checkouts.clone();
        for (lock_file, progress) in checkouts {
            if progress.has_begun() || progress.released.is_some() {
                let held = lock(&self.tracker).locks.get(&lock_file).copied();
                withdrawal::settle(&mut &*self, &lock_file, held, &progress);
                lock(&self.tracker).note_checkout(&lock_file, Event::Unlocked);
                lock(&self.tracker).note_checkout(&lock_file, Event::Finished);
            }
        }
    }

    /// Moves a kept file back to where it was removed from.
    pub(super) fn put_back(&self, path: &Path, copy: u64) -> io::Result<()> {
        make_parents(path)?;
        self.store.bring_back(copy, path)?;
        lock(&self.tracker).restored(path, Some(copy));
        Ok(())
    }
}

impl Tree for &Gate {
    fn store(&self) -> &Store {
        &self.store
    }

    fn is_as_left(&self, path: &Path, now: Option<&Stat>, _: Option<i64>) -> bool {
        lock(&self.tracker).still_has(path, now)
    }

    fn note_restored(&mut self, step: &Step) {
        lock(&self.tracker).restored(&step.path, step.copy);
    }

    fn note(&mut self, note: Note) {
        Gate::note(self, note);
    }
}

/// No file that has been written by now has a later time. Some have a finer one than the coarse clock's.
fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}
