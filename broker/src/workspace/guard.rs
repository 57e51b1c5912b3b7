//! What the workspace does for one command: its masks and its gate's terms beforehand, the patrol
//! while it runs, and the account of it.

mod last_look;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use vouchsafe_common::disk;
use vouchsafe_common::paths::is_within;
use vouchsafe_common::sync::lock;
use vouchsafe_sandbox::write_gate::{Protection, Remasked, Terms, take_shared_turn};
use vouchsafe_sandbox::{Access, Mount, Plan};

use super::account::Books;
use super::api::Reach;
use super::command_masks::CommandMasks;
use super::facts::Facts;
use super::ignores::{Ignores, read_ignore_file};
use super::index::MAX_ENTRIES;
use super::mounts::{checkout_around, distant_worktrees, excluded, git_note, outer_git_dir};
use super::watch::Bell;
use super::writers::Doubts;
use super::{Aftermath, Exposure, Opened, Patrol, Shared, State, WorkspaceError, git, leftovers};

const MAX_MASKS: usize = 10_000;
/// How often a command is patrolled where there are no watches to say when.
const TICK: Duration = Duration::from_millis(250);

/// Readable when something has happened in the tree and [`Guard::patrol`] is due.
pub struct Guard {
    shared: Arc<Shared>,
    number: u64,
    bell: Bell,
    reach: Reach,
    masks: Arc<Mutex<CommandMasks>>,
    shows_credentials: bool,
    git_note: Option<String>,
    /// What the first command of a session has to tell of those before it.
    leftovers: Vec<String>,
    books: Mutex<Books>,
    /// The facts that the command's gate knows of.
    told: Mutex<Arc<Facts>>,
    doubts: Mutex<Doubts>,
    is_watched: bool,
    /// New directories have yet to be listed.
    has_backlog: AtomicBool,
}

/// What is known of a command that is running.
pub(super) struct Post {
    bell: Bell,
    pub exposure: Exposure,
    pub reach: Reach,
    /// By the clock that files are stamped with.
    pub began: i64,
    /// The directory of the settings that its git reads.
    pub git_settings: PathBuf,
    /// The directories of objects that it cannot read.
    pub withheld: Vec<PathBuf>,
    pub masks: Arc<Mutex<CommandMasks>>,
    /// Git's settings, and its directories of logs, whose credentials its gate hides.
    pub credentialed: Vec<PathBuf>,
    pub stop: Option<String>,
}

/// Until this is dropped no command can rename anything, and so move a file out of a mask's way.
/// Keep it until the command has started.
pub struct Stillness(#[expect(dead_code, reason = "holds a lock")] File);

impl Guard {
    pub(super) fn raise(
        shared: &Arc<Shared>,
        exposure: &Exposure,
        operation: &str,
        plan: &mut Plan,
    ) -> Result<(Self, Stillness), WorkspaceError> {
        let state = &mut *shared.lock();
        let leftovers = match state.posted {
            0 => leftovers::settle(&shared.all_state, &shared.state_dir),
            _ => Vec::new(),
        };
        let dirs = shared
            .copies
            .dirs_for(operation)
            .map_err(WorkspaceError::on("make", shared.copies.dir()))?;
        let turn = take_shared_turn(&dirs.repositories)
            .map_err(WorkspaceError::on("lock", &dirs.repositories))?;
        let bell = shared.bell.branch().map_err(WorkspaceError::on("watch", &shared.root))?;
        let mut reach = Reach(exposure.roots.clone());
        let checkout = checkout_around(shared);
        let git_note = checkout.as_ref().and_then(|it| git_note(it, &reach));
        if let Some(root) = checkout.and_then(|it| outer_git_dir(shared, &it, &reach)) {
            plan.mounts.push(Mount::in_place(root.path.clone(), None, root.access));
            reach.0.push(root);
        }
        let began = disk::file_clock();
        let masked = state.unseen(|state| state.survey(shared, exposure, &reach))?;
        if masked.len() > MAX_MASKS {
            return Err(WorkspaceError::TooMany { what: "secret files", limit: MAX_MASKS });
        }
        let facts = Arc::clone(&state.facts);
        let concealment = state.conceal(shared, exposure, &reach, &masked)?;
        plan.mounts.extend(concealment.mounts);
        let settings = state.global.publish(
            &shared.root,
            &excluded(&reach, &masked),
            &exposure.git_files,
            &shared.state_dir,
        );
        let settings =
            settings.map_err(WorkspaceError::on("write git's settings for", &shared.root))?;
        plan.mounts.push(git::mount_of(&settings));
        plan.env.extend(git::environment());

        let granted = state.masks.granted(&facts, &masked);
        let mut books = Books::new(&dirs);
        books.knows_no_secret = !concealment.shows_credentials
            && !facts
                .secrets
                .iter()
                .any(|(path, it)| reach.sees(path) && granted.contains(&it.identity()));
        plan.gate = Terms {
            protection: facts.protection.clone(),
            disposable: state.disposable(shared, &reach),
            secrets: granted,
            substituted: concealment.substituted.clone(),
            credentialed: concealment.credentialed.clone(),
            distant_worktrees: distant_worktrees(&facts, &reach),
            state: Some(dirs),
            ..std::mem::take(&mut plan.gate)
        };
        state.posted += 1;
        let number = state.posted;
        let masks = Arc::new(Mutex::new(CommandMasks::new(&masked, &concealment.substituted)));
        let post = Post {
            bell: bell.clone(),
            exposure: exposure.clone(),
            reach: reach.clone(),
            began,
            git_settings: settings,
            withheld: state.histories.withheld.clone(),
            masks: Arc::clone(&masks),
            credentialed: concealment.credentialed,
            stop: None,
        };
        state.writers.add(number, &post, books.knows_no_secret);
        state.posts.insert(number, post);
        // What was opened to prepare for the command is none of its doing.
        state.index.listen();
        state.index.opened.insert(number, Opened::default());
        if reach.writes_anything() {
            state.masks.note_start(number);
        }
        let guard = Self {
            shared: Arc::clone(shared),
            number,
            bell,
            reach,
            masks,
            shows_credentials: concealment.shows_credentials,
            git_note: concealment.history_note.or(git_note),
            leftovers,
            books: Mutex::new(books),
            told: Mutex::new(facts),
            doubts: Mutex::default(),
            has_backlog: false.into(),
            is_watched: state.index.unwatched.is_none(),
        };
        Ok((guard, Stillness(turn)))
    }

    pub fn masked(&self) -> Vec<PathBuf> {
        lock(&self.masks).paths().into_iter().collect()
    }

    /// Those of the masked files for which it reads the version that git has.
    pub fn substituted(&self) -> Vec<PathBuf> {
        lock(&self.masks).substituted().into_iter().collect()
    }

    /// Whether a grant lets it see the credentials in git's settings.
    pub fn shows_credentials(&self) -> bool {
        self.shows_credentials
    }

    /// Takes in its gate's answer to [`Patrol::Remask`]. Gives a secret file that the command may have read
    /// before it was masked.
    pub fn note_remasked(&self, path: &Path, done: &Remasked) -> Option<PathBuf> {
        let state = &mut *self.shared.lock();
        match *done {
            Remasked::Masked { was_unread, is_substituted } => {
                lock(&self.masks).note_masked(path, is_substituted);
                state.exclude_from_git(self.number, path);
                if !was_unread && state.was_opened_since_it_came(path) {
                    lock(&self.doubts).add(path);
                }
            }
            Remasked::Opened => lock(&self.masks).note_opened(path),
            Remasked::Substituted => {
                lock(&self.masks).note_substituted(path);
                return None;
            }
            Remasked::Own(version) => {
                state.index.note_known(path);
                state.writers.note_claim(self.number, path, version);
                return None;
            }
            Remasked::Unchanged | Remasked::TooLate | Remasked::Failed(_) => return None,
        }
        // Any object with a masked file's content is now known to be the person's, and they may have
        // changed an open one again since the gate looked.
        state.is_outdated = true;
        state.wake_guards();
        lock(&self.doubts).resolve(state, self.number)
    }

    /// Why git will not work as usual, if it will not.
    pub fn git_note(&self) -> Option<&str> {
        self.git_note.as_deref()
    }

    /// The directory of the command's ledger.
    pub fn ledger(&self) -> PathBuf {
        lock(&self.books).dir.clone()
    }

    /// The longest that may pass between two patrols.
    pub fn tick(&self) -> Option<Duration> {
        let is_waiting = self.has_backlog.load(Ordering::Relaxed) || !lock(&self.doubts).is_empty();
        (!self.is_watched || is_waiting).then_some(TICK)
    }

    /// Takes in what has happened in the tree, whoever did it.
    pub fn patrol(&self) -> Patrol {
        let state = &mut *self.shared.lock();
        self.bell.silence();
        state.index.listen();
        if state.is_outdated || state.index.facts_are_stale() || state.index.has_backlog() {
            state.index.catch_up_if_rested();
            // A failure is met again, and reported, by the next command.
            let _ = state.learn(&self.shared.home);
        }
        let State { index, facts, .. } = state;
        index.forget_opens_unless(|it| facts.secrets.contains_key(it) || facts.hidden.contains(it));
        self.has_backlog.store(state.index.has_backlog(), Ordering::Relaxed);
        let Some(post) = state.posts.get(&self.number) else { return Patrol::Continue };
        if let Some(secret) = lock(&self.doubts).resolve(state, self.number) {
            return Patrol::SecretOpened(secret);
        }
        let untold = lock(&self.masks).take_untold();
        if !untold.is_empty() {
            // The rest waits for the next patrol.
            self.bell.ring();
            return Patrol::Remask(untold);
        }
        let stop = post.stop.clone();
        let tangled = state.facts.routes.tangled.clone().map(WorkspaceError::Tangled);
        match stop.or(tangled.map(|it| it.to_string())) {
            Some(why) => Patrol::Stop(why),
            None => self.untold(state).map_or(Patrol::Continue, Patrol::Protect),
        }
    }

    /// For when the command has changed git's settings or a protected link.
    pub fn protection_now(&self) -> Result<Option<Protection>, WorkspaceError> {
        let state = &mut *self.shared.lock();
        state.index.catch_up();
        state.learn(&self.shared.home).map(|()| self.untold(state))
    }

    /// Whether the command would be left to read these files as they are now.
    pub fn may_read(&self, files: &[PathBuf]) -> bool {
        let state = &mut *self.shared.lock();
        let Some(post) = state.posts.get(&self.number) else { return false };
        let exposure = post.exposure.clone();
        let masked = state.unseen(|state| state.survey(&self.shared, &exposure, &self.reach));
        let is_covered = |mask: &PathBuf| files.iter().any(|file| is_within(file, mask));
        masked.is_ok_and(|masks| !masks.iter().any(is_covered))
    }

    fn untold(&self, state: &State) -> Option<Protection> {
        let told = std::mem::replace(&mut *lock(&self.told), Arc::clone(&state.facts));
        let is_news =
            !Arc::ptr_eq(&told, &state.facts) && told.protection != state.facts.protection;
        is_news.then(|| state.facts.protection.clone())
    }

    /// Call this before a directory that holds masked files is renamed, perhaps to a place that the
    /// walk skips.
    pub fn move_masks(&self, from: &Path, to: &Path) -> Result<(), WorkspaceError> {
        let state = &mut *self.shared.lock();
        let arriving = state.posts.values().flat_map(|it| lock(&it.masks).follow_move(from, to));
        let arriving = arriving.collect();
        state.masks.follow_move(from, to, arriving, &state.facts)
    }

    pub fn opened_so_far(&self) -> Opened {
        let state = &mut *self.shared.lock();
        state.listen();
        let opened = state.index.opened.get(&self.number).cloned().unwrap_or_default();
        self.within_sight(opened)
    }

    /// Leaves out what the command cannot have opened.
    fn within_sight(&self, mut opened: Opened) -> Opened {
        let is_seen = |path: &String| self.reach.sees(path.as_ref());
        let masks = lock(&self.masks);
        opened.files.retain(|path| is_seen(path) && !masks.have_always_covered(path.as_ref()));
        opened.directories.retain(is_seen);
        opened
    }

    /// Whether the command may have changed something that no account has yet.
    pub fn has_news(&self) -> bool {
        lock(&self.books).has_news()
    }

    /// The changes that have ended since the last account, while the command goes on.
    pub fn interim_account(&self, room: u64) -> Aftermath {
        self.books_for_account().account(&self.shared, &self.reach, room)
    }

    /// Call this once the command has ended. The journal has `room` for so many bytes of contents.
    pub fn settle(&self, room: u64) -> Aftermath {
        let last_look = self.last_look();
        let (mut opened, unwatched) = self.lower();
        let mut aftermath = self.books_for_account().close(&self.shared, &self.reach, room);
        last_look.into_iter().for_each(|it| self.doubt_secrets_among(it, &aftermath));
        aftermath.secret_opened = self.await_doubts();
        // All that is in a directory which the command made is its own, or was moved from a watch.
        for made in aftermath.all_changes().filter(|it| it.before.is_none()) {
            if made.after.is_some_and(|it| it.is_directory()) {
                opened.directories.remove(&*made.path.to_string_lossy());
            }
        }
        lock(&self.books).add_first_names(&mut opened);
        aftermath.opened = Some(self.within_sight(opened));
        aftermath.problems.extend(self.leftovers.iter().cloned().chain(unwatched));
        aftermath
    }

    fn books_for_account(&self) -> MutexGuard<'_, Books> {
        let mut books = lock(&self.books);
        books.masked = lock(&self.masks).files();
        books
    }

    /// Gives what was opened, and the first time why that is not known.
    fn lower(&self) -> (Opened, Option<String>) {
        let state = &mut *self.shared.lock();
        if state.posts.remove(&self.number).is_none() {
            return Default::default();
        }
        state.listen();
        if state.posts.is_empty() {
            state.index.opens_of_new_secrets.clear();
        }
        state.masks.note_end(self.number);
        let cause = state.index.unwatched.as_ref().filter(|_| !state.has_told_of_watches);
        let unwatched = cause.map(|cause| {
            format!(
                "The workspace cannot be watched ({cause}), so which files a command read is unknown, \
                 and each starts later. Raise fs.inotify.max_user_watches and max_user_instances."
            )
        });
        state.has_told_of_watches |= unwatched.is_some();
        let mut opened = state.index.opened.remove(&self.number).unwrap_or_default();
        let packages = state.index.skipped().filter(|dir| self.reach.sees(dir));
        opened.unwatched.extend(
            packages.take(super::opened::MAX_LISTED).map(|it| it.to_string_lossy().into_owned()),
        );
        (opened, unwatched)
    }
}

impl State {
    /// Brings the index and the facts up to date, and gives the paths to mask.
    pub(super) fn survey(
        &mut self,
        shared: &Shared,
        exposure: &Exposure,
        reach: &Reach,
    ) -> Result<Vec<PathBuf>, WorkspaceError> {
        self.index.catch_up();
        self.index.set_rules(&exposure.rules);
        reach.0.iter().for_each(|root| self.index.add_root(&root.path));
        // The walk skips installed packages, and would not hear of a marked file there being opened.
        let marked =
            exposure.marked.iter().filter(|file| reach.sees(file) && !self.index.lists(file));
        let unwatched: Vec<_> = marked.filter_map(|file| file.parent()).collect();
        unwatched
            .into_iter()
            .filter(|dir| reach.sees(dir))
            .for_each(|dir| self.index.add_root(dir));
        if self.index.is_overfull() {
            return Err(WorkspaceError::TooMany { what: "files", limit: MAX_ENTRIES });
        }
        self.is_outdated |= self.facts.are_relinked();
        self.learn(&shared.home)?;
        self.masks
            .choose(&self.index, &self.facts, &mut self.tracked, &self.authored, exposure, reach)
    }

    /// Has every guard patrol, since the events that would have woken them have been read.
    pub(super) fn wake_guards(&self) {
        self.posts.values().for_each(|post| post.bell.ring());
    }

    /// The packages and caches that git ignores, sorted by their bytes.
    fn disposable(&mut self, shared: &Shared, reach: &Reach) -> Vec<PathBuf> {
        let global = |top: &Path| self.global.excludes(top);
        let mut ignores = Ignores::new(&mut self.ignores, &read_ignore_file, &global);
        let writable = reach
            .0
            .iter()
            .filter(|it| it.access == Access::ReadWrite && !self.facts.caches.is_empty());
        writable.for_each(|root| ignores.look_above(&root.path, &shared.home));
        let mut is_ignored = |dir: &&PathBuf| {
            let root = reach.root_of(dir).filter(|root| root.access == Access::ReadWrite);
            // This asks of what is in it, since many a cache ignores its own files.
            root.is_some_and(|root| ignores.group(&root.path, &dir.join("_"), false).is_some())
        };
        let mut dirs: Vec<_> =
            self.facts.caches.iter().filter(|it| is_ignored(it)).cloned().collect();
        // What becomes of a file that an account has listed must be listed too, or undo would take
        // the next change to it for the person's.
        let holds_a_listed_file = |dir: &PathBuf| {
            self.shown.range(dir.clone()..).next().is_some_and(|path| path.starts_with(dir))
        };
        dirs.retain(|dir| !holds_a_listed_file(dir));
        dirs.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        dirs
    }
}

impl AsFd for Guard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.lower();
        self.shared.lock().writers.remove(self.number);
    }
}
