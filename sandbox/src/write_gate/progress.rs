//! How far one of git's operations has got. It is built from events in the ledger, so a supervisor
//! that was killed leaves all that it knew.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::Stat;
use vouchsafe_common::frames::words;

/// A path that git changed, and what it held.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    pub subject: Subject,
    pub before: Option<Stat>,
    pub copy: Option<u64>,
    pub thread: i32,
    /// When git was about to change it, in nanoseconds since the Unix epoch.
    pub at: i64,
    /// When that thread had gone on to something else.
    #[serde(skip)]
    pub until: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Subject {
    /// A file of the working tree, as the command had left it.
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
        is_a_stash: bool,
    },
    /// This thread has locked the index, or is applying a patch, for which it takes no lock.
    CheckingOut {
        thread: i32,
        has_lock: bool,
    },
    Changing(Step),
    /// This thread has finished the last file that it was writing.
    Paused {
        thread: i32,
        at: i64,
    },
    Left(Baseline),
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
    pub is_a_stash: bool,
    pub steps: Vec<Step>,
    pub baselines: BTreeMap<PathBuf, Baseline>,
    pub checkout: Option<Checkout>,
    pub is_overtaken: bool,
    /// The step that each thread is in the middle of.
    writing: HashMap<i32, usize>,
}

impl Progress {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Began { place, is_a_stash } => {
                self.place = place;
                self.is_a_stash = is_a_stash;
            }
            Event::CheckingOut { thread, has_lock } => {
                let start = self.steps.len();
                self.checkout = Some(Checkout { thread, has_lock, start, has_committed: false });
            }
            Event::Changing(step) => {
                self.pause(step.thread, step.at);
                self.writing.extend(step.is_a_file().then_some((step.thread, self.steps.len())));
                self.steps.push(step);
            }
            Event::Paused { thread, at } => self.pause(thread, at),
            Event::Left(baseline) => drop(self.baselines.insert(baseline.path.clone(), baseline)),
            Event::Committing => self.checkout.iter_mut().for_each(|it| it.has_committed = true),
            Event::CheckedOut | Event::Finished => self.checkout = None,
            Event::CheckoutWithdrawn => {
                // The baselines of a submodule are those of a state that is gone.
                self.is_overtaken |= self.steps_of_checkout().iter().any(|it| !it.is_a_file());
                self.steps.truncate(self.steps.len() - self.steps_of_checkout().len());
                self.writing.clear();
                self.checkout = None;
            }
            Event::Overtaken => self.is_overtaken = true,
        }
    }

    fn pause(&mut self, thread: i32, at: i64) {
        if let Some(step) = self.writing.remove(&thread).and_then(|it| self.steps.get_mut(it)) {
            step.until = Some(at);
        }
    }

    pub fn is_writing(&self, thread: i32) -> bool {
        self.writing.contains_key(&thread)
    }

    pub fn steps_of_checkout(&self) -> &[Step] {
        self.checkout.and_then(|it| self.steps.get(it.start..)).unwrap_or_default()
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
