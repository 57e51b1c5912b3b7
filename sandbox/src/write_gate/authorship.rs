//! Tells the person's commits from those that a command made, by a [repository's log](super::repository).

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::content::MAX_JUDGED;
use crate::gitfiles::Checkout;
use crate::gitfiles::history::{Blob, Objects};

const MAX_TIPS: usize = 50;

pub struct Authorship {
    /// What the refs held while no command was changing them, the earliest first.
    pub(super) persons: Vec<String>,
    /// Each with how many of `persons` were known by then. Those cannot lead to what it made.
    pub(super) commands: HashMap<String, usize>,
    /// No command may be changing the refs.
    pub(super) is_settled: bool,
}

impl Authorship {
    /// For an object that a ref held before the log was read. `None` until that can be told.
    pub fn is_persons(&self, id: &str) -> Option<bool> {
        match self.commands.contains_key(id) {
            true => Some(false),
            false => (self.is_settled || self.persons.iter().any(|it| it == id)).then_some(true),
        }
    }

    /// The versions of a plain file at the latest of the person's tips, unless a command brought one in.
    pub(super) fn latest_versions(&self, checkout: &Checkout, path: &Path) -> Vec<Vec<u8>> {
        let Ok(relative) = path.strip_prefix(&checkout.top) else { return Vec::new() };
        let read = |objects: &Objects| {
            let tips = self.persons.iter().rev().take(MAX_TIPS);
            let ids: BTreeSet<_> = tips.filter_map(|it| objects.id_at(it, relative)).collect();
            let is_small = |id: &&String| objects.header(id).is_some_and(|it| it.1 <= MAX_JUDGED);
            Vec::from_iter(ids.iter().filter(is_small).filter_map(|id| objects.blob(id)))
        };
        let mut versions = Objects::read_with(&checkout.common, read).unwrap_or_default();
        versions.retain(|bytes| {
            self.has_version(checkout, path, Some(Blob::File { bytes, executable: false }))
        });
        versions
    }

    /// Whether a commit that the person's refs held, and that no command made, has this at `path`.
    pub(super) fn has_version(
        &self,
        checkout: &Checkout,
        path: &Path,
        wanted: Option<Blob>,
    ) -> bool {
        let Self { persons, commands, .. } = self;
        let Ok(relative) = path.strip_prefix(&checkout.top) else { return false };
        let search = |objects: &Objects| {
            // A person who commits on top of a command's commit has not vouched for all in it.
            let introducers = commands.iter().filter(|(id, _)| {
                wanted.is_some_and(|blob| objects.introduces(id, relative, blob))
            });
            let unaffected = introducers.map(|(_, known)| *known).min().unwrap_or(persons.len());
            let tips: Vec<_> = persons.iter().take(unaffected).map(String::as_str).collect();
            let is_barred = |id: &str, tip| commands.get(id).is_some_and(|known| *known <= tip);
            objects.has_version(&tips, is_barred, relative, wanted)
        };
        Objects::read_with(&checkout.common, search).unwrap_or(false)
    }
}
