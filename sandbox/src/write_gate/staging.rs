//! Notes what a command changes in git's index. That needs no write to a file of the checkout, and is
//! in the person's next commit all the same.

use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use gix_index::entry::stat::Time;
use gix_index::entry::{Flags, Mode, Stage};
use gix_index::{Entry, State};
use itertools::Itertools;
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
    /// `None` if it or the one before cannot be read.
    pub files: Option<Vec<StagedFile>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    /// From the top of the checkout.
    #[serde(with = "words::path")]
    pub inner: PathBuf,
    pub before: Option<StagedEntry>,
    pub after: Option<StagedEntry>,
    /// When the file was last changed, if git says that it read the new version from that.
    pub read_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedEntry {
    pub id: String,
    pub is_executable: bool,
    /// The id is then of a commit.
    pub is_submodule: bool,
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
        let before = if is_first { Some(State::new(hash)) } else { index::load(&old, hash) };
        let files = before.zip(index::load(new, hash)).map(|(old, new)| differences(&old, &new));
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

/// Both are in the order of their paths.
fn differences(old: &State, new: &State) -> Vec<StagedFile> {
    let by_path = |one: &(&BStr, _), other: &(&BStr, _)| one.0.cmp(other.0);
    let pairs = committable(old).merge_join_by(committable(new), by_path);
    let changed = pairs.filter_map(|pair| {
        let path = pair.as_ref().map_any(|it| it.0, |it| it.0).reduce(|path, _| path);
        let (before, after) = pair.map_any(|it| it.1, |it| it.1).left_and_right();
        let is_the_same = match before.zip(after) {
            Some((before, after)) => before.id == after.id && before.mode == after.mode,
            None => after.is_none() && is_in_conflict(new, path),
        };
        (!is_the_same).then(|| StagedFile {
            inner: path.to_path_lossy().into_owned(),
            before: before.map(StagedEntry::from),
            after: after.map(StagedEntry::from),
            read_at: after.map(|it| nanoseconds(it.stat.mtime)).filter(|it| *it > 0),
        })
    });
    changed.collect()
}

fn nanoseconds(time: Time) -> u64 {
    u64::from(time.secs) * 1_000_000_000 + u64::from(time.nsecs)
}

fn is_in_conflict(index: &State, path: &BStr) -> bool {
    let entries = index.entry_range(path).and_then(|range| index.entries().get(range));
    entries.is_some_and(|it| it.iter().any(|entry| entry.stage() != Stage::Unconflicted))
}

/// The files that a commit would take from an index.
fn committable(index: &State) -> impl Iterator<Item = (&BStr, &Entry)> {
    let files = index.entries().iter().filter(|it| {
        it.stage() == Stage::Unconflicted
            && !it.flags.contains(Flags::INTENT_TO_ADD)
            && it.mode != Mode::DIR
    });
    files.map(|it| (it.path(index), it))
}

impl From<&Entry> for StagedEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            id: entry.id.to_string(),
            is_executable: entry.mode == Mode::FILE_EXECUTABLE,
            is_submodule: entry.mode.is_submodule(),
        }
    }
}
