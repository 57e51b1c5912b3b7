//! Git's objects that hold a version of a secret file which was never committed. `git stash` makes
//! one, and so does a `git add` that is taken back. It stays after the stash has been popped.
//!
//! Until git packs it, such an object is a file of its own, and is masked as the secret file is.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::refs::{self, Refs};
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of};
use vouchsafe_sandbox::write_gate::authorship_in;

use super::stashes::{Stashes, is_of_a_stash};
use super::tracked::{Tracked, blobs_of};
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::{MAX_READ, adds_a_secret};

/// Git packs its objects long before it has this many loose commits.
const MAX_COMMITS: usize = 10_000;
/// How much of their trees is read.
const MAX_TREES: usize = 256 << 20;
/// A fetch writes commits before their blobs, by at most so many nanoseconds.
const FETCHING: i64 = 5_000_000_000;

pub struct SecretObjects {
    /// Where the gates keep what is known of each repository.
    repositories: PathBuf,
    /// Where it is remembered how far each has been searched for stashes.
    searches: PathBuf,
    pub stashes: Stashes,
    /// The objects that each secret file would be, as it was then.
    of_files: HashMap<PathBuf, (Stat, OnceCell<Vec<PathBuf>>)>,
    /// Those that a commit has.
    committed: HashSet<PathBuf>,
    /// The refs for which each masked one was found to be in none of the person's commits.
    searched: HashMap<PathBuf, Refs>,
}

/// The id of the object that has this file to itself.
pub fn loose_id(path: &Path) -> Option<String> {
    let fan = path.parent().filter(|it| it.parent().is_some_and(|it| it.ends_with("objects")))?;
    let id = [fan.file_name()?.to_str()?, path.file_name()?.to_str()?].concat();
    ([40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit())).then_some(id)
}

fn loose_file(common: &Path, id: &str) -> PathBuf {
    let (fan, rest) = id.split_at(2);
    common.join("objects").join(fan).join(rest)
}

/// Says of a commit that a ref holds whether the person made it. `None` until that can be told.
pub(super) fn is_persons(
    repositories: &Path,
    common: &Path,
) -> impl Fn(&str) -> Option<bool> + use<> {
    let authorship = authorship_in(repositories, common);
    move |id| match &authorship {
        Ok(known) => known.is_persons(id),
        // No command has run yet.
        Err(error) => disk::is_gone(error).then_some(true),
    }
}

impl SecretObjects {
    pub fn new(repositories: PathBuf, state_dir: &Path) -> Self {
        Self {
            repositories,
            searches: state_dir.join("stashes"),
            stashes: Stashes::default(),
            of_files: HashMap::new(),
            committed: HashSet::new(),
            searched: HashMap::new(),
        }
    }

    pub fn read_stashes(&mut self, facts: &Facts) {
        facts.repositories.iter().for_each(|it| self.stashes.catch_up(it, &self.repositories));
    }

    /// The files of those that are not yet known to be secret. `is_persons` is asked of secret files.
    pub fn find(
        &mut self,
        facts: &Facts,
        tracked: &mut Tracked,
        is_persons: &dyn Fn(&Path, &Stat) -> bool,
    ) -> Vec<PathBuf> {
        self.read_stashes(facts);
        tracked.expire();
        let mut found = Vec::new();
        let mut others = Vec::new();
        let mut changed = HashSet::new();
        for path in facts.secrets.keys().filter(|path| loose_id(path).is_none()) {
            let Some(stat) = disk::stat(path) else { continue };
            if self.of_files.get(path).is_none_or(|(then, _)| *then != stat) {
                // Git writes the file again when it puts the person's edits aside.
                changed.extend(checkout_of(path).map(|it| it.common));
                self.of_files.insert(path.clone(), (stat, OnceCell::new()));
            }
            // To read one that has yet to be masked could count as a command's having read it.
            if !is_persons(path, &stat) {
                others.push(path);
                continue;
            }
            // `git add` writes an object before the index that names it.
            let is_being_added =
                || checkout_of(path).is_some_and(|it| disk::exists(&it.git_dir.join("index.lock")));
            for file in self.files_for(path).iter().filter(|it| self.is_new(it, facts)) {
                if !tracked.is_as_in_index(path) && is_worth_masking(path) && !is_being_added() {
                    found.push(file.clone());
                }
            }
        }
        for common in changed {
            let name = format!("{:.32}", Hash::of(common.as_os_str().as_encoded_bytes()));
            self.stashes.take_in_unlisted(&common, &self.searches.join(name));
        }
        let stashed = self.stashes.blobs.iter().map(|(common, id)| loose_file(common, id));
        let is_agents = |file: &PathBuf| others.iter().any(|it| self.files_for(it).contains(file));
        found.extend(stashed.filter(|it| self.is_new(it, facts) && !is_agents(it)));
        found.sort();
        found.dedup();
        // Again, since an index that names an object is written after it.
        tracked.expire();
        // It may be another file's content too, as that of `.env.example` is.
        found.retain(|file| {
            let id = loose_id(file).and_then(|it| hex::decode(it).ok()).unwrap_or_default();
            if facts.checkouts.iter().any(|top| tracked.has_blob(top, &id)) {
                return false;
            }
            let is_committed = is_committed(file, &refs_of(file), &|_| true);
            self.committed.extend(is_committed.then(|| file.clone()));
            !is_committed
        });
        found
    }

    fn is_new(&self, file: &Path, facts: &Facts) -> bool {
        !facts.secrets.contains_key(file) && !self.committed.contains(file) && disk::exists(file)
    }

    /// Where its repository would keep the content of one of `of_files`.
    fn files_for(&self, path: &Path) -> &[PathBuf] {
        self.of_files[path].1.get_or_init(|| {
            let Some(Checkout { common, .. }) = checkout_of(path) else { return Vec::new() };
            blobs_of(path, hash_of(&common)).iter().map(|id| loose_file(&common, id)).collect()
        })
    }

    /// The files of the masked ones that the person has since committed. The index is no evidence
    /// of that, since a command can have it name any object.
    pub fn committed_since(&mut self, facts: &Facts) -> Vec<PathBuf> {
        let mut committed = Vec::new();
        for file in facts.secrets.keys().filter(|it| loose_id(it).is_some()) {
            let refs = refs_of(file);
            if self.searched.get(file) == Some(&refs) {
                continue;
            }
            let is_persons = is_persons(&self.repositories, repository_of(file));
            if is_committed(file, &refs, &|it| is_persons(it) == Some(true)) {
                committed.push(file.clone());
            } else if refs.values().all(|it| is_persons(it).is_some()) {
                self.searched.insert(file.clone(), refs);
            }
        }
        committed
    }
}

fn repository_of(loose: &Path) -> &Path {
    loose.ancestors().nth(3).unwrap_or(loose)
}

fn refs_of(loose: &Path) -> Refs {
    refs::all(repository_of(loose)).unwrap_or_default()
}

fn checkout_of(file: &Path) -> Option<Checkout> {
    Checkout::around(file.parent()?)
}

/// Whether a file holds a secret that the version at `HEAD` does not.
fn is_worth_masking(path: &Path) -> bool {
    let committed = || {
        let Checkout { top, git_dir, common } = checkout_of(path)?;
        let head = refs::head(&git_dir, &common)?;
        let inner = path.strip_prefix(top).ok()?;
        Objects::read_with(&common, |it| it.blob(&it.id_at(&head, inner)?)).ok()?
    };
    disk::read(path, MAX_READ).is_ok_and(|it| adds_a_secret(&it, &committed().unwrap_or_default()))
}

/// Whether a commit that `counts`, and is no stash, brought in the blob in this file. A commit is
/// written after its blobs and packed with them, so only later, loose ones are searched.
fn is_committed(loose: &Path, refs: &Refs, counts: &dyn Fn(&str) -> bool) -> bool {
    let common = repository_of(loose);
    let blob = loose_id(loose);
    let since = disk::stat(loose).map_or(0, |it| it.identity().born - FETCHING);
    let is_too_old =
        |id: &str| disk::stat(&loose_file(common, id)).is_none_or(|it| it.changed < since);
    let search = |objects: &Objects| {
        let tips: Vec<_> = refs.values().map(String::as_str).filter(|it| !is_too_old(it)).collect();
        let ancestors = objects.ancestors(&tips, is_too_old, MAX_COMMITS);
        let mut budget = MAX_TREES;
        tips.iter().copied().chain(ancestors.iter().map(String::as_str)).any(|commit| {
            let versions = objects.new_versions(commit, &mut budget);
            versions.iter().any(|it| Some(&it.id) == blob.as_ref())
                && counts(commit)
                && !is_of_a_stash(objects, commit)
        })
    };
    Objects::read_with(common, search).unwrap_or(false)
}
