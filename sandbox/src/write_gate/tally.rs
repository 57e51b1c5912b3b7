//! The changes among installed packages and in caches. Undo keeps nothing of those, so they need no
//! line each in the ledger. Their names are kept all the same, for whoever checks a rule later.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Enough for a test run or an ordinary build, in a few hundred kilobytes.
const MAX_NAMES: usize = 20_000;

/// Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    /// By directory.
    names: BTreeMap<String, BTreeSet<String>>,
    /// How many that has.
    total: usize,
    /// The packages and caches in which more changed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub more_in: BTreeSet<String>,
}

impl Tally {
    /// `path` lies among the packages, or in the cache, at `top`.
    pub fn add(&mut self, top: &Path, path: &Path) {
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { return };
        let dir = dir.to_string_lossy();
        let name = name.to_string_lossy();
        if self.names.get(&*dir).is_some_and(|it| it.contains(&*name)) {
            return;
        }
        if self.total == MAX_NAMES {
            self.more_in.insert(top.to_string_lossy().into_owned());
        } else {
            self.names.entry(dir.into_owned()).or_default().insert(name.into_owned());
            self.total += 1;
        }
    }

    /// Takes in one that was made for `top` alone.
    pub fn merge(&mut self, top: &Path, other: &Self) {
        other.paths().for_each(|path| self.add(top, &path));
        self.more_in.extend(other.more_in.iter().cloned());
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.names
            .iter()
            .flat_map(|(dir, names)| names.iter().map(move |it| Path::new(dir).join(it)))
    }
}
