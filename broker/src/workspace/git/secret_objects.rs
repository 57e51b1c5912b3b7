//! Git's objects that hold a version of a secret file which was never committed. `git stash` makes
//! one, and so does `git add`. It stays after the stash has been popped or the file unstaged.
//!
//! Until git packs it, such an object is a file of its own, and is masked as the secret file is.
//! So is a cruft pack that holds one, since git seldom needs that. For other packs, see
//! [`super::packed_stashes`].

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_sandbox::gitfiles::masked::holds_objects;
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::{Checkout, loose_file, loose_id};

use super::committed;
use super::lfs::{self, Lfs};
use super::packed_stashes::{Leftover, PackedCredential, PackedStashes};
use super::staged::{Staged, StagedVersion};
use super::stashes::{IsIgnored, Stashes, file_for};
use super::tracked::{Tracked, loose_files_for};
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::{Addition, MAX_READ};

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
    staged: Staged,
    lfs: Lfs,
    /// The secret files that the person has staged, and not committed.
    uncommitted: HashSet<PathBuf>,
    /// The objects that the index has had for the agent's own files. That does not make them public,
    /// since a command can have it name any.
    staged_by_agent: HashSet<PathBuf>,
    /// The objects that each secret file would be, as it was then.
    of_files: HashMap<PathBuf, (Stat, OnceCell<Vec<PathBuf>>)>,
    /// Those that a commit has, or whose content the agent wrote.
    public: HashSet<PathBuf>,
    /// The repositories that have been searched for stashes which no list has.
    met: HashSet<PathBuf>,
    /// By repository, the blobs with a credential that a secret file still has.
    leftovers: HashMap<PathBuf, Vec<Leftover>>,
}

impl SecretObjects {
    pub fn new(repositories: PathBuf, state_dir: &Path) -> Self {
        let searches = state_dir.join("stashes");
        Self {
            packed: PackedStashes::new(searches.clone(), repositories.clone()),
            repositories,
            searches,
            stashes: Stashes::default(),
            staged: Staged::default(),
            lfs: Lfs::default(),
            uncommitted: HashSet::new(),
            staged_by_agent: HashSet::new(),
            of_files: HashMap::new(),
            public: HashSet::new(),
            met: HashSet::new(),
            leftovers: HashMap::new(),
        }
    }

    pub fn read_stashes(&mut self, facts: &Facts, is_ignored: IsIgnored) {
        facts
            .repositories
            .iter()
            .for_each(|it| self.stashes.catch_up(it, &self.repositories, is_ignored));
    }

    /// The stashed credentials that are packed with a repository's history.
    pub fn packed_with_history(&mut self, common: &Path) -> Vec<PackedCredential> {
        let known = [&self.stashes.credentials, &self.leftovers].map(|it| it.get(common));
        let leftovers = known.into_iter().flatten().flatten();
        let leftovers = leftovers.filter(|it| !self.public.contains(&loose_file(common, &it.id)));
        self.packed.find(common, &Vec::from_iter(leftovers))
    }

    /// The files of those that are not yet known to be secret. `owner` is asked of secret files,
    /// of which one that is staged may be gone.
    pub fn find(
        &mut self,
        facts: &Facts,
        tracked: &mut Tracked,
        owner: &dyn Fn(&Path, Option<&Stat>) -> Owner,
        is_ignored: IsIgnored,
    ) -> Vec<PathBuf> {
        self.read_stashes(facts, is_ignored);
        self.leftovers.clear();
        tracked.expire();
        let mut holders = Holders { facts, cruft: HashMap::new(), ordinary: HashMap::new() };
        // Each is named by the file that it has, or would have, to itself.
        let mut found = self.take_in_staged(facts, tracked, owner);
        found.retain(|it| self.is_new(it, &mut holders));
        let mut others = Vec::new();
        let mut in_lfs = Vec::new();
        let has_lfs = facts.repositories.iter().any(|it| lfs::store_of(it).is_some());
        let unmet = facts.repositories.iter().filter(|it| self.met.insert(it.to_path_buf()));
        let mut changed: HashSet<_> = unmet.cloned().collect();
        for path in facts.secrets.keys().filter(|path| !holds_objects(path)) {
            let Some(stat) = disk::stat(path) else { continue };
            if self.of_files.get(path).is_none_or(|(then, _)| *then != stat) {
                // Git writes the file again when it puts the person's edits aside.
                changed.extend(Checkout::of_file(path).map(|it| it.0.common));
                self.of_files.insert(path.clone(), (stat, OnceCell::new()));
            }
            match owner(path, Some(&stat)) {
                Owner::Person => {
                    found.extend(self.with_content_of(path, tracked, &mut holders));
                    in_lfs
                        .extend(has_lfs.then(|| self.lfs.uncommitted_copy(path, &stat)).flatten());
                }
                // It may go into an autostash, which does not say who made it.
                Owner::Agent => self.public.extend(self.files_for(path).to_vec()),
                // To read one that has yet to be masked could count as a command's having read it.
                Owner::Unknown => others.push(path),
            }
        }
        for common in changed {
            self.stashes.take_in_unlisted(&common, &self.searches, &self.repositories, is_ignored);
        }
        let stashed = self.stashes.blobs.iter().map(|(common, id)| loose_file(common, id));
        let is_agents = |file: &PathBuf| others.iter().any(|it| self.files_for(it).contains(file));
        found.extend(stashed.filter(|it| self.is_new(it, &mut holders) && !is_agents(it)));
        found.sort();
        found.dedup();
        // Again, since an index that names an object is written after it.
        tracked.expire();
        found.retain(|file| !self.is_openly_tracked(file, facts, tracked));
        for (common, blobs) in by_repository(&found) {
            let committed = committed::by_anybody(common, &blobs).blobs;
            self.public.extend(committed.iter().map(|id| loose_file(common, id)));
        }
        found.retain(|it| !self.public.contains(it));
        let files: BTreeSet<_> = found.iter().flat_map(|it| holders.unmasked(it)).collect();
        in_lfs.retain(|it| !facts.secrets.contains_key(it));
        files.into_iter().chain(in_lfs).collect()
    }

    /// The objects of the secret files that the person has staged.
    fn take_in_staged(
        &mut self,
        facts: &Facts,
        tracked: &mut Tracked,
        owner: &dyn Fn(&Path, Option<&Stat>) -> Owner,
    ) -> Vec<PathBuf> {
        self.uncommitted.clear();
        tracked.in_doubt.clear();
        let mut files = Vec::new();
        for version in self.staged.find(facts, tracked) {
            let path = version.path();
            let StagedVersion { checkout, inner, id, addition } = version;
            let file = loose_file(&checkout.common, &id);
            match owner(&path, disk::stat(&path).as_ref()) {
                Owner::Agent => _ = self.staged_by_agent.insert(file),
                // What was staged just now is loose. The running command's gate knows whose it is.
                Owner::Unknown => {
                    let is_known =
                        self.public.contains(&file) || self.staged_by_agent.contains(&file);
                    if disk::exists(&file) && !is_known {
                        tracked.in_doubt.insert(id, file);
                    }
                }
                Owner::Person => {
                    self.uncommitted.insert(path);
                    files.push(file);
                    if addition == Addition::Credential {
                        let leftover = Leftover { id, path: inner, is_of_a_stash: false };
                        self.leftovers.entry(checkout.common).or_default().push(leftover);
                    }
                }
            }
        }
        files
    }

    /// An object may be another file's content too, as that of `.env.example` is.
    fn is_openly_tracked(&self, loose: &Path, facts: &Facts, tracked: &mut Tracked) -> bool {
        let id = loose_id(loose).and_then(|it| hex::decode(it).ok()).unwrap_or_default();
        let mut paths = facts.checkouts.iter().flat_map(|top| tracked.paths_of(top, &id));
        paths.any(|path| !self.uncommitted.contains(&path))
    }

    /// The objects to mask that have this secret file's content. One with a credential is noted, in case
    /// it is packed with the history, now or later.
    fn with_content_of(
        &mut self,
        path: &Path,
        tracked: &mut Tracked,
        holders: &mut Holders,
    ) -> Vec<PathBuf> {
        let mut files = self.files_for(path).to_vec();
        files.retain(|it| self.is_new(it, holders) || holders.is_packed_with_history(it));
        let Some((checkout, inner)) = files.first().and_then(|_| Checkout::of_file(path)) else {
            return Vec::new();
        };
        // `git add` writes an object before the index that names it.
        if disk::exists(&checkout.git_dir.join("index.lock")) {
            return Vec::new();
        }
        tracked.expire();
        files.retain(|it| !self.is_openly_tracked(it, holders.facts, tracked));
        match files.first().map(|_| addition_of(path, inner, &checkout)) {
            None | Some(Addition::Nothing) => files.clear(),
            Some(Addition::Secret) => {}
            Some(Addition::Credential) => {
                let leftover = |id| Leftover { id, path: inner.to_owned(), is_of_a_stash: false };
                let leftovers = files.iter().filter_map(|it| loose_id(it)).map(leftover);
                self.leftovers.entry(checkout.common).or_default().extend(leftovers);
            }
        }
        files.retain(|it| self.is_new(it, holders));
        files
    }

    fn is_new(&self, loose: &Path, holders: &mut Holders) -> bool {
        !self.public.contains(loose) && !holders.unmasked(loose).is_empty()
    }

    /// Where its repository would keep the content of one of `of_files`.
    fn files_for(&self, path: &Path) -> &[PathBuf] {
        self.of_files[path].1.get_or_init(|| loose_files_for(path))
    }

    /// The files of the masked ones that the person has since committed. The index is no evidence
    /// of that, since a command can have it name any object.
    pub fn committed_since(&self, facts: &Facts) -> Vec<PathBuf> {
        let mut files = self.lfs.committed(facts, &self.repositories);
        for (common, blobs) in by_repository(facts.secrets.keys()) {
            let memory = file_for(&self.searches, common).with_extension("loose");
            let found = committed::by_the_person(common, blobs, &self.repositories, &memory);
            files.extend(found.iter().map(|id| loose_file(common, id)));
        }
        files
    }
}

/// Finds the files that hold an object and that can be masked.
struct Holders<'a> {
    facts: &'a Facts,
    /// The packs of each kind, by repository.
    cruft: HashMap<PathBuf, Vec<Pack>>,
    ordinary: HashMap<PathBuf, Vec<Pack>>,
}

impl Holders<'_> {
    fn is_packed_with_history(&mut self, loose: &Path) -> bool {
        let common = repository_of(loose);
        let packs =
            self.ordinary.entry(common.to_owned()).or_insert_with(|| Pack::ordinary(common));
        loose_id(loose).is_some_and(|id| packs.iter().any(|it| it.has(&id)))
    }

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
) -> BTreeMap<&'a Path, BTreeSet<String>> {
    let mut ids: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (file, id) in files.into_iter().filter_map(|it| Some((it, loose_id(it)?))) {
        ids.entry(repository_of(file)).or_default().insert(id);
    }
    ids
}

/// What a file tells that the version at `HEAD` does not. `inner` is its path in the checkout.
fn addition_of(path: &Path, inner: &Path, checkout: &Checkout) -> Addition {
    let committed = committed::committed_content(checkout, inner).unwrap_or_default();
    Addition::of(path, disk::read(path, MAX_READ).ok().as_deref(), &[committed])
}
