//! Git's objects that hold a version of a secret file which was never committed. `git stash` makes
//! one, and so does a `git add` that is taken back. It stays after the stash has been popped.
//!
//! Until git packs it, such an object is a file of its own, and is masked as the secret file is.
//! So is a cruft pack that holds one, since git can do without that. For other packs, see
//! [`super::packed_stashes`].

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::pack_index::{self, Pack};
use vouchsafe_sandbox::gitfiles::refs::{self, Refs};
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of, loose_file, loose_id};
use vouchsafe_sandbox::write_gate::authorship_in;

use super::committed;
use super::packed_stashes::PackedStashes;
use super::stashes::Stashes;
use super::tracked::{Tracked, blobs_of};
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::{MAX_READ, adds_a_secret};

/// Whose a secret file's present content is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Person,
    Agent,
    /// A command that is running can use it, and may have written it.
    Unknown,
}

pub struct SecretObjects {
    /// Where the gates keep what is known of each repository.
    repositories: PathBuf,
    /// Where it is remembered how far each has been searched for stashes.
    searches: PathBuf,
    pub stashes: Stashes,
    packed: PackedStashes,
    /// The objects that each secret file would be, as it was then.
    of_files: HashMap<PathBuf, (Stat, OnceCell<Vec<PathBuf>>)>,
    /// Those that a commit has, or whose content the agent wrote.
    public: HashSet<PathBuf>,
    /// The repositories that have been searched for stashes which no list has.
    met: HashSet<PathBuf>,
    /// For each repository, the masked ones that were in none of the person's commits, and its refs then.
    searched: HashMap<PathBuf, (Vec<String>, Refs)>,
}

/// Whether it is a loose object or a pack.
pub fn holds_objects(path: &Path) -> bool {
    loose_id(path).is_some() || pack_index::repository_of(path).is_some()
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
        let searches = state_dir.join("stashes");
        Self {
            packed: PackedStashes::new(searches.clone(), repositories.clone()),
            repositories,
            searches,
            stashes: Stashes::default(),
            of_files: HashMap::new(),
            public: HashSet::new(),
            met: HashSet::new(),
            searched: HashMap::new(),
        }
    }

    pub fn read_stashes(&mut self, facts: &Facts) {
        facts.repositories.iter().for_each(|it| self.stashes.catch_up(it, &self.repositories));
    }

    /// The paths and ids of the stashed credentials that are packed with a repository's history.
    pub fn packed_with_history(&mut self, common: &Path) -> Vec<(String, String)> {
        self.packed.find(common, self.stashes.credentials.get(common).map_or(&[], Vec::as_slice))
    }

    /// The files of those that are not yet known to be secret. `owner` is asked of secret files.
    pub fn find(
        &mut self,
        facts: &Facts,
        tracked: &mut Tracked,
        owner: &dyn Fn(&Path, &Stat) -> Owner,
    ) -> Vec<PathBuf> {
        self.read_stashes(facts);
        tracked.expire();
        let mut holders = Holders { facts, cruft: HashMap::new() };
        // Each is named by the file that it has, or would have, to itself.
        let mut found = Vec::new();
        let mut others = Vec::new();
        let unmet = facts.repositories.iter().filter(|it| self.met.insert(it.to_path_buf()));
        let mut changed: HashSet<_> = unmet.cloned().collect();
        for path in facts.secrets.keys().filter(|path| !holds_objects(path)) {
            let Some(stat) = disk::stat(path) else { continue };
            if self.of_files.get(path).is_none_or(|(then, _)| *then != stat) {
                // Git writes the file again when it puts the person's edits aside.
                changed.extend(checkout_of(path).map(|it| it.common));
                self.of_files.insert(path.clone(), (stat, OnceCell::new()));
            }
            match owner(path, &stat) {
                Owner::Person => {}
                // It may go into an autostash, which does not say who made it.
                Owner::Agent => {
                    self.public.extend(self.files_for(path).to_vec());
                    continue;
                }
                // To read one that has yet to be masked could count as a command's having read it.
                Owner::Unknown => {
                    others.push(path);
                    continue;
                }
            }
            // `git add` writes an object before the index that names it.
            let is_being_added =
                || checkout_of(path).is_some_and(|it| disk::exists(&it.git_dir.join("index.lock")));
            for file in self.files_for(path).iter().filter(|it| self.is_new(it, &mut holders)) {
                if !tracked.is_as_in_index(path) && is_worth_masking(path) && !is_being_added() {
                    found.push(file.clone());
                }
            }
        }
        for common in changed {
            self.stashes.take_in_unlisted(&common, &self.searches, &self.repositories);
        }
        let stashed = self.stashes.blobs.iter().map(|(common, id)| loose_file(common, id));
        let is_agents = |file: &PathBuf| others.iter().any(|it| self.files_for(it).contains(file));
        found.extend(stashed.filter(|it| self.is_new(it, &mut holders) && !is_agents(it)));
        found.sort();
        found.dedup();
        // Again, since an index that names an object is written after it.
        tracked.expire();
        // It may be another file's content too, as that of `.env.example` is.
        found.retain(|file| {
            let id = loose_id(file).and_then(|it| hex::decode(it).ok()).unwrap_or_default();
            !facts.checkouts.iter().any(|top| tracked.has_blob(top, &id))
        });
        for (common, blobs) in by_repository(&found) {
            let refs = refs::all(common).unwrap_or_default();
            let committed = committed::among(common, &blobs, &refs, &|_| true);
            self.public.extend(committed.iter().map(|id| loose_file(common, id)));
        }
        found.retain(|it| !self.public.contains(it));
        let files: BTreeSet<_> = found.iter().flat_map(|it| holders.unmasked(it)).collect();
        files.into_iter().collect()
    }

    fn is_new(&self, loose: &Path, holders: &mut Holders) -> bool {
        !self.public.contains(loose) && !holders.unmasked(loose).is_empty()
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
        let mut files = Vec::new();
        for (common, blobs) in by_repository(facts.secrets.keys()) {
            let state = (blobs, refs::all(common).unwrap_or_default());
            if self.searched.get(common) == Some(&state) {
                continue;
            }
            let (blobs, refs) = &state;
            let is_persons = is_persons(&self.repositories, common);
            let found = committed::among(common, blobs, refs, &|it| is_persons(it) == Some(true));
            if found.is_empty() && refs.values().all(|it| is_persons(it).is_some()) {
                self.searched.insert(common.to_owned(), state);
            }
            files.extend(found.iter().map(|id| loose_file(common, id)));
        }
        files
    }
}

/// Finds the files that hold an object and that can be masked.
struct Holders<'a> {
    facts: &'a Facts,
    /// By repository.
    cruft: HashMap<PathBuf, Vec<Pack>>,
}

impl Holders<'_> {
    fn unmasked(&mut self, loose: &Path) -> Vec<PathBuf> {
        let common = repository_of(loose);
        let id = loose_id(loose).unwrap_or_default();
        let packs = self.cruft.entry(common.to_owned()).or_insert_with(|| Pack::of_cruft(common));
        let packs = packs.iter().filter(|it| it.has(&id)).map(|it| it.file.as_path());
        let files = packs.chain(disk::exists(loose).then_some(loose));
        files.filter(|it| !self.facts.secrets.contains_key(*it)).map(Path::to_owned).collect()
    }
}

fn repository_of(loose: &Path) -> &Path {
    loose.ancestors().nth(3).unwrap_or(loose)
}

/// The ids of the loose objects among these files.
fn by_repository<'a>(
    files: impl IntoIterator<Item = &'a PathBuf>,
) -> BTreeMap<&'a Path, Vec<String>> {
    let mut ids: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (file, id) in files.into_iter().filter_map(|it| Some((it, loose_id(it)?))) {
        ids.entry(repository_of(file)).or_default().push(id);
    }
    ids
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
    let adds_one = |bytes: Vec<u8>| adds_a_secret(&bytes, &committed().unwrap_or_default());
    disk::stat(path).is_some_and(|it| it.size > MAX_READ)
        || disk::read(path, MAX_READ).is_ok_and(adds_one)
}
