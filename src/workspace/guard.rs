//! The watch over one command: its mounts, the patrol while it runs, and the account afterwards.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vouchsafe_policy::{Protected, is_secret};

use super::api::Reach;
use super::disk::{self, Identity, Kind};
use super::git::{self, Checkout, Shadow};
use super::index::{Log, MAX_ENTRIES};
use super::sentry::{Moment, Sentry};
use super::{
    Aftermath, ChangeKind, Changed, Exposure, Patrol, Root, Shared, State, WorkspaceError, facts,
};
use crate::sandbox::{Access, Mount, MountKind, Source};

const MAX_MOUNTS: usize = 10_000;
const MAX_CHANGED: usize = 10_000;
/// Further repositories are read-only.
const MAX_SHADOWS: usize = 64;
/// How many levels of locked directories are opened up after a command.
const MAX_UNLOCKS: usize = 64;

/// Readable when the tree has changed and [`Guard::patrol`] is due.
pub struct Guard {
    shared: Arc<Shared>,
    mounts: Vec<Mount>,
    env: Vec<(OsString, OsString)>,
    masked: Vec<PathBuf>,
    masked_files: Vec<Option<Identity>>,
    was_blind: BTreeSet<PathBuf>,
    sentry: Sentry,
    ticker: Option<Arc<()>>,
    settled: bool,
}

impl Guard {
    pub(super) fn raise(shared: &Arc<Shared>, exposure: &Exposure) -> Result<Self, WorkspaceError> {
        let state = &mut *shared.lock();
        if state.guarded {
            return Err(WorkspaceError::Busy);
        }
        shared.bell.silence();
        let mut reach = Reach(exposure.roots.clone());
        let mut mounts = Vec::new();
        if let Some(root) = outer_git_dir(shared, &reach) {
            if root.access == Access::ReadOnly {
                let source = Source { path: root.path.clone(), identity: None };
                let kind = MountKind::Host { source, access: root.access };
                mounts.push(Mount { at: root.path.clone(), kind });
            }
            reach.0.push(root);
        }
        state.index.catch_up();
        state.index.set_rules(&exposure.rules);
        reach.0.iter().for_each(|root| state.index.add_root(&root.path));
        if state.index.overfull {
            return Err(WorkspaceError::TooMany { what: "files", limit: MAX_ENTRIES });
        }
        state.learn(&shared.home)?;
        let masked = state.masks.choose(&state.index, &state.facts, exposure, &reach)?;
        mounts.extend(pins(state, &reach, &masked));
        shadow_git_dirs(state, &reach, &mut mounts)?;
        let sentry = Sentry::post(&state.index, Arc::clone(&state.facts), reach, &mut mounts)?;
        mounts.retain(|mount| !mount.at.ancestors().any(|at| contains(&masked, at)));
        mounts.extend(masked.iter().map(|at| Mount { at: at.clone(), kind: MountKind::Mask }));
        if mounts.len() > MAX_MOUNTS {
            let what = "secret and protected files";
            return Err(WorkspaceError::TooMany { what, limit: MAX_MOUNTS });
        }
        let unwritten = WorkspaceError::on("write git's settings for", &shared.root);
        let excluded = excluded(state, &sentry.reach, &masked);
        let settings = state.global.publish(&shared.root, &excluded, &mut state.scratch);
        mounts.push(settings.map_err(unwritten)?);

        state.index.log = Some(Log::default());
        state.keeper.pardon();
        state.guarded = true;
        let identity = |path: &PathBuf| state.index.get(path).map(disk::Stat::identity);
        let mut guard = Self {
            shared: Arc::clone(shared),
            mounts,
            env: git::environment(),
            masked_files: masked.iter().map(identity).collect(),
            masked,
            was_blind: state.index.blind.clone(),
            sentry,
            ticker: None,
            settled: false,
        };
        guard.tick_if_unwatched(state);
        Ok(guard)
    }

    /// To go on top of the roots.
    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    pub fn env(&self) -> &[(OsString, OsString)] {
        &self.env
    }

    pub fn masked(&self) -> &[PathBuf] {
        &self.masked
    }

    /// Undoes what the command has done to protected paths so far.
    pub fn patrol(&mut self) -> Patrol {
        let shared = Arc::clone(&self.shared);
        let state = &mut *shared.lock();
        shared.bell.silence();
        state.index.catch_up_cheaply();
        self.tick_if_unwatched(state);
        self.sentry.inspect(&mut state.index, &mut state.keeper, Moment::Running);
        state.shadows.iter_mut().for_each(Shadow::publish_packed_refs);
        // Replacing a file from outside takes the mask off it.
        for (path, then) in self.masked.iter().zip(&self.masked_files) {
            if state.index.get(path).is_some_and(|now| Some(now.identity()) != *then) {
                let path = path.display();
                state.keeper.stop(format!("{path} was replaced and lost its mask; run it again"));
            }
        }
        if state.index.overfull {
            state.keeper.stop(format!("the tree grew past {MAX_ENTRIES} files"));
        }
        state.keeper.reason_to_stop().map_or(Patrol::Continue, Patrol::Stop)
    }

    /// Call this once all the command's processes are dead.
    pub fn settle(mut self) -> Aftermath {
        let mut aftermath = self.finish();
        self.shared.lock().keeper.report(&mut aftermath);
        aftermath
    }

    fn tick_if_unwatched(&mut self, state: &mut State) {
        if !state.index.is_watching() && self.ticker.is_none() {
            match self.shared.bell.keep_ringing() {
                Ok(ticker) => self.ticker = Some(ticker),
                Err(error) => state.keeper.fail("watch", &self.shared.root, &error),
            }
        }
    }

    fn finish(&mut self) -> Aftermath {
        self.settled = true;
        let shared = Arc::clone(&self.shared);
        let state = &mut *shared.lock();
        state.index.catch_up();
        self.unlock_directories(state);
        let mut copied = false;
        for shadow in &mut state.shadows {
            shadow.follow_rename(&state.index);
            copied |= shadow.copy_back(&mut state.keeper);
        }
        if copied {
            state.index.catch_up();
        }
        self.sentry.inspect(&mut state.index, &mut state.keeper, Moment::Ended);
        if state.keeper.has_acted() {
            state.index.catch_up();
        }
        state.guarded = false;
        self.account(state)
    }

    /// A directory that cannot be listed may hide anything, so those the command locked are opened.
    fn unlock_directories(&self, state: &mut State) {
        let new = |state: &State| -> Vec<PathBuf> {
            let blind = state.index.blind.difference(&self.was_blind);
            blind.filter(|dir| self.sentry.reach.writes(dir)).cloned().collect()
        };
        for _ in 0..MAX_UNLOCKS {
            let locked = new(state);
            for dir in locked.iter().filter(|dir| disk::unlock(dir).is_ok()) {
                state.index.rescan(dir);
            }
            if new(state) == locked {
                break;
            }
        }
        for dir in new(state) {
            let dir = dir.display();
            state.keeper.remark(format!("could not look inside {dir}; check it by hand"));
        }
    }

    fn account(&self, state: &mut State) -> Aftermath {
        let mut aftermath = Aftermath::default();
        for (path, before) in state.index.log.take().unwrap_or_default().before {
            let is_file = |stat: &disk::Stat| stat.kind != Kind::Directory;
            let now = state.index.get(&path).copied();
            let (kind, stat) = match (before.filter(is_file), now.filter(is_file)) {
                (None, Some(stat)) => (ChangeKind::Created, stat),
                (Some(_), Some(stat)) => (ChangeKind::Modified, stat),
                (Some(stat), None) => (ChangeKind::Deleted, stat),
                (None, None) => continue,
            };
            if !self.sentry.reach.writes(&path) || git::in_dot_git(&path) {
                continue;
            }
            // Renaming a directory makes a masked channel appear under a new path.
            if stat.kind.is_channel()
                && !contains(&self.masked, &path)
                && !self.masked_files.contains(&Some(stat.identity()))
            {
                state.masks.adopt_channel(&path, &stat);
            }
            if self.sentry.is_instructions(&state.index, &path, stat.kind) {
                aftermath.instructions_changed.push(path.clone());
            }
            if !self.sentry.puts_back(&path) || now.is_none() {
                aftermath.changed_total += 1;
                if aftermath.changed.len() < MAX_CHANGED {
                    aftermath.changed.push(Changed { path, kind });
                }
            }
        }
        let unheard = self.sentry.instructions_changed_by_link();
        aftermath.instructions_changed.extend(unheard);
        aftermath.instructions_changed.sort();
        aftermath.instructions_changed.dedup();
        aftermath
    }
}

impl AsFd for Guard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.bell.as_fd()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.settled {
            // What is withheld here is reported with the next command.
            self.finish();
        }
    }
}

fn contains(sorted: &[PathBuf], path: &Path) -> bool {
    sorted.binary_search_by(|known| known.as_path().cmp(path)).is_ok()
}

/// The workspace's git directory, when no root holds it.
fn outer_git_dir(shared: &Shared, reach: &Reach) -> Option<Root> {
    let access = reach.root_of(&shared.root)?.access;
    let checkout = Checkout::around(&shared.root)?;
    if reach.sees(&checkout.common) || shared.home.starts_with(&checkout.top) {
        return None;
    }
    // With part of the checkout out of sight, `git add -A` would stage the rest as deleted.
    let access = if reach.sees(&checkout.top) { access } else { Access::ReadOnly };
    Some(Root { path: checkout.common, access })
}

/// Directories whose renaming would unmask a secret, redirect git, or carry off an inner root.
fn pins(state: &State, reach: &Reach, masked: &[PathBuf]) -> Vec<Mount> {
    let secret = masked.iter().flat_map(|path| facts::defining_parents(path, is_secret));
    let by_rule = masked.iter().filter(|path| state.facts.hidden.contains(*path));
    let frozen = state.facts.protected.keys().filter(|path| (state.index.rules.freeze)(path));
    let roots = reach.0.iter().map(|root| &root.path);
    let held = by_rule.chain(frozen).chain(roots).flat_map(|path| path.ancestors().skip(1));
    let anchors = state.facts.anchors.iter().map(PathBuf::as_path);
    let dirs: BTreeSet<_> = secret.chain(held).chain(anchors).collect();
    let movable = |dir: &&Path| {
        state.index.is(dir, Kind::Directory)
            && state.facts.git_dir_of(dir).is_none()
            && reach.writes(dir)
            && reach.0.iter().all(|root| root.path != *dir)
    };
    let pin = |dir: &Path| Mount { at: dir.to_owned(), kind: MountKind::Pin };
    dirs.into_iter().filter(movable).map(pin).collect()
}

fn shadow_git_dirs(
    state: &mut State,
    reach: &Reach,
    mounts: &mut Vec<Mount>,
) -> Result<(), WorkspaceError> {
    let facts = &state.facts;
    let outermost = |dir: &Path| {
        let outer = dir.parent().and_then(|parent| facts.git_dir_of(parent));
        !outer.is_some_and(|outer| reach.writes(outer) && !git::is_shared(outer, dir))
    };
    let mut dirs: Vec<_> =
        facts.git_dirs.iter().filter(|(dir, _)| reach.writes(dir) && outermost(dir)).collect();
    dirs.sort_by_key(|(dir, _)| dir.components().count());
    // A root inside a git directory would be a way past its shadow.
    for root in reach.0.iter().filter(|root| root.access == Access::ReadWrite) {
        if facts.git_dir_of(&root.path).is_some_and(|dir| dir != root.path) {
            mounts.push(Mount { at: root.path.clone(), kind: MountKind::Freeze });
        }
    }
    state.shadows.retain(|shadow| shadow.is_still_of(&facts.git_dirs));
    for (rank, (dir, identity)) in dirs.into_iter().enumerate() {
        let in_protected = dir.ancestors().any(|above| {
            facts.protected.get(above).is_some_and(|why| *why != Protected::Instructions)
                && reach.same_root(above, dir)
        });
        if in_protected {
            continue;
        }
        if rank >= MAX_SHADOWS {
            mounts.push(Mount { at: dir.clone(), kind: MountKind::Freeze });
            continue;
        }
        let failed = || WorkspaceError::on("make a private copy of", dir);
        let known = state.shadows.iter().position(|shadow| shadow.real() == dir);
        let mut shadow = match known {
            Some(position) => state.shadows.swap_remove(position),
            None => Shadow::new(state.scratch.slot().map_err(failed())?, dir, *identity),
        };
        mounts.extend(shadow.prepare().map_err(failed())?);
        state.shadows.push(shadow);
    }
    Ok(())
}

/// Each masked path as seen from its root and from every checkout around it.
fn excluded<'a>(state: &State, reach: &Reach, masked: &'a [PathBuf]) -> BTreeSet<&'a Path> {
    let is_top = |dir: &Path| match state.index.covers(dir) {
        true => {
            state.index.get(&dir.join(".git")).is_some()
                || reach.0.iter().any(|root| root.path == dir)
        }
        false => disk::stat(&dir.join(".git")).is_some(),
    };
    let from_tops = |path: &'a PathBuf| {
        let tops = path.ancestors().skip(1).filter(|dir| is_top(dir));
        tops.filter_map(|top| path.strip_prefix(top).ok())
    };
    masked.iter().flat_map(from_tops).collect()
}
