//! Refuses `git worktree remove` whole where it would meet a masked file. Git would delete the files
//! up to that one, and then the worktree's git directory.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use vouchsafe_common::paths::is_within;

use super::invocation::Invocation;
use super::ledger::Refusal;
use super::{Outcome, Turn};
use crate::gitfiles::Checkout;

pub(super) struct MaskedInWorktrees {
    masked: Vec<PathBuf>,
    /// Those that lie in a linked worktree, with that. Few commands need this.
    found: OnceLock<Vec<(PathBuf, Checkout)>>,
}

impl MaskedInWorktrees {
    pub fn among(masked: Vec<PathBuf>) -> Self {
        Self { masked, found: OnceLock::new() }
    }

    /// A masked file of the linked worktree that this path belongs to.
    fn beside(&self, path: &Path) -> Option<&Path> {
        let in_a_worktree = |file: &PathBuf| {
            let checkout = Checkout::around(file.parent()?).filter(|it| it.git_dir != it.common)?;
            Some((file.clone(), checkout))
        };
        let found =
            self.found.get_or_init(|| self.masked.iter().filter_map(in_a_worktree).collect());
        let belongs = |it: &Checkout| is_within(path, &it.top) || is_within(path, &it.git_dir);
        found.iter().find(|(_, checkout)| belongs(checkout)).map(|(file, _)| &**file)
    }
}

impl Turn<'_> {
    /// Call this before a name is removed.
    pub(super) fn refuse_removal_of_worktree(&self, path: &Path) -> Outcome<()> {
        let Some(masked) = self.gate.masked_in_worktrees.beside(path) else { return Ok(()) };
        let invocation = Invocation::of(self.actor.thread);
        match invocation.verb() == "worktree" && invocation.words().any(|it| it == "remove") {
            true => Err(self.refuse(masked, Refusal::Masked)),
            false => Ok(()),
        }
    }
}
