//! What the broker tells the workspace, and what it hears back.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use vouchsafe_common::disk::{self, Identity, Stat};
use vouchsafe_common::paths::is_within;
use vouchsafe_policy::{Protected, Rule};
use vouchsafe_sandbox::Access;
use vouchsafe_sandbox::write_gate::{Protection, Tally, Wanted};

use super::changes::{Changed, Images};
use super::copies::Spent;
use super::opened::Opened;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sensitivity {
    pub secret: bool,
    pub protected: Option<Protected>,
}

/// What one command will see of the user's files.
#[derive(Clone, Default)]
pub struct Exposure {
    pub roots: Vec<Root>,
    /// Secret files that a grant names.
    pub unmasked: Vec<PathBuf>,
    /// Every path that a grant names. One may be git's settings, or its objects.
    pub named: Vec<PathBuf>,
    /// Lifts the masks on secret files, but not those on sockets, on FIFOs or from `rules`.
    pub unmask_all: bool,
    pub rules: Arc<PathRules>,
    /// The marked files, whose opening must be heard of wherever they lie.
    pub marked: Vec<PathBuf>,
    /// The copies of the person's git settings, each with its name.
    pub git_files: Arc<Vec<(String, Vec<u8>)>>,
}

/// A file or directory: absolute, with no symbolic link in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub path: PathBuf,
    pub access: Access,
}

/// Paths that policy singles out.
#[derive(Debug, Default)]
pub struct PathRules {
    /// The rules that deny reading some paths, or ask about it.
    pub hidden: Vec<Rule>,
    /// One of them is the administrator's.
    pub is_managed: bool,
}

impl PathRules {
    pub(super) fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|rule| rule.covers_path(path))
    }

    pub(super) fn may_hide_beneath(&self, dir: &Path) -> bool {
        self.hidden.iter().any(|rule| rule.may_cover_beneath(dir))
    }
}

/// The roots of one command. Where they nest, the innermost decides.
#[derive(Clone)]
pub(super) struct Reach(pub Vec<Root>);

impl Reach {
    pub fn root_of(&self, path: &Path) -> Option<&Root> {
        let around = self.0.iter().filter(|root| is_within(path, &root.path));
        around.max_by_key(|root| root.path.as_os_str().len())
    }

    pub fn sees(&self, path: &Path) -> bool {
        self.root_of(path).is_some()
    }

    pub fn writes_anything(&self) -> bool {
        self.0.iter().any(|root| root.access == Access::ReadWrite)
    }
}

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Patrol {
    Continue,
    /// The command's gate must be told that these paths are protected too.
    Protect(Protection),
    /// Its gate must change what it sees of these files.
    Remask(BTreeMap<PathBuf, Wanted>),
    /// It may have read this secret file before that was masked.
    SecretOpened(PathBuf),
    /// The command must be ended, for this reason.
    Stop(String),
}

/// What a command did to the tree. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Aftermath {
    pub withheld: Vec<Withheld>,
    #[serde(serialize_with = "lossy_list")]
    pub instructions_changed: Vec<PathBuf>,
    /// The files that it found where it wrote, which may be another command's work.
    #[serde(skip)]
    pub found: Vec<(PathBuf, Stat)>,
    /// The files and directories that changed outside git's own, up to a limit.
    pub changed: Vec<Changed>,
    /// The same for ignored files, and those of a repository that went or moved. Only undo uses it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_unshown: Vec<Changed>,
    /// Each step of the changes that were partly git's, even if they cancel out. Only blame uses it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Changed>,
    /// The versions that it committed or staged and that no file was seen to hold, as from a worktree
    /// in its own `/tmp`, or by `git rm --cached`. Each has the path that it would have in a checkout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub committed_unseen: Vec<Changed>,
    /// The files that git wrote for it and that its own commit changed, as in `git revert`.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "lossy_list")]
    pub committed_checkouts: Vec<PathBuf>,
    /// It wrote an index that could not be compared with the one before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub staged_unknown: bool,
    /// The refs, settings and stores of objects that it wrote in git's directories.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_files: Option<Opened>,
    /// The paths that it wrote and then left as they had been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_back: Option<Opened>,
    /// How many files changed, not counting the ignored.
    pub changed_total: usize,
    /// How many ignored files changed, by directory.
    pub ignored: BTreeMap<String, usize>,
    /// Those of them that are installed packages or lie in a cache. Only `audit check` uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached: Option<Tally>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refs_removed: Vec<GitRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logs_shortened: Vec<super::ShortenedLog>,
    /// Some of the branches, tags and stashes that it made. Only undo uses it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refs_added: Vec<GitRef>,
    /// The git directories that it made. Only undo uses it.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "lossy_list")]
    pub repositories_made: Vec<PathBuf>,
    /// Only undo uses it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages_moved: Vec<MovedPackages>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<super::AddedCommit>,
    /// Those commits again, with all else that it added to git's objects.
    #[serde(skip)]
    pub stored: Vec<super::stored_text::StoredObjects>,
    /// The person could reach a server of its, so the changes may be their use of that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub served: bool,
    /// What else it did that its output does not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    pub problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<LedgerPosition>,
    /// Only in records from before the write gate: a job ran meanwhile, or this is one, so who made
    /// the changes is not known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattributed: bool,
    /// The same: this is all that changed while a job ran, the person's own work included.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// A change that the command took for made was refused afterwards, or could not be stored.
    #[serde(skip)]
    pub has_belated_refusal: bool,
    /// A secret file that came too late to be masked, and that somebody opened while the command ran.
    #[serde(skip)]
    pub secret_opened: Option<PathBuf>,
    #[serde(skip)]
    pub images: Images,
    #[serde(skip)]
    pub opened: Option<Opened>,
    /// The files that it renamed or linked, and so may have opened under other names.
    #[serde(skip)]
    pub aliased: Vec<PathBuf>,
    #[serde(skip)]
    pub spent: Option<Spent>,
}

impl Aftermath {
    /// How many changed files are left out of `changed`.
    pub fn unlisted(&self) -> usize {
        let listed = self.changed.iter().filter(|it| it.effect().is_some());
        self.changed_total.saturating_sub(listed.count())
    }

    pub fn may_have_moved_head(&self) -> bool {
        let mut locked = self.git_files.iter().flat_map(|it| &it.files);
        locked.any(|it| it.ends_with("/HEAD") || it.ends_with("/tables.list"))
    }

    pub(super) fn takes_back(&self, path: &Path) -> bool {
        self.taken_back.as_ref().is_some_and(|it| it.includes(path))
    }

    /// The changes that can make, carry or end a mark.
    pub(super) fn markable_changes(&self) -> impl Iterator<Item = &Changed> {
        self.changed.iter().chain(self.changed_unshown.iter().filter(|it| it.is_ignored_document))
    }

    pub fn all_changes(&self) -> impl Iterator<Item = &Changed> {
        self.changed.iter().chain(&self.changed_unshown)
    }
}

/// How much of which ledger has been accounted for, so that no part is after a crash again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerPosition {
    pub name: String,
    pub length: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitRef {
    /// Its common git directory.
    #[serde(serialize_with = "lossy")]
    pub repository: PathBuf,
    pub name: String,
    /// The object that it named, in hexadecimal.
    pub id: String,
    /// For a stash that was removed, all of the same second, oldest first. Their age cannot order them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<String>,
}

/// A directory of installed packages, or a cache, that was renamed. No account lists its files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MovedPackages {
    #[serde(serialize_with = "lossy")]
    pub from: PathBuf,
    #[serde(serialize_with = "lossy")]
    pub to: PathBuf,
    pub directory: Identity,
}

impl MovedPackages {
    pub fn is_at(&self, path: &Path) -> bool {
        disk::stat(path).is_some_and(|it| it.is_dir() && it.identity() == self.directory)
    }
}

/// A change that was not let through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Withheld {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// It may quote names that the command chose.
    pub what: String,
    /// Only in records from before the write gate: where the version that the command wanted is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_at: Option<PathBuf>,
    /// The broker refused it, and knows more of why.
    #[serde(skip)]
    pub was_decided: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("more than {limit} {what} are within reach; remove some, or use a smaller directory")]
    TooMany { what: &'static str, limit: usize },
    #[error("the links at and around {} lead through too many paths to follow; remove them", .0.display())]
    Tangled(PathBuf),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

impl WorkspaceError {
    pub(super) fn on(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

pub(super) fn lossy<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&path.to_string_lossy())
}

fn lossy_list<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
