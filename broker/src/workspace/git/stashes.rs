//! The secret files that the person has stashed. No file holds them any more, and
//! `git stash show -p` would print them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_policy::{Likeness, is_secret};
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::{Checkout, refs};

use crate::workspace::secret_values::{MAX_READ, adds_a_secret, secret_values};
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
    /// The ids of the secret files' blobs, each after its repository.
    pub blobs: Vec<(PathBuf, String)>,
    /// Those in them that the masker has yet to be given.
    pub values: Vec<String>,
}

impl Stashes {
    /// Takes in those that are new. What a command stashed is left out, since it could otherwise have
    /// any text masked in the journal.
    pub fn catch_up(&mut self, common: &Path, repositories: &Path) {
        let list = LISTS.iter().find_map(|it| disk::stat(&common.join(it)));
        let Some(list) = list.filter(|it| self.lists.get(common) != Some(it)) else { return };
        let mut stashes = refs::stashes(common);
        stashes.retain(|it| !self.seen.contains(it));
        let is_persons = super::secret_objects::is_persons(repositories, common);
        self.lists.insert(common.to_owned(), list);
        for stash in stashes {
            match is_persons(&stash) {
                // One that cannot be read holds nothing for a command either.
                Some(true) => {
                    drop(Objects::read_with(common, |it| self.take_in(it, common, &stash)))
                }
                Some(false) => {}
                None => {
                    self.lists.remove(common);
                    continue;
                }
            }
            self.seen.insert(stash);
        }
    }

    /// No ref leads to one, so nothing says that a command did not choose its values.
    pub fn take_in_autostash(&mut self, Checkout { git_dir, common, .. }: &Checkout) {
        if let Some(stash) = refs::autostash(git_dir, common).filter(|it| !self.seen.contains(it)) {
            let given = self.values.len();
            let _ = Objects::read_with(common, |it| self.take_in(it, common, &stash));
            self.values.truncate(given);
            self.seen.insert(stash);
        }
    }

    /// A stash has the working tree. Its parents after the first have the index and the untracked files.
    fn take_in(&mut self, objects: &Objects, common: &Path, stash: &str) {
        let parents = objects.parents(stash);
        let mut budget = MAX_TREES;
        let read = |id: &str| {
            let is_small = objects.header(id).is_some_and(|(_, size)| size <= MAX_READ);
            is_small.then(|| objects.blob(id)).flatten().unwrap_or_default()
        };
        for commit in parents.iter().skip(1).map(String::as_str).chain([stash]) {
            let is_untracked = parents.get(2).is_some_and(|it| it == commit);
            for version in objects.new_versions(commit, &mut budget) {
                let path = Path::new("/").join(&version.path);
                if is_secret(&path)
                    || is_untracked && likeness(&path) == Some(Likeness::Credentials)
                {
                    let bytes = read(&version.id);
                    self.values.extend(secret_values(&bytes, || !is_untracked));
                    if adds_a_secret(&bytes, &version.base.as_deref().map(read).unwrap_or_default())
                    {
                        self.blobs.push((common.to_owned(), version.id));
                    }
                }
            }
        }
    }
}
