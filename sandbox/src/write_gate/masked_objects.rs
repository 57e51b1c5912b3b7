//! Keeps git from doing half of its work when one of its objects is masked.
//!
//! To git such an object is missing, and it finds that out late: after it has removed the file that
//! it meant to write, or has moved the branch.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_index::{Entry, State};
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::is_secret;

use super::ledger::Refusal;
use super::site::Site;
use super::{Gate, Outcome, Turn};
use crate::gitfiles::history::Objects;
use crate::gitfiles::{Checkout, hash_of, index, loose_file, loose_id, refs};

/// How the name begins of the index from which `git stash pop` writes untracked files.
const OF_UNTRACKED_FILES: &str = "index.stash.";
/// Git writes this before it makes a commit. The gate has such names in lower case.
const MESSAGE: &str = "commit_editmsg";

/// The files of the loose objects that the command cannot read.
#[derive(Default)]
pub(super) struct MaskedObjects(HashSet<PathBuf>);

impl MaskedObjects {
    /// Any path that is no object's is passed over.
    pub fn add(&mut self, masked: &Path) {
        self.0.extend(loose_id(masked).map(|_| masked.to_owned()));
    }

    /// The index in `file`, unless its repository has no masked object.
    fn index_in(&self, file: &Path, common: &Path) -> Option<State> {
        let has_any = self.0.iter().any(|it| it.starts_with(common.join("objects")));
        has_any.then(|| index::load(file, hash_of(common))).flatten()
    }

    fn has(&self, common: &Path, entry: &Entry) -> bool {
        self.0.contains(&loose_file(common, &entry.id.to_string()))
    }
}

impl Gate {
    /// Finds a file, among those of a checkout, that git removed and could not write again: it is
    /// gone, and the index that is to stand has it.
    pub(super) fn unwritten<'a>(
        &self,
        files: &'a [PathBuf],
        index_file: &Path,
    ) -> Option<&'a PathBuf> {
        let masked = lock(&self.masked_objects);
        if masked.0.is_empty() || files.is_empty() {
            return None;
        }
        let git = self.site(index_file, false).git?;
        let common = git.common();
        let index = masked.index_in(index_file, common)?;
        files.iter().filter(|it| !disk::exists(it)).find(|file| {
            let checkout = file.ancestors().skip(1).find_map(Checkout::at);
            let checkout = checkout.filter(|it| index_file.parent() == Some(&it.git_dir));
            let inner = checkout.and_then(|it| file.strip_prefix(it.top).ok());
            // With `git restore --source`, the index does not say which version git was after.
            (inner.and_then(|it| index::checked_out(&index, it)))
                .is_some_and(|entry| masked.has(common, entry) || is_secret(file))
        })
    }
}

impl Turn<'_> {
    /// Call this before the lock at `source` is renamed to `target`. Git writes a stash's untracked
    /// files last, and passes over any that it cannot read.
    pub(super) fn refuse_pop_of_mask(&self, source: &Path, target: &Site) -> Outcome<()> {
        let git = target.git.as_ref().filter(|it| it.inner.starts_with(OF_UNTRACKED_FILES));
        let Some(common) = git.map(|it| it.common()) else { return Ok(()) };
        let Some(path) = self.masked_entries(source, common).into_iter().next().map(|it| it.0)
        else {
            return Ok(());
        };
        match lock(&self.gate.operations).of(self.actor.thread) {
            Some(operation) if operation.applies_a_stash => operation.has_failed = true,
            _ => return Ok(()),
        }
        self.refuse_masked(&path)
    }

    /// Call this before a file is opened for writing. Git would make the commit, and then fail.
    pub(super) fn refuse_commit_of_mask(&self, site: &Site) -> Outcome<()> {
        let Some(git) = site.git.as_ref().filter(|it| it.inner == MESSAGE) else { return Ok(()) };
        let common = git.common();
        // `git commit -a` has staged its changes in the lock.
        let indexes = ["index.lock", "index"].map(|it| git.dir.join(it));
        let index_file = indexes.iter().find(|it| disk::exists(it));
        let masked = index_file.map(|it| self.masked_entries(it, common)).unwrap_or_default();
        let is_new = |(path, id): &(PathBuf, String)| {
            let at_head = |objects: &Objects| objects.id_at(&refs::head(&git.dir, common)?, path);
            Objects::read_with(common, at_head).ok().flatten().as_ref() != Some(id)
        };
        masked.into_iter().find(is_new).map_or(Ok(()), |(path, _)| self.refuse_masked(&path))
    }

    /// The path and the id of each entry of an index whose object is masked.
    fn masked_entries(&self, index_file: &Path, common: &Path) -> Vec<(PathBuf, String)> {
        let masked = lock(&self.gate.masked_objects);
        let Some(index) = masked.index_in(index_file, common) else { return Vec::new() };
        let entries = index.entries().iter().filter(|it| masked.has(common, it));
        entries.map(|it| (it.path(&index).to_path_lossy().into(), it.id.to_string())).collect()
    }

    /// `inner` is a path as an index has it.
    fn refuse_masked(&self, inner: &Path) -> Outcome<()> {
        // Git works from the top of its checkout.
        let top = std::fs::read_link(format!("/proc/{}/cwd", self.actor.thread))?;
        Err(self.refuse(&top.join(inner), Refusal::Masked))
    }
}
