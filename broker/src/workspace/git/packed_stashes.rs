//! Credentials in the person's stashes that `git gc` has packed together with the history.
//!
//! A part of a pack cannot be masked, and git does not work without that pack. So all of such a
//! repository's objects are withheld, as for a denied path.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::{loose_file, refs};

use super::committed;
use super::secret_objects::is_persons;
use super::stashes::{file_for, is_of_a_stash};

/// The stashed files of one repository, by their blobs' ids.
type Files = BTreeMap<String, Stashed>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stashed {
    /// From the top of the checkout.
    path: String,
    is_committed: bool,
    /// The digest of the refs for which it was found to be in none of the person's commits.
    searched: Option<Hash>,
}

/// These are remembered across launches, since a pack keeps the content of a stash that is dropped.
pub struct PackedStashes {
    store: PathBuf,
    /// Where the gates keep what is known of each repository.
    repositories: PathBuf,
    known: HashMap<PathBuf, Files>,
}

impl PackedStashes {
    pub fn new(store: PathBuf, repositories: PathBuf) -> Self {
        Self { store, repositories, known: HashMap::new() }
    }

    /// The path and id of each such file in a repository. `listed` has those that its stashes hold.
    pub fn find(&mut self, common: &Path, listed: &[(String, PathBuf)]) -> Vec<(String, String)> {
        let store = file_for(&self.store, common).with_extension("json");
        let load = || serde_json::from_slice(&fs::read(&store).ok()?).ok();
        let files =
            self.known.entry(common.to_owned()).or_insert_with(|| load().unwrap_or_default());
        if files.is_empty() && listed.is_empty() {
            return Vec::new();
        }
        let before = files.clone();
        for (id, path) in listed {
            let path = path.to_string_lossy().into_owned();
            files.entry(id.clone()).or_insert(Stashed {
                path,
                is_committed: false,
                searched: None,
            });
        }
        let packs = Pack::ordinary(common);
        let is_packed = |id: &str| packs.iter().any(|pack| pack.has(id));
        files.retain(|id, _| is_packed(id) || disk::exists(&loose_file(common, id)));

        let mut found = Vec::new();
        for (id, file) in files.iter_mut().filter(|(id, it)| !it.is_committed && is_packed(id)) {
            file.search(id, common, &self.repositories);
            found.extend((!file.is_committed).then(|| (file.path.clone(), id.clone())));
        }
        if *files != before {
            // If this fails, the next launch still finds those that are listed.
            let _ = disk::make_private(&self.store)
                .and_then(|()| fs::write(&store, serde_json::to_vec(files)?));
        }
        found
    }
}

impl Stashed {
    /// Finds out whether the person has committed this content, here or as another file.
    fn search(&mut self, id: &str, common: &Path, repositories: &Path) {
        let mut refs = refs::all(common).unwrap_or_default();
        refs.retain(|name, _| !name.starts_with(refs::STASHED.as_bytes()));
        let digest = Hash::of(format!("{refs:?}").as_bytes());
        if self.searched == Some(digest) {
            return;
        }
        let is_persons = is_persons(repositories, common);
        let counts = |commit: &str| is_persons(commit) == Some(true);
        // They may have built on a commit that they had the agent make.
        let is_at_a_tip = |objects: &Objects| {
            let has_it =
                |tip: &&String| objects.id_at(tip, self.path.as_ref()).as_deref() == Some(id);
            refs.values().filter(has_it).any(|tip| counts(tip) && !is_of_a_stash(objects, tip))
        };
        self.is_committed = Objects::read_with(common, is_at_a_tip).unwrap_or(false)
            || !committed::among(common, &[id.to_owned()], &refs, &counts).is_empty();
        self.searched = refs.values().all(|it| is_persons(it).is_some()).then_some(digest);
    }
}
