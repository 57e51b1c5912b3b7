//! The entries that a command took from the logs of refs, as `git reflog expire` does.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::reflogs;
use vouchsafe_sandbox::gitfiles::refs::MAX_LISTED;

use super::GitRef;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShortenedLog {
    pub path: PathBuf,
    /// How many it lost.
    pub entries: usize,
    /// Names the kept file that holds the log as it was.
    pub kept: String,
    /// It went with its ref.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_ref: bool,
}

impl ShortenedLog {
    /// `None` if nothing is missing, or the ref came and went within the command. `copy` is the file
    /// that `kept` names.
    pub(super) fn of(path: PathBuf, copy: &Path, kept: String, removed: &[GitRef]) -> Option<Self> {
        let entries = entries_missing(&path, copy);
        let with_ref = !reflogs::has_its_ref(&path);
        let is_wanted = !with_ref || removed.iter().any(|it| it.log() == path);
        let is_recordable = path.to_str().is_some();
        (entries > 0 && is_wanted && is_recordable).then_some(Self {
            path,
            entries,
            kept,
            with_ref,
        })
    }
}

/// How many of the entries in `copy` the log does not have now.
pub fn entries_missing(log: &Path, copy: &Path) -> usize {
    let [now, before] = [log, copy].map(|it| disk::read(it, MAX_LISTED).unwrap_or_default());
    reflogs::entries_beyond(&before, &now).len()
}

impl GitRef {
    pub fn log(&self) -> PathBuf {
        self.repository.join("logs").join(&self.name)
    }
}
