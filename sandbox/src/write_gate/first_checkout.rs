//! The first checkout of a clone, a submodule or a worktree, which has nothing to go back to.
//!
//! If one of its files is refused, the next `git commit -a` would delete that file, and all the others
//! if git has written no index. So the gate gives it an index that leaves the missing files out, as a
//! sparse checkout does.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use vouchsafe_common::sync::lock;

use super::ledger::{Note, Withdrawal};
use super::operation::Operations;
use super::site::Site;
use super::{Entry, Found, Turn};
use crate::gitfiles::history::Objects;
use crate::gitfiles::{Checkout, hash_of, index, refs};

pub(super) struct FirstCheckout {
    pub thread: i32,
    /// Present once one of its files has been refused.
    spoilt: Option<Checkout>,
}

impl FirstCheckout {
    pub fn by(thread: i32) -> Self {
        Self { thread, spoilt: None }
    }
}

impl Operations {
    pub fn spoil_first_checkout(&mut self, refused: &Path) {
        let dir = refused.parent().filter(|_| !self.first_checkouts.is_empty());
        if let Some(checkout) = dir.and_then(Checkout::around)
            && let Some(first) = self.first_checkouts.get_mut(&checkout.git_dir.join("index.lock"))
        {
            first.spoilt = Some(checkout);
        }
    }
}

impl Turn<'_> {
    pub(super) fn is_in_first_checkout(&self) -> bool {
        let operations = lock(&self.gate.operations);
        operations.first_checkouts.values().any(|it| it.thread == self.actor.thread)
    }

    /// Call this before git lets go of a lock. `successor` is the lock, if it replaces what it guards.
    pub(super) fn end_first_checkout(&self, site: &Site, successor: Option<&Found>) {
        let Some(first) = lock(&self.gate.operations).first_checkouts.remove(site.path) else {
            return;
        };
        site.git.iter().for_each(|git| self.gate.note_new_worktree(git));
        if let Some(checkout) = first.spoilt {
            let outcome = match leave_out_missing(&checkout, site.path, successor) {
                Ok(()) => Withdrawal::LeftOut,
                Err(_) => Withdrawal::Incomplete,
            };
            self.gate.note(Note::Withdrawal(outcome, checkout.top));
        }
    }
}

fn leave_out_missing(
    Checkout { top, git_dir, common }: &Checkout,
    lock_file: &Path,
    successor: Option<&Found>,
) -> io::Result<()> {
    let entries = match (successor, refs::head(git_dir, common)) {
        (Some(_), _) => index::load(lock_file, hash_of(common)),
        (None, Some(head)) => Objects::read_with(common, |it| it.index_of(&head))?,
        (None, None) => None,
    };
    let bytes = index::without_missing(entries.ok_or(io::ErrorKind::InvalidData)?, top)?;
    let write = |mut file: &File| file.write_all(&bytes);
    match successor {
        Some(lock) => {
            write(&lock.open(OFlags::WRONLY | OFlags::TRUNC, Mode::empty(), Mode::empty())?.into())
        }
        None => Entry::at(&git_dir.join("index"))?.replace(write),
    }
}
