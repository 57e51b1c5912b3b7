//! Credentials from the person's stashes that git has packed together with the history.
//!
//! A part of a pack cannot be masked, and git does not work without that pack. So all of such a
//! repository's objects are withheld, as for a denied path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::{loose_file, refs};

use super::committed::{self, is_persons};
use super::stashes::{file_for, is_of_a_stash};

/// A blob that holds a credential.
pub struct Leftover {
    pub id: String,
    /// From the top of the checkout.
    pub path: PathBuf,
    /// Otherwise it is known only as the content of a secret file.
    pub is_of_a_stash: bool,
}

/// One that was never committed, and that git has packed with the history.
pub struct PackedCredential {
    /// The repository's directory of objects, and the packs in it that have this one.
    pub objects: PathBuf,
    pub packs: Vec<PathBuf>,
    pub id: String,
    /// That of its file, from the top of the checkout.
    pub path: String,
}

/// The leftovers of one repository, by their ids.
type Files = BTreeMap<String, Remembered>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Remembered {
    path: String,
    is_committed: bool,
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

    /// Each leftover that is in such a pack, of these and of those from before.
    pub fn find(&mut self, common: &Path, leftovers: &[&Leftover]) -> Vec<PackedCredential> {
        let store = file_for(&self.store, common).with_extension("credentials");
        let load = || serde_json::from_slice(&fs::read(&store).ok()?).ok();
        let files =
            self.known.entry(common.to_owned()).or_insert_with(|| load().unwrap_or_default());
        if files.is_empty() && leftovers.is_empty() {
            return Vec::new();
        }
        let before = files.clone();
        for leftover in leftovers {
            files.entry(leftover.id.clone()).or_insert_with(|| Remembered::new(leftover, common));
        }
        let [packs, cruft] = [Pack::ordinary(common), Pack::of_cruft(common)];
        let is_in = |packs: &[Pack], id: &str| packs.iter().any(|pack| pack.has(id));
        files.retain(|id, _| {
            is_in(&packs, id) || is_in(&cruft, id) || disk::exists(&loose_file(common, id))
        });

        let mut packed: Vec<_> =
            files.iter_mut().filter(|(id, it)| !it.is_committed && is_in(&packs, id)).collect();
        if !packed.is_empty() {
            let blobs = packed.iter().map(|(id, _)| (*id).clone()).collect();
            let memory = store.with_extension("packed");
            let committed = committed::by_the_person(common, blobs, &self.repositories, &memory);
            for (id, file) in &mut packed {
                file.is_committed = committed.contains(*id)
                    || is_on_a_branch(common, id, file.path.as_ref(), &self.repositories);
            }
        }
        packed.retain(|(_, it)| !it.is_committed);
        let found = packed.into_iter().map(|(id, file)| PackedCredential {
            objects: common.join("objects"),
            packs: packs.iter().filter(|it| it.has(id)).map(|it| it.file.clone()).collect(),
            id: id.clone(),
            path: file.path.clone(),
        });
        let found = found.collect();
        if *files != before {
            // If this fails, the next launch still finds those that are listed.
            let _ = disk::make_private(&self.store)
                .and_then(|()| fs::write(&store, serde_json::to_vec(files)?));
        }
        found
    }
}

impl Remembered {
    fn new(Leftover { id, path, is_of_a_stash }: &Leftover, common: &Path) -> Self {
        // A secret file is often a copy of a committed example, perhaps of a very old one.
        let may_be_a_copy = || {
            let found = committed::at_any_time(common, &BTreeSet::from([id.clone()]));
            !found.blobs.is_empty() || !found.is_complete
        };
        Self {
            path: path.to_string_lossy().into_owned(),
            is_committed: !is_of_a_stash && may_be_a_copy(),
        }
    }
}

/// Whether the person's latest commit on a branch has it. They may have had the agent bring it in.
fn is_on_a_branch(common: &Path, id: &str, path: &Path, repositories: &Path) -> bool {
    let mut branches = refs::all(common).unwrap_or_default();
    branches.retain(|name, _| name.starts_with(b"refs/heads/"));
    let is_persons = is_persons(repositories, common);
    let search = |objects: &Objects| {
        let mut tips =
            branches.values().filter(|it| objects.id_at(it, path).as_deref() == Some(id));
        tips.any(|tip| is_persons(tip) == Some(true) && !is_of_a_stash(objects, tip))
    };
    Objects::read_with(common, search).unwrap_or(false)
}
