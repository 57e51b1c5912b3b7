//! Which of git's objects a command cannot read because their files are masked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::history::is_loose;
use super::loose_id;
use super::pack_index::{Pack, repository_of};

#[derive(Default)]
pub struct MaskedObjects {
    loose: HashSet<String>,
    packs: Vec<Pack>,
}

/// Whether it is a loose object or a pack.
pub fn holds_objects(path: &Path) -> bool {
    loose_id(path).is_some() || repository_of(path).is_some()
}

impl MaskedObjects {
    /// Any path that holds no objects is passed over.
    pub fn among<'a>(masked: impl Iterator<Item = &'a PathBuf> + Clone) -> Self {
        Self {
            loose: masked.clone().filter_map(|it| loose_id(it)).collect(),
            packs: masked.filter_map(|it| Pack::at(it)).collect(),
        }
    }

    pub fn contains(&self, id: &str) -> bool {
        // Git writes an object of a cruft pack again when it has a use for it.
        let is_only_in = |pack: &Pack| {
            pack.has(id) && !repository_of(&pack.file).is_some_and(|it| is_loose(it, id))
        };
        self.loose.contains(id) || self.packs.iter().any(is_only_in)
    }
}
