//! What one command does to a repository's refs and objects, as against what the person does
//! meanwhile. Comparing the refs before and after cannot tell the two apart.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::paths::fold;

use crate::gitfiles::loose_file;
use crate::gitfiles::refs::{self, MAX_LISTED, Refs, STASHED};
use crate::gitfiles::roles::{GitPath, Role};

/// Refs that git makes and removes in the course of one operation.
const PASSING: [&str; 4] = ["HEAD", "refs/bisect/", "refs/rewritten/", "refs/worktree/"];
/// More than a tick of the clock that files are stamped with, in nanoseconds.
const TICK: i64 = 10_000_000;

/// From just before the command first changes a ref or adds an object.
pub(super) struct Visit {
    /// Locked, shared, so that the last to leave can tell that it is the last.
    pub log: File,
    pub refs_before: Refs,
    /// As it was then. It gives the order of the stashes.
    pub stash_log: Vec<u8>,
    /// In nanoseconds since the Unix epoch.
    pub began: i64,
    /// The refs that it has locked or written, in lower case.
    written: HashSet<String>,
    /// It has written a file that holds many refs.
    wrote_any: bool,
    /// Those of `written` that it changed without their locks.
    unlocked: HashSet<String>,
    /// It may have removed any ref without its lock.
    is_unruly: bool,
    /// What was last seen of those of `refs_before` that it has locked.
    sightings: HashMap<BString, Sighting>,
    /// Those of them that it has removed, whether or not they have been made again.
    once_removed: HashSet<BString>,
    /// The ids of the loose objects that it has written.
    pub objects: HashSet<String>,
    /// It has added a pack or a directory, which may hold any object.
    pub added_many: bool,
    /// `packed-refs`, as last read.
    packed: Option<(Stat, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    /// It was there when the command took its lock, which the command still holds.
    Locked,
    /// It was there when the command released its lock.
    Intact,
    RemovedByCommand,
    RemovedByAnother,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Locking,
    Unlocking,
}

fn is_passing(name: &BStr) -> bool {
    PASSING.iter().any(|it| name.starts_with(it.as_bytes()))
}

impl Visit {
    pub fn new(log: File, refs_before: Refs, common: &Path) -> Self {
        Self {
            log,
            refs_before,
            stash_log: disk::read(&common.join("logs/refs/stash"), MAX_LISTED).unwrap_or_default(),
            began: disk::file_clock(),
            written: HashSet::new(),
            wrote_any: false,
            unlocked: HashSet::new(),
            is_unruly: false,
            sightings: HashMap::new(),
            once_removed: HashSet::new(),
            objects: HashSet::new(),
            added_many: false,
            packed: None,
        }
    }

    /// Call this before a file among the refs or objects is changed.
    pub fn note_write(&mut self, git: &GitPath, is_locked: bool, is_by_git: impl Fn() -> bool) {
        if git.role == Role::Object {
            self.added_many |= git.inner.starts_with("objects/pack/");
            return self.objects.extend(git.loose_object());
        }
        // Git takes the lock on `packed-refs` to remove any ref, and that ref's own lock too.
        if git.inner == "packed-refs" && !is_by_git() {
            self.wrote_any = true;
            self.is_unruly = true;
        }
        self.wrote_any |= git.inner.starts_with("reftable/");
        let name = git.inner.trim_start_matches("logs/").trim_end_matches(".lock");
        if git.role == Role::History && !is_locked {
            self.unlocked.insert(name.to_owned());
        }
        self.written.insert(name.to_owned());
    }

    /// Call this before a directory is renamed to a place among the refs or objects.
    pub fn note_directory(&mut self, git: &GitPath) {
        self.written.insert(format!("{}/", git.inner));
        self.is_unruly = true;
        self.added_many |= git.inner.starts_with("objects");
    }

    /// While the command holds a lock, nobody else removes the refs that it guards. `lock` is the
    /// lock's path from `common`, without its ending.
    pub fn look_at_refs(&mut self, common: &Path, lock: &BStr, moment: Moment) {
        let mut seen = Vec::new();
        if lock == "reftable/tables.list" || lock == "refs/stash" {
            let Ok(now) = refs::all(common) else { return };
            let guarded = self.refs_before.keys().filter(|name| {
                lock.starts_with(b"reftable/") || name.starts_with(STASHED.as_bytes())
            });
            seen.extend(guarded.map(|name| (name.clone(), now.contains_key(name))));
        } else if self.refs_before.contains_key(lock) {
            let is_loose = disk::exists(&common.join(lock.to_path_lossy()));
            seen.push((lock.to_owned(), is_loose || self.is_packed(common, lock)));
        }
        for (name, is_there) in seen {
            let sighting = match (is_there, moment, self.sightings.get(&name)) {
                (true, Moment::Locking, _) => Sighting::Locked,
                (true, Moment::Unlocking, _) => Sighting::Intact,
                (false, _, Some(Sighting::Locked)) => Sighting::RemovedByCommand,
                (false, _, Some(Sighting::Intact)) => Sighting::RemovedByAnother,
                (false, _, Some(settled)) => *settled,
                (false, _, None) => Sighting::RemovedByAnother,
            };
            self.once_removed
                .extend((sighting == Sighting::RemovedByCommand).then(|| name.clone()));
            self.sightings.insert(name, sighting);
        }
    }

    /// `git gc` asks this of every loose ref, so the file is read once.
    fn is_packed(&mut self, common: &Path, name: &BStr) -> bool {
        let file = common.join("packed-refs");
        let Some(now) = disk::stat(&file) else { return false };
        if !self.packed.as_ref().is_some_and(|(then, _)| then.is_unchanged(&now)) {
            self.packed = disk::read(&file, MAX_LISTED).ok().map(|text| (now, text));
        }
        let row = [b" ", &**name, b"\n"].concat();
        self.packed.as_ref().is_some_and(|(_, text)| text.contains_str(row))
    }

    pub fn wrote(&self, name: &BStr) -> bool {
        let name = lock_name(name);
        // Renaming a directory writes every ref in it.
        let mut dirs = name.match_indices('/').map(|(end, _)| format!("{}/", &name[..end]));
        self.wrote_any || self.written.contains(&name) || dirs.any(|it| self.written.contains(&it))
    }

    /// Whether it has made this branch, tag or stash.
    pub fn added(&self, name: &BStr, id: &str) -> bool {
        let is_own = match name.starts_with(STASHED.as_bytes()) {
            true => self.objects.contains(id),
            false => name.starts_with(b"refs/heads/") || name.starts_with(b"refs/tags/"),
        };
        is_own && !self.refs_before.contains_key(name) && self.wrote(name)
    }

    /// For a ref that is gone.
    pub fn removed(&self, name: &BStr) -> bool {
        let kept_to_locks = !self.is_unruly && !self.unlocked.contains(&lock_name(name));
        let is_anothers = kept_to_locks
            && matches!(
                self.sightings.get(name),
                Some(Sighting::Intact | Sighting::RemovedByAnother)
            );
        self.wrote(name) && !is_anothers && !is_passing(name)
    }

    /// For a ref that has another value now. A tag has no log that would lead to the earlier one.
    pub fn replaced(&self, name: &BStr) -> bool {
        self.once_removed.contains(name) && !is_passing(name)
            || name.starts_with(b"refs/tags/") && self.wrote(name)
    }

    pub fn may_have_added(&self, id: &str) -> bool {
        self.added_many || self.objects.contains(id)
    }

    /// Whether an object has been written since the visit began, and not by this command.
    pub fn is_anothers_object(&self, common: &Path, id: &str) -> bool {
        let file = disk::stat(&loose_file(common, id));
        !self.may_have_added(id) && file.is_some_and(|it| it.identity().born > self.began + TICK)
    }
}

/// The name, in lower case, of the ref whose lock guards this one.
fn lock_name(name: &BStr) -> String {
    let name = if name.starts_with(STASHED.as_bytes()) { "refs/stash".into() } else { name };
    fold(name.to_str_lossy().as_ref().as_ref())
}
