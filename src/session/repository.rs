//! Tells whether a workspace still holds the repository for which things were kept there.
//!
//! State is filed by path, and a stranger's repository can be cloned at the path of one that the
//! person trusted. What was kept for the earlier one is then set aside, until it is there again.

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity};
use vouchsafe_sandbox::gitfiles::Checkout;

use super::{Launch, SessionError};
use crate::config::{UsageError, read_text, write_text};

const RECORD: &str = "repository.json";
/// What gives authority, steers the model or can run. Marks and masks only restrict, and stay.
const SET_ASIDE: [&str; 9] = [
    "kept.json", "memory.json", "home", "home-plan", "home-trusted", "home-trusted-plan",
    "home-trusted.spoilt", "home-trusted-plan.spoilt", "extension-homes",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Repository {
    directory: Option<Identity>,
    git_directory: Option<Identity>,
    /// The session that `--continue` would have taken when this repository was first seen here.
    predecessor: Option<String>,
}

impl Repository {
    fn is_same(&self, now: &Self, is_clone: impl FnOnce() -> bool) -> bool {
        match (self.git_directory, now.git_directory) {
            (Some(then), Some(now)) => then == now,
            // `git init` makes no other project of a directory.
            (None, Some(_)) => self.directory == now.directory && !is_clone(),
            (_, None) => self.directory == now.directory,
        }
    }

    fn name(&self) -> String {
        match self.git_directory.or(self.directory) {
            Some(Identity { inode, born }) => format!("{inode:x}-{born:x}"),
            None => "unknown".to_owned(),
        }
    }
}

impl Launch {
    /// Call this before anything that was kept is read. It gives a warning if grants are set aside.
    #[expect(clippy::disallowed_methods, reason = "keeps the workspace's state")]
    pub(super) fn note_repository(&self) -> Result<Option<String>, SessionError> {
        let state = self.dirs.workspace_state(&self.workspace);
        disk::make_private(&state)?;
        let _one_launch_at_a_time = disk::lock(&state)?;
        let checkout = Checkout::around(&self.workspace);
        let checkout = checkout.filter(|it| !self.dirs.home.starts_with(&it.top));
        let identity = |path: &Path| disk::stat(path).map(|it| it.identity());
        let mut now = Repository {
            directory: identity(&self.workspace),
            git_directory: checkout.as_ref().and_then(|it| identity(&it.common)),
            predecessor: None,
        };
        let recorded = read(&state)?;
        let earlier = match &recorded {
            Some(then) if then.is_same(&now, || checkout.as_ref().is_some_and(is_clone)) => None,
            Some(then) => Some(then.clone()),
            None => is_newer_than_its_grants(&now, &state).then(Repository::default),
        };
        let mut warning = None;
        if let Some(earlier) = earlier {
            let had_grants = disk::exists(&state.join(SET_ASIDE[0]));
            let definition_dir = |it: &Repository| state.join("earlier").join(it.name());
            move_all(&state, &definition_dir(&earlier))?;
            move_all(&definition_dir(&now), &state)?;
            now.predecessor = self.latest_conversation();
            warning = had_grants.then(|| {
                "this is not the repository that was here before, so the trust and grants that \
                 were kept for that one do not apply"
                    .to_owned()
            });
        } else {
            now.predecessor = recorded.as_ref().and_then(|it| it.predecessor.clone());
        }
        if recorded.as_ref() != Some(&now) {
            let text = serde_json::to_string(&now).map_err(io::Error::from)?;
            write_text(&state.join(RECORD), &text).map_err(io::Error::other)?;
        }
        Ok(warning)
    }

    /// A session has its trust and grants in its journal, so going on with one passes those on too.
    pub(super) fn refuse_if_predecessor(&self, session: &str) -> Result<(), UsageError> {
        let recorded = read(&self.dirs.workspace_state(&self.workspace))?;
        match recorded.and_then(|it| it.predecessor) {
            Some(predecessor) if predecessor == session => Err(UsageError(format!(
                "the latest session was in another repository at this path; `--resume {session}` \
                 gives this one that session's trust and grants"
            ))),
            _ => Ok(()),
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "keeps the workspace's state")]
fn read(state: &Path) -> Result<Option<Repository>, UsageError> {
    let text = read_text(&state.join(RECORD))?;
    // A damaged record matches no repository.
    Ok(text.map(|text| serde_json::from_str(&text).unwrap_or_default()))
}

/// Version 0.1.0 kept no record, but nothing can have been kept for a repository before it was made.
fn is_newer_than_its_grants(repository: &Repository, state: &Path) -> bool {
    let made = repository.git_directory.or(repository.directory).map(|it| it.born);
    let kept = disk::stat(&state.join(SET_ASIDE[0])).map(|it| it.changed);
    made.zip(kept).is_some_and(|(made, kept)| made > kept)
}

#[expect(clippy::disallowed_methods, reason = "keeps the workspace's state")]
fn is_clone(checkout: &Checkout) -> bool {
    let log = disk::read(&checkout.git_dir.join("logs/HEAD"), 1 << 20);
    // Without a log there is no telling, once there is a commit.
    log.map_or(checkout.commit().is_some(), |log| log.contains_str("\tclone: "))
}

#[expect(clippy::disallowed_methods, reason = "keeps the workspace's state")]
fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    for name in SET_ASIDE.iter().filter(|name| disk::exists(&from.join(name))) {
        disk::make_private(to)?;
        fs::rename(from.join(name), to.join(name))?;
    }
    Ok(())
}
