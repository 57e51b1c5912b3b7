//! Knows the git directories that the command itself has made.
//!
//! Git's own files go into the ledger only when they are removed, as if they had been there before. So
//! undo would bring back a repository or a worktree that came and went.

use vouchsafe_common::disk;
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
            lock(&self.gate.from_scratch).extend(disk::stat(site.path).map(|it| it.identity()));
            self.gate.note(Note::RepositoryMade(site.path.to_owned()));
        }
    }

    pub(super) fn is_from_scratch(&self, git: &GitPath) -> bool {
        let made = lock(&self.gate.from_scratch);
        !made.is_empty() && disk::stat(&git.dir).is_some_and(|it| made.contains(&it.identity()))
    }
}
