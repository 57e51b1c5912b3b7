//! The commits that a command added to a repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_sandbox::gitfiles::history::{Description, Listings, Objects};
use vouchsafe_sandbox::gitfiles::{Checkout, reflogs};

use super::Aftermath;

/// How many of one command's commits are compared with their parents.
const MAX_COMPARED: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddedCommit {
    /// Its common git directory.
    #[serde(serialize_with = "super::api::lossy")]
    pub repository: PathBuf,
    pub id: String,
    /// It is dated before the command, as one that was fetched is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub older: bool,
    /// It was made from an earlier one, as by a rebase or an amendment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
}

impl AddedCommit {
    /// Whether the command wrote it anew.
    pub(super) fn is_new_work(&self) -> bool {
        !self.older && !self.rewritten
    }
}

/// The commits among these objects. `began` is in seconds since the Unix epoch.
pub(super) fn describe(repository: &Path, ids: Vec<String>, began: i64) -> Vec<AddedCommit> {
    // A commit's two times do not show one that was picked within the second of its writing.
    let logged = reflogs::rewritten_commits(repository, began.saturating_mul(1_000_000_000));
    let describe = |objects: &Objects, id: String| {
        let Description { committed, is_rewritten, .. } = objects.describe(&id)?;
        Some(AddedCommit {
            repository: repository.to_owned(),
            older: committed? < began,
            rewritten: is_rewritten || logged.contains(id.as_bytes()),
            id,
        })
    };
    let describe_all = |it: &Objects| ids.into_iter().filter_map(|id| describe(it, id)).collect();
    Objects::read_with(repository, describe_all).unwrap_or_default()
}

/// `account` must have its changes and its commits.
pub(super) fn committed_checkouts(account: &Aftermath) -> Vec<PathBuf> {
    let by_git = account
        .changed
        .iter()
        .chain(&account.stages)
        .filter(|it| it.by_git && it.effect().is_some());
    let own = Vec::from_iter(account.commits.iter().filter(|it| it.is_new_work()));
    let files: BTreeSet<_> = by_git.filter(|_| !own.is_empty()).map(|it| &it.path).collect();
    let mut committed = BTreeSet::new();
    for commit in own.into_iter().take(MAX_COMPARED).filter(|_| !files.is_empty()) {
        let tops = Checkout::all_of(&commit.repository, None).into_iter().map(|it| it.top);
        let compare = |objects: &Objects| {
            // What a merge brings is the other commits' work.
            let [parent] = &objects.parents(&commit.id)[..] else { return };
            let mut listings = Listings::of(objects);
            for top in tops {
                let is_changed = |file: &&&PathBuf| {
                    file.strip_prefix(&top).is_ok_and(|inner| {
                        listings.id_at(parent, inner).cloned().as_ref()
                            != listings.id_at(&commit.id, inner)
                    })
                };
                committed.extend(files.iter().filter(is_changed).map(|it| it.to_path_buf()));
            }
        };
        let _ = Objects::read_with(&commit.repository, compare);
    }
    committed.into_iter().collect()
}
