//! How a checkout stands, read from git's files.

use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::{Checkout, refs};

/// The file or directory that git keeps while each is under way.
const UNFINISHED: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisection"),
];

pub struct Progress {
    /// The repository chose this text. `None` on a detached head.
    pub branch: Option<String>,
    pub unfinished: Option<&'static str>,
}

impl Progress {
    pub fn of(Checkout { git_dir, common, .. }: &Checkout) -> Self {
        let unfinished = UNFINISHED.iter().find(|(name, _)| disk::exists(&git_dir.join(name)));
        Self { branch: refs::branch(git_dir, common), unfinished: unfinished.map(|it| it.1) }
    }
}
