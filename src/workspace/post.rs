//! What is known about each command and job that is running. Whichever guard is woken looks after
//! them all, so that none acts on what another is about to put back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::baseline::Delta;
use super::disk::{self, Identity};
use super::git::{self, Shadow};
use super::index::{Index, MAX_ENTRIES};
use super::keeper::Keeper;
use super::masks::Masks;
use super::sentry::{Moment, Sentry};
use super::watch::Bell;
use super::{State, WorkspaceError};

/// How many levels of locked directories are opened up after a command.
const MAX_UNLOCKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Foreground,
    /// Guarded as a job is, but it is waited for, so its changes are its own.
    Hook,
    Job,
}

/// The foreground command sorts first, so a change that it may have made is reported with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PostId(pub Duty, pub u64);

pub struct Post {
    pub sentry: Sentry,
    pub keeper: Keeper,
    pub bell: Bell,
    /// Each masked path, with the file that the mask is on.
    pub masked: Vec<(PathBuf, Option<Identity>)>,
    pub was_blind: BTreeSet<PathBuf>,
    /// It is a job, or one ran beside it.
    pub overlapped: bool,
    pub delta: Delta,
}

impl State {
    pub(super) fn has_foreground(&self) -> bool {
        self.posts.keys().any(|id| id.0 == Duty::Foreground)
    }

    /// Undoes what has been done to protected paths so far, and says whether there was anything.
    pub(super) fn patrol(&mut self, home: &Path) -> bool {
        let (attended, mut acted) = (self.has_foreground(), false);
        if self.posts.keys().any(|id| id.0 != Duty::Foreground) {
            // A failure is met again, and reported, by the next command.
            let _ = self.learn(home);
        }
        for (id, post) in &mut self.posts {
            let (news, strikes) = (self.index.take_news(*id), post.keeper.strikes());
            post.sentry.inspect(&self.index, &news, &mut post.keeper, Moment::Running);
            post.check_masks(&self.index);
            let struck = post.keeper.strikes() > strikes;
            acted |= struck;
            if id.0 != Duty::Foreground {
                // The change may be the person's, who must be able to make it again.
                if let Some(latest) = post.keeper.latest().filter(|_| struck && !attended) {
                    let path = latest.path.display();
                    post.keeper.stop(format!(
                        "{path}, a protected path, changed while it ran; the change was set \
                         aside, so if it was yours, make it again"
                    ));
                }
                if let Some(path) = post.sentry.unguarded(&self.index, &self.facts) {
                    let path = path.display();
                    post.keeper.stop(format!("{path} has become a protected path; run it again"));
                }
                if let Some(path) = &self.facts.routes.tangled {
                    post.keeper.stop(WorkspaceError::Tangled(path.clone()).to_string());
                }
            }
            if self.index.overfull {
                post.keeper.stop(format!("the tree grew past {MAX_ENTRIES} files"));
            }
            if post.keeper.reason_to_stop().is_some() {
                post.bell.ring();
            }
        }
        self.shadows.iter_mut().for_each(Shadow::publish_packed_refs);
        acted
    }
}

impl Post {
    /// Replacing a file from outside takes the mask off it.
    fn check_masks(&mut self, index: &Index) {
        for (path, then) in &self.masked {
            if index.get(path).is_some_and(|now| Some(now.identity()) != *then) {
                let path = path.display();
                self.keeper.stop(format!("{path} was replaced and lost its mask; run it again"));
            }
        }
    }

    /// Leaves unmasked the sockets and FIFOs that it has made.
    pub fn adopt_channels(&self, id: PostId, index: &Index, masks: &mut Masks) {
        for path in index.logs.get(&id).into_iter().flat_map(|log| log.before.keys()) {
            let Some(stat) = index.get(path).filter(|stat| stat.kind.is_channel()) else {
                continue;
            };
            // Renaming a directory makes a masked channel appear under a new path.
            let masked = |(at, file): &(PathBuf, _)| at == path || *file == Some(stat.identity());
            if self.sentry.reach.writes(path)
                && !git::in_dot_git(path)
                && !self.masked.iter().any(masked)
            {
                masks.adopt_channel(path, stat);
            }
        }
    }

    /// A directory that cannot be listed may hide anything, so those the command locked are opened.
    pub fn unlock_directories(&mut self, index: &mut Index) {
        let new = |index: &Index| -> Vec<PathBuf> {
            let blind = index.blind.difference(&self.was_blind);
            blind.filter(|dir| self.sentry.reach.writes(dir)).cloned().collect()
        };
        for _ in 0..MAX_UNLOCKS {
            let locked = new(index);
            for dir in locked.iter().filter(|dir| disk::unlock(dir).is_ok()) {
                index.rescan(dir);
            }
            if new(index) == locked {
                break;
            }
        }
        for dir in new(index) {
            let dir = dir.display();
            self.keeper.remark(format!("could not look inside {dir}; check it by hand"));
        }
    }
}
