//! Takes back one step of one of git's operations.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use vouchsafe_common::disk::{self, Stat};

use super::fixtures::Judged;
use super::ledger::{Note, Withdrawal};
use super::progress::{Progress, Step, Subject, is_same};
use super::withdrawal::Tree;
use super::{Entry, Store};
use crate::gitfiles::history::Objects;
use crate::gitfiles::roles::{GitPath, completes_a_repository};
use crate::gitfiles::{hash_of, index};

/// Whether git still has the objects that would be named again. The person's `git prune` removes
/// those that the operation has let go of.
pub(super) fn has_objects(store: &Store, progress: &Progress, steps: &[&Step]) -> bool {
    let has_all = |common: &Path, ids: HashSet<String>| {
        Objects::read_with(common, |objects| ids.iter().all(|it| objects.has(it))).unwrap_or(false)
    };
    let is_usable = |step: &&Step| {
        let git = GitPath::of(&step.path, &disk::exists).filter(|it| it.inner == "index");
        let Some((git, copy)) = git.zip(step.copy) else { return true };
        let kept =
            store.find(copy).and_then(|it| it.open(OFlags::RDONLY, Mode::empty(), Mode::empty()));
        kept.is_ok_and(|kept| {
            let ids = index::objects_dropped(File::from(kept), &step.path, hash_of(git.common()));
            has_all(git.common(), ids)
        })
    };
    let commits = progress.head.iter().chain(&progress.stashes).cloned().collect();
    steps.iter().all(|it| it.is_a_file())
        || has_all(&progress.place.common, commits) && steps.iter().all(is_usable)
}

/// What comes back is not judged, so it must not come to mean more to git than it did.
fn require_same_meaning(path: &Path, was_gits: bool) -> io::Result<()> {
    if completes_a_repository(path) || !was_gits && GitPath::once_made(path).is_some() {
        return Err(io::Error::other("it would now be part of a repository"));
    }
    Ok(())
}

pub(super) fn take_back(tree: &mut impl Tree, step: &Step) -> io::Result<()> {
    if let Some(relocation) = &step.relocation {
        if relocation.was_made() {
            require_same_meaning(&relocation.from, false)?;
            relocation.move_back(&step.path)?;
            tree.note_moved_back(&step.path, &relocation.from);
        }
        return Ok(());
    }
    let now = disk::stat(&step.path);
    match (step.subject, step.copy) {
        (Subject::Log, _) => return shorten_log(step),
        _ if is_same(step.before.as_ref(), now.as_ref()) => return Ok(()),
        // In one step: without `HEAD` there is no repository, and without an index nothing is staged.
        (Subject::State, Some(copy)) if now.is_some() => {
            tree.store().bring_over(copy, &step.path)?
        }
        _ => restore(tree.store(), step)?,
    }
    tree.note_restored(step);
    let is_settings =
        || GitPath::of(&step.path, &disk::exists).is_some_and(|it| it.inner == "config");
    if step.subject == Subject::State && is_settings() {
        tree.note(Note::Withdrawal(Withdrawal::Settings, step.path.clone()));
    }
    Ok(())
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

fn restore(store: &Store, step: &Step) -> io::Result<()> {
    let Step { path, before, copy, .. } = step;
    // With the directory that held it gone, only what was there before has to be made again.
    if before.is_some() {
        let judged =
            step.judged.and_then(|then| Judged::beside(path).ok().filter(|it| it.digest() == then));
        match judged {
            Some(judged) => judged.renew()?,
            None => require_same_meaning(path, step.is_in_a_repository)?,
        }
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
