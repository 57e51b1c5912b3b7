//! Refuses `git worktree` whole where it would do half of its work, or something else than outside.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use vouchsafe_common::paths::is_within;

use super::invocation::Invocation;
use super::ledger::Refusal;
use super::{Outcome, Turn};
use crate::gitfiles::{Checkout, named_in};

pub(super) struct MaskedInWorktrees {
    masked: Vec<PathBuf>,
    /// Those that lie in a linked worktree, with that. Few commands need this.
    found: OnceLock<Vec<(PathBuf, Checkout)>>,
}

impl MaskedInWorktrees {
    pub fn among(masked: Vec<PathBuf>) -> Self {
        Self { masked, found: OnceLock::new() }
    }

    /// The masked files of the linked worktrees that this path lies in or belongs to.
    fn beside(&self, path: &Path) -> Vec<&(PathBuf, Checkout)> {
        let in_a_worktree = |file: &PathBuf| {
            let checkout = Checkout::around(file.parent()?).filter(|it| it.git_dir != it.common)?;
            Some((file.clone(), checkout))
        };
        let found =
            self.found.get_or_init(|| self.masked.iter().filter_map(in_a_worktree).collect());
        let belongs = |it: &Checkout| is_within(path, &it.top) || is_within(path, &it.git_dir);
        found.iter().filter(|(_, checkout)| belongs(checkout)).collect()
    }
}

impl Turn<'_> {
    /// Whether a worktree's `gitdir`, at `path`, would name a place that only looks like the person's.
    /// `../other` beside a project in their home lies in the sandbox's own.
    pub(super) fn names_a_private_home(&self, path: &Path, content: &[u8]) -> bool {
        let named = named_in(content, path, "").filter(|it| !self.gate.covers(it));
        let around = |named: PathBuf| {
            let places = self.gate.private.iter().filter(|it| is_within(&named, it));
            places.max_by_key(|it| it.as_os_str().len())
        };
        named.and_then(around).is_some_and(|it| it != "/tmp" && is_within(path, it))
    }

    /// Call this before a name is removed. Git would delete the files up to a masked one, and then the
    /// worktree's git directory.
    pub(super) fn refuse_removal_of_worktree(&self, path: &Path) -> Outcome<()> {
        let masked = self.gate.masked_in_worktrees.beside(path);
        if masked.is_empty() {
            return Ok(());
        }
        let invocation = Invocation::of(self.actor.thread);
        if invocation.verb() != "worktree" {
            return Ok(());
        }
        let mut operands = invocation.words().skip_while(|it| *it != "remove").skip(1);
        let Some(named) = operands.find(|it| !it.starts_with('-') && !it.is_empty()) else {
            return Ok(());
        };
        // Git takes a worktree's path or the end of that.
        let ending: PathBuf =
            Path::new(named).components().filter(|it| matches!(it, Component::Normal(_))).collect();
        match masked.into_iter().find(|(_, checkout)| checkout.top.ends_with(&ending)) {
            Some((file, _)) => Err(self.refuse(file, Refusal::Masked)),
            None => Ok(()),
        }
    }
}
