//! Notes what a command changes in git's index. That needs no write to a file of the checkout, and is
//! in the person's next commit all the same.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use gix_index::entry::{Flags, Mode, Stage};
use gix_index::{Entry, State};
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_common::frames::words;
use vouchsafe_common::sync::lock;

use super::Turn;
use super::ledger::{Note, Record};
use crate::gitfiles::roles::GitPath;
use crate::gitfiles::{hash_of, index, refs};

/// One index that was put in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staging {
    #[serde(with = "words::path")]
    pub git_dir: PathBuf,
    #[serde(with = "words::path")]
    pub common: PathBuf,
    /// The commit that the checkout was at.
    pub head: Option<String>,
    /// `None` if it or the one before is split, or cannot be read.
    pub files: Option<Vec<StagedFile>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    /// From the top of the checkout.
    #[serde(with = "words::path")]
    pub inner: PathBuf,
    pub before: Option<StagedEntry>,
    pub after: Option<StagedEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedEntry {
    pub id: String,
    pub is_executable: bool,
}

impl Turn<'_> {
    /// Call this before the file `new` becomes a checkout's index.
    pub(super) fn note_staging(&self, new: &Path, git: &GitPath) {
        let common = git.common();
        let old = git.dir.join("index");
        let is_first = !disk::exists(&old);
        // All that a new clone or worktree has was just written.
        if is_first && self.is_checking_out() && refs::head(&git.dir, common).is_some() {
            return;
        }
        let hash = hash_of(common);
        let before = if is_first { Some(State::new(hash)) } else { index::load_whole(&old, hash) };
        let files =
            before.zip(index::load_whole(new, hash)).map(|(old, new)| differences(&old, &new));
        if files.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        let head = refs::head(&git.dir, common);
        let staging = Staging { git_dir: git.dir.clone(), common: common.to_owned(), head, files };
        let mut tracker = lock(&self.gate.tracker);
        tracker.ledger.push(&Record::Note(Note::Staged(staging)));
        // Git can work without this line, which is written again with the next.
        let _ = tracker.ledger.flush(&self.gate.store);
    }
}

fn differences(old: &State, new: &State) -> Vec<StagedFile> {
    // `git status` writes one that differs only in times.
    if index::staged(old).eq(index::staged(new)) {
        return Vec::new();
    }
    let mut earlier: HashMap<_, _> = committable(old).collect();
    let mut files = Vec::new();
    let mut add = |path: &BStr, before: Option<&Entry>, after: Option<&Entry>| {
        let describe = |entry: &Entry| StagedEntry {
            id: entry.id.to_string(),
            is_executable: entry.mode == Mode::FILE_EXECUTABLE,
        };
        let inner = path.to_path_lossy().into_owned();
        files.push(StagedFile { inner, before: before.map(describe), after: after.map(describe) });
    };
    for (path, after) in committable(new) {
        let before = earlier.remove(path);
        if before.is_none_or(|it| (it.id, it.mode) != (after.id, after.mode)) {
            add(path, before, Some(after));
        }
    }
    // One that is now in conflict has not gone.
    earlier.retain(|path, _| {
        new.entry_range(path).is_none_or(|range| {
            new.entries()[range].iter().all(|it| it.stage() == Stage::Unconflicted)
        })
    });
    earlier.into_iter().for_each(|(path, before)| add(path, Some(before), None));
    files
}

/// The files that a commit would take from an index.
fn committable(index: &State) -> impl Iterator<Item = (&BStr, &Entry)> {
    let files = index.entries().iter().filter(|it| {
        it.stage() == Stage::Unconflicted
            && !it.flags.contains(Flags::INTENT_TO_ADD)
            && !matches!(it.mode, Mode::DIR | Mode::COMMIT)
    });
    files.map(|it| (it.path(index), it))
}
