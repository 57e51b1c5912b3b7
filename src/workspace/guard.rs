//! The watch over one command: its mounts, the patrol while it runs, and the account afterwards.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::api::Reach;
use super::baseline::Delta;
use super::disk;
use super::index::{Log, MAX_ENTRIES};
use super::mounts::{excluded, git_note, outer_git_dir, pins, shadow_git_dirs, take_back_git_dirs};
use super::post::{Duty, Post, PostId};
use super::sentry::{Moment, Sentry};
use super::watch::Bell;
use super::{Aftermath, Exposure, Patrol, Shared, State, WorkspaceError, git};
use crate::sandbox::{Access, Mount, MountKind};

const MAX_MOUNTS: usize = 10_000;
/// How often a job's plantings are cleared away before a new command gives up.
const MAX_SWEEPS: usize = 10;

/// Readable when the tree has changed and [`Guard::patrol`] is due.
pub struct Guard {
    shared: Arc<Shared>,
    id: PostId,
    bell: Bell,
    mounts: Vec<Mount>,
    env: Vec<(OsString, OsString)>,
    masked: Vec<PathBuf>,
    git_note: Option<String>,
    ticker: Option<Arc<()>>,
}

impl Guard {
    pub(super) fn raise(
        shared: &Arc<Shared>,
        exposure: &Exposure,
        duty: Duty,
    ) -> Result<Self, WorkspaceError> {
        let state = &mut *shared.lock();
        if duty == Duty::Foreground && state.has_foreground() {
            return Err(WorkspaceError::Busy);
        }
        let bell = shared.bell.branch().map_err(WorkspaceError::on("watch", &shared.root))?;
        let mut reach = Reach(exposure.roots.clone());
        let mut mounts = Vec::new();
        let git_note = git_note(shared, &reach, duty);
        if let Some(root) = outer_git_dir(shared, &reach, duty) {
            if root.access == Access::ReadOnly {
                mounts.push(Mount::in_place(root.path.clone(), None, root.access));
            }
            reach.0.push(root);
        }
        survey(shared, state, exposure, &reach)?;
        let masked = state.masks.choose(&state.index, &state.facts, exposure, &reach)?;
        mounts.extend(pins(state, &reach, &masked));
        shadow_git_dirs(state, &reach, duty, &mut mounts)?;
        let elders: Vec<_> = state.posts.values().map(|post| &post.sentry).collect();
        // What can write nothing leaves no doubt about who made a change.
        let (facts, writes) = (Arc::clone(&state.facts), reach.writes_anything());
        let overlapped = duty == Duty::Job || elders.iter().any(|it| it.reach.writes_anything());
        let as_job = overlapped || duty == Duty::Hook;
        let sentry = Sentry::post(&state.index, facts, reach, as_job, &elders, &mut mounts)?;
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

        let writable = sentry.reach.0.iter().filter(|root| root.access == Access::ReadWrite);
        state.cover(writable.map(|root| &root.path), &shared.home);
        if let Some(spares) = state.spares.as_mut().filter(|_| duty == Duty::Foreground) {
            for shadow in &state.shadows {
                spares.refresh(shadow.real(), &state.index, &mut state.scratch);
            }
        }
        state.posted += 1;
        let id = PostId(duty, state.posted);
        let file = |path: &PathBuf| (path.clone(), state.index.get(path).map(disk::Stat::identity));
        let post = Post {
            sentry,
            keeper: state.keeper.deputy(),
            bell: bell.clone(),
            masked: masked.iter().map(file).collect(),
            was_blind: state.index.blind.clone(),
            overlapped,
            delta: Delta::default(),
        };
        state.posts.values_mut().for_each(|elder| elder.overlapped |= writes);
        state.posts.insert(id, post);
        state.index.logs.insert(id, Log::default());
        let (shared, env) = (Arc::clone(shared), git::environment());
        let mut guard = Self { shared, id, bell, mounts, env, masked, git_note, ticker: None };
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

    /// Why git will not work as usual, if it will not.
    pub fn git_note(&self) -> Option<&str> {
        self.git_note.as_deref()
    }

    /// Undoes what the command has done to protected paths so far.
    pub fn patrol(&mut self) -> Patrol {
        let shared = Arc::clone(&self.shared);
        let state = &mut *shared.lock();
        shared.bell.silence();
        state.index.catch_up_cheaply();
        self.tick_if_unwatched(state);
        state.patrol(&shared.home);
        let reason = state.posts.get(&self.id).and_then(|post| post.keeper.reason_to_stop());
        reason.map_or(Patrol::Continue, Patrol::Stop)
    }

    /// Call this once all the command's processes are dead.
    pub fn settle(self) -> Aftermath {
        let state = &mut *self.shared.lock();
        let mut aftermath = self.finish(state).unwrap_or_default();
        state.keeper.report(&mut aftermath);
        aftermath
    }

    fn tick_if_unwatched(&mut self, state: &mut State) {
        if !state.index.is_watching() && self.ticker.is_none() {
            match (self.shared.bell.keep_ringing(), state.posts.get_mut(&self.id)) {
                (Err(error), Some(post)) => post.keeper.fail("watch", &self.shared.root, &error),
                (ticker, _) => self.ticker = ticker.ok(),
            }
        }
    }

    /// `None` if it has finished already.
    fn finish(&self, state: &mut State) -> Option<Aftermath> {
        let mut post = state.posts.remove(&self.id)?;
        state.index.catch_up();
        post.unlock_directories(&mut state.index);
        if self.id.0 == Duty::Foreground && take_back_git_dirs(state, self.id, &mut post.keeper) {
            state.index.catch_up();
        }
        let news = state.index.take_news(self.id);
        post.sentry.inspect(&state.index, &news, &mut post.keeper, Moment::Ended);
        if post.keeper.strikes() > 0 {
            state.index.catch_up();
        }
        if state.index.has_news() && !state.posts.is_empty() {
            // The events just read would have woken the others.
            self.shared.bell.ring();
        }
        post.adopt_channels(self.id, &state.index, &mut state.masks);
        let log = state.index.logs.remove(&self.id).unwrap_or_default();
        let delta = state.track(&self.shared.home);
        post.delta.extend(&delta, |path| post.sentry.reach.writes(path));
        if let Some(path) = &state.facts.routes.tangled {
            let tangle = WorkspaceError::Tangled(path.clone());
            post.keeper.remark(format!("its changes cannot be undone, since {tangle}"));
        }
        let mut aftermath = post.account(self.id.0, &state.index, &state.baseline.copies, log);
        post.keeper.report(&mut aftermath);
        Some(aftermath)
    }
}

/// Brings the index and the facts up to date, with nothing in them that a job has just planted.
pub(super) fn survey(
    shared: &Shared,
    state: &mut State,
    exposure: &Exposure,
    reach: &Reach,
) -> Result<(), WorkspaceError> {
    let mut sweep = || {
        shared.bell.silence();
        state.index.catch_up();
        state.index.set_rules(&exposure.rules);
        reach.0.iter().for_each(|root| state.index.add_root(&root.path));
        !state.patrol(&shared.home)
    };
    if !(0..MAX_SWEEPS).any(|_| sweep()) {
        return Err(WorkspaceError::Contested);
    }
    if state.index.overfull {
        return Err(WorkspaceError::TooMany { what: "files", limit: MAX_ENTRIES });
    }
    for (id, post) in &state.posts {
        post.adopt_channels(*id, &state.index, &mut state.masks);
    }
    state.learn(&shared.home)
}

impl AsFd for Guard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let state = &mut *self.shared.lock();
        if let Some(unread) = self.finish(state) {
            state.keeper.carry(unread);
        }
    }
}

fn contains(sorted: &[PathBuf], path: &Path) -> bool {
    sorted.binary_search_by(|known| known.as_path().cmp(path)).is_ok()
}
