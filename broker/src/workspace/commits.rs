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

/// The commits among these objects, and the messages and notes of those and of the tags. `began` is in
/// seconds since the Unix epoch.
pub(super) fn describe(
    repository: &Path,
    ids: Vec<String>,
    began: i64,
) -> (Vec<AddedCommit>, Vec<u8>) {
    let mut commits = Vec::new();
    let mut messages = Vec::new();
    let Ok(objects) = Objects::open(repository) else { return (commits, messages) };
    // A commit's two times do not show one that was picked within the second of its writing.
    let logged = reflogs::rewritten_commits(repository, began.saturating_mul(1_000_000_000));
    for id in ids {
        // A command can have put any bytes into the store.
        let read =
            std::panic::AssertUnwindSafe(|| Some((objects.describe(&id)?, objects.new_notes(&id))));
        let Ok(Some((Description { message, committed, is_rewritten }, notes))) =
            std::panic::catch_unwind(read)
        else {
            continue;
        };
        for text in [message].into_iter().chain(notes) {
            messages.extend(text);
            messages.push(b'\n');
        }
        commits.extend(committed.map(|time| AddedCommit {
            repository: repository.to_owned(),
            older: time < began,
            rewritten: is_rewritten || logged.contains(id.as_bytes()),
            id,
        }));
    }
    (commits, messages)
}
