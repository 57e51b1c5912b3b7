//! The index of the tree and the guards around a command.
//!
//! This code runs outside the sandbox, on trees that a hostile command controls. It reaches them
//! only through `disk`, and never runs git.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "guards the tree")]

mod account;
mod api;
mod baseline;
mod changes;
mod copies;
mod disk;
mod facts;
mod git;
mod guard;
mod ignores;
mod index;
mod keeper;
pub mod marks;
mod masks;
mod mounts;
mod original;
mod post;
mod routes;
mod scratch;
mod sentry;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

pub use api::{
    Aftermath, Exposure, ExtraRules, Patrol, Root, Sensitivity, Withheld, WorkspaceError,
};
pub use changes::{ChangeKind, Changed, Images, MAX_KEPT, Unread, Version};
pub use copies::Keep;
pub use guard::Guard;
pub(crate) use ignores::parse_ignores;
pub use original::Content;

use crate::sandbox::FileId;
use crate::sync::lock;
use baseline::Baseline;
use copies::Copies;
use facts::Facts;
use git::{Checkout, Global, Shadow, Spares};
use index::Index;
use keeper::Keeper;
use masks::Masks;
use post::{Duty, Post, PostId};
use scratch::Scratch;
use watch::Bell;

/// One session's view of a workspace.
pub struct Workspace {
    shared: Arc<Shared>,
    scan: Option<JoinHandle<()>>,
}

struct Shared {
    root: PathBuf,
    home: PathBuf,
    keep: Keep,
    bell: Bell,
    state: Mutex<State>,
}

struct State {
    scanned: bool,
    index: Index,
    baseline: Baseline,
    facts: Arc<Facts>,
    global: Global,
    masks: Masks,
    shadows: Vec<Shadow>,
    /// `None` in a session that keeps no contents.
    spares: Option<Spares>,
    scratch: Scratch,
    /// Holds what no guard has reported yet.
    keeper: Keeper,
    posts: BTreeMap<PostId, Post>,
    posted: u64,
}

impl Workspace {
    /// Starts the scan and returns. `state_dir` is shared by the workspace's sessions.
    pub fn open(
        keep: Keep,
        root: &Path,
        state_dir: &Path,
        session: &str,
        home: &Path,
    ) -> io::Result<Self> {
        let root = root.canonicalize()?;
        disk::make_private(state_dir)?;
        let state_dir = state_dir.canonicalize()?;
        let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
        let bell = Bell::new()?;
        let state = Mutex::new(State {
            scanned: false,
            index: Index::new(&root, &bell),
            baseline: Baseline::new(Copies::new(&state_dir, keep)),
            facts: Arc::default(),
            global: Global::default(),
            masks: Masks::new(&state_dir),
            shadows: Vec::new(),
            spares: (keep == Keep::Contents).then(Spares::default),
            scratch: Scratch::new(&state_dir, session),
            keeper: Keeper::new(&state_dir),
            posts: BTreeMap::new(),
            posted: 0,
        });
        let shared = Arc::new(Shared { root, home, keep, bell, state });
        let scanner = Arc::clone(&shared);
        let scan =
            thread::Builder::new().name("scan".into()).spawn(move || drop(scanner.lock()))?;
        Ok(Self { shared, scan: Some(scan) })
    }

    /// What the index knows about a resolved path, beyond what its name says.
    pub fn classify(&self, path: &Path, id: Option<FileId>) -> Sensitivity {
        let state = self.shared.current();
        let id = id.or_else(|| state.index.get(path).map(|stat| stat.id));
        state.facts.classify(path, id)
    }

    /// What `classify` says of secrets now, for a search that asks it of many files.
    pub fn secrets(&self) -> impl Fn(&Path, FileId) -> bool + Sync + use<> {
        let facts = Arc::clone(&self.shared.current().facts);
        move |path, id| facts.is_secret(path, Some(id))
    }

    /// The names that these files have at or beneath `place`, as far as the index goes.
    pub fn names_of(&self, ids: &HashSet<FileId>, place: &Path) -> Vec<(FileId, PathBuf)> {
        let state = self.shared.current();
        let found = state.index.within(place).filter(|(_, it)| ids.contains(&it.id));
        found.map(|(path, stat)| (stat.id, path.to_owned())).collect()
    }

    /// Prepares for one command. The guard must be settled before the next is asked for.
    pub fn guard(&self, exposure: &Exposure) -> Result<Guard, WorkspaceError> {
        Guard::raise(&self.shared, exposure, Duty::Foreground)
    }

    /// The secret files that a command would find masked, as far as they are known.
    pub fn masked(&self, exposure: &Exposure) -> Vec<PathBuf> {
        let state = &mut *self.shared.lock();
        let reach = api::Reach(exposure.roots.clone());
        let masked = guard::survey(&self.shared, state, exposure, &reach)
            .and_then(|()| state.masks.choose(&state.index, &state.facts, exposure, &reach));
        masked.into_iter().flatten().filter(|path| state.facts.secrets.contains(path)).collect()
    }

    /// Prepares for a background job. Any number can run beside each other and one command.
    pub fn guard_job(&self, exposure: &Exposure) -> Result<Guard, WorkspaceError> {
        Guard::raise(&self.shared, exposure, Duty::Job)
    }

    /// As for a job, but what it changes is kept for undo.
    pub fn guard_hook(&self, exposure: &Exposure) -> Result<Guard, WorkspaceError> {
        Guard::raise(&self.shared, exposure, Duty::Hook)
    }

    /// Runs a `write` that the broker permitted, so that no guard puts it back. It gives what it
    /// left at `path`, which is believed in place of the disk, where a job can write too.
    pub fn approved(
        &self,
        path: &Path,
        write: impl FnOnce() -> io::Result<Option<Content>>,
    ) -> io::Result<()> {
        let state = &mut *self.shared.lock();
        let content = write()?;
        if !state.posts.is_empty() {
            state.index.catch_up();
            for post in state.posts.values_mut() {
                post.sentry.approve(&state.index, path, content.as_ref());
            }
            self.shared.bell.ring();
        }
        Ok(())
    }

    /// The commit that is checked out, in hexadecimal.
    pub fn commit(&self) -> Option<String> {
        Checkout::around(&self.shared.root)?.commit()
    }

    /// The top of the checkout that holds the workspace.
    pub fn repository(&self) -> Option<PathBuf> {
        Checkout::around(&self.shared.root).map(|checkout| checkout.top)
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
        if !std::mem::replace(&mut state.scanned, true) {
            self.scan(&mut state);
        }
        state
    }

    fn scan(&self, state: &mut State) {
        state.scratch.recover(&mut state.keeper);
        state.index.add_root(&self.root);
        // `guard` learns again, and reports a failure.
        // A program's one command is sure to come, so it is prepared for while the sandbox starts.
        if state.learn(&self.home).is_ok() && self.keep == Keep::Digests {
            state.cover([&self.root].into_iter(), &self.home);
        }
    }

    /// The state, brought up to date for a question.
    fn current(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.index.catch_up_cheaply();
        if state.index.has_news() {
            // The events just read would have woken the guard.
            self.bell.ring();
        }
        if state.index.facts_are_stale() {
            let _ = state.learn(&self.home);
        }
        state
    }
}

impl State {
    /// Derives the facts again if anything they rest on has changed.
    fn learn(&mut self, home: &Path) -> Result<(), WorkspaceError> {
        let reloaded = self.masks.reload();
        let outside = self.global.refresh(home) | !self.facts.sources.unchanged();
        if outside || self.index.facts_are_stale() || matches!(reloaded, Ok(true)) {
            self.facts = Arc::new(Facts::derive(&mut self.index, &self.masks, &self.global, home));
        }
        reloaded?;
        self.facts.routes.tangled.clone().map_or(Ok(()), |at| Err(WorkspaceError::Tangled(at)))
    }
}
