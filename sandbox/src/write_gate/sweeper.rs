//! Notices that a command has closed the files that it wrote.
//!
//! No close is supervised, since that would slow every program. But a read lease can be had only
//! on a file that nobody has open for writing, so asking for one tells.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::sync::lock;

use super::entry::reopen;
use super::tracker::Unsettled;
use super::{Actor, Gate};

const SOON: Duration = Duration::from_millis(20);
/// For files that stay open, such as a server's logs, if there are more than a [`FEW`].
const RARELY: Duration = Duration::from_millis(640);
/// Up to this many files are looked at whenever a program starts or ends.
const FEW: usize = 16;
const TO_LOOK: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(super) struct Sweeper {
    is_closed: fn(BorrowedFd) -> Option<bool>,
    thread: OnceLock<Option<Thread>>,
    /// Whether a file has been opened since it last looked.
    is_due: AtomicBool,
    is_publishing: Arc<AtomicBool>,
}

impl Sweeper {
    pub fn new(is_closed: fn(BorrowedFd) -> Option<bool>) -> Self {
        Self {
            is_closed,
            thread: OnceLock::new(),
            is_due: false.into(),
            is_publishing: Arc::default(),
        }
    }

    pub fn is_closed(&self, file: impl AsFd) -> bool {
        (self.is_closed)(file.as_fd()) == Some(true)
    }

    /// Whether somebody is known to have the plain file behind this handle open for writing.
    pub fn is_being_written(&self, handle: &OwnedFd) -> bool {
        let file = reopen(handle, TO_LOOK, Mode::empty());
        file.is_ok_and(|it| (self.is_closed)(it.as_fd()) == Some(false))
    }

    fn has_a_writer(&self, file: &Unsettled) -> bool {
        let handle = (file.stat.kind == Kind::File).then(|| disk::open(&file.path, OFlags::PATH));
        handle.and_then(Result::ok).is_some_and(|it| {
            Stat::of(&it).is_ok_and(|now| now.identity() == file.stat.identity())
                && self.is_being_written(&it)
        })
    }

    /// The file as it is now, once it is closed. One that has lost its name stays as it was.
    fn look(&self, path: &Path, last: &Stat) -> Option<Stat> {
        let is_it = |now: &Stat| now.identity() == last.identity();
        if last.kind != Kind::File {
            return Some(disk::stat(path).filter(is_it).unwrap_or(*last));
        }
        let file = disk::open(path, TO_LOOK).ok()?;
        let before = Stat::of(&file).ok()?;
        if !is_it(&before) {
            return Some(*last);
        }
        // The same on both sides of the proof, so that every write in it is by one who has closed.
        let is_closed = self.is_closed(&file);
        Stat::of(&file).ok().filter(|now| is_closed && now.is_unchanged(&before))
    }
}

impl Gate {
    pub(super) fn wake_sweeper(&self) {
        if self.sweeper.is_due.swap(true, Ordering::Relaxed) {
            return;
        }
        // With no thread to spare, the files are looked at when the command ends.
        let start = || {
            let gate = self.this.upgrade()?;
            let sweeper = thread::Builder::new().spawn(move || gate.keep_sweeping()).ok()?;
            Some(sweeper.thread().clone())
        };
        self.sweeper.thread.get_or_init(start).iter().for_each(Thread::unpark);
    }

    fn keep_sweeping(self: Arc<Self>) {
        let mut pause = SOON;
        loop {
            thread::sleep(SOON);
            let was_due = self.sweeper.is_due.swap(false, Ordering::Relaxed);
            // Until a file is found closed, the person's next save would be mixed up with it.
            let are_few = lock(&self.tracker).count_unsettled() <= FEW;
            pause = if was_due || are_few { SOON } else { RARELY.min(pause * 2) };
            self.settle_closed_files();
            self.publish_closed_drafts();
            if lock(&self.tracker).count_unsettled() == 0 && !self.has_drafts() {
                thread::park();
            } else {
                thread::park_timeout(pause - SOON);
            }
        }
    }

    /// A script that says that it has finished a file often does so by running a program.
    pub(super) fn settle_few_files(&self) {
        if (1..=FEW).contains(&lock(&self.tracker).count_unsettled()) {
            self.settle_closed_files();
        }
    }

    pub(super) fn settle_closed_files(&self) {
        let files = lock(&self.tracker).unsettled();
        let look = |file: Unsettled| Some((self.sweeper.look(&file.path, &file.stat)?, file));
        let closed = files.into_iter().filter_map(look).collect();
        lock(&self.tracker).settle_all(closed);
        let nameless = lock(&self.tracker).nameless();
        for file in nameless.iter().filter(|it| !self.sweeper.is_being_written(&it.handle)) {
            lock(&self.tracker).settle_nameless(&file.last_name, file.identity, false);
        }
    }

    /// Call this once no process of the command is left. Whoever still has one of its files open
    /// for writing is somebody else, and has yet to make the close that would show that.
    pub(super) fn note_remaining_writers(&self) {
        let mut files = lock(&self.tracker).unsettled();
        let mut nameless = lock(&self.tracker).nameless();
        let mut are_any_open = || {
            files.retain(|it| self.sweeper.has_a_writer(it));
            nameless.retain(|it| self.sweeper.is_being_written(&it.handle));
            !files.is_empty() || !nameless.is_empty()
        };
        if are_any_open() {
            // One of our own threads may have been about to close its copy.
            thread::sleep(SOON);
            are_any_open();
        }
        let mut tracker = lock(&self.tracker);
        files.iter().for_each(|it| tracker.note_shared(&it.stat));
        nameless.iter().for_each(|it| tracker.settle_nameless(&it.last_name, it.identity, true));
    }

    /// On a thread of its own, since a draft can wait for a person.
    fn publish_closed_drafts(self: &Arc<Self>) {
        let is_publishing = Arc::clone(&self.sweeper.is_publishing);
        if !self.has_drafts() || is_publishing.swap(true, Ordering::Relaxed) {
            return;
        }
        let gate = Arc::clone(self);
        let publish = move || {
            gate.finish_closed_drafts(&Actor::GATE, |_| true);
            is_publishing.store(false, Ordering::Relaxed);
        };
        if thread::Builder::new().spawn(publish).is_err() {
            self.sweeper.is_publishing.store(false, Ordering::Relaxed);
        }
    }
}
