//! Takes back what git did not finish. This works for a supervisor that was killed as it does for
//! one that is ending its command.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Identity, Stat};

use super::ledger::{Note, Withdrawal};
use super::progress::{Baseline, Place, Progress, Remains, Step, Subject, is_same, lock_of};
use super::relocation::Relocation;
use super::restoration::{has_objects, take_back};
use super::{Entry, Store};
use crate::gitfiles::refs;

/// How long the person's git may hold a lock that is needed here.
const ATTEMPTS: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

/// The locks of git's that a command took. It holds those that are still there.
pub(super) type Locks = HashMap<PathBuf, Identity>;

/// The files that cannot have all of their steps taken back. Each has the number of the first that
/// can be.
type Staying<'a> = BTreeMap<&'a Path, usize>;

/// The tree in which an operation is taken back, and the account of that.
pub(super) trait Tree {
    fn store(&self) -> &Store;
    /// Whether only git has changed a path that it began to change at this time, and had not
    /// finished with.
    fn is_gits(&self, path: &Path, now: Option<&Stat>, since: i64) -> bool;
    /// Call this when a path holds again what it did before.
    fn note_restored(&mut self, step: &Step);
    /// Call this when a directory has been given its name again.
    fn note_moved_back(&mut self, from: &Path, to: &Path);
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
    withdraw_operation(tree, progress, locks);
}

/// Takes back all that git did, or as much as nobody has built on.
pub(super) fn withdraw_operation(tree: &mut impl Tree, progress: &Progress, locks: &Locks) {
    let Place { git_dir, common } = &progress.place;
    let has_stashed = || progress.verb == "stash" || refs::has_an_autostash(git_dir, common);
    let steps: Vec<_> = progress.steps.iter().collect();
    let staying = files_that_stay(tree, progress, &steps);
    // A file that stays would be out of step with a commit that is taken back. And a stash, which
    // would go with the rest, may be all that has its earlier edits.
    let is_safe = staying.is_empty()
        || !progress.moves_files()
            && !has_stashed()
            && refs::head(git_dir, common) == progress.head;
    if is_safe && withdraw_exactly(tree, progress, &steps, &staying, locks, Withdrawal::Whole) {
        progress
            .baselines
            .values()
            .filter_map(|it| it.copy)
            .for_each(|it| tree.store().discard(it));
        return;
    }
    withdraw_checkout(tree, progress, locks);
    progress.spare_copies().for_each(|copy| tree.store().discard(copy));
    if has_stashed() {
        tree.note(Note::Withdrawal(Withdrawal::EditsPutAside, git_dir.clone()));
    } else if steps.len() > progress.steps_of_checkout().len() {
        tree.note(Note::Withdrawal(Withdrawal::Incomplete, git_dir.clone()));
    }
}

/// Takes back the files that git has changed since it last wrote the index, and says whether that
/// was all of them.
pub(super) fn withdraw_checkout(tree: &mut impl Tree, progress: &Progress, locks: &Locks) -> bool {
    let steps: Vec<_> = progress.steps_of_checkout().iter().collect();
    let staying = files_that_stay(tree, progress, &steps);
    let may_go_back = staying.is_empty() || !progress.moves_files();
    if may_go_back
        && withdraw_exactly(tree, progress, &steps, &staying, locks, Withdrawal::Checkout)
    {
        return staying.is_empty();
    }
    // Somebody has moved a ref, or used a submodule. What belongs to this index can still go back.
    let index = progress.baselines.get(&progress.index());
    let is_own = |step: &&Step| progress.checkout.is_some_and(|it| it.thread == step.thread);
    let files: Vec<_> = steps.iter().copied().filter(|it| it.is_a_file()).filter(is_own).collect();
    // A directory is known to be as it was only if all the steps beneath it are taken back.
    let may_go_back = may_go_back && (files.len() == steps.len() || !progress.moves_files());
    let borrowed = Borrowed::if_unchanged(tree.store(), progress, index.into_iter(), locks);
    let can_go_back = may_go_back && borrowed.is_some() && !files.is_empty();
    if can_go_back {
        let staying = files_that_stay(tree, progress, &files);
        take_back_all(tree, progress, &files, &staying, Withdrawal::Checkout);
    }
    if !can_go_back || files.len() < steps.len() {
        tree.note(Note::Withdrawal(Withdrawal::Incomplete, progress.place.git_dir.clone()));
    }
    false
}

/// Does nothing, and says so, if somebody has built on what git did or removed what it let go of.
fn withdraw_exactly(
    tree: &mut impl Tree,
    progress: &Progress,
    steps: &[&Step],
    staying: &Staying,
    locks: &Locks,
    extent: Withdrawal,
) -> bool {
    if steps.is_empty() {
        return true;
    }
    if progress.is_overtaken {
        return false;
    }
    let borrowed =
        Borrowed::if_unchanged(tree.store(), progress, progress.baselines.values(), locks);
    let can_go_back = borrowed.is_some()
        && steps.iter().all(|it| is_state_as_left(progress, it))
        && has_objects(tree.store(), progress, steps);
    if can_go_back {
        take_back_all(tree, progress, steps, staying, extent);
    }
    can_go_back
}

/// A person who edits a rebase's steps, or quits it, replaces or removes its files.
fn is_state_as_left(progress: &Progress, step: &Step) -> bool {
    // Hooks and editors rewrite a message.
    let is_a_message = step.path.as_os_str().as_encoded_bytes().ends_with(b"MSG");
    let is_exempt = is_a_message || progress.baselines.contains_key(&step.path);
    match progress.remains.get(&step.path) {
        Some(Remains::Finished(left)) if step.subject == Subject::State && !is_exempt => {
            left.map(|it| it.identity()) == disk::stat(&step.path).map(|it| it.identity())
        }
        _ => true,
    }
}

fn files_that_stay<'a>(tree: &impl Tree, progress: &Progress, steps: &[&'a Step]) -> Staying<'a> {
    let mut latest = HashMap::new();
    let mut staying = BTreeMap::new();
    for (number, step) in steps.iter().enumerate().filter(|(_, it)| it.is_a_file()) {
        let is_repeated = latest.insert(&*step.path, *step).is_some();
        let can_move_back =
            |it: &Relocation| it.is_reversible(tree.store(), &step.path, &steps[number + 1..]);
        if !step.is_reversible() || !step.relocation.as_deref().is_none_or(can_move_back) {
            staying.insert(&*step.path, number + 1);
        } else if is_repeated && step.subject == Subject::AnothersFile {
            staying.insert(&*step.path, number);
        }
    }
    for (path, step) in latest {
        let now = disk::stat(path);
        let is_as_left = match progress.remains.get(path) {
            Some(Remains::Finished(left)) => is_same(left.as_ref(), now.as_ref()),
            Some(Remains::Unfinished(since)) => tree.is_gits(path, now.as_ref(), *since),
            Some(Remains::Shared) | None => false,
        };
        if !is_as_left && !is_same(step.before.as_ref(), now.as_ref()) {
            staying.insert(path, usize::MAX);
        }
    }
    staying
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

fn take_back_all(
    tree: &mut impl Tree,
    progress: &Progress,
    steps: &[&Step],
    staying: &Staying,
    mut extent: Withdrawal,
) {
    for (number, step) in steps.iter().enumerate().rev() {
        if staying.get(&*step.path).is_some_and(|first| number < *first) {
            continue;
        }
        let Err(error) = take_back(tree, step) else { continue };
        if let Some(copy) = step.copy {
            tree.note(Note::NotPutBack { path: step.path.clone(), copy, cause: error.to_string() });
        }
        // A directory that git made stays if somebody has put a file there.
        if step.copy.is_some() || progress.moves_files() {
            extent = Withdrawal::Incomplete;
        }
        // A file that could not be removed would move back with its directory, unjudged.
        if progress.moves_files() {
            break;
        }
    }
    tree.note(Note::Withdrawal(extent, progress.place.git_dir.clone()));
    for path in staying.keys() {
        tree.note(Note::Withdrawal(Withdrawal::FileStays, path.to_path_buf()));
    }
}
