//! Makes git's change to a working tree all or nothing.
//!
//! Git goes on when one file cannot be written, and may then record the file as changed anyway.
//! The next `git commit -a` would silently take that change back. So while git holds the lock on
//! an index, the gate notes each file that it changes. If one is refused, the index stays as it was
//! and so do the files.

use std::path::{Path, PathBuf};

use rustix::io::Errno;
use vouchsafe_common::disk::{self, Space, Stat};
use vouchsafe_common::sync::lock;

use super::first_checkout::FirstCheckout;
use super::invocation::Invocation;
use super::ledger::{Note, Record, Refusal};
use super::operation::{Holder, Operation};
use super::progress::{Event, Place, Remains, lock_of};
use super::site::{Guard, Site};
use super::visit::Moment;
use super::{Actor, Found, Gate, Outcome, Sharing, Turn, withdrawal};
use crate::gitfiles::Checkout;
use crate::gitfiles::roles::{GitPath, Role};

const INDEX_LOCK: &str = "index.lock";
const STEPS_OF_A_REBASE: &str = "rebase-merge/git-rebase-todo";

impl Turn<'_> {
    /// Call this when the command has created a file in a git directory.
    pub(super) fn note_lock(&self, site: &Site, stat: &Stat) {
        let Some(git) = site.git.as_ref().filter(|git| git.role == Role::Lock) else { return };
        let mut tracker = lock(&self.gate.tracker);
        tracker.locks.insert(site.path.to_owned(), stat.identity());
        tracker.ledger.push(&Record::Locked { path: site.path.to_owned(), file: stat.identity() });
        drop(tracker);
        if git.inner == INDEX_LOCK {
            self.note_index_lock(site, git);
        }
        self.compare_with_baseline(site, git);
        // These lines only matter if the supervisor is killed, and git can work without them.
        let _ = lock(&self.gate.tracker).ledger.flush(&self.gate.store);
        // If this fails, any ref under the lock that goes is put down to the command.
        let _ = self.look_at_locked_refs(site, Moment::Locking);
    }

    fn note_index_lock(&self, site: &Site, git: &GitPath) {
        let thread = self.actor.thread;
        let invocation = Invocation::of(thread);
        let mut operations = lock(&self.gate.operations);
        // Whoever held it before is gone, and the lock was removed for them.
        for operation in operations.open.values_mut() {
            operation.holders.remove(site.path);
        }
        // A first checkout, as of a clone, has nothing to go back to and nothing to take back.
        if operations.of(thread).is_none() && disk::exists(&git.dir.join("index")) {
            let place = Place { git_dir: git.dir.clone(), common: git.common().to_owned() };
            let in_stages = invocation.works_in_stages() && self.actor.is_git();
            let in_stages = in_stages.then_some(&invocation);
            self.gate.begin_operation(&mut operations, thread, place, in_stages);
        }
        let Some(operation) = operations.of(thread) else {
            if invocation.checks_out() {
                operations.first_checkouts.insert(site.path.to_owned(), FirstCheckout::by(thread));
            }
            return;
        };
        let holder = Holder { thread, checks_out: invocation.checks_out() };
        operation.holders.insert(site.path.to_owned(), holder);
        if git.dir == operation.progress.place.git_dir {
            self.begin_checkout(operation, true);
        }
    }

    fn begin_checkout(&self, operation: &mut Operation, has_lock: bool) {
        self.gate.note_pause(operation, self.actor.thread);
        operation.files.clear();
        operation.is_spoilt = false;
        self.gate.advance(operation, Event::CheckingOut { thread: self.actor.thread, has_lock });
    }

    /// Call this before a change in the directory of a rebase or the like. `git am` makes that before
    /// it locks the index.
    pub(super) fn note_if_beginning(&self, git: &GitPath) {
        let thread = self.actor.thread;
        let mut operations = lock(&self.gate.operations);
        if let Some(invocation) =
            operations.take_new_git(thread).filter(Invocation::works_in_stages)
        {
            let place = Place { git_dir: git.dir.clone(), common: git.common().to_owned() };
            self.gate.begin_operation(&mut operations, thread, place, Some(&invocation));
            operations.of(thread).into_iter().for_each(|it| self.add_baselines(it, git));
        }
    }

    /// Call this before a file of a working tree is changed. `git apply` removes every file that it
    /// changes before it writes any, and takes no lock by which the gate would know it.
    pub(super) fn note_if_patching(&self, site: &Site) {
        let thread = self.actor.thread;
        let mut operations = lock(&self.gate.operations);
        let invocation = site.git.is_none().then(|| operations.take_new_git(thread)).flatten();
        let Some(invocation) = invocation.filter(|it| it.verb() == "apply") else { return };
        let dir = site.path.parent().unwrap_or(site.path);
        let place = match Checkout::around(dir) {
            Some(Checkout { git_dir, common, .. }) => Place { git_dir, common },
            None => Place { git_dir: dir.to_owned(), common: dir.to_owned() },
        };
        self.gate.begin_operation(&mut operations, thread, place, Some(&invocation));
        operations.of(thread).into_iter().for_each(|it| self.begin_checkout(it, false));
    }

    /// Whether this call is part of a checkout, or one has changed `path`.
    pub(super) fn is_in_checkout(&self, path: &Path) -> bool {
        lock(&self.gate.operations).open.values_mut().any(|it| {
            it.is_checking_out() && (it.includes(self.actor.thread) || it.files.contains(path))
        })
    }

    /// Whether this call is part of the git command of this name.
    pub(super) fn is_in_operation(&self, verb: &str) -> bool {
        let mut operations = lock(&self.gate.operations);
        operations.of(self.actor.thread).is_some_and(|it| it.progress.verb == verb)
    }

    /// Call this when a masked file cannot be removed. Git would go on, with an index that the
    /// file no longer matches.
    pub fn refuse_checkout_of_mask(&self, path: &Path) {
        if self.is_in_checkout(path) {
            self.gate.note(Note::Refused { path: path.to_owned(), why: Refusal::Masked });
            self.gate.spoil_checkout(path, self.actor.thread);
        }
    }

    /// Whether the call comes from the thread that holds the lock on an index, and writes what the
    /// repository has.
    pub(super) fn is_checking_out(&self) -> bool {
        let is_this = |it: &Holder| it.thread == self.actor.thread && it.checks_out;
        self.is_in_first_checkout()
            || lock(&self.gate.operations).open.values().any(|it| it.holders.values().any(is_this))
    }

    /// Call this before the lock `file` is renamed to `target`, or with `None` removed.
    pub(super) fn release_lock(
        &self,
        site: &Site,
        file: &Found,
        target: Option<&GitPath>,
    ) -> Outcome<()> {
        self.end_checkout(site.path, target.is_some())?;
        self.end_first_checkout(site, target.map(|_| file));
        if let Some(operation) = lock(&self.gate.operations).of(self.actor.thread) {
            let moves_a_ref =
                target.is_some_and(|it| it.bears_on_refs() && it.role == Role::History);
            if moves_a_ref && !operation.progress.lasts() {
                self.gate.advance(operation, Event::Committing);
            }
            self.gate.note_pause(operation, self.actor.thread);
            self.move_baseline(operation, site, target.map(|_| file));
        }
        let mut tracker = lock(&self.gate.tracker);
        tracker.locks.remove(site.path);
        // As when the lock was taken, git can work without these lines.
        let _ = tracker.ledger.flush(&self.gate.store);
        drop(tracker);
        // A lock that is renamed is itself the change, so the refs are looked at after that.
        if target.is_none() {
            self.look_at_locked_refs(site, Moment::Unlocking)?;
        }
        Ok(())
    }

    fn end_checkout(&self, lock_file: &Path, replaces_index: bool) -> Outcome<()> {
        let holds_it = |it: &&mut Operation| it.holders.contains_key(lock_file);
        let mut operations = lock(&self.gate.operations);
        let Some(operation) = operations.open.values_mut().find(holds_it) else { return Ok(()) };
        let is_outermost = lock_file == lock_of(&operation.progress.index());
        let steps = operation.progress.steps_of_checkout().iter();
        let steps = steps.filter(|it| is_outermost || it.thread == self.actor.thread);
        let files: Vec<_> = steps.filter(|it| it.is_a_file()).map(|it| it.path.clone()).collect();
        operation.is_spoilt |=
            !replaces_index && !files.is_empty() && is_full(&operation.progress.place);
        let index =
            if replaces_index { lock_file.to_owned() } else { lock_file.with_extension("") };
        if let Some(path) = self.gate.unwritten(&files, &index).filter(|_| !operation.is_spoilt) {
            self.gate.note(Note::Refused { path: path.clone(), why: Refusal::Masked });
            operation.is_spoilt = true;
        }
        if operation.is_spoilt {
            self.require_alone()?;
            // Git goes on to remove its lock, and the files are put back then.
            if replaces_index {
                return Err(Errno::ACCESS.into());
            }
        } else if replaces_index {
            drop(operations);
            // Put back later, a removed file would be there to be added by the next commit.
            self.settle_removals(&files)?;
            operations = lock(&self.gate.operations);
        }
        let Some(operation) = operations.open.values_mut().find(holds_it) else { return Ok(()) };
        operation.holders.remove(lock_file);
        if is_outermost && operation.is_spoilt {
            self.gate.withdraw_spoilt_checkout(operation);
        } else if is_outermost && (replaces_index || files.is_empty()) {
            // Otherwise git may be tidying up because of a signal.
            self.gate.advance(operation, Event::CheckedOut);
        }
        if !operation.progress.lasts() && operation.holders.is_empty() {
            let number = operation.number;
            self.gate.finish_numbered(&mut operations, number);
        }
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
        let mut operations = lock(&self.operations);
        operations.spoil_first_checkout(path);
        for operation in operations.open.values_mut() {
            operation.is_spoilt |= operation.is_checking_out()
                && (operation.includes(thread) || operation.files.contains(path));
            // Without its list of steps, a rebase cannot go on.
            operation.has_failed |= path.ends_with(STEPS_OF_A_REBASE)
                && !disk::exists(path)
                && operation.includes(thread);
        }
    }

    /// Call this when git is gone. If it was refused a change, all that it did is taken back, unless
    /// it [`stays_usable`]. Otherwise only a checkout that was cut short is.
    pub(super) fn withdraw_if_failed(&self, operation: &Operation, was_killed: bool) {
        let Operation { progress, is_spoilt, has_failed, files, .. } = operation;
        let in_turn =
            |work: &dyn Fn(&Turn) -> Outcome<()>| self.in_turn(&Actor::GATE, Sharing::Alone, work);
        // These need not write the index, which is when removals are judged otherwise.
        let may_remove =
            ["apply", "restore"].contains(&progress.verb.as_str()) && !was_killed && !is_spoilt;
        let is_refused = may_remove
            && !lock(&self.tracker).removals.is_empty()
            && in_turn(&|turn| turn.settle_removals(&Vec::from_iter(files.iter().cloned())))
                .is_err();
        // `git apply` can pass over a file that it could not remove, and succeed. So can a rebase,
        // over its autostash.
        if is_refused
            || *has_failed
            || *is_spoilt && progress.checkout.is_some_and(|it| !it.has_lock)
        {
            self.note(Note::Belated);
        }
        let is_open = progress.checkout.is_some();
        let is_failed =
            is_refused || *has_failed || is_open && (*is_spoilt || is_full(&progress.place));
        if is_failed || is_open && was_killed {
            let _ = in_turn(&|_| {
                let locks = lock(&self.tracker).locks.clone();
                match is_failed && !stays_usable(operation) {
                    true => withdrawal::withdraw_operation(&mut &*self, progress, &locks),
                    false => _ = withdrawal::withdraw_checkout(&mut &*self, progress, &locks),
                }
                Ok(())
            });
        }
    }

    /// Git goes on from the files as they were.
    fn withdraw_spoilt_checkout(&self, operation: &mut Operation) {
        let locks = lock(&self.tracker).locks.clone();
        let is_exact = withdrawal::withdraw_checkout(&mut &*self, &operation.progress, &locks);
        // The baselines of a submodule are those of a state that is gone.
        if !is_exact || operation.progress.steps_of_checkout().iter().any(|it| !it.is_a_file()) {
            self.advance(operation, Event::Overtaken);
        }
        self.advance(operation, Event::CheckoutWithdrawn);
        for path in std::mem::take(&mut operation.files) {
            let remains = Remains::Finished(disk::stat(&path));
            self.advance(operation, Event::Leaves(path, remains));
        }
        operation.unfinished.clear();
        operation.is_spoilt = false;
        operation.has_failed = true;
    }
}

/// Whether git has told the command of a state that it may go on from. With its stash taken back,
/// `git stash pop` would pop an older one, and `git rebase --skip` would skip another commit.
fn stays_usable(Operation { progress, applies_a_stash, .. }: &Operation) -> bool {
    let series = ["sequencer", STEPS_OF_A_REBASE, "rebase-apply/next"];
    match progress.verb.as_str() {
        "stash" => !applies_a_stash,
        _ => series.iter().any(|it| disk::exists(&progress.place.git_dir.join(it))),
    }
}

/// Git gives up on a full disk and leaves the files that it has cut short.
fn is_full(place: &Place) -> bool {
    disk::open_dir(&place.git_dir).and_then(Space::of).is_ok_and(|it| it.is_exhausted)
}
