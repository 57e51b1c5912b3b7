//! The index of the tree, and the masks, terms and account of each command.
//!
//! This code runs outside the sandbox, on trees that a hostile command controls. It reaches them
//! only through [`vouchsafe_common::disk`], and never runs git.

mod account;
mod api;
mod authored;
mod changes;
mod command_masks;
mod commits;
mod concealment;
mod contents;
mod copies;
mod facts;
pub(crate) mod git;
mod guard;
mod handwritten;
mod harmless;
mod ignores;
mod imports;
mod index;
mod latecomers;
mod leftovers;
mod links;
mod listing;
pub mod marks;
mod masks;
mod mounts;
mod notable;
mod only_staged;
mod opened;
mod other_names;
mod routes;
mod secret_values;
mod secrets;
mod shortened_logs;
mod sources;
mod stages;
mod stored_text;
mod substitutes;
mod suspects;
#[cfg(test)]
mod tests;
mod unseen;
mod watch;
mod withdrawals;
mod writers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use vouchsafe_common::disk::{self, FileId, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Checkouts;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::masked::MaskedObjects;
use vouchsafe_sandbox::write_gate::Protection;
use vouchsafe_sandbox::{Access, Plan};

use account::Books;
use api::Reach;
pub use api::{
    Aftermath, Exposure, GitRef, MovedPackages, PathRules, Patrol, Root, Sensitivity, Withheld,
    WorkspaceError,
};
pub use changes::{ChangeKind, Changed, FileStamp, Images, MAX_KEPT, Unread, Version};
pub use commits::AddedCommit;
pub use copies::{Copies, Spent, erase_kept_files, has_unfinished_commands};
use facts::Facts;
pub use git::Progress;
use git::{Global, Tracked};
use guard::Post;
pub use guard::{Guard, Stillness};
pub(crate) use ignores::parse_ignores;
use index::Index;
pub use links::Links;
use masks::Masks;
pub use opened::Opened;
pub use other_names::{birth_of, file_id};
pub use secret_values::secret_values;
pub use shortened_logs::{ShortenedLog, entries_missing};
pub(crate) use sources::Sources;
use watch::Bell;

/// One session's view of a workspace.
pub struct Workspace {
    shared: Arc<Shared>,
    scan: Option<JoinHandle<()>>,
}

/// Where a session is, and where it keeps things.
pub struct Location<'a> {
    pub root: &'a Path,
    pub home: &'a Path,
    /// All of vouchsafe's state.
    pub state: &'a Path,
    /// The part of it that the workspace's sessions share.
    pub workspace_state: &'a Path,
    pub session: &'a str,
    /// The files of the person's tools' settings, which are protected if they lead into the reach.
    pub settings: Vec<PathBuf>,
}

struct Shared {
    root: PathBuf,
    home: PathBuf,
    /// All of vouchsafe's state, and the workspace's part of it.
    all_state: PathBuf,
    state_dir: PathBuf,
    copies: Copies,
    bell: Bell,
    state: Mutex<State>,
}

struct State {
    is_scanned: bool,
    index: Index,
    facts: Arc<Facts>,
    /// Something that the index does not hear of has changed the facts.
    is_outdated: bool,
    global: Global,
    settings: Vec<PathBuf>,
    masks: Masks,
    tracked: Tracked,
    authored: authored::Authored,
    secret_objects: git::SecretObjects,
    packed_stashes: Vec<git::PackedCredential>,
    histories: git::Histories,
    /// The secret files whose values have been given out, as they were then.
    values_given: HashMap<PathBuf, Stat>,
    /// The names that were found for each file with hard links, and the file as it was then.
    linked_names: HashMap<FileId, (Stat, Vec<PathBuf>)>,
    readings: facts::Readings,
    ignores: ignores::Compiled,
    verdicts: suspects::Verdicts,
    /// The tracked files whose changes the person has told git to pass over.
    held_back: HashSet<PathBuf>,
    /// The files that an account has listed. A later ignore rule does not take them out of sight.
    shown: BTreeSet<PathBuf>,
    posts: BTreeMap<u64, Post>,
    posted: u64,
    writers: writers::Writers,
    has_told_of_watches: bool,
    /// Those that the journal has.
    recorded_worktrees: BTreeSet<Checkouts>,
    recorded_projects: BTreeSet<PathBuf>,
}

impl Workspace {
    /// Starts the scan and returns.
    pub fn open(at: &Location) -> io::Result<Self> {
        let root = at.root.canonicalize()?;
        disk::make_private(at.workspace_state)?;
        let state_dir = at.workspace_state.canonicalize()?;
        let all_state = at.state.canonicalize()?;
        let copies = Copies::new(&all_state, &state_dir, at.session);
        let home = at.home.canonicalize().unwrap_or_else(|_| at.home.to_owned());
        let bell = Bell::new()?;
        let state = Mutex::new(State {
            is_scanned: false,
            index: Index::new(&root, &bell),
            facts: Arc::default(),
            is_outdated: false,
            global: Global::default(),
            settings: at.settings.clone(),
            masks: Masks::new(&state_dir),
            tracked: Tracked::default(),
            authored: authored::Authored::new(&state_dir),
            secret_objects: git::SecretObjects::new(copies.repositories(), &state_dir),
            packed_stashes: Vec::new(),
            histories: git::Histories::default(),
            values_given: HashMap::new(),
            linked_names: HashMap::new(),
            readings: facts::Readings::default(),
            ignores: ignores::Compiled::default(),
            verdicts: suspects::Verdicts::default(),
            shown: BTreeSet::new(),
            posts: BTreeMap::new(),
            held_back: HashSet::new(),
            posted: 0,
            writers: writers::Writers::default(),
            has_told_of_watches: false,
            recorded_worktrees: BTreeSet::new(),
            recorded_projects: BTreeSet::new(),
        });
        let shared = Arc::new(Shared { root, home, all_state, state_dir, copies, bell, state });
        let scanner = Arc::clone(&shared);
        let scan =
            thread::Builder::new().name("scan".into()).spawn(move || drop(scanner.lock()))?;
        Ok(Self { shared, scan: Some(scan) })
    }

    /// Whether a resolved path is protected, and whether it is secret beyond what its name says.
    pub fn classify(&self, path: &Path, id: Option<FileId>) -> Sensitivity {
        let state = self.shared.current();
        let facts = Arc::clone(&state.facts);
        let is_withheld = state.histories.withheld.iter().any(|dir| path.starts_with(dir));
        drop(state);
        let known = facts.classify(path, id.or_else(|| disk::stat(path).map(|stat| stat.id)));
        Sensitivity { secret: known.secret || is_withheld, ..known }
    }

    pub fn protection(&self) -> Protection {
        self.shared.current().facts.protection.clone()
    }

    /// What `classify` says of secrets now, for a search that asks it of many files.
    pub fn secrets(&self) -> impl Fn(&Path, FileId) -> bool + Sync + use<> {
        let state = self.shared.current();
        let facts = Arc::clone(&state.facts);
        let withheld = state.histories.withheld.clone();
        move |path, id| {
            facts.is_secret(path, Some(id))
                || facts.credentialed.contains(path)
                || withheld.iter().any(|dir| path.starts_with(dir))
        }
    }

    /// The names that these files have at or beneath `place`, as far as the roots go.
    pub fn names_of(&self, ids: &HashSet<FileId>, place: &Path) -> Vec<(FileId, PathBuf)> {
        let state = self.shared.lock();
        let tops: Vec<PathBuf> = match state.index.covers(place) {
            true => vec![place.to_owned()],
            false => {
                state.index.roots().filter(|it| it.starts_with(place)).map(Into::into).collect()
            }
        };
        drop(state);
        let inodes = ids.iter().map(|id| id.inode).collect();
        let found = tops.iter().flat_map(|top| notable::names_of(&inodes, top)).chain(tops.clone());
        let found = found.filter_map(|path| Some((disk::stat(&path)?.id, path)));
        found.filter(|(id, _)| ids.contains(id)).collect()
    }

    /// Prepares for one command: adds its masks and git's settings to `plan`, and completes the
    /// terms of its gate. Any number can run side by side.
    pub fn guard(
        &self,
        exposure: &Exposure,
        operation: &str,
        plan: &mut Plan,
    ) -> Result<(Guard, Stillness), WorkspaceError> {
        Guard::raise(&self.shared, exposure, operation, plan)
    }

    /// The secret files that a command would find masked, as far as they are known.
    pub fn masked(&self, exposure: &Exposure) -> Vec<PathBuf> {
        let state = &mut *self.shared.lock();
        let masked = state.survey(&self.shared, exposure, &Reach(exposure.roots.clone()));
        masked.into_iter().flatten().filter(|path| state.facts.secrets.contains_key(path)).collect()
    }

    pub fn copies(&self) -> &Copies {
        &self.shared.copies
    }

    /// Whether commands of this session were running when vouchsafe last ended.
    pub fn has_unfinished(&self) -> bool {
        !self.shared.copies.unfinished().is_empty()
    }

    /// The operation of each of those, with the account of what it did that `recorded` lacks.
    /// Call this before any command of the session runs.
    pub(crate) fn recover(
        &self,
        roots: Vec<PathBuf>,
        recorded: &[&Aftermath],
        room: u64,
    ) -> Vec<(String, Aftermath)> {
        let reach =
            Reach(roots.into_iter().map(|path| Root { path, access: Access::ReadWrite }).collect());
        let recover = |(operation, name): (String, String)| {
            let mut books = Books::at(self.shared.copies.dir(), &name);
            let own =
                recorded.iter().filter(|it| it.ledger.as_ref().is_some_and(|it| it.name == name));
            let length = own.clone().filter_map(|it| Some(it.ledger.as_ref()?.length)).max();
            let kept = own.flat_map(|it| it.all_changes()).filter_map(|it| it.kept.as_ref());
            let kept = kept.filter_map(|name| name.rsplit_once('/')?.1.parse().ok());
            books.resume(length.unwrap_or(0), kept).ok()?;
            Some((operation, books.close(&self.shared, &reach, room)))
        };
        self.shared.copies.unfinished().into_iter().filter_map(recover).collect()
    }

    /// The checkout that holds the workspace.
    pub fn checkout(&self) -> Option<Checkout> {
        Checkout::around(&self.shared.root)
    }

    /// The checkouts of each repository in reach that has several.
    pub(crate) fn worktrees(&self) -> BTreeSet<Checkouts> {
        self.shared.current().facts.worktrees.clone()
    }

    /// Those of them, and of the repository around `file`, that have not been given out yet.
    pub(crate) fn take_new_worktrees(&self, file: Option<&Path>) -> Vec<Checkouts> {
        let state = &mut *self.shared.lock();
        let distant =
            file.filter(|it| !state.index.covers(it)).and_then(crate::checkouts::checkouts_around);
        let all = state.facts.worktrees.iter().cloned().chain(distant);
        all.filter(|it| state.recorded_worktrees.insert(it.clone())).collect()
    }

    /// The tops of the repositories beneath the workspace's checkout, or the workspace, that have not been
    /// given out yet. Its own submodules and worktrees are left out.
    /// What they lie in stands for them all if there are many.
    pub(crate) fn take_new_projects(&self) -> Vec<String> {
        const MAX_PROJECTS: usize = 100;
        let state = &mut *self.shared.lock();
        let workspace = &self.shared.root;
        let own = state.facts.checkouts.iter().filter(|it| workspace.starts_with(it)).max();
        let root = own.unwrap_or(workspace);
        let beneath = state.facts.checkouts.iter().filter(|it| *it != root && it.starts_with(root));
        // Each is looked at once, since that opens files of git's.
        let is_new = |top: &&PathBuf| state.recorded_projects.insert(top.to_path_buf());
        let common_of = |top: &Path| Checkout::at(top).map(|it| it.common);
        let is_a_project = |top: &&PathBuf| {
            state.facts.git_dirs.contains(&top.join(".git"))
                || common_of(top)
                    .zip(common_of(root))
                    .is_none_or(|(its, own)| !its.starts_with(own))
        };
        let mut tops: Vec<_> = beneath.filter(is_new).filter(is_a_project).collect();
        if tops.len() > MAX_PROJECTS {
            tops = vec![root];
        }
        tops.iter().map(|it| it.to_string_lossy().into_owned()).collect()
    }

    /// The links that have not been given out yet. The first answer is never `None`.
    pub(crate) fn take_new_links(&self) -> Option<Links> {
        self.shared.lock().index.new_links.take()
    }

    /// `None` outside a repository.
    pub fn progress(&self) -> Option<Progress> {
        mounts::checkout_around(&self.shared).as_ref().map(Progress::of)
    }

    /// How many tracked files seem to have been edited since git last looked, if that is known.
    pub fn touched_files(&self) -> Option<usize> {
        Tracked::count_touched(&mounts::checkout_around(&self.shared)?)
    }

    /// The top of the checkout that holds the workspace.
    pub fn repository(&self) -> Option<PathBuf> {
        Checkout::around(&self.shared.root).map(|checkout| checkout.top)
    }

    /// Of every repository in reach.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let own = Checkout::around(&self.shared.root).map(|it| it.common);
        own.into_iter().chain(self.shared.current().facts.git_dirs.iter().cloned()).collect()
    }

    /// Shuts down, and gives up the inotify descriptor, whose last close is slow.
    pub fn into_watch_fd(mut self) -> Option<OwnedFd> {
        self.end_scan();
        self.shared.lock().index.take_watch_fd()
    }

    fn end_scan(&mut self) {
        if let Some(scan) = self.scan.take() {
            // With a guard up the first scan is over, and the guard's own must not be cut short.
            if Arc::strong_count(&self.shared) > 1 + usize::from(!scan.is_finished()) {
                return drop(scan.join());
            }
            self.shared.bell.close();
            let _ = scan.join();
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.end_scan();
    }
}

impl Shared {
    /// Whoever comes first makes the first scan, so nobody sees the state without it.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_scanned, true) {
            // `guard` does both again, and reports a failure.
            let _ = state.masks.reload();
            let remembered: Vec<_> = state.masks.inodes().collect();
            state.index.pursue(remembered);
            state.index.new_links.get_or_insert_default().add_usual(&self.home);
            state.index.add_root(&self.root);
            let _ = state.learn(&self.home);
        }
        state
    }

    /// The state, brought up to date for a question.
    fn current(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.index.catch_up_cheaply();
        if state.index.facts_are_stale() {
            let _ = state.learn(&self.home);
        }
        state
    }
}

impl State {
    /// Brings the facts up to date.
    fn learn(&mut self, home: &Path) -> Result<(), WorkspaceError> {
        let mut derived = self.derive_facts(home);
        if self.unseen(Self::find_held_back) {
            self.is_outdated = true;
            derived = derived.and(self.derive_facts(home));
        }
        let added = self.unseen(Self::new_secret_objects);
        let lifted = self.secret_objects.committed_since(&self.facts);
        self.find_packed_stashes();
        let have_changed = !added.is_empty() || !lifted.is_empty();
        if have_changed {
            let saved = self.masks.change(&added, &lifted, &self.facts);
            derived = derived.and(saved).and(self.derive_facts(home));
        }
        // After a failure too, since running commands need their masks.
        if have_changed || !matches!(derived, Ok(false)) {
            self.tracked.masked = MaskedObjects::among(self.facts.secrets.keys());
            self.unseen(Self::find_latecomers);
            self.unseen(|state| state.find_needless_masks(&lifted));
            self.note_harmless_files();
            self.renew_substitutes();
            self.wake_guards();
        }
        derived?;
        self.facts.routes.tangled.clone().map_or(Ok(()), |at| Err(WorkspaceError::Tangled(at)))
    }

    /// Derives them again if anything they rest on has changed, and says whether it had.
    fn derive_facts(&mut self, home: &Path) -> Result<bool, WorkspaceError> {
        let reloaded = self.masks.reload();
        if matches!(reloaded, Ok(true)) {
            self.is_outdated = true;
            // Another session has masked a file, which may have been renamed since.
            if self.index.pursue(self.masks.inodes()) {
                self.index.rescan();
            }
        }
        let is_outdated = self.global.refresh(home)
            | self.authored.reload()
            | std::mem::take(&mut self.is_outdated);
        let mut remembered = Ok(());
        let is_due = is_outdated || self.index.facts_are_stale() || !self.facts.sources.unchanged();
        if is_due {
            remembered = self.unseen(|state| {
                let unlisted = state.unlisted_secrets(home);
                let Self { index, masks, global, settings, readings, .. } = state;
                state.facts = Arc::new(Facts::derive(
                    index, masks, global, settings, home, &unlisted, readings,
                ));
                state.masks.remember(&unlisted, &state.facts)
            });
        }
        remembered.and(reloaded).map(|_| is_due)
    }
}
