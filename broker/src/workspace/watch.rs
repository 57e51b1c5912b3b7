//! Hearing of changes and opens: inotify, and the descriptor that wakes a guard.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use vouchsafe_common::paths::through;

/// Past this many events at once, a rescan is as quick, and it ends.
const MAX_EVENTS: usize = 200_000;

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

pub struct Event {
    pub dir: Arc<Path>,
    pub name: OsString,
    pub what: Happening,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Happening {
    /// Somebody opened the file, for whatever purpose.
    Opened,
    Written,
    /// A directory came to have the name.
    DirectoryArrived,
    /// A file was made under it, and so is about to be opened once.
    Created,
    /// Anything else came to have it, or lost it.
    Renamed,
}

impl Event {
    pub fn path(&self) -> PathBuf {
        self.dir.join(&self.name)
    }
}

pub struct Watcher {
    inotify: OwnedFd,
    dirs: HashMap<i32, Arc<Path>>,
    events: Vec<Event>,
    has_lost_events: bool,
}

impl Watcher {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        bell.listen_to(&inotify)?;
        Ok(Self { inotify, dirs: HashMap::new(), events: Vec::new(), has_lost_events: false })
    }

    /// A directory has one watch, whatever it is called. This gives its number.
    pub fn watch(&mut self, dir: &OwnedFd, path: &Path) -> io::Result<i32> {
        let flags = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::OPEN
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::EXCL_UNLINK;
        let watch = inotify::add_watch(&self.inotify, through(dir), flags)?;
        self.dirs.insert(watch, path.into());
        Ok(watch)
    }

    pub fn forget(&mut self, watch: i32, path: &Path) {
        // A renamed directory keeps its watch, which may be listed under the new name already.
        if self.dirs.get(&watch).is_some_and(|known| **known == *path) {
            self.dirs.remove(&watch);
            let _ = inotify::remove_watch(&self.inotify, watch);
        }
    }

    /// Empties the kernel's queue, which is short. A long walk fills it with its own opens.
    pub fn collect(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        for _ in 0..MAX_EVENTS {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return,
                Err(Errno::INTR) => continue,
                Err(_) => break,
            };
            let flags = event.events();
            self.has_lost_events |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let is_dir = flags.contains(ReadFlags::ISDIR);
            let what = match flags {
                _ if flags.contains(ReadFlags::OPEN) && is_dir => continue,
                _ if flags.contains(ReadFlags::OPEN) => Happening::Opened,
                _ if flags.contains(ReadFlags::CLOSE_WRITE) => Happening::Written,
                _ if is_dir && flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) => {
                    Happening::DirectoryArrived
                }
                _ if flags.contains(ReadFlags::CREATE) => Happening::Created,
                _ => Happening::Renamed,
            };
            if let (Some(dir), Some(name)) = (self.dirs.get(&event.wd()), event.file_name()) {
                let name = OsStr::from_bytes(name.to_bytes()).to_owned();
                self.events.push(Event { dir: Arc::clone(dir), name, what });
            }
        }
        self.has_lost_events = true;
    }

    /// The events so far, or `None` if some were lost.
    pub fn drain(&mut self) -> Option<Vec<Event>> {
        self.collect();
        let events = std::mem::take(&mut self.events);
        (!std::mem::take(&mut self.has_lost_events)).then_some(events)
    }

    pub fn into_fd(self) -> OwnedFd {
        self.inotify
    }
}
