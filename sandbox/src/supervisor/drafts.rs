//! Has a draft judged as soon as the command is done with it.
//!
//! Supervising every close would slow every program, and a filter can see only a descriptor's
//! number. So drafts are given numbers from a range that few programs reach.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::io::Errno;
use vouchsafe_common::disk::{self, Stat};

use super::caller::Caller;
use super::resolve::path_of;
use super::{Answer, Reply, Supervisor, errno, processes};
use crate::sys;
use crate::write_gate::{Draft, original_of};

/// The last that `select` and the usual limit on descriptors allow.
pub const NUMBERS: Range<i32> = 1008..1024;

/// Hands the numbers out in rotation, so that two threads that open at once get different ones.
#[derive(Default)]
pub struct Numbers(AtomicI32);

impl Numbers {
    pub fn choose(&self, caller: &Caller) -> Option<i32> {
        let is_free = |fd: &i32| caller.descriptor(*fd).err() == Some(Errno::BADF);
        // A program that has closed a standard stream counts on the next file's taking its place.
        if (0..3).any(|fd| is_free(&fd)) {
            return None;
        }
        let count = NUMBERS.len() as i32;
        let next = |_| NUMBERS.start + self.0.fetch_add(1, Ordering::Relaxed).rem_euclid(count);
        NUMBERS.map(next).find(is_free)
    }
}

impl Supervisor {
    /// What a process has closed is in place before it, or any that it starts, does anything else.
    /// Other processes do not wait for a question that is none of theirs.
    pub(super) fn publish_closed_drafts(&self, caller: &Caller) {
        if !self.gate.has_drafts() {
            return;
        }
        let concerns = |opener| {
            let Ok(opener) = Caller::bystander(opener).process() else { return false };
            caller.process() == Ok(opener)
                || processes::ancestors(caller.thread).any(|it| it == opener)
        };
        let _ = self.at_gate(caller, |actor| {
            self.gate.finish_closed_drafts(actor, concerns);
            Ok(())
        });
    }

    pub(super) fn close(&self, caller: &Caller, fd: i32) -> Answer {
        let is_last = |draft: &Arc<Draft>| {
            descriptors_on(caller.thread, draft) == 1 && is_left_to(caller, draft)
        };
        if let Some(draft) = self.draft_at(caller, fd).filter(is_last) {
            // A refusal fails the close. The descriptor stays, and what is written to it goes nowhere.
            self.at_gate(caller, |actor| self.gate.publish_or_drop_draft(actor, &draft))?;
        }
        Ok(Reply::Continue)
    }

    pub(super) fn publish_drafts_at_exit(&self, caller: &Caller) {
        for draft in self.gate.drafts().iter().filter(|draft| is_left_to(caller, draft)) {
            // A refusal is in the command's account, and an exit cannot fail.
            let _ = self.at_gate(caller, |actor| self.gate.publish_or_drop_draft(actor, draft));
        }
    }

    /// Git asks about a file that it has just written, and keeps the answer in its index. With a
    /// draft's it would take the real file for changed, and stop in the middle of a rebase.
    pub(super) fn status(&self, caller: &Caller, fd: i32, buffer: u64) -> Answer {
        let Some(draft) = self.draft_at(caller, fd).filter(|draft| !draft.is_empty()) else {
            return self.status_of_copy(caller, fd, buffer);
        };
        let is_published = self.at_gate(caller, |actor| {
            Ok(actor.is_git() && self.gate.publish_draft(actor, &draft).is_ok())
        })?;
        match disk::open(draft.path(), rustix::fs::OFlags::PATH) {
            Ok(file) if is_published => {
                caller.write(buffer, &sys::raw_status(&file).map_err(errno)?).map(|()| Reply::Done)
            }
            _ => Ok(Reply::Continue),
        }
    }

    /// `cp` passes over a file that is another once it is open, as one without its credentials is.
    fn status_of_copy(&self, caller: &Caller, fd: i32, buffer: u64) -> Answer {
        let copy = self.gate.hides_credentials().then(|| caller.descriptor(fd).ok()).flatten();
        let original = copy.as_ref().and_then(|it| original_of(&path_of(it).ok()?));
        let Some((copy, original)) = copy.zip(original) else { return Ok(Reply::Continue) };
        let mut status = sys::raw_status(&copy).map_err(errno)?;
        let fields = [
            (offset_of!(libc::stat, st_dev), original.device),
            (offset_of!(libc::stat, st_ino), original.inode),
        ];
        for (at, value) in fields {
            status[at..][..size_of::<u64>()].copy_from_slice(&value.to_ne_bytes());
        }
        caller.write(buffer, &status).map(|()| Reply::Done)
    }

    fn draft_at(&self, caller: &Caller, fd: i32) -> Option<Arc<Draft>> {
        let file = self.gate.has_drafts().then(|| caller.descriptor(fd).ok())??;
        self.gate.draft(Stat::of(file).ok()?.id)
    }
}

/// Whether the caller's process opened the draft, and has no child that may still write to it.
fn is_left_to(caller: &Caller, draft: &Draft) -> bool {
    let is_opener = draft.opener == caller.thread
        || caller.process().is_ok_and(|it| Caller::bystander(draft.opener).process() == Ok(it));
    let mut children = processes::children(draft.opener).into_iter();
    is_opener && children.all(|child| descriptors_on(child, draft) == 0)
}

fn descriptors_on(thread: i32, draft: &Draft) -> usize {
    let entries = std::fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| rustix::fs::stat(entry.path()).ok());
    files.filter(|it| (it.st_dev, it.st_ino) == (draft.id.device, draft.id.inode)).count()
}
