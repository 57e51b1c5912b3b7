//! Notices that somebody else has written to a file in place while the command had it open.
//!
//! A write does not say who made it. But the gate makes each of the command's opens, and inotify
//! reports the end of every open for writing. One close more than the gate's opens is another's.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use vouchsafe_common::disk::Identity;
use vouchsafe_common::paths::through;

/// A file that cannot be watched, for want of watches, is taken to have had no other writer.
#[derive(Default)]
pub(super) struct OtherWriters {
    /// Made at the first open, so a command that writes nothing takes none.
    inotify: Option<OwnedFd>,
    watches: HashMap<Identity, i32>,
    /// By watch, the gate's opens less the closes so far.
    balances: HashMap<i32, i64>,
    dirs: HashSet<PathBuf>,
}

impl OtherWriters {
    /// Call this when the gate has opened `file` for writing, before anybody can close that.
    pub fn note_open(&mut self, file: impl AsFd, identity: Identity, dir: &OwnedFd, path: &Path) {
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(inotify) = &self.inotify else { return };
        // The kernel merges an event with the one before it if they are alike. With the directory
        // watched too, each close gives two that differ, so no two closes become one.
        if let Some(dir_path) = path.parent().filter(|it| !self.dirs.contains(*it)) {
            let _ = inotify::add_watch(inotify, through(dir), WatchFlags::CLOSE_WRITE);
            self.dirs.insert(dir_path.to_owned());
        }
        if !self.watches.contains_key(&identity)
            && let Ok(watch) = inotify::add_watch(inotify, through(&file), WatchFlags::CLOSE_WRITE)
        {
            self.watches.insert(identity, watch);
        }
        self.note_reopen(identity);
    }

    /// The same, for a file that may be watched already, and need not be otherwise.
    pub fn note_reopen(&mut self, file: Identity) {
        if let Some(watch) = self.watches.get(&file) {
            *self.balances.entry(*watch).or_default() += 1;
        }
    }

    /// Stops watching a file. Call [`Self::count_closes`] first for the answer to be up to date.
    pub fn had_any(&mut self, file: Identity) -> bool {
        let Some((watch, inotify)) = self.watches.remove(&file).zip(self.inotify.as_ref()) else {
            return false;
        };
        let _ = inotify::remove_watch(inotify, watch);
        self.balances.remove(&watch).is_some_and(|balance| balance < 0)
    }

    pub fn count_closes(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::CLOSE_WRITE)
                && let Some(balance) = self.balances.get_mut(&event.wd())
            {
                *balance -= 1;
            }
        }
    }
}
