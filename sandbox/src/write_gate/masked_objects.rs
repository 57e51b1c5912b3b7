//! Keeps git from doing half of its work when one of its objects is masked.
//!
//! To git such an object is missing, and it finds that out late: after it has removed the file that
//! it meant to write, or has moved the branch.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_index::State;
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::is_secret;

use super::ledger::Refusal;
use super::site::Site;
use super::{Gate, Outcome, Turn};
use crate::gitfiles::history::Objects;
use crate::gitfiles::masked::MaskedObjects;
use crate::gitfiles::{Checkout, hash_of, index, refs};

/// How the name begins of the index from which `git stash pop` writes untracked files.
const OF_UNTRACKED_FILES: &str = "index.stash.";
/// Git writes this before it makes a commit. The gate has such names in lower case.
const MESSAGE: &str = "commit_editmsg";

impl Gate {
    /// The index in `file` and the masked objects, unless its repository has none.
    fn index_and_masks(&self, file: &Path, common: &Path) -> Option<(State, MaskedObjects)> {
        let mut files = lock(&self.masked_objects).clone();
        files.retain(|it| it.starts_with(common.join("objects")));
        files.first()?;
        Some((index::load(file, hash_of(common))?, MaskedObjects::among(files.iter())))
    }

    /// Finds a file, among those of a checkout, that git removed and could not write again: it is
    /// gone, and the index that is to stand has it.
    pub(super) fn unwritten<'a>(
        &self,
        files: &'a [PathBuf],
        index_file: &Path,
    ) -> Option<&'a PathBuf> {
        if files.is_empty() || lock(&self.masked_objects).is_empty() {
            return None;
        }
        let git = self.site(index_file, false).git?;
        let (index, masked) = self.index_and_masks(index_file, git.common())?;
        files.iter().filter(|it| !disk::exists(it)).find(|file| {
            let checkout = file.parent().and_then(Checkout::around);
            let checkout = checkout.filter(|it| it.git_dir == git.dir);
            let inner = checkout.and_then(|it| file.strip_prefix(it.top).ok());
            // With `git restore --source`, the index does not say which version git was after.
            (inner.and_then(|it| index::checked_out(&index, it)))
                .is_some_and(|entry| masked.contains(&entry.id.to_string()) || is_secret(file))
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
        // Whatever a commit stages by itself is in the lock.
        let lock_file = git.dir.join("index.lock");
        if disk::exists(&lock_file) {
            self.judge_index(&lock_file, git)?;
        }
        if lock(&self.gate.masked_objects).is_empty() {
            return Ok(());
        }
        let masked = self.masked_entries(&index_to_commit(&git.dir), common);
        let is_new = |(path, id): &(PathBuf, String)| {
            let at_head = |objects: &Objects| objects.id_at(&refs::head(&git.dir, common)?, path);
            Objects::read_with(common, at_head).ok().flatten().as_ref() != Some(id)
        };
        masked.into_iter().find(is_new).map_or(Ok(()), |(path, _)| self.refuse_masked(&path))
    }

    /// The path and the id of each entry of an index whose object is masked.
    fn masked_entries(&self, index_file: &Path, common: &Path) -> Vec<(PathBuf, String)> {
        let Some((index, masked)) = self.gate.index_and_masks(index_file, common) else {
            return Vec::new();
        };
        let entries = index.entries().iter().filter(|it| masked.contains(&it.id.to_string()));
        entries.map(|it| (it.path(&index).to_path_lossy().into(), it.id.to_string())).collect()
    }

    /// `inner` is a path as an index has it.
    fn refuse_masked(&self, inner: &Path) -> Outcome<()> {
        Err(self.refuse(&self.top_of_checkout()?.join(inner), Refusal::Masked))
    }
}

/// `git commit PATH` makes an index for the occasion, and `git commit -a` stages in the lock.
fn index_to_commit(git_dir: &Path) -> PathBuf {
    let names = disk::list(git_dir).unwrap_or_default().into_iter().map(|(name, _)| name);
    let partial = names.filter(|it| it.as_encoded_bytes().starts_with(b"next-index-"));
    let mut locks = partial.chain(["index.lock".into()]).map(|it| git_dir.join(it));
    locks.find(|it| disk::exists(it)).unwrap_or_else(|| git_dir.join("index"))
}
