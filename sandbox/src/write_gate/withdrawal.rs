//! Takes back what git did not finish. This works for a supervisor that was killed as it does for
//! one that is ending its command.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Identity, Stat};

use super::ledger::Note;
use super::progress::{Baseline, Place, Progress, Step, Subject, lock_of};
use super::{Entry, Store};
use crate::gitfiles::refs;

/// How long the person's git may hold a lock that is needed here.
const ATTEMPTS: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

/// The locks of git's that a command took. It holds those that are still there.
pub(super) type Locks = HashMap<PathBuf, Identity>;

/// The tree in which an operation is taken back, and the account of that.
pub(super) trait Tree {
    fn store(&self) -> &Store;
    /// Whether nobody else has changed a path since git did. If git is known to have gone on to
    /// something else, `until` is when.
    fn is_as_left(&self, path: &Path, now: Option<&Stat>, until: Option<i64>) -> bool;
    /// Call this when a path holds again what it did before.
    fn note_restored(&mut self, step: &Step);
    fn note(&mut self, note: Note);
}

/// Call this when a command's processes are gone. `operations` are in the order in which they began.
pub(super) fn settle(tree: &mut impl Tree, operations: &[&Progress], locks: &Locks) {
    let guards = |it: &&Progress, lock: &Path| {
        let guarded = lock.with_extension("");
        guarded == it.index() || it.baselines.contains_key(&guarded)
    };
    // The others may be in directories that are to go.
    let (needed, others): (Vec<&PathBuf>, Vec<_>) =
        locks.keys().partition(|lock| operations.iter().any(|it| guards(it, lock)));
    others.into_iter().for_each(|lock| release(lock, locks));
    operations.iter().rev().for_each(|it| settle_one(tree, it, locks));
    needed.into_iter().for_each(|lock| release(lock, locks));
}

fn settle_one(tree: &mut impl Tree, progress: &Progress, locks: &Locks) {
    let Place { git_dir, common } = &progress.place;
    let index = progress.index();
    if progress.checkout.is_some_and(|it| it.has_committed) && progress.steps.is_empty() {
        // With the old index beside the new commit, the next commit would take that one back.
        if let Some(lock) =
            held(&lock_of(&index), locks).filter(|it| it.stat().is_some_and(|it| it.size > 0))
        {
            let _ = Entry::at(&index).and_then(|to| lock.rename(&to, RenameFlags::empty()));
        }
        return;
    }
    // A stash goes with the rest, and may be all that has the edits of a file which stays.
    let has_stashed = progress.is_a_stash || refs::has_an_autostash(git_dir, common);
    let is_safe = !has_stashed || can_restore_every_file(tree, &progress.steps);
    if is_safe && withdraw_exactly(tree, progress, &progress.steps, locks) {
        progress
            .baselines
            .values()
            .filter_map(|it| it.copy)
            .for_each(|it| tree.store().discard(it));
        return;
    }
    withdraw_checkout(tree, progress, locks);
    progress.spare_copies().for_each(|copy| tree.store().discard(copy));
    if refs::has_an_autostash(git_dir, common) {
        tree.note(Note::EditsPutAside(git_dir.clone()));
    }
}

/// Takes back the files that git has changed since it last wrote the index.
pub(super) fn withdraw_checkout(tree: &mut impl Tree, progress: &Progress, locks: &Locks) {
    let steps = progress.steps_of_checkout();
    if withdraw_exactly(tree, progress, steps, locks) {
        return;
    }
    // Somebody has moved a ref, or used a submodule. What belongs to this index can still go back.
    let index = progress.baselines.get(&progress.index());
    if let Some(_locks) = Borrowed::if_unchanged(tree.store(), progress, index.into_iter(), locks) {
        let is_own = |step: &&Step| progress.checkout.is_some_and(|it| it.thread == step.thread);
        let files: Vec<_> = steps.iter().filter(|it| it.is_a_file()).filter(is_own).collect();
        take_back_all(tree, progress, files);
    }
}

/// Does nothing, and says so, if somebody has built on what git did.
fn withdraw_exactly(
    tree: &mut impl Tree,
    progress: &Progress,
    steps: &[Step],
    locks: &Locks,
) -> bool {
    if steps.is_empty() {
        return true;
    }
    let baselines = progress.baselines.values();
    let borrowed = (!progress.is_overtaken)
        .then(|| Borrowed::if_unchanged(tree.store(), progress, baselines, locks))
        .flatten();
    if borrowed.is_some() {
        take_back_all(tree, progress, steps.iter().collect());
    }
    borrowed.is_some()
}

fn can_restore_every_file(tree: &impl Tree, steps: &[Step]) -> bool {
    let mut last = HashMap::new();
    for step in steps.iter().filter(|it| it.is_a_file()) {
        let is_repeated = last.insert(&step.path, step).is_some();
        if !step.is_reversible() || is_repeated && step.subject == Subject::AnothersFile {
            return false;
        }
    }
    last.into_values().all(|step| {
        let now = disk::stat(&step.path);
        is_as_before(step, now.as_ref()) || tree.is_as_left(&step.path, now.as_ref(), step.until)
    })
}

/// Locks that are taken as git would take them, and released when this is dropped.
struct Borrowed(Vec<Entry>);

impl Borrowed {
    fn if_unchanged<'a>(
        store: &Store,
        progress: &Progress,
        baselines: impl Iterator<Item = &'a Baseline>,
        locks: &Locks,
    ) -> Option<Self> {
        let mut borrowed = Self(Vec::new());
        // What the command holds the lock of was compared when it took that.
        for baseline in baselines.filter(|it| held(&lock_of(&it.path), locks).is_none()) {
            let is_locked = (0..ATTEMPTS).any(|_| borrowed.take(&lock_of(&baseline.path)));
            if !is_locked || !baseline.holds(store, &progress.place.common) {
                return None;
            }
        }
        Some(borrowed)
    }

    /// Fails only if somebody else holds it. Where no lock can be made, git cannot make one either.
    fn take(&mut self, lock: &Path) -> bool {
        let Ok(entry) = Entry::at(lock) else { return true };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        match rustix::fs::openat(&entry.dir, entry.bare_name(), flags, Mode::RUSR) {
            Ok(_) => self.0.push(entry),
            Err(Errno::EXIST) => {
                std::thread::sleep(PAUSE);
                return false;
            }
            Err(_) => {}
        }
        true
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.iter().for_each(|lock| drop(lock.remove(AtFlags::empty())));
    }
}

fn held(lock: &Path, locks: &Locks) -> Option<Entry> {
    let taken = locks.get(lock)?;
    Entry::at(lock).ok().filter(|it| it.stat().is_some_and(|it| it.identity() == *taken))
}

/// Nobody is left to release it, and every other git would wait for it.
fn release(lock: &Path, locks: &Locks) {
    held(lock, locks).into_iter().for_each(|it| drop(it.remove(AtFlags::empty())));
}

fn take_back_all(tree: &mut impl Tree, progress: &Progress, steps: Vec<&Step>) {
    // The paths that hold somebody else's work again, which git's earlier steps must not undo.
    let mut theirs = HashSet::new();
    for step in steps.iter().rev() {
        let taken_back = match step.subject {
            Subject::Log => shorten_log(step),
            Subject::State => restore_state(tree, step),
            _ if theirs.contains(&step.path) => continue,
            _ => restore_file(tree, step),
        };
        if step.subject == Subject::AnothersFile {
            theirs.insert(&step.path);
        }
        if let (Err(error), Some(copy)) = (taken_back, step.copy) {
            tree.note(Note::NotPutBack { path: step.path.clone(), copy, cause: error.to_string() });
        }
    }
    if !steps.is_empty() {
        tree.note(Note::CheckoutWithdrawn(progress.place.git_dir.clone()));
    }
}

fn is_as_before(step: &Step, now: Option<&Stat>) -> bool {
    match (step.before, now) {
        (Some(before), Some(now)) => before.is_unchanged(now) || before.is_dir() && now.is_dir(),
        (before, now) => before.is_none() && now.is_none(),
    }
}

fn shorten_log(step: &Step) -> io::Result<()> {
    let log = Entry::at(&step.path)?.found.filter(|it| it.stat.links == 1);
    if let Some((log, before)) = log.zip(step.before)
        && log.stat.kind == disk::Kind::File
        && log.stat.size > before.size
    {
        rustix::fs::ftruncate(
            log.open(OFlags::WRONLY, Mode::empty(), Mode::empty())?,
            before.size,
        )?;
    }
    Ok(())
}

fn restore_state(tree: &mut impl Tree, step: &Step) -> io::Result<()> {
    let now = disk::stat(&step.path);
    match step.copy {
        _ if is_as_before(step, now.as_ref()) => return Ok(()),
        // In one step: without `HEAD` there is no repository, and without an index nothing is staged.
        Some(copy) if now.is_some() => tree.store().bring_over(copy, &step.path)?,
        _ => restore(tree.store(), step)?,
    }
    tree.note_restored(step);
    Ok(())
}

fn restore_file(tree: &mut impl Tree, step: &Step) -> io::Result<()> {
    let now = disk::stat(&step.path);
    if !is_as_before(step, now.as_ref())
        && step.is_reversible()
        && tree.is_as_left(&step.path, now.as_ref(), step.until)
    {
        restore(tree.store(), step)?;
        tree.note_restored(step);
    }
    Ok(())
}

fn restore(store: &Store, Step { path, before, copy, .. }: &Step) -> io::Result<()> {
    // With the directory that held it gone, only what was there before has to be made again.
    if before.is_some() {
        make_parents(path)?;
    }
    let entry = Entry::at(path)?;
    if let Some(now) = entry.stat() {
        entry.remove(if now.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
    }
    match (before, copy) {
        (Some(_), Some(copy)) => store.bring_back(*copy, path),
        (Some(dir), None) => {
            let mode = Mode::from_raw_mode(dir.mode);
            rustix::fs::mkdirat(&entry.dir, entry.bare_name(), mode)?;
            // The umask may have narrowed it.
            Ok(rustix::fs::fchmod(disk::open_dir(path)?, mode)?)
        }
        (None, _) => Ok(()),
    }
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
