//! Finds the secret files that a command may have read, if it ended before they could be masked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;

use super::{Guard, Post};
use crate::workspace::{Aftermath, Exposure};

/// What a command was given, and the files that came and were opened while it ran.
pub(super) struct LastLook {
    exposure: Exposure,
    began: i64,
    opened: Vec<PathBuf>,
}

impl Guard {
    /// Call this when the command has ended, and its post is still there.
    pub(super) fn last_look(&self) -> Option<LastLook> {
        let state = &mut *self.shared.lock();
        state.listen();
        if state.index.has_backlog() {
            state.index.catch_up();
            state.wake_guards();
        }
        let Post { exposure, began, .. } = state.posts.get(&self.number)?;
        Some(LastLook {
            exposure: exposure.clone(),
            began: *began,
            opened: state.opened_latecomers(),
        })
    }

    /// Gives a secret file of another's that the command may have read.
    pub(super) fn await_doubts(&self) -> Option<PathBuf> {
        while !lock(&self.doubts).is_empty() {
            let state = self.shared.lock();
            if let Some(secret) = lock(&self.doubts).resolve(&state, self.number) {
                return Some(secret);
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(2));
        }
        None
    }

    /// Finds the secret files that the command may have read, and that were not masked before it ended.
    pub(super) fn doubt_secrets_among(&self, look: LastLook, account: &Aftermath) {
        let LastLook { exposure, began, mut opened } = look;
        let state = &mut *self.shared.lock();
        let own: HashSet<_> = account.all_changes().map(|it| &*it.path).collect();
        let is_its_own = |path: &Path, file: &disk::Stat| {
            state.authored.has(file) || account.takes_back(path) || own.contains(path)
        };
        opened.retain(|path| {
            let is_open =
                |it: disk::Stat| !lock(&self.masks).cover_file(&it) && !is_its_own(path, &it);
            self.reach.sees(path) && disk::stat(path).is_some_and(is_open)
        });
        if opened.is_empty() {
            return;
        }
        state.unseen(|state| {
            // If that fails, the next command is refused and says why.
            let masked = state.survey(&self.shared, &exposure, &self.reach).unwrap_or_default();
            let is_secret =
                |it: &PathBuf| masked.contains(it) && !state.tracked.is_from_a_commit(it, began);
            opened.into_iter().filter(is_secret).for_each(|it| lock(&self.doubts).add(&it));
        });
    }
}
