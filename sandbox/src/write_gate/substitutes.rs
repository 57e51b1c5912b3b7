//! Keeps git from staging an outdated version of a secret file.
//!
//! For a tracked secret file that the person has changed, a command reads what the index had when it
//! started. If they stage or commit another version meanwhile, git would take the old one for an edit,
//! and `git commit -a` would silently revert theirs.

use std::path::Path;

use gix_index::State;
use vouchsafe_common::sync::lock;

use super::invocation::Invocation;
use super::ledger::Refusal;
use super::terms::Substituted;
use super::{Outcome, Turn};
use crate::gitfiles::roles::GitPath;
use crate::gitfiles::{Checkout, hash_of, index};

impl Turn<'_> {
    /// Call this before git commits what it has staged in the file `staged`, or puts that in place.
    pub(super) fn refuse_outdated_substitute(&self, staged: &Path, git: &GitPath) -> Outcome<()> {
        for Substituted { path, blob } in &self.gate.terms.substituted {
            let checkout = path.parent().and_then(Checkout::around);
            let Some(checkout) = checkout.filter(|it| it.git_dir == git.dir) else { continue };
            let inner = path.strip_prefix(&checkout.top).unwrap_or(path);
            let has_it = |file: &Path| {
                let has_it = |index: State| {
                    index::checked_out(&index, inner).map(|it| it.id.to_string()).as_ref()
                        == Some(blob)
                };
                index::load(file, hash_of(git.common())).is_some_and(has_it)
            };
            match (has_it(&git.dir.join("index")), has_it(staged)) {
                // What the command has itself unstaged, it may stage again.
                (true, false) if staged.ends_with("index.lock") => {
                    lock(&self.gate.unstaged).insert(path.clone());
                }
                (false, true) if lock(&self.gate.unstaged).contains(path) => {}
                (false, true) if self.stages_files() => {
                    return Err(self.refuse(path, Refusal::Outdated));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A reset or the like takes its versions from a commit, and means to.
    fn stages_files(&self) -> bool {
        let invocation = Invocation::of(self.actor.thread);
        !invocation.works_in_stages() || invocation.verb() == "stash"
    }
}
