//! How far one of git's operations has got. It is built from events in the ledger, so a supervisor
//! that was killed leaves all that it knew.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::Stat;
use vouchsafe_common::frames::words;
use vouchsafe_journal::Hash;

use super::relocation::Relocation;

/// A path that git changed, and what it held.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    pub subject: Subject,
    pub before: Option<Stat>,
    pub copy: Option<u64>,
    pub thread: i32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_a_repository: bool,
    /// For a repository's `HEAD`, the digest of what was [judged](super::fixtures::Judged) there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<Hash>,
    /// A directory was renamed to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relocation: Option<Box<Relocation>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Subject {
    /// A file of the working tree, as the operation had left it.
    OwnFile,
    /// One that somebody else was the last to change.
    AnothersFile,
    /// One of git's own files.
    State,
    /// The log of a ref, to which git only adds.
    Log,
}

impl Step {
    pub fn is_a_file(&self) -> bool {
        matches!(self.subject, Subject::OwnFile | Subject::AnothersFile)
    }

    pub fn is_reversible(&self) -> bool {
        self.subject == Subject::Log
            || self.copy.is_some()
            || self.before.is_none_or(|it| it.is_dir())
    }
}

/// What an operation has left at a path.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Remains {
    /// Git began to change it at this time, in nanoseconds since the Unix epoch, and may still be.
    Unfinished(i64),
    Finished(Option<Stat>),
    /// Somebody else wrote there before git had gone on.
    Shared,
}

/// An index or a ref as git last had it. If somebody else changes it, they build on git's work.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Baseline {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    pub file: Option<Stat>,
    /// Of an index.
    pub copy: Option<u64>,
}

/// The repository in which an operation began.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    #[serde(with = "words::path")]
    pub git_dir: PathBuf,
    #[serde(with = "words::path")]
    pub common: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Event {
    Began {
        place: Place,
        /// Empty unless it is git itself, and works in stages.
        verb: String,
        /// The commit that was checked out.
        head: Option<String>,
        /// Those that it may drop.
        stashes: Vec<String>,
    },
    /// This thread has locked the index, or is applying a patch, for which it takes no lock.
    CheckingOut {
        thread: i32,
        has_lock: bool,
    },
    Changing(Step),
    Leaves(#[serde(with = "words::path")] PathBuf, Remains),
    Knows(Baseline),
    /// It is moving a branch, as `git commit -a` does just before it replaces the index.
    Committing,
    CheckedOut,
    CheckoutWithdrawn,
    /// It can no longer be taken back whole.
    Overtaken,
    /// It stands, or has been taken back.
    Finished,
}

/// A change to the working tree whose index git has yet to write.
#[derive(Clone, Copy)]
pub(super) struct Checkout {
    pub thread: i32,
    pub has_lock: bool,
    /// Its first step. Those of its submodules are among the rest.
    pub start: usize,
    pub has_committed: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    pub place: Place,
    pub verb: String,
    pub head: Option<String>,
    pub stashes: Vec<String>,
    pub steps: Vec<Step>,
    pub remains: HashMap<PathBuf, Remains>,
    pub baselines: BTreeMap<PathBuf, Baseline>,
    pub checkout: Option<Checkout>,
    pub is_overtaken: bool,
}

impl Progress {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Began { place, verb, head, stashes } => {
                self.place = place;
                self.verb = verb;
                self.head = head;
                self.stashes = stashes;
            }
            Event::CheckingOut { thread, has_lock } => {
                let start = self.steps.len();
                self.checkout = Some(Checkout { thread, has_lock, start, has_committed: false });
            }
            Event::Changing(step) => self.steps.push(step),
            Event::Leaves(path, remains) => drop(self.remains.insert(path, remains)),
            Event::Knows(baseline) => drop(self.baselines.insert(baseline.path.clone(), baseline)),
            Event::Committing => self.checkout.iter_mut().for_each(|it| it.has_committed = true),
            Event::CheckedOut | Event::Finished => self.checkout = None,
            Event::CheckoutWithdrawn => {
                self.steps.truncate(self.steps.len() - self.steps_of_checkout().len());
                self.checkout = None;
            }
            Event::Overtaken => self.is_overtaken = true,
        }
    }

    pub fn steps_of_checkout(&self) -> &[Step] {
        self.checkout.and_then(|it| self.steps.get(it.start..)).unwrap_or_default()
    }

    /// Otherwise it ends with its checkout. A program with git built in may stay for hours.
    pub fn lasts(&self) -> bool {
        !self.verb.is_empty()
    }

    /// Whether it renames files, so that the one at a new name may be the only copy.
    pub fn moves_files(&self) -> bool {
        self.verb == "mv" || self.steps.iter().any(|it| it.relocation.is_some())
    }

    pub fn index(&self) -> PathBuf {
        self.place.git_dir.join("index")
    }

    /// The kept files that only a withdrawal needs. Undo needs those of the working tree too.
    pub fn spare_copies(&self) -> impl Iterator<Item = u64> {
        let of_state = self.steps.iter().filter(|it| !it.is_a_file()).filter_map(|it| it.copy);
        of_state.chain(self.baselines.values().filter_map(|it| it.copy))
    }
}

pub(super) fn lock_of(path: &Path) -> PathBuf {
    path.with_added_extension("lock")
}

pub(super) fn is_same(one: Option<&Stat>, other: Option<&Stat>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) if one.is_dir() => other.is_dir(),
        (Some(one), Some(other)) => one.is_unchanged(other) && one.mode == other.mode,
        _ => one.is_none() && other.is_none(),
    }
}
