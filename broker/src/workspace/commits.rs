//! The commits that a command added to a repository.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_sandbox::gitfiles::history::{Description, Objects};
use vouchsafe_sandbox::gitfiles::reflogs;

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
