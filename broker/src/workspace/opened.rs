//! The files that a command may have read.
//!
//! A watch says that a file was opened, and not by whom or what for. So this holds all that the
//! command read, and whatever the person and other commands opened meanwhile.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;

/// Past this many files, only their directories are listed, and past as many of those, nothing.
pub(super) const MAX_LISTED: usize = 5_000;

/// Paths are absolute. Installed packages and git's objects, refs and logs are not watched, so any
/// file there may have been read too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Opened {
    pub files: BTreeSet<String>,
    /// Any file at or beneath these may have been read.
    pub directories: BTreeSet<String>,
    /// Opens were missed, so any file within reach may have been read.
    pub any: bool,
    /// What was in sight and not watched: installed packages, toolchains, the settings of which
    /// commands get copies, and any file that was granted by itself.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unwatched: BTreeSet<String>,
    /// Each of `files` by its [id](super::file_id), which it keeps when it is renamed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ids: BTreeSet<String>,
    /// Their hard links.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub other_names: BTreeSet<String>,
    /// If one has a name that was not found, the directories that were searched for that.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub linked_beyond: BTreeSet<String>,
}

impl Opened {
    pub(crate) fn of(files: &[impl AsRef<Path>]) -> Self {
        let mut opened = Self::default();
        opened.add_all(files);
        opened
    }

    pub(crate) fn add_all(&mut self, files: &[impl AsRef<Path>]) {
        for file in files.iter().map(AsRef::as_ref) {
            self.add_file(file.parent().unwrap_or(file), file);
        }
    }

    pub fn includes(&self, file: &Path) -> bool {
        let is_listed =
            |list: &BTreeSet<String>, path: &Path| list.contains(&*path.to_string_lossy());
        self.any
            || is_listed(&self.files, file)
            || file.ancestors().any(|dir| is_listed(&self.directories, dir))
    }

    /// The git directories that git may have been run in. It always opens these two files, of which
    /// a worktree has only the first for itself.
    pub(crate) fn git_directories(&self) -> impl Iterator<Item = &Path> {
        let files = self.files.iter().map(Path::new);
        let is_gits = |file: &&Path| {
            file.ends_with("HEAD")
                || file.ends_with("config") && disk::exists(&file.with_file_name("HEAD"))
        };
        files.filter(is_gits).filter_map(Path::parent)
    }

    /// A script can run git too.
    pub(crate) fn may_include_gits(&self) -> bool {
        let is_a_pointer = |file: &String| file.ends_with("/.git");
        self.any
            || !self.directories.is_empty()
            || self.git_directories().next().is_some()
            || self.files.iter().any(is_a_pointer)
    }

    pub(super) fn add_file(&mut self, dir: &Path, path: &Path) {
        let path = path.to_string_lossy();
        if self.files.len() < MAX_LISTED {
            self.files.insert(path.into_owned());
        } else if !self.files.contains(&*path) {
            self.add_directory(dir);
        }
    }

    pub(super) fn add_directory(&mut self, dir: &Path) {
        let dir = dir.to_string_lossy();
        if !self.directories.contains(&*dir) {
            self.any |= self.directories.len() == MAX_LISTED;
            self.directories.extend((!self.any).then(|| dir.into_owned()));
        }
    }
}
