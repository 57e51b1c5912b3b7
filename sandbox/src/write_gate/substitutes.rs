//! The versions that a command reads in place of tracked secret files.
//!
//! Such a substitute is what git's index has, so git finds nothing to stage. When the person changes the
//! index, the broker sends the new version. Until that is in place git would take the old one for an
//! edit, and `git commit -a` would silently revert theirs, so that is refused.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::sync::lock;

use super::invocation::Invocation;
use super::ledger::Refusal;
use super::terms::Substituted;
use super::{Gate, Outcome, StagedFile, Turn};
use crate::gitfiles::roles::GitPath;
use crate::gitfiles::{Checkout, hash_of, index};

/// What a command that is running is to read from now on in place of a masked file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Substitute {
    pub blob: String,
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// The file itself has changed, and not only the index.
    pub is_edited: bool,
}

/// The id that an index has for a path.
type IndexEntry = Option<String>;

#[derive(Default)]
pub(super) struct Versions {
    /// Each that the command may have read.
    shown: HashSet<String>,
    /// What the command has itself put in the index, as by `git reset HEAD~`. That leaves the file as it
    /// is, so the substitute stays and may be staged again.
    left: Option<IndexEntry>,
}

pub(super) fn at_the_start(all: &[Substituted]) -> HashMap<PathBuf, Versions> {
    let versions = |blob: &String| Versions { shown: HashSet::from([blob.clone()]), left: None };
    all.iter().map(|it| (it.path.clone(), versions(&it.blob))).collect()
}

impl Gate {
    /// Says whether the command now reads this version. If not, any earlier mask stays.
    pub(super) fn follow_index(&self, path: &Path, substitute: &Substitute) -> bool {
        let mut all = lock(&self.substitutes);
        let left = all.get(path).and_then(|it| it.left.as_ref());
        let is_own_doing = left.is_some_and(|it| *it == entry_now(path));
        if is_own_doing && !substitute.is_edited
            || !self.masking.substitute(path, substitute).unwrap_or(false)
        {
            return false;
        }
        let versions = all.entry(path.to_owned()).or_default();
        versions.shown.insert(substitute.blob.clone());
        versions.left = None;
        true
    }

    /// Call this when the command changes these entries of a checkout's index.
    pub(super) fn note_own_entries(&self, files: &[StagedFile], git: &GitPath) {
        for (path, versions) in lock(&self.substitutes).iter_mut() {
            if let Some(file) = change_to(path, files, git) {
                versions.left = Some(file.after.as_ref().map(|it| it.id.clone()));
            }
        }
    }
}

impl Turn<'_> {
    /// `files` are those that git has staged anew.
    pub(super) fn refuse_outdated_substitute(
        &self,
        files: &[StagedFile],
        git: &GitPath,
    ) -> Outcome<()> {
        for (path, versions) in lock(&self.gate.substitutes).iter() {
            let Some(StagedFile { before, after: Some(after), .. }) = change_to(path, files, git)
            else {
                continue;
            };
            // If the substitute changed while git was reading it, git has neither version.
            let is_a_substitute =
                versions.shown.contains(&after.id) || self.gate.masking.is_masked(path);
            let is_own_doing = versions.left == Some(before.as_ref().map(|it| it.id.clone()));
            if is_a_substitute && !is_own_doing && self.stages_files() {
                return Err(self.refuse(path, Refusal::Outdated));
            }
        }
        Ok(())
    }

    /// A reset or the like takes its versions from a commit, and means to.
    fn stages_files(&self) -> bool {
        let invocation = Invocation::of(self.actor.thread);
        let names_objects =
            invocation.words().any(|it| ["--cacheinfo", "--index-info"].contains(&it));
        !invocation.works_in_stages() && !names_objects || invocation.verb() == "stash"
    }
}

fn change_to<'a>(path: &Path, files: &'a [StagedFile], git: &GitPath) -> Option<&'a StagedFile> {
    let (checkout, inner) = files.first().and_then(|_| Checkout::of_file(path))?;
    files.iter().find(|it| it.inner == inner).filter(|_| checkout.git_dir == git.dir)
}

fn entry_now(path: &Path) -> IndexEntry {
    let (Checkout { git_dir, common, .. }, inner) = Checkout::of_file(path)?;
    let index = index::load(&git_dir.join("index"), hash_of(&common))?;
    Some(index::checked_out(&index, inner)?.id.to_string())
}
