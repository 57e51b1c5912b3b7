//! Knows the git hooks that a command is running.
//!
//! Pre-commit, lint-staged and their like take the person's unstaged edits out of the tree while they
//! check a commit, and put them back at the end or on an interrupt. One that is killed never does.

use std::sync::{Mutex, MutexGuard};

use vouchsafe_common::sync::lock;

use super::processes;

/// The hooks that check a commit or a push, and the managers that can be run by themselves too.
#[rustfmt::skip]
const PROGRAMS: [&str; 9] = [
    "pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "pre-push", "lint-staged",
    "prek", "lefthook", "overcommit",
];

#[derive(Default)]
pub struct Hooks {
    processes: Mutex<Vec<i32>>,
}

impl Hooks {
    /// Call this when the command starts a program.
    pub fn note_program(&self, process: i32, path: &[u8]) {
        let name = path.rsplit(|it| *it == b'/').next().unwrap_or_default();
        if PROGRAMS.iter().any(|it| it.as_bytes() == name) {
            self.alive().push(process);
        }
    }

    pub fn running(&self) -> Vec<i32> {
        self.alive().clone()
    }

    fn alive(&self) -> MutexGuard<'_, Vec<i32>> {
        let mut known = lock(&self.processes);
        known.retain(|it| processes::is_running(*it));
        known
    }
}
