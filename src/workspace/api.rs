//! What the broker tells the workspace, and what it hears back.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use vouchsafe_policy::Protected;

use super::changes::{Changed, Images};
use crate::sandbox::Access;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sensitivity {
    pub secret: bool,
    pub protected: Option<Protected>,
}

/// What one command will see of the user's files.
#[derive(Clone)]
pub struct Exposure {
    pub roots: Vec<Root>,
    /// Secret files that a grant names.
    pub unmasked: Vec<PathBuf>,
    /// Lifts the masks on secret files, but not those on sockets, on FIFOs or from `rules`.
    pub unmask_all: bool,
    pub rules: Arc<ExtraRules>,
}

/// A file or directory: absolute, with no symbolic link in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub path: PathBuf,
    pub access: Access,
}

/// Paths that policy singles out. Both tests are given absolute paths.
pub struct ExtraRules {
    pub hide: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    pub freeze: Box<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Default for ExtraRules {
    fn default() -> Self {
        Self { hide: Box::new(|_| false), freeze: Box::new(|_| false) }
    }
}

/// The roots of one command. Where they nest, the innermost decides.
#[derive(Clone)]
pub(super) struct Reach(pub Vec<Root>);

impl Reach {
    pub fn root_of(&self, path: &Path) -> Option<&Root> {
        let around = self.0.iter().filter(|root| path.starts_with(&root.path));
        around.max_by_key(|root| root.path.as_os_str().len())
    }

    /// Whether a mount at `above` still covers `path`, with no other root in between.
    pub fn same_root(&self, above: &Path, path: &Path) -> bool {
        self.root_of(above) == self.root_of(path)
    }

    pub fn sees(&self, path: &Path) -> bool {
        self.root_of(path).is_some()
    }

    pub fn writes_anything(&self) -> bool {
        self.0.iter().any(|root| root.access == Access::ReadWrite)
    }

    pub fn writes(&self, path: &Path) -> bool {
        self.root_of(path).is_some_and(|root| root.access == Access::ReadWrite)
    }
}

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Patrol {
    Continue,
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
    /// The files and directories that changed outside git's own, up to a limit.
    pub changed: Vec<Changed>,
    /// How many files changed, not counting the ignored.
    pub changed_total: usize,
    /// How many ignored files changed, by directory.
    pub ignored: BTreeMap<String, usize>,
    #[serde(skip)]
    pub images: Images,
    /// The files that were written to, and are as they were.
    #[serde(skip)]
    pub touched: Vec<PathBuf>,
    /// A job ran meanwhile, or this is one, so who made the changes is not known.
    pub unattributed: bool,
    /// This is a job's account: all that changed while it ran, the person's own work included.
    pub background: bool,
    pub problems: Vec<String>,
}

impl Aftermath {
    /// How many changed files are left out of `changed`.
    pub fn unlisted(&self) -> usize {
        let listed = self.changed.iter().filter(|it| it.kind().is_some());
        self.changed_total.saturating_sub(listed.count())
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
    /// The version that the command wanted.
    #[serde(serialize_with = "lossy_option")]
    pub kept_at: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("another command of this session is still running; wait for it or stop it")]
    Busy,
    #[error("a background job keeps changing protected paths; stop it")]
    Contested,
    #[error("more than {limit} {what} are within reach; remove some, or use a smaller directory")]
    TooMany { what: &'static str, limit: usize },
    #[error("the links at and around {} lead through too many paths to follow; remove them", .0.display())]
    Tangled(PathBuf),
    #[error("cannot {action} {}: {source}; repair or remove it and try again", path.display())]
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

fn lossy_option<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(to)
}

fn lossy_list<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
