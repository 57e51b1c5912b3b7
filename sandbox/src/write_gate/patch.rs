//! Makes `git apply` all or nothing too. It removes every file that it changes before it writes any,
//! and stops at the first that it cannot write. It takes no lock by which the gate would know it.

use vouchsafe_common::disk::{self, Space};
use vouchsafe_common::sync::lock;

use super::checkout::Checkout;
use super::invocation::Invocation;
use super::site::Site;
use super::withdrawal::{self, Event};
use super::{Actor, Gate, Sharing, Turn};
use crate::gitfiles;

impl Turn<'_> {
    /// Call this before a file of a working tree is changed.
    pub(super) fn note_if_patching(&self, site: &Site) {
        let thread = self.actor.thread;
        if site.git.is_some() || !lock(&self.gate.new_gits).remove(&thread) {
            return;
        }
        let invocation = Invocation::of(thread);
        if invocation.verb() != "apply" || self.checkout_of(site.path).is_some() {
            return;
        }
        let dir = site.path.parent().unwrap_or(site.path);
        let dir = gitfiles::Checkout::around(dir).map_or_else(|| dir.to_owned(), |it| it.git_dir);
        // No such file is made. It stands where a checkout has its lock.
        let name = dir.join(format!("patch-{thread}"));
        lock(&self.gate.tracker).note_checkout(&name, Event::Patching);
        lock(&self.gate.checkouts).insert(name, Checkout::new(thread, invocation));
    }
}

impl Gate {
    /// Call this when a thread exits or starts a program.
    pub(super) fn end_patch(&self, thread: i32) {
        lock(&self.new_gits).remove(&thread);
        let checkouts = lock(&self.checkouts);
        let own = checkouts.iter().find(|(_, it)| it.owner == thread);
        let Some((name, is_spoilt)) = own.map(|(name, it)| (name.clone(), it.is_spoilt)) else {
            return;
        };
        drop(checkouts);
        let progress = self.progress_at(&name);
        if !progress.is_a_patch {
            return;
        }
        let dir = name.parent().and_then(|it| disk::open_dir(it).ok());
        if is_spoilt || dir.is_some_and(|it| Space::of(it).is_ok_and(|it| it.is_exhausted)) {
            let _ = self.in_turn(&Actor::GATE, Sharing::Alone, |_| {
                withdrawal::withdraw(&mut &*self, &name, &progress.steps);
                Ok(())
            });
        }
        lock(&self.checkouts).remove(&name);
        let mut tracker = lock(&self.tracker);
        tracker.note_checkout(&name, Event::Unlocked);
        // The line only matters if the supervisor is killed.
        let _ = tracker.ledger.flush(&self.store);
    }
}
