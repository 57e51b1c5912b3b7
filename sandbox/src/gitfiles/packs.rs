//! Tells which objects are new among the files that a command has added to git's store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_index::hash::ObjectId;
use gix_odb::pack::index::File as Pack;
use vouchsafe_common::disk;

const DIRECTORY: &str = "pack/";

/// Their ids. `git gc` writes every object again, so those that were there before are left out.
///
/// `files` are as [`super::roles::GitPath::stored_name`] gives them, and `since` is when the command
/// began, in nanoseconds. `None` if there are more than `most`, or they cannot be told.
pub fn new_objects(
    common: &Path,
    files: &[String],
    since: i64,
    most: usize,
) -> Option<Vec<String>> {
    let store = common.join("objects");
    let hash = super::hash_of(common);
    let (packs, loose): (BTreeSet<_>, BTreeSet<_>) =
        files.iter().map(String::as_str).partition(|it| it.starts_with(DIRECTORY));
    let own: Vec<_> = packs.iter().map(|it| store.join(it)).collect();
    let mut earlier = Vec::new();
    let mut was_repacked = false;
    for (name, stat) in disk::list(&store.join(DIRECTORY)).unwrap_or_default() {
        let path = store.join(DIRECTORY).join(name);
        if path.extension().is_some_and(|it| it == "idx") && !own.contains(&path) {
            was_repacked |= stat.modified > since;
            earlier.extend((stat.modified <= since).then(|| Pack::at(&path, hash).ok()).flatten());
        }
    }
    let is_packed = |id: &ObjectId| earlier.iter().any(|it| it.lookup(id).is_some());
    let ids = loose.iter().filter_map(|it| ObjectId::from_hex(it.as_bytes()).ok());
    let mut new: BTreeSet<_> = ids.filter(|it| !is_packed(it)).collect();
    for path in own {
        // The person's `git gc` may have taken its objects into a pack with all the others.
        if !disk::exists(&path) && !was_repacked {
            continue;
        }
        let pack = Pack::at(&path, hash).ok()?;
        for id in pack.iter().map(|it| it.oid) {
            if !is_packed(&id) && !disk::exists(&loose_file(&store, &id)) {
                new.insert(id);
            }
            if new.len() > most {
                return None;
            }
        }
    }
    (new.len() <= most).then(|| new.iter().map(ToString::to_string).collect())
}

fn loose_file(store: &Path, id: &ObjectId) -> PathBuf {
    let id = id.to_string();
    store.join(&id[..2]).join(&id[2..])
}
