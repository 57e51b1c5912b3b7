//! The values in the secret files that the person has stashed. No file holds them any more, and
//! `git stash show -p` prints them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_policy::{Likeness, is_secret};
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::refs;
use vouchsafe_sandbox::write_gate::authorship_in;

use crate::workspace::secret_values::{MAX_READ, secret_values};
use crate::workspace::suspects::likeness;

/// One of these changes with the list of stashes.
const LISTS: [&str; 2] = ["logs/refs/stash", "reftable/tables.list"];
/// How much of one stash's trees is read.
const MAX_TREES: usize = 16 << 20;

#[derive(Default)]
pub struct Stashes {
    /// Each repository's list, as it was when all of it had been looked at.
    lists: HashMap<PathBuf, Stat>,
    seen: HashSet<String>,
}

impl Stashes {
    /// Those that are new since the last call. What a command stashed is left out, since it could
    /// otherwise have any text masked in the journal.
    pub fn new_values(&mut self, common: &Path, repositories: &Path) -> Vec<String> {
        let list = LISTS.iter().find_map(|it| disk::stat(&common.join(it)));
        let Some(list) = list.filter(|it| self.lists.get(common) != Some(it)) else {
            return Vec::new();
        };
        let mut stashes = refs::stashes(common);
        stashes.retain(|it| !self.seen.contains(it));
        let authorship = authorship_in(repositories, common);
        let is_persons = |id: &str| match &authorship {
            Ok(known) => known.is_persons(id),
            // No command has run yet.
            Err(error) => disk::is_gone(error).then_some(true),
        };
        let mut values = Vec::new();
        self.lists.insert(common.to_owned(), list);
        for stash in stashes {
            match is_persons(&stash) {
                Some(true) => values.extend(
                    Objects::read_with(common, |it| values_in(it, &stash)).unwrap_or_default(),
                ),
                Some(false) => {}
                None => {
                    self.lists.remove(common);
                    continue;
                }
            }
            self.seen.insert(stash);
        }
        values
    }
}

/// A stash has the working tree. Its parents after the first have the index and the untracked files.
fn values_in(objects: &Objects, stash: &str) -> Vec<String> {
    let parents = objects.parents(stash);
    let mut budget = MAX_TREES;
    let mut values = Vec::new();
    for commit in parents.iter().skip(1).map(String::as_str).chain([stash]) {
        let is_untracked = parents.get(2).is_some_and(|it| it == commit);
        for version in objects.new_versions(commit, &mut budget) {
            let path = Path::new("/").join(&version.path);
            let is_private =
                is_secret(&path) || is_untracked && likeness(&path) == Some(Likeness::Credentials);
            let is_small = || objects.header(&version.id).is_some_and(|(_, size)| size <= MAX_READ);
            let bytes = (is_private && is_small()).then(|| objects.blob(&version.id)).flatten();
            values.extend(secret_values(&bytes.unwrap_or_default(), || !is_untracked));
        }
    }
    values
}
