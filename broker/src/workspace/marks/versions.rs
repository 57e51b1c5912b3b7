//! Reads the versions of files that a [list](super::list) names, which may be in no working tree.

use std::collections::HashSet;
use std::path::{Component, Path};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::text::unified_diff;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::{NewVersion, Objects};

use super::list::{List, is_named_like_one};
use super::{Marked, Marks};
use crate::workspace::MAX_KEPT;

/// How many bytes of versions are read at one time.
pub(super) const MAX_READ: usize = 128 << 20;

/// A listed version, with its text.
pub(super) struct Edit<'a> {
    pub version: &'a NewVersion,
    old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Edit<'_> {
    /// The lines that it adds, and that `trusted` lacks too.
    pub fn added(&self, trusted: &[u8]) -> Vec<&[u8]> {
        let known: HashSet<_> =
            self.old.lines().chain(trusted.lines()).map(<[u8]>::trim_ascii).collect();
        let lines = self.new.lines().map(<[u8]>::trim_ascii);
        lines.filter(|it| !it.is_empty() && !known.contains(it)).collect()
    }
}

/// Gives `look` each of these that the repository still has, and says whether that was possible.
#[must_use]
pub(super) fn read_edits<'a>(
    repository: &Path,
    versions: impl IntoIterator<Item = &'a NewVersion>,
    mut look: impl FnMut(Edit<'a>),
) -> bool {
    let mut versions = versions.into_iter().peekable();
    if versions.peek().is_none() || !disk::exists(repository) {
        return true;
    }
    let mut size = 0;
    let read_all = |objects: &Objects| {
        for version in versions.filter(|it| objects.has(&it.id)) {
            let new = objects.blob(&version.id).filter(|_| size <= MAX_READ)?;
            let old = version.base.as_ref().and_then(|it| objects.blob(it)).unwrap_or_default();
            size += old.len() + new.len();
            look(Edit { version, old, new });
        }
        Some(())
    };
    Objects::read_with(repository, read_all).is_ok_and(|it| it.is_some())
}

/// A blob that is no file's, in the form that [`read_edits`] takes.
pub(super) fn nameless(id: &str) -> NewVersion {
    NewVersion { path: id.into(), id: id.to_owned(), base: None }
}

/// A checkout's file at a path that a commit gives.
pub(super) fn file_at(top: Option<&Path>, path: &Path) -> Option<AbsPath> {
    let is_within = path.components().all(|it| matches!(it, Component::Normal(_)));
    AbsPath::new(top.filter(|_| is_within)?.join(path)).ok()
}

impl Marked {
    /// What a person is asked to trust: its content, and all the changes that a list stands for.
    pub fn content_to_review(&self) -> Option<Vec<u8>> {
        let mut whole = self.content()?;
        if !is_named_like_one(&self.path) {
            return Some(whole);
        }
        let list = List::parse(&whole);
        let strays: Vec<_> = list.strays.iter().map(|(id, _)| nameless(id)).collect();
        let mut unshown = list.versions.len() + strays.len();
        let add_diff = |Edit { version, old, new }| {
            unshown -= 1;
            match new.contains(&0) {
                // This has all of the list refused as binary.
                true => whole.push(0),
                false if whole.len() > MAX_KEPT as usize => {}
                false => {
                    let hunks = unified_diff(&old.to_str_lossy(), &new.to_str_lossy());
                    whole.extend(format!("\n\n{}\n{hunks}", version.path.display()).as_bytes());
                }
            }
        };
        let is_read = read_edits(&list.repository, list.versions.iter().chain(&strays), add_diff);
        if unshown > 0 {
            whole.extend(
                format!("\n\nThat repository no longer has {unshown} of these.").as_bytes(),
            );
        }
        (is_read && !list.is_partial && whole.len() <= MAX_KEPT as usize).then_some(whole)
    }
}

impl Marks {
    /// What a file holds, unless it is marked.
    pub(super) fn trusted_text(&self, file: Option<&AbsPath>) -> Vec<u8> {
        let is_unmarked =
            |file: &&AbsPath| self.known().is_ok_and(|it| !it.table.files.contains_key(*file));
        file.filter(is_unmarked).and_then(|it| disk::read(it, MAX_KEPT).ok()).unwrap_or_default()
    }
}
