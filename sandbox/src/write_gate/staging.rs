//! Judges and notes what a command changes in git's index. That needs no write to a file of the checkout, and is
//! in the person's next commit all the same.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{io, slice};

use bstr::{BStr, ByteSlice};
use gix_index::entry::stat::Time;
use gix_index::entry::{Flags, Mode, Stage};
use gix_index::{Entry, State};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_common::frames::words;
use vouchsafe_common::sync::lock;

use super::ledger::{Note, Record, Refusal};
use super::{Outcome, Turn};
use crate::gitfiles::roles::GitPath;
use crate::gitfiles::{hash_of, index, refs};

const PATHS_AN_APPEAL: usize = 200;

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
    /// Call this before git commits what it has staged in the file `new`, or puts that in place.
    /// Gives how that differs from the checkout's index, if both can be read.
    pub(super) fn judge_index(
        &self,
        new: &Path,
        git: &GitPath,
    ) -> Outcome<Option<Vec<StagedFile>>> {
        let hash = hash_of(git.common());
        let old = git.dir.join("index");
        let pair = match disk::exists(&old) {
            true => index::load_pair(&old, new, hash),
            // All that a new clone or worktree has was just written.
            false if self.is_checking_out() && refs::head(&git.dir, git.common()).is_some() => {
                return Ok(Some(Vec::new()));
            }
            false => index::load(new, hash).map(|new| (State::new(hash), new)),
        };
        let files = pair.map(|(old, new)| differences(&old, &new));
        if let Some(files) = &files {
            self.refuse_outdated_substitute(files, git)?;
            self.refuse_unmasked_secret(files)?;
        }
        Ok(files)
    }

    /// The person may have just written a secret file, which has yet to be masked. The command would
    /// be stopped for reading it, but its commit would stay.
    fn refuse_unmasked_secret(&self, files: &[StagedFile]) -> Outcome<()> {
        // One that was in the index already has only been renamed.
        let known: HashSet<_> =
            files.iter().filter_map(|it| Some(&it.before.as_ref()?.id)).collect();
        let is_read_anew = |file: &&StagedFile| {
            file.read_at.is_some() && file.after.as_ref().is_some_and(|it| !known.contains(&it.id))
        };
        let top = self.top_of_checkout()?;
        let is_in_doubt = |path: &PathBuf| match self.gate.masking.is_masked(path) {
            // Git read it before the mask came, unless that is a substitute or only keeps a granted
            // file from being written.
            true => !lock(&self.gate.substitutes).contains_key(path),
            false => self.gate.anothers_file(path).is_some_and(|it| it.changed >= self.gate.began),
        };
        let read = files.iter().filter(is_read_anew).map(|it| top.join(&it.inner));
        let in_doubt: Vec<_> = read.filter(is_in_doubt).collect();
        // Another program may have written thousands, which are asked about together.
        let mut batches = in_doubt.chunks(PATHS_AN_APPEAL);
        let Some(batch) = batches.find(|it| !self.gate.may_read(it)) else { return Ok(()) };
        let secret = batch.iter().find(|it| !self.gate.may_read(slice::from_ref(it)));
        Err(self.refuse(secret.unwrap_or(&batch[0]), Refusal::Masked))
    }

    /// Git works from there.
    pub(super) fn top_of_checkout(&self) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/cwd", self.actor.thread))
    }

    /// Call this when the checkout's index is about to be replaced by one that differs so.
    pub(super) fn note_staging(&self, files: Option<Vec<StagedFile>>, git: &GitPath) {
        if files.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        files.iter().for_each(|it| self.gate.note_own_entries(it, git));
        let common = git.common();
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
