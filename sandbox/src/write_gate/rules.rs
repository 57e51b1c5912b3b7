//! The policy's rules on writing, which hold in a worktree that the command itself makes too.

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use vouchsafe_common::paths::{moved, without_dots};

use super::Gate;
use crate::gitfiles::roles::GitPath;
use crate::gitfiles::{Checkout, pointer};

/// The top of each, with that of its main checkout. The terms know only those that were there before.
#[derive(Default)]
pub(super) struct NewWorktrees(RwLock<Vec<(PathBuf, PathBuf)>>);

impl Gate {
    /// Call this when a checkout has been given its files for the first time.
    pub(super) fn note_new_worktree(&self, git: &GitPath) {
        let dot_git = pointer(&git.dir.join("gitdir"), "").map(|it| without_dots(&it));
        let top = dot_git.as_deref().and_then(Path::parent).map(Path::to_owned);
        let main = Checkout::main_of(git.common()).map(|it| it.top);
        self.new_worktrees.0.write().unwrap_or_else(PoisonError::into_inner).extend(top.zip(main));
    }

    /// Whether `path`, or the main checkout's file of which it is a copy, passes a test.
    fn is_or_copies(&self, path: &Path, test: impl Fn(&Path) -> bool) -> bool {
        let worktrees = self.new_worktrees.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut originals = worktrees.iter().filter_map(|(top, main)| moved(path, top, main));
        test(path) || !path.ends_with(".git") && originals.any(|it| test(&it))
    }

    pub(super) fn denies(&self, path: &Path) -> bool {
        self.is_or_copies(path, |it| self.terms.denies(it))
    }

    pub(super) fn restricts(&self, path: &Path) -> bool {
        self.is_or_copies(path, |it| self.terms.restricts(it))
    }
}
