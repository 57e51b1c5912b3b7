//! What the broker tells a command's gate beforehand.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::Identity;
use vouchsafe_common::frames::words;
use vouchsafe_common::paths::is_within;
use vouchsafe_policy::{Rule, Trust};

use super::{Fence, Protection};

/// By default nothing is gated, which suits a command that sees none of the person's files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The person's files and directories that the command may write.
    #[serde(with = "words::paths")]
    pub roots: Vec<PathBuf>,
    pub protection: Protection,
    /// The policy's rules that deny writing some paths, and those that ask about it.
    pub denied: Vec<Rule>,
    pub asked: Vec<Rule>,
    pub fence: Option<Fence>,
    /// Vouchsafe's own program and the policy files in force.
    #[serde(with = "words::paths")]
    pub own_files: Vec<PathBuf>,
    /// Vouchsafe's own directories. The private home is in one, and no gate sees writes there.
    #[serde(with = "words::paths")]
    pub own_directories: Vec<PathBuf>,
    /// The roots, and the places beneath them that a trust rule names.
    pub trust: Vec<(String, Trust)>,
    /// Whether anybody could answer a question.
    pub attended: bool,
    /// Installed packages and caches, sorted by their bytes. What changes there is only counted.
    #[serde(with = "words::paths")]
    pub disposable: Vec<PathBuf>,
    /// Secret files that the command may use. No copy of one is ever kept.
    pub secrets: Vec<Identity>,
    pub substituted: Vec<Substituted>,
    /// Git's settings that hold credentials, and its directories of logs that do. The command sees and
    /// edits the files without those.
    #[serde(with = "words::paths")]
    pub credentialed: Vec<PathBuf>,
    /// The git directories of worktrees that exist out of reach, which git would take for deleted.
    #[serde(with = "words::paths")]
    pub distant_worktrees: Vec<PathBuf>,
    pub state: Option<StateDirs>,
}

/// A secret file for which the command reads a version that git has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Substituted {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    /// That version's id.
    pub blob: String,
}

/// The gate's own directories, as the host names them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateDirs {
    /// What is known of each repository. All of the user's gates take turns by locking it.
    #[serde(with = "words::path")]
    pub repositories: PathBuf,
    /// It holds a directory for each of the session's commands that changed something, and
    /// is made with the first.
    #[serde(with = "words::path")]
    pub session: PathBuf,
    pub command: String,
    /// While the ledger is open it has a second name here, by which the workspace's next session
    /// finds it if the supervisor is killed.
    #[serde(with = "words::path")]
    pub open_ledgers: PathBuf,
}

impl StateDirs {
    pub fn of_command(&self) -> PathBuf {
        self.session.join(&self.command)
    }

    /// The ledger's name in `open_ledgers`.
    pub(super) fn ledger_name(&self) -> String {
        format!("{} {}", self.session.file_name().unwrap_or_default().display(), self.command)
    }

    /// The session and the command that a ledger in `open_ledgers` belongs to.
    pub fn owner_of(ledger: &Path) -> Option<(&str, &str)> {
        ledger.file_name()?.to_str()?.split_once(' ')
    }
}

impl Terms {
    pub(super) fn denies(&self, path: &Path) -> bool {
        self.denied.iter().any(|rule| rule.covers_path(path))
    }

    pub(super) fn restricts(&self, path: &Path) -> bool {
        self.denies(path)
            || self.asked.iter().any(|rule| rule.covers_path(path))
            || self.own_files.iter().any(|file| file.as_os_str() == path.as_os_str())
    }

    pub(super) fn trusts(&self, path: &Path) -> bool {
        let around = self.trust.iter().filter(|(place, _)| is_within(path, place.as_ref()));
        around.max_by_key(|(place, _)| place.len()).is_some_and(|it| it.1 == Trust::Trusted)
    }

    /// The directory of packages or the cache that is, or holds, this path.
    pub(super) fn disposable_around(&self, path: &Path) -> Option<&Path> {
        let mut dirs = vouchsafe_common::paths::upwards(path.as_os_str().as_encoded_bytes());
        let position = dirs.find_map(|dir| {
            self.disposable.binary_search_by(|it| it.as_os_str().as_encoded_bytes().cmp(dir)).ok()
        });
        position.map(|position| self.disposable[position].as_path())
    }
}
