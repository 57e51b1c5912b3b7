//! A directory that one of git's operations renames, as `git mv` does.
//!
//! Moving it back brings along all that it holds, and nothing judges that. So it moves back only
//! while it holds what it did, and a file that lost its protection on the way comes from a copy.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::RenameFlags;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity, Kind, Stat};
use vouchsafe_common::frames::words;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;

use super::arrivals::Move;
use super::progress::{Event, Step, Subject};
use super::restoration::make_parents;
use super::site::{Loss, Site};
use super::{Entry, Outcome, Store, Turn};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Relocation {
    #[serde(with = "words::path")]
    pub from: PathBuf,
    directory: Identity,
    /// Of the names in it, and the status of each file.
    contents: Hash,
}

/// By their paths from the directory.
type Contents = BTreeMap<PathBuf, Stat>;

pub(super) fn contents(store: &Store, dir: &Path) -> io::Result<Contents> {
    let describe = |(path, seen): (PathBuf, Stat)| {
        // A supervisor that was killed is followed by one that sees no masks.
        let stat = if seen.is_mount { store.host_stat(&path)? } else { seen };
        Ok((path.strip_prefix(dir).map_err(io::Error::other)?.to_owned(), stat))
    };
    disk::beneath(dir, |_, it| !it.is_mount)?.into_iter().map(describe).collect()
}

fn digest(contents: &Contents) -> Hash {
    let line = |(path, stat): (&PathBuf, &Stat)| {
        // Git writes a submodule's `.git` again, and the same bytes only change its times. Among
        // installed packages no ledger has a write, and only the change time cannot be set back.
        let stamp = (!path.ends_with(".git")).then(|| (stat.stamp(), stat.changed));
        let file = (!stat.is_dir()).then(|| (stat.identity(), stamp, stat.mode));
        format!("{path:?} {file:?}\n")
    };
    Hash::of(contents.iter().map(line).collect::<String>().as_bytes())
}

impl Relocation {
    fn is_at(&self, path: &Path) -> bool {
        disk::stat(path).is_some_and(|it| it.identity() == self.directory)
    }

    /// The step is written down before the rename, which may have failed.
    pub fn was_made(&self) -> bool {
        !self.is_at(&self.from)
    }

    /// Whether it can move back from `to`, once the `later` steps have been taken back.
    pub fn is_reversible(&self, store: &Store, to: &Path, later: &[&Step]) -> bool {
        if !self.was_made() {
            return true;
        }
        let is_in_place = self.is_at(to) && !disk::exists(&self.from);
        let Some(mut contents) = contents(store, to).ok().filter(|_| is_in_place) else {
            return false;
        };
        for step in later.iter().rev() {
            match (step.path.strip_prefix(to), step.before) {
                (Ok(path), Some(before)) => drop(contents.insert(path.to_owned(), before)),
                (Ok(path), None) => drop(contents.remove(path)),
                (Err(_), _) => {}
            }
        }
        digest(&contents) == self.contents
    }

    pub fn move_back(&self, to: &Path) -> io::Result<()> {
        make_parents(&self.from)?;
        Entry::at(to)?.rename(&Entry::at(&self.from)?, RenameFlags::NOREPLACE)
    }
}

impl Turn<'_> {
    /// Call this before the directory `dir` is renamed, after both of its `names` have been prepared.
    pub(super) fn note_relocation(
        &self,
        moving: &Move,
        dir: &Stat,
        names: [&Site; 2],
    ) -> Outcome<()> {
        let mut operations = lock(&self.gate.operations);
        let Some(operation) = operations.of(self.actor.thread) else { return Ok(()) };
        // Among git's files, nothing follows what a directory holds.
        if !names.iter().all(|it| it.git.is_none() && operation.files.contains(it.path)) {
            self.gate.advance(operation, Event::Overtaken);
            self.gate.advance(operation, Event::CheckedOut);
            return Ok(());
        }
        drop(operations);
        let mut contents = contents(&self.gate.store, moving.from)?;
        let is_exposed = |path: &PathBuf, stat: &mut Stat| {
            let is_link = stat.kind == Kind::Link;
            let exists = |it: &Path| moving.exists(self.gate, it);
            !stat.is_dir()
                && self.gate.site(&moving.from.join(path), is_link).guard.is_some()
                && self.gate.site_where(&moving.to.join(path), is_link, &exists).guard.is_none()
        };
        let exposed: Contents = contents.extract_if(.., is_exposed).collect();
        // Taken back, each of these goes from its new name before the rest move, and returns after.
        for (path, stat) in &exposed {
            let path = moving.from.join(path);
            let file = Entry::at(&path)?.found.filter(|it| it.stat.id == stat.id);
            let copy = file.map(|it| self.keep(&path, &it, Loss::AllContent)).transpose()?;
            let step = self.step(&path, Subject::AnothersFile, Some(stat));
            self.note_file_step(Step { copy: copy.flatten(), ..step });
        }
        let from = moving.from.to_owned();
        let relocation =
            Relocation { from, directory: dir.identity(), contents: digest(&contents) };
        let step = self.step(moving.to, Subject::OwnFile, None);
        self.note_file_step(Step { relocation: Some(relocation.into()), ..step });
        for path in exposed.keys() {
            self.note_file_step(self.step(&moving.to.join(path), Subject::OwnFile, None));
        }
        Ok(())
    }
}
