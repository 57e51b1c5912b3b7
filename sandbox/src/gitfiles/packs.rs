//! Tells which objects are new among the files that a command has added to git's store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_index::hash::{Kind, ObjectId};
use vouchsafe_common::disk;

use super::pack_index::Pack;

const DIRECTORY: &str = "pack/";

/// One command's additions to a repository.
pub struct Additions<'a> {
    pub common: &'a Path,
    /// As [`super::roles::GitPath::stored_name`] gives them.
    pub files: &'a [String],
    /// When the command began, in nanoseconds since the Unix epoch.
    pub since: i64,
}

/// The objects that some stores had at some time.
struct Earlier {
    stores: Vec<PathBuf>,
    packs: Vec<Pack>,
    since: i64,
    /// A pack has been added since, and not by the command.
    was_repacked: bool,
}

impl Earlier {
    fn of(stores: Vec<PathBuf>, own: &[PathBuf], since: i64, hash: Kind) -> Self {
        let mut packs = Vec::new();
        let mut was_repacked = false;
        for dir in stores.iter().map(|it| it.join(DIRECTORY)) {
            for (name, stat) in disk::list(&dir).unwrap_or_default() {
                let path = dir.join(name);
                if path.extension().is_some_and(|it| it == "idx") && !own.contains(&path) {
                    was_repacked |= stat.modified > since;
                    packs.extend(
                        (stat.modified <= since).then(|| Pack::open(&path, hash)).flatten(),
                    );
                }
            }
        }
        Self { stores, packs, since, was_repacked }
    }

    /// With `is_own_file`, the command has written it loose to the first of the stores.
    fn has(&self, id: &ObjectId, is_own_file: bool) -> bool {
        let is_loose = |(number, store): (usize, &PathBuf)| {
            let id = id.to_string();
            let file = disk::stat(&store.join(&id[..2]).join(&id[2..]));
            file.is_some_and(
                |it| if number == 0 { !is_own_file } else { it.modified <= self.since },
            )
        };
        self.packs.iter().any(|it| it.has_object(id))
            || self.stores.iter().enumerate().any(is_loose)
    }
}

impl Additions<'_> {
    /// Their ids. `git gc` writes every object again, and a clone those of its `source`, so what
    /// was there before is left out. `None` if there are more than `most`, or they cannot be told.
    pub fn new_objects(&self, source: Option<&Path>, most: usize) -> Option<Vec<String>> {
        let store = self.common.join("objects");
        let hash = super::hash_of(self.common);
        let (packs, loose): (BTreeSet<_>, BTreeSet<_>) =
            self.files.iter().map(String::as_str).partition(|it| it.starts_with(DIRECTORY));
        let own: Vec<_> = packs.iter().map(|it| store.join(it)).collect();
        let mut stores = vec![store.clone()];
        stores.extend(gix_odb::alternate::resolve(store, self.common).unwrap_or_default());
        stores.extend(source.filter(|it| *it != self.common).map(|it| it.join("objects")));
        let earlier = Earlier::of(stores, &own, self.since, hash);
        let ids = loose.iter().filter_map(|it| ObjectId::from_hex(it.as_bytes()).ok());
        let mut new: BTreeSet<_> = ids.filter(|it| !earlier.has(it, true)).collect();
        // The person's `git gc` may have taken the objects of one that is gone into its own pack.
        for path in own.iter().filter(|it| disk::exists(it) || earlier.was_repacked) {
            new.extend(Pack::open(path, hash)?.objects(most + 1, |it| !earlier.has(it, false))?);
        }
        (new.len() <= most).then(|| new.iter().map(ToString::to_string).collect())
    }
}
