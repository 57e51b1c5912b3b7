//! The secret files that the person has stashed. No file holds them any more, and
//! `git stash show -p` would print them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_policy::is_secret;
use vouchsafe_sandbox::gitfiles::history::{NewVersion, Objects};
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::{loose_id, refs};

use super::committed::is_persons;
use super::packed_stashes::Leftover;
use crate::workspace::secret_values::{Addition, MAX_READ, secret_values};
use crate::workspace::suspects::{
    adds_a_credential, is_named_for_credentials, is_suspect, likeness, lives_up_to_its_name,
};

/// One of these changes with the list of stashes.
const LISTS: [&str; 2] = ["logs/refs/stash", "reftable/tables.list"];
/// How the messages of a stash's commits begin.
const OF_A_STASH: [&str; 4] = ["WIP on ", "On ", "index on ", "untracked files on "];
/// How much of one stash's trees is read.
const MAX_TREES: usize = 16 << 20;

/// Says whether git would ignore a file, by its repository and its path from the top of a checkout.
pub type IsIgnored<'a> = &'a dyn Fn(&Path, &Path) -> bool;

#[derive(Default)]
pub struct Stashes {
    /// Each repository's list, as it was when all of it had been looked at.
    lists: HashMap<PathBuf, Stat>,
    seen: HashSet<String>,
    /// The ids of the secret files' blobs, each after its repository.
    pub blobs: Vec<(PathBuf, String)>,
    /// By repository, those of them that surely hold a credential.
    pub credentials: HashMap<PathBuf, Vec<Leftover>>,
    /// Those in them that the masker has yet to be given.
    pub values: Vec<String>,
}

impl Stashes {
    /// Takes in those that are new. What a command stashed is left out, since it could otherwise have
    /// any text masked in the journal.
    pub fn catch_up(&mut self, common: &Path, repositories: &Path, is_ignored: IsIgnored) {
        let list = LISTS.iter().find_map(|it| disk::stat(&common.join(it)));
        let Some(list) = list.filter(|it| self.lists.get(common) != Some(it)) else { return };
        let mut stashes = refs::stashes(common);
        stashes.retain(|it| !self.seen.contains(it));
        let is_persons = is_persons(repositories, common);
        self.lists.insert(common.to_owned(), list);
        for stash in stashes {
            match is_persons(&stash) {
                // One that cannot be read holds nothing for a command either.
                Some(true) => {
                    _ = Objects::read_with(common, |it| {
                        self.take_in(it, common, &stash, is_ignored)
                    });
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

    /// Takes in those that no list has: autostashes, and those that were popped or dropped. The
    /// directory `searches` remembers how far that has got.
    pub fn take_in_unlisted(
        &mut self,
        common: &Path,
        searches: &Path,
        repositories: &Path,
        is_ignored: IsIgnored,
    ) {
        let searched = &file_for(searches, common);
        let now = disk::file_clock();
        let since = fs::read_to_string(searched).ok().and_then(|it| it.parse().ok()).unwrap_or(0);
        let mut ids = loose_since(common, since);
        let is_new = |pack: &&Pack| disk::stat(&pack.file).is_some_and(|it| it.changed >= since);
        ids.extend(Pack::of_cruft(common).iter().filter(is_new).flat_map(Pack::ids));
        if ids.is_empty() {
            return;
        }
        let given = self.values.len();
        let listed = refs::stashes(common);
        let is_persons = is_persons(repositories, common);
        let _ = Objects::read_with(common, |objects| {
            let is_unlisted = |id: &&String| {
                !listed.contains(id) && is_persons(id) != Some(false) && is_of_a_stash(objects, id)
            };
            let stashes = ids.iter().filter(is_unlisted).filter(|it| objects.parents(it).len() > 1);
            stashes.for_each(|stash| self.take_in(objects, common, stash, is_ignored));
        });
        // Nothing says that a command did not choose those.
        self.values.truncate(given);
        // If this fails, the next launch searches again.
        let _ = disk::make_private(searches).and_then(|()| fs::write(searched, now.to_string()));
    }

    /// A stash has the working tree. Its parents after the first have the index and the untracked files.
    fn take_in(&mut self, objects: &Objects, common: &Path, stash: &str, is_ignored: IsIgnored) {
        let parents = objects.parents(stash);
        let mut budget = MAX_TREES;
        let read = |id: &str| read_small(objects, id);
        for commit in parents.iter().skip(1).map(String::as_str).chain([stash]) {
            let is_untracked = parents.get(2).is_some_and(|it| it == commit);
            for NewVersion { path, id, base } in objects.new_versions(commit, &mut budget) {
                let rooted = Path::new("/").join(&path);
                let is_like_credentials = || {
                    (is_suspect(&rooted)
                        || likeness(&rooted).is_some() && is_ignored(common, &path))
                        && read(&id).is_some_and(|it| lives_up_to_its_name(&rooted, &it, false))
                };
                let committed = || base.as_deref().and_then(read).unwrap_or_default();
                let was_secret = is_secret(&rooted)
                    || is_named_for_credentials(&rooted)
                        && read(&id).is_some_and(|it| adds_a_credential(&it, &committed()));
                if !(was_secret || is_untracked && is_like_credentials()) {
                    continue;
                }
                let bytes = read(&id);
                self.values.extend(bytes.iter().flat_map(|it| secret_values(it, || !is_untracked)));
                let addition = Addition::of(&path, bytes.as_deref(), &[committed()]);
                if addition != Addition::Nothing {
                    self.blobs.push((common.to_owned(), id.clone()));
                }
                // The rule that ignored it may have been stashed too, which is reason enough to mask
                // its object and not to withhold them all.
                if addition == Addition::Credential && (was_secret || is_ignored(common, &path)) {
                    let known = self.credentials.entry(common.to_owned()).or_default();
                    known.push(Leftover { id, path, is_of_a_stash: true });
                }
            }
        }
    }
}

/// A blob's content, unless it is too large to be a list of credentials.
pub(super) fn read_small(objects: &Objects, id: &str) -> Option<Vec<u8>> {
    objects.header(id).filter(|(_, size)| *size <= MAX_READ).and_then(|_| objects.blob(id))
}

/// The file in `dir` for what is remembered of one repository's stashes.
pub(super) fn file_for(dir: &Path, common: &Path) -> PathBuf {
    dir.join(format!("{:.32}", Hash::of(common.as_os_str().as_encoded_bytes())))
}

/// Whether an object is one of the commits that make a stash.
pub(super) fn is_of_a_stash(objects: &Objects, id: &str) -> bool {
    let message = objects.describe(id).map(|it| it.message).unwrap_or_default();
    let subject = message.split(|it| *it == b'\n').next().unwrap_or_default();
    OF_A_STASH.iter().any(|it| subject.starts_with(it.as_bytes())) && subject.contains(&b':')
}

/// The ids of the loose objects that have been written since a time.
fn loose_since(common: &Path, since: i64) -> Vec<String> {
    let new_in = |dir: PathBuf| {
        let entries = disk::list(&dir).unwrap_or_default().into_iter();
        entries.filter(move |(_, it)| it.changed >= since).map(move |(name, _)| dir.join(name))
    };
    let fans =
        new_in(common.join("objects")).filter(|it| it.file_name().is_some_and(|it| it.len() == 2));
    fans.flat_map(new_in).filter_map(|it| loose_id(&it)).collect()
}
