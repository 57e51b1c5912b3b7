//! Knows the git directories that the command itself has made.
//!
//! Git's own files go into the ledger only when they are removed, as if they had been there before. So
//! undo would bring back a repository or a worktree that came and went.

use std::collections::HashSet;
use std::path::Path;

use vouchsafe_common::disk::{self, Identity};
use vouchsafe_common::sync::lock;

use super::Turn;
use super::ledger::Note;
use super::site::Site;
use crate::gitfiles::roles::{GitPath, is_dot_git};

impl Turn<'_> {
    /// Call this when the command has made a directory.
    pub(super) fn note_if_git_directory(&self, site: &Site) {
        let is_a_worktrees = |git: &GitPath| {
            git.inner.strip_prefix("worktrees/").is_some_and(|name| !name.contains('/'))
        };
        if site.path.file_name().is_some_and(is_dot_git) || site.git.iter().any(is_a_worktrees) {
            self.note_from_scratch(site.path);
        }
    }

    /// Call this when a directory of any name is becoming a repository.
    pub(super) fn note_if_new_directory(&self, dir: &Path) {
        let is_new = disk::stat(dir).is_some_and(|it| it.identity().born >= self.gate.began);
        if is_new && lock(&self.gate.tracker).has_touched(dir) {
            self.note_from_scratch(dir);
        }
    }

    fn note_from_scratch(&self, dir: &Path) {
        lock(&self.gate.from_scratch).extend(disk::stat(dir).map(|it| it.identity()));
        self.gate.note(Note::RepositoryMade(dir.to_owned()));
    }

    /// What came there before it was a repository is in the ledger already, and is followed to its end.
    pub(super) fn is_from_scratch(&self, site: &Site, git: &GitPath) -> bool {
        let is_made = |made: &HashSet<Identity>| {
            !made.is_empty() && disk::stat(&git.dir).is_some_and(|it| made.contains(&it.identity()))
        };
        let is_made = is_made(&lock(&self.gate.from_scratch));
        is_made && !lock(&self.gate.tracker).has_touched(site.path)
    }
}
