//! Hearing of changes: inotify, and the descriptor that wakes a guard.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cap_std::fs::Dir;
use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::paths::through;

/// Past this many events at once, a rescan is as quick, and it ends.
const MAX_EVENTS: usize = 100_000;
const TICK: Duration = Duration::from_millis(250);

/// Readable when inotify has events, or when rung.
#[derive(Clone)]
pub struct Bell(Arc<BellParts>);

struct BellParts {
    either: OwnedFd,
    rung: OwnedFd,
    closing: AtomicBool,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let either = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let rung = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let bell = Self(Arc::new(BellParts { either, rung, closing: false.into() }));
        bell.listen_to(&bell.0.rung)?;
        Ok(bell)
    }

    /// A bell that sounds with this one, and can also be rung alone.
    pub fn branch(&self) -> io::Result<Self> {
        let branch = Self::new()?;
        branch.listen_to(&self.0.either)?;
        Ok(branch)
    }

    fn listen_to(&self, source: &OwnedFd) -> io::Result<()> {
        let data = epoll::EventData::new_u64(0);
        Ok(epoll::add(&self.0.either, source, data, epoll::EventFlags::IN)?)
    }

    pub fn ring(&self) {
        // It fails only when the counter is full, and so readable already.
        let _ = rustix::io::write(&self.0.rung, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0.rung, &mut [0; 8]);
    }

    /// Rings at intervals, in place of inotify, until the result is dropped.
    pub fn keep_ringing(&self) -> io::Result<Arc<()>> {
        let token = Arc::new(());
        let (bell, wanted) = (self.clone(), Arc::downgrade(&token));
        thread::Builder::new().name("tick".into()).spawn(move || {
            while wanted.strong_count() > 0 {
                bell.ring();
                thread::sleep(TICK);
            }
        })?;
        Ok(token)
    }

    /// Tells a first scan that nobody will need its result.
    pub fn close(&self) {
        self.0.closing.store(true, Ordering::Relaxed);
    }

    pub fn is_closing(&self) -> bool {
        self.0.closing.load(Ordering::Relaxed)
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.either.as_fd()
    }
}

/// What happened at a path. The later variant takes in the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Touched,
    Written,
    Replaced,
}

pub struct Watcher {
    inotify: OwnedFd,
    paths: HashMap<i32, PathBuf>,
    watches: HashMap<PathBuf, i32>,
}

impl Watcher {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        bell.listen_to(&inotify)?;
        Ok(Self { inotify, paths: HashMap::new(), watches: HashMap::new() })
    }

    pub fn watch(&mut self, dir: &Dir, path: &Path) -> io::Result<()> {
        let flags = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::EXCL_UNLINK;
        let watch = inotify::add_watch(&self.inotify, through(dir), flags)?;
        if self.watches.get(path) != Some(&watch) {
            self.forget(path);
            self.watches.insert(path.to_owned(), watch);
        }
        self.paths.insert(watch, path.to_owned());
        Ok(())
    }

    pub fn forget(&mut self, path: &Path) {
        // A renamed directory keeps its watch, which may be listed under the new name already.
        if let Some(watch) = self.watches.remove(path)
            && self.paths.get(&watch).is_some_and(|known| known == path)
        {
            self.paths.remove(&watch);
            let _ = inotify::remove_watch(&self.inotify, watch);
        }
    }

    /// The events so far, or `None` if some were lost.
    pub fn drain(&mut self) -> Option<BTreeMap<PathBuf, Event>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let (mut events, mut whole) = (BTreeMap::new(), true);
        for _ in 0..MAX_EVENTS {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return whole.then_some(events),
                Err(Errno::INTR) => continue,
                Err(_) => return None,
            };
            let flags = event.events();
            whole &= !flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(dir) = self.paths.get(&event.wd()) else { continue };
            let path = match event.file_name() {
                Some(name) => dir.join(OsStr::from_bytes(name.to_bytes())),
                None => dir.clone(),
            };
            let what = if flags.contains(ReadFlags::MODIFY) {
                Event::Written
            } else if flags.intersects(ReadFlags::ATTRIB | ReadFlags::CLOSE_WRITE) {
                Event::Touched
            } else {
                Event::Replaced
            };
            let known = events.entry(path).or_insert(what);
            *known = what.max(*known);
        }
        None
    }

    pub fn into_fd(self) -> OwnedFd {
        self.inotify
    }
}
