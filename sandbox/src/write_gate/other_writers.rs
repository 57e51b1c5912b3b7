//! Notices that somebody else has written to a file in place while the command had it open.
//!
//! A write does not say who made it. But the gate makes each of the command's opens, and inotify
//! reports the end of every open for writing. One close more than the gate's opens is another's.

use std::collections::hash_map::Entry;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::Identity;
use vouchsafe_common::paths::through;

#[derive(Default)]
pub(super) struct OtherWriters {
    /// Made at the first open, so a command that writes nothing takes none.
    inotify: Option<OwnedFd>,
    /// Each file's watch, and its directory.
    watches: HashMap<Identity, (i32, Arc<Path>)>,
    /// By watch, the gate's opens less the closes so far.
    balances: HashMap<i32, i64>,
    /// Each directory's watch, and how many of its files are watched.
    dirs: HashMap<Arc<Path>, (Option<i32>, usize)>,
    /// The machine ran out of watches, or events were lost.
    pub is_blind: bool,
}

impl OtherWriters {
    /// Call this when the gate has opened `file` for writing, before anybody can close that.
    pub fn note_open(&mut self, file: impl AsFd, identity: Identity, dir: &OwnedFd, path: &Path) {
        if !self.watches.contains_key(&identity) {
            let watched = self.watch(file, identity, dir, path.parent().unwrap_or(path));
            self.is_blind |= matches!(watched, Err(Errno::NOSPC | Errno::MFILE));
        }
        self.note_reopen(identity);
    }

    fn watch(
        &mut self,
        file: impl AsFd,
        identity: Identity,
        dir: &OwnedFd,
        dir_path: &Path,
    ) -> Result<(), Errno> {
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            none => none.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        let watch = inotify::add_watch(&*inotify, through(&file), WatchFlags::CLOSE_WRITE)?;
        // The kernel merges an event with the one before it if they are alike. With the directory
        // watched too, each close gives two that differ, so no two closes become one.
        let watch_dir =
            || inotify::add_watch(&*inotify, through(dir), WatchFlags::CLOSE_WRITE).ok();
        let dir_path = Arc::<Path>::from(dir_path);
        self.dirs.entry(Arc::clone(&dir_path)).or_insert_with(|| (watch_dir(), 0)).1 += 1;
        self.watches.insert(identity, (watch, dir_path));
        Ok(())
    }

    /// The same, for a file that may be watched already, and need not be otherwise.
    pub fn note_reopen(&mut self, file: Identity) {
        if let Some((watch, _)) = self.watches.get(&file) {
            *self.balances.entry(*watch).or_default() += 1;
        }
    }

    /// Whether the closes so far show one. While the command has the file open, they may not.
    pub fn has_any(&mut self, file: Identity) -> bool {
        self.count_closes();
        self.watches
            .get(&file)
            .is_some_and(|(watch, _)| self.balances.get(watch).is_some_and(|it| *it < 0))
    }

    /// Stops watching a file. Call [`Self::count_closes`] first for the answer to be up to date.
    pub fn had_any(&mut self, file: Identity) -> bool {
        let Some(((watch, dir), inotify)) = self.watches.remove(&file).zip(self.inotify.as_ref())
        else {
            return false;
        };
        let _ = inotify::remove_watch(inotify, watch);
        if let Entry::Occupied(mut entry) = self.dirs.entry(dir) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                let _ = entry.remove().0.map(|watch| inotify::remove_watch(inotify, watch));
            }
        }
        self.balances.remove(&watch).is_some_and(|balance| balance < 0)
    }

    pub fn count_closes(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            self.is_blind |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if event.events().contains(ReadFlags::CLOSE_WRITE)
                && let Some(balance) = self.balances.get_mut(&event.wd())
            {
                *balance -= 1;
            }
        }
    }
}
