//! Takes back a checkout that git did not finish.
//!
//! How far each has got is in the ledger, so this works for a supervisor that was killed as it
//! does for one that is ending its command.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity, Stat};
use vouchsafe_common::frames::words;

use super::ledger::Note;
use super::{Entry, Store};
use crate::gitfiles::refs;

/// A path that git changed, and what it held.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    pub before: Option<Stat>,
    pub copy: Option<u64>,
    /// When git was about to change it, in nanoseconds since the Unix epoch.
    pub at: i64,
}

/// What the index and the files are compared with. Git changes this last.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    branch: Option<String>,
    commit: Option<String>,
    is_merging: bool,
}

impl Position {
    pub fn of(git_dir: &Path, common: &Path) -> Self {
        Self {
            branch: refs::branch(git_dir, common),
            commit: refs::head(git_dir, common),
            is_merging: disk::exists(&git_dir.join("MERGE_HEAD")),
        }
    }
}

/// Git has let go of the index's lock, and is not known to have finished. Either it has yet to move
/// `HEAD`, or it is tidying up because of a signal.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Release {
    /// The thread that held the lock.
    pub owner: i32,
    #[serde(with = "words::path")]
    pub common: PathBuf,
    pub position: Position,
    /// The index that git found. It has a copy if git replaced it.
    pub former: Step,
    /// The index that git left.
    pub index: Stat,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Event {
    /// Git is applying a patch, for which it takes no lock.
    Patching,
    /// Git holds the lock, and is about to change a path.
    Changing(Step),
    /// It is moving a branch, as `git commit -a` does just before it replaces the index.
    Committing,
    /// What it did under the lock stands, or has been taken back.
    Unlocked,
    Released(Box<Release>),
    /// The command has written the index again since, and no file with it.
    IndexRewritten(Stat),
    /// What was released stands, or has been taken back.
    Finished,
}

/// How far git has got with one working tree.
#[derive(Clone, Default)]
pub(super) struct Progress {
    /// Those under the lock that it holds now.
    pub steps: Vec<Step>,
    pub is_a_patch: bool,
    has_committed: bool,
    pub released: Option<(Release, Vec<Step>)>,
}

impl Progress {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Patching => self.is_a_patch = true,
            Event::Changing(step) => self.steps.push(step),
            Event::Committing => self.has_committed = true,
            Event::Unlocked => {
                self.steps.clear();
                self.has_committed = false;
            }
            Event::Released(release) => {
                self.released = Some((*release, std::mem::take(&mut self.steps)));
                self.has_committed = false;
            }
            Event::IndexRewritten(index) => {
                self.released.iter_mut().for_each(|(release, _)| release.index = index);
            }
            Event::Finished => self.released = None,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.has_committed || !self.steps.is_empty()
    }
}

/// The tree in which a checkout is taken back, and the account of that.
pub(super) trait Tree {
    fn store(&self) -> &Store;
    /// Whether nobody else has changed a path since git did. If git is known to have gone on to
    /// another path, `next` is when.
    fn is_as_left(&self, path: &Path, now: Option<&Stat>, next: Option<i64>) -> bool;
    /// Call this when a path holds again what it did before.
    fn note_restored(&mut self, step: &Step);
    fn note(&mut self, note: Note);
}

/// Finishes or takes back what a git that is gone had done. `held` is its lock, if it had that.
pub(super) fn settle(
    tree: &mut impl Tree,
    lock: &Path,
    held: Option<Identity>,
    progress: &Progress,
) {
    if progress.is_a_patch {
        return withdraw(tree, lock, &progress.steps);
    }
    // Without the lock, the person's git may have been at work since.
    if let Ok(entry) = Entry::at(lock)
        && let Some(staged) = entry.stat().filter(|it| Some(it.identity()) == held)
    {
        if progress.has_committed && progress.steps.is_empty() && staged.size > 0 {
            // With the old index beside the new commit, the next commit would take that one back.
            let _ = replace_index(lock);
        } else {
            withdraw(tree, lock, &progress.steps);
            let _ = entry.remove(AtFlags::empty());
        }
    }
    if let Some((release, steps)) = &progress.released {
        let _ = withdraw_released(tree, lock, release, steps);
    }
}

fn replace_index(lock: &Path) -> io::Result<()> {
    Entry::at(lock)?.rename(&Entry::at(&lock.with_extension(""))?, RenameFlags::empty())
}

fn withdraw_released(
    tree: &mut impl Tree,
    lock: &Path,
    release: &Release,
    steps: &[Step],
) -> io::Result<()> {
    let Release { common, position, former, index, .. } = release;
    // Either takes the lock as git would, and fails if the person's git holds it.
    match former.copy {
        Some(copy) => tree.store().bring_back(copy, lock)?,
        None => {
            let entry = Entry::at(lock)?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            rustix::fs::openat(&entry.dir, entry.bare_name(), flags, Mode::RUSR)?;
        }
    }
    let is_as_left = disk::stat(&former.path)
        .is_some_and(|now| former.before.iter().chain([index]).any(|it| it.is_unchanged(&now)));
    if is_as_left && *position == Position::of(git_dir(lock), common) {
        take_back_all(tree, steps, Some(former.at));
        tree.note(Note::CheckoutWithdrawn(git_dir(lock).to_owned()));
        if former.copy.is_some() && replace_index(lock).is_ok() {
            return Ok(());
        }
    }
    Entry::at(lock)?.remove(AtFlags::empty())
}

/// Call this while the lock is held.
pub(super) fn withdraw(tree: &mut impl Tree, lock: &Path, steps: &[Step]) {
    take_back_all(tree, steps, None);
    if !steps.is_empty() {
        tree.note(Note::CheckoutWithdrawn(git_dir(lock).to_owned()));
    }
}

fn git_dir(lock: &Path) -> &Path {
    lock.parent().unwrap_or(lock)
}

fn take_back_all(tree: &mut impl Tree, steps: &[Step], end: Option<i64>) {
    for (number, step) in steps.iter().enumerate().rev() {
        let next = steps.get(number + 1).map(|it| it.at).or(end);
        if let (Err(error), Some(copy)) = (take_back(tree, step, next), step.copy) {
            let cause = error.to_string();
            tree.note(Note::NotPutBack { path: step.path.clone(), copy, cause });
        }
    }
}

fn take_back(tree: &mut impl Tree, step: &Step, next: Option<i64>) -> io::Result<()> {
    let Step { path, before, copy, .. } = step;
    // With the directory that held it gone, only what was there before has to be made again.
    if before.is_some() {
        make_parents(path)?;
    }
    let entry = Entry::at(path)?;
    let now = entry.stat();
    let is_as_before = match (before, now) {
        (Some(before), Some(now)) => before.is_unchanged(now) || before.is_dir() && now.is_dir(),
        (before, now) => before.is_none() && now.is_none(),
    };
    let can_restore = before.is_none_or(|it| it.is_dir() || copy.is_some());
    if is_as_before || !can_restore || !tree.is_as_left(path, now, next) {
        return Ok(());
    }
    if let Some(now) = now {
        entry.remove(if now.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
    }
    match (before, copy) {
        (Some(_), Some(copy)) => tree.store().bring_back(*copy, path)?,
        (Some(dir), None) => {
            let mode = Mode::from_raw_mode(dir.mode);
            rustix::fs::mkdirat(&entry.dir, entry.bare_name(), mode)?;
            // The umask may have narrowed it.
            rustix::fs::fchmod(disk::open_dir(path)?, mode)?;
        }
        (None, _) => {}
    }
    tree.note_restored(step);
    Ok(())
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
