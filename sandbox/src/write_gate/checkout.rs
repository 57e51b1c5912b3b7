//! Makes git's change to a working tree all or nothing.
//!
//! Git goes on when one file cannot be written, and may then record the file as changed anyway.
//! The next `git commit -a` would silently take that change back. So while git holds the lock on
//! an index, the gate notes each file that it changes. If one is refused, or git is killed, the
//! index stays as it was and so do the files.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, RenameFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Space, Stat};
use vouchsafe_common::sync::lock;

use super::ledger::{Note, Record, Refusal};
use super::site::{Guard, Site};
use super::visit::Moment;
use super::{Entry, Gate, Node, Outcome, Turn};
use crate::gitfiles::roles::{GitPath, Role};

const INDEX_LOCK: &str = "index.lock";

pub(super) struct Checkout {
    /// The thread that took the lock.
    owner: i32,
    /// What it writes is from a patch, and not from the repository.
    applies_a_patch: bool,
    steps: Vec<Step>,
    seen: HashSet<PathBuf>,
    is_spoilt: bool,
    /// Git has moved a branch since, as `git commit -a` does just before it replaces the index.
    has_committed: bool,
}

/// A path that git changed, and what it held.
struct Step {
    path: PathBuf,
    before: Option<Stat>,
    copy: Option<u64>,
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
            let checkout = Checkout {
                owner: self.actor.thread,
                applies_a_patch: applies_a_patch(self.actor.thread),
                steps: Vec::new(),
                seen: HashSet::new(),
                is_spoilt: false,
                has_committed: false,
            };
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
            .any(|it| it.owner == self.actor.thread && !it.applies_a_patch)
    }

    pub(super) fn is_first_in_checkout(&self, site: &Site) -> bool {
        let checkouts = lock(&self.gate.checkouts);
        let own = checkouts.values().find(|it| it.owner == self.actor.thread);
        site.git.is_none() && own.is_some_and(|it| !it.seen.contains(site.path))
    }

    pub(super) fn note_in_checkout(&self, path: &Path, before: Option<&Stat>, copy: Option<u64>) {
        let mut checkouts = lock(&self.gate.checkouts);
        if let Some(checkout) = checkouts.values_mut().find(|it| it.owner == self.actor.thread) {
            checkout.seen.insert(path.to_owned());
            checkout.steps.push(Step { path: path.to_owned(), before: before.copied(), copy });
        }
    }

    /// Call this before a lock is renamed to `target`, or with `None` removed.
    pub(super) fn release_lock(&self, site: &Site, target: Option<&GitPath>) -> Outcome<()> {
        let lock_file = site.path;
        if lock(&self.gate.checkouts).contains_key(lock_file) {
            self.end_checkout(lock_file, target.is_some())?;
        } else if target.is_some_and(|it| it.bears_on_refs() && it.role == Role::History) {
            let mut checkouts = lock(&self.gate.checkouts);
            let own = checkouts.values_mut().filter(|it| it.owner == self.actor.thread);
            own.for_each(|it| it.has_committed = true);
        }
        lock(&self.gate.tracker).locks.remove(lock_file);
        // A lock that is renamed is itself the change, so the refs are looked at after that.
        if target.is_none() {
            self.look_at_locked_refs(site, Moment::Unlocking)?;
        }
        Ok(())
    }

    fn end_checkout(&self, lock_file: &Path, replaces_index: bool) -> Outcome<()> {
        let checkouts = lock(&self.gate.checkouts);
        let Some(Checkout { is_spoilt, steps, .. }) = checkouts.get(lock_file) else {
            return Ok(());
        };
        // Git gives up on a full disk and leaves the files that it has cut short.
        let is_full = || {
            Entry::at(lock_file).and_then(|it| Space::of(it.dir)).is_ok_and(|it| it.is_exhausted)
        };
        let is_spoilt = *is_spoilt || !replaces_index && !steps.is_empty() && is_full();
        let paths: Vec<_> = steps.iter().map(|step| step.path.clone()).collect();
        drop(checkouts);
        if is_spoilt {
            self.require_alone()?;
            // Git goes on to remove its lock, and the files are put back then.
            if replaces_index {
                return Err(Errno::ACCESS.into());
            }
        } else if replaces_index {
            // Put back later, a removed file would be there to be added by the next commit.
            self.settle_removals(&paths)?;
        }
        let checkout = lock(&self.gate.checkouts).remove(lock_file);
        checkout.filter(|_| is_spoilt).into_iter().for_each(|it| self.gate.withdraw(lock_file, it));
        Ok(())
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

    /// Finishes or takes back what each git that still holds an index's lock had done.
    pub(super) fn end_checkouts(&self) {
        let checkouts = std::mem::take(&mut *lock(&self.checkouts));
        for (lock_file, checkout) in checkouts {
            if checkout.has_committed && checkout.steps.is_empty() {
                let _ = self.finish_commit(&lock_file);
            } else {
                self.withdraw(&lock_file, checkout);
            }
        }
    }

    /// With the old index beside the new commit, the next commit would take that one back.
    fn finish_commit(&self, lock_file: &Path) -> io::Result<()> {
        let staged = Entry::at(lock_file)?;
        let held = lock(&self.tracker).locks.get(lock_file).copied();
        if staged.stat().is_some_and(|it| Some(it.identity()) == held && it.size > 0) {
            staged.rename(&Entry::at(&lock_file.with_extension(""))?, RenameFlags::empty())?;
        }
        Ok(())
    }

    fn withdraw(&self, lock_file: &Path, checkout: Checkout) {
        for step in checkout.steps.iter().rev() {
            if let (Err(error), Some(copy)) = (self.take_back(step), step.copy) {
                let cause = error.to_string();
                self.note(Note::NotPutBack { path: step.path.clone(), copy, cause });
            }
        }
        if !checkout.steps.is_empty() {
            self.note(Note::CheckoutWithdrawn(lock_file.parent().unwrap_or(lock_file).to_owned()));
        }
    }

    fn take_back(&self, Step { path, before, copy }: &Step) -> io::Result<()> {
        // With the directory that held it gone, only what was there before has to be made again.
        if before.is_some() {
            make_parents(path)?;
        }
        let entry = Entry::at(path)?;
        let now = entry.stat();
        let is_as_before = match (before, now) {
            (Some(before), Some(now)) => {
                before.is_unchanged(now) || before.is_dir() && now.is_dir()
            }
            (before, now) => before.is_none() && now.is_none(),
        };
        let can_restore = before.is_none_or(|it| it.is_dir() || copy.is_some());
        if is_as_before || !can_restore || !lock(&self.tracker).still_has(path, now) {
            return Ok(());
        }
        if let Some(now) = now {
            entry.remove(if now.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
        }
        match (before, copy) {
            (Some(_), Some(copy)) => self.put_back(path, *copy)?,
            (Some(dir), None) => {
                entry.make(&Node::Directory(Mode::from_raw_mode(dir.mode)), Mode::empty())?;
            }
            (None, _) => {}
        }
        lock(&self.tracker).leave(path, entry.stat_again());
        Ok(())
    }

    /// Moves a kept file back to where it was removed from.
    pub(super) fn put_back(&self, path: &Path, copy: u64) -> io::Result<()> {
        make_parents(path)?;
        self.store.bring_back(copy, path)?;
        let mut tracker = lock(&self.tracker);
        tracker.brought_back(copy, path);
        tracker.settle_removal(path);
        for dir in path.ancestors().skip(1) {
            tracker.leave(dir, disk::stat(dir));
        }
        Ok(())
    }
}

/// Only blame rests on this. A rebase and a stash apply patches too, of the repository's own text.
fn applies_a_patch(thread: i32) -> bool {
    let line = std::fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
    let words: Vec<_> = line.split(|byte| *byte == 0).collect();
    let is_value = |at: usize| [&b"-c"[..], b"-C"].contains(&words[at - 1]);
    let verb = (1..words.len()).find(|at| !words[*at].starts_with(b"-") && !is_value(*at));
    verb.is_some_and(|at| [&b"apply"[..], b"am"].contains(&words[at]))
        && !words.iter().any(|word| [&b"--rebasing"[..], b"-R"].contains(word))
}

/// Makes the directories above `path` that are missing. No link on the way is followed.
pub(super) fn make_parents(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|dir| !disk::exists(dir)).collect();
    missing.into_iter().rev().try_for_each(|dir| {
        let entry = Entry::at(dir)?;
        let mode = Stat::of(&entry.dir)?.mode | 0o700;
        Ok(rustix::fs::mkdirat(&entry.dir, entry.bare_name(), Mode::from_raw_mode(mode))?)
    })
}
