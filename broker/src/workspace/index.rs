//! The few paths in the roots that matter, found by a walk over names alone and kept up to date by
//! watches on its directories.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::mem;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use vouchsafe_common::disk::{self, Identity, Kind, Stat};
use vouchsafe_common::paths::is_within;
use vouchsafe_policy::may_be_secret;
use vouchsafe_sandbox::gitfiles::roles::{in_dot_git, shapes_a_repository};
use vouchsafe_sandbox::write_gate::is_package_dir;

use super::latecomers::Opens;
use super::notable::{Interest, Sieve, is_near_the_top};
use super::suspects::{is_suspect, likeness};
use super::watch::{Bell, Event, Happening, Watcher};
use super::{Links, Opened, PathRules};

/// Whoever writes more files of data than this at a time is unpacking or building something.
const MAX_FOLLOWED_DATA: usize = 1_000;
pub const MAX_ENTRIES: usize = 4_000_000;
/// Longer paths of directories would leave no room for the names inside them.
const MAX_PATH: usize = libc::PATH_MAX as usize - 300;
/// Each directory that is walked adds up to two events to a queue that holds 16,384.
const DIRS_A_COLLECTION: usize = 2_000;
/// A directory with more files than this whose content alone could make them secret holds a set of
/// data, and nobody's settings.
const MAX_UNNAMED: usize = 100;

pub struct Index {
    pub workspace: PathBuf,
    pub rules: Arc<PathRules>,
    /// Paths that facts may be derived from.
    pub notable: BTreeMap<PathBuf, Kind>,
    /// The files that only their content could make secret.
    pub unnamed: HashSet<PathBuf>,
    /// Directories that could not be listed.
    pub blind: BTreeSet<PathBuf>,
    /// What has been opened while each guard was up, by its number.
    pub opened: HashMap<u64, Opened>,
    /// Of each file with a secret name, since it came or was written. It is kept while a guard is up.
    pub opens_of_new_secrets: HashMap<PathBuf, Opens>,
    /// The links that new roots had, since they were last taken.
    pub new_links: Option<Links>,
    is_in_a_new_root: bool,
    /// Why there are no watches, if there are none.
    pub unwatched: Option<io::Error>,
    roots: BTreeMap<PathBuf, Option<Identity>>,
    listings: HashMap<OsString, Listing>,
    entries: usize,
    /// Directories whose listings are out of date, and those that are new with all beneath them.
    changed: HashSet<Arc<Path>>,
    arrived: BTreeSet<PathBuf>,
    /// The inodes of files that are notable under any name.
    pursued: HashSet<u64>,
    /// Besides the notable paths, the facts rest on these, and on all beneath the second set.
    rests_on: (HashSet<PathBuf>, Vec<PathBuf>),
    stale: bool,
    /// A file that may have to be masked has come since the last listing.
    is_urgent: bool,
    /// So has one that only its content could make secret. Builds make too many to hurry for each.
    has_new_data: bool,
    watcher: Option<Watcher>,
    bell: Bell,
    rested_at: Instant,
}

#[derive(Default)]
struct Listing {
    watch: Option<i32>,
    /// By the clock that files are stamped with, or 0 for a directory that has not been listed.
    listed_at: i64,
    entries: usize,
    notable: Vec<(OsString, Kind)>,
    unnamed: Vec<OsString>,
    /// Those that are walked.
    subdirectories: Vec<OsString>,
}

impl Listing {
    fn files(&self) -> impl Iterator<Item = &OsString> {
        let notable = self.notable.iter().filter(|(_, kind)| *kind == Kind::File);
        notable.map(|(name, _)| name).chain(&self.unnamed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// The directory itself, and any in it that are not known.
    News,
    Everything,
}

impl Index {
    pub fn new(workspace: &Path, bell: &Bell) -> Self {
        let (watcher, unwatched) = match Watcher::new(bell) {
            Ok(watcher) => (Some(watcher), None),
            Err(error) => (None, Some(error)),
        };
        Self {
            workspace: workspace.to_owned(),
            rules: Arc::default(),
            notable: BTreeMap::new(),
            unnamed: HashSet::new(),
            blind: BTreeSet::new(),
            opened: HashMap::new(),
            opens_of_new_secrets: HashMap::new(),
            new_links: None,
            is_in_a_new_root: false,
            unwatched,
            roots: BTreeMap::new(),
            listings: HashMap::new(),
            entries: 0,
            changed: HashSet::new(),
            arrived: BTreeSet::new(),
            pursued: HashSet::new(),
            rests_on: Default::default(),
            stale: true,
            is_urgent: false,
            has_new_data: false,
            watcher,
            bell: bell.clone(),
            rested_at: Instant::now(),
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.entries > MAX_ENTRIES
    }

    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.keys().map(PathBuf::as_path)
    }

    /// Whether it lies in a root.
    pub fn covers(&self, path: &Path) -> bool {
        self.roots.keys().any(|root| is_within(path, root))
    }

    /// Whether its directory is walked, so that a change to it is heard of.
    pub fn lists(&self, path: &Path) -> bool {
        path.parent().is_some_and(|dir| self.listings.contains_key(dir.as_os_str()))
    }

    /// A root in a directory that the walk skips is walked by itself.
    pub fn add_root(&mut self, root: &Path) {
        let is_known =
            self.listings.contains_key(root.as_os_str()) || self.lists(root) && !root.is_dir();
        if !is_known && !self.roots.contains_key(root) {
            self.new_links.get_or_insert_default().note_walk(root);
            self.is_in_a_new_root = true;
            self.scan_root(root);
            self.is_in_a_new_root = false;
        }
    }

    pub fn set_rules(&mut self, rules: &Arc<PathRules>) {
        if mem::replace(&mut self.rules, Arc::clone(rules)).hidden != rules.hidden {
            self.rescan();
        }
    }

    /// Makes files notable under every name that they have or get. Says whether any is new: to find
    /// the names that it has already takes a [`Self::rescan`].
    pub fn pursue(&mut self, inodes: impl IntoIterator<Item = u64>) -> bool {
        let known = self.pursued.len();
        self.pursued.extend(inodes);
        self.pursued.len() > known
    }

    pub fn facts_are_stale(&self) -> bool {
        self.stale
    }

    /// Whether there are new directories or files of data, in which secrets may lie unseen.
    pub fn has_backlog(&self) -> bool {
        !self.arrived.is_empty() || self.has_new_data
    }

    pub fn facts_rest_on(&mut self, paths: HashSet<PathBuf>, subtrees: Vec<PathBuf>) {
        self.rests_on = (paths, subtrees);
        // A file that was heard of after the last listing is not among these facts.
        self.stale = self.is_urgent;
    }

    pub fn take_watch_fd(&mut self) -> Option<OwnedFd> {
        self.watcher.take().map(Watcher::into_fd)
    }

    /// Takes in the events so far. That lists nothing, so it is quick.
    pub fn listen(&mut self) {
        match self.watcher.as_mut().and_then(Watcher::drain) {
            Some(events) => events.into_iter().for_each(|event| self.hear(event)),
            None => {
                self.opened.values_mut().for_each(|opened| opened.any = true);
                self.arrived.extend(self.roots.keys().cloned());
                self.stale = true;
            }
        }
    }

    pub fn catch_up(&mut self) {
        let started = Instant::now();
        self.listen();
        self.is_urgent = false;
        self.has_new_data = false;
        // Nothing watches a root's parent, so nothing tells of a root that was replaced.
        for (root, known) in self.roots.clone() {
            let now = disk::stat(&root);
            if !now.is_some_and(|it| it.is_dir() && Some(it.identity()) == known)
                || self.is_overfull()
            {
                self.scan_root(&root);
            }
        }
        self.arrived.extend(self.blind.iter().cloned());
        let mut last: Option<PathBuf> = None;
        for dir in mem::take(&mut self.arrived) {
            let is_walked =
                self.listings.contains_key(dir.as_os_str()) || self.blind.contains(&dir);
            if is_walked && !last.as_ref().is_some_and(|above| is_within(&dir, above)) {
                self.walk(&dir, Depth::Everything);
                last = Some(dir);
            }
        }
        for dir in mem::take(&mut self.changed) {
            if self.listings.contains_key(dir.as_os_str()) {
                self.walk(&dir, Depth::News);
            }
        }
        self.rested_at = Instant::now() + (started.elapsed() * 9).min(Duration::from_secs(10));
    }

    /// For calls that come in thousands: catching up then takes a tenth of the time at most.
    pub fn catch_up_if_rested(&mut self) {
        if self.is_urgent || Instant::now() >= self.rested_at {
            self.catch_up()
        } else {
            self.listen()
        }
    }

    /// As exactly as watches allow. Without them every answer would need a walk.
    pub fn catch_up_cheaply(&mut self) {
        if self.watcher.is_some() || Instant::now() >= self.rested_at {
            self.catch_up();
        }
    }

    /// The directories of installed packages, which the walk stays out of.
    pub fn skipped(&self) -> impl Iterator<Item = &PathBuf> {
        let dirs = self.notable.iter().filter(|(_, kind)| **kind == Kind::Directory);
        dirs.map(|(dir, _)| dir)
            .filter(|dir| dir.file_name().is_some_and(is_package_dir))
            .filter(|dir| !self.listings.contains_key(dir.as_os_str()))
    }

    pub fn rescan(&mut self) {
        self.roots.clone().keys().for_each(|root| self.scan_root(root));
    }

    fn hear(&mut self, event: Event) {
        if event.what == Happening::Opened && self.opened.is_empty() {
            return;
        }
        let path = event.path();
        match event.what {
            Happening::Opened => {
                self.opens_of_new_secrets.get_mut(&path).into_iter().for_each(Opens::note_open);
                return self.opened.values_mut().for_each(|it| it.add_file(&event.dir, &path));
            }
            Happening::Written
                if !self.opened.is_empty() && self.may_need_a_mask(&event, &path) =>
            {
                self.opens_of_new_secrets.entry(path.clone()).or_default().note_write();
            }
            Happening::Written if self.follows_opens_of(&path) && is_data(&path) => {
                self.opens_of_new_secrets.entry(path.clone()).or_default().note_new_content();
            }
            Happening::Written => {}
            Happening::Created | Happening::Renamed => {
                let is_named = self.may_need_a_mask(&event, &path);
                let is_data = !is_named && is_data(&path);
                self.is_urgent |= is_named;
                self.stale |= is_named;
                self.has_new_data |= is_data;
                if is_named && !self.opened.is_empty() || is_data && self.follows_opens_of(&path) {
                    let opens = Opens::of_new_file(event.what == Happening::Created);
                    self.opens_of_new_secrets.insert(path.clone(), opens);
                }
                self.changed.insert(event.dir);
            }
            Happening::DirectoryArrived => {
                self.changed.insert(event.dir);
                // What is in it has no watch yet.
                self.opened.values_mut().for_each(|it| it.add_directory(&path));
                self.arrived.insert(path.clone());
            }
        }
        let (paths, subtrees) = &self.rests_on;
        self.stale = self.stale
            || shapes_a_repository(&event.name)
            || event.name == ".gitignore"
            || paths.contains(&path)
            || self.unnamed.contains(&path)
            || subtrees.iter().any(|dir| is_within(&path, dir));
    }

    /// See [`Opens::note_known`].
    pub fn note_known(&mut self, path: &Path) {
        self.opens_of_new_secrets.get_mut(path).into_iter().for_each(Opens::note_known);
    }

    /// Makes room to follow the opens of new files, as long as facts that are up to date say which matter.
    pub fn forget_opens_unless(&mut self, matters: impl Fn(&Path) -> bool) {
        let is_crowded = self.opens_of_new_secrets.len() > MAX_FOLLOWED_DATA / 2;
        if is_crowded && !self.stale && !self.has_backlog() {
            self.opens_of_new_secrets.retain(|path, _| matters(path));
        }
    }

    /// For a file of data. One that is left out, and is new to its listing, counts as opened.
    fn follows_opens_of(&self, path: &Path) -> bool {
        !self.opened.is_empty()
            && (self.opens_of_new_secrets.len() < MAX_FOLLOWED_DATA
                || self.opens_of_new_secrets.contains_key(path)
                || self.unnamed.contains(path))
    }

    fn may_need_a_mask(&self, event: &Event, path: &Path) -> bool {
        let by_name = may_be_secret(&event.name) || is_suspect(&event.dir.join(&event.name));
        by_name && !in_dot_git(path)
            || self.rules.may_hide_beneath(&event.dir) && self.rules.hides(path)
    }

    fn scan_root(&mut self, root: &Path) {
        let stat = disk::stat(root);
        let identity = stat.as_ref().map(Stat::identity);
        self.stale |= self.roots.insert(root.to_owned(), identity) != Some(identity);
        let sieve = Sieve::new(root.parent().unwrap_or(root), &self.rules, &self.pursued, false);
        let name = root.file_name().unwrap_or_default();
        let is_notable =
            |it: &Stat| sieve.interest_in(name, it.kind, it.id.inode) == Interest::Notable;
        let kind = stat.filter(is_notable).map(|it| it.kind);
        let known = match kind {
            Some(kind) => self.notable.insert(root.to_owned(), kind),
            None => self.notable.remove(root),
        };
        self.stale |= known != kind;
        self.walk(root, Depth::Everything);
    }

    fn walk(&mut self, top: &Path, depth: Depth) {
        let mut pending = vec![top.to_owned()];
        let mut walked = 0;
        while let Some(dir) = pending.pop() {
            if self.opened.is_empty() && self.bell.is_closing() {
                return;
            }
            walked += 1;
            if let Some(watcher) = self.watcher.as_mut().filter(|_| walked % DIRS_A_COLLECTION == 0)
            {
                watcher.collect();
            }
            let listing = match self.list(&dir) {
                Ok(listing) => listing,
                Err(error) => {
                    self.forget(&dir);
                    if !disk::is_gone(&error) {
                        self.blind.insert(dir);
                    }
                    continue;
                }
            };
            self.blind.remove(&dir);
            let children = listing.subdirectories.iter().map(|name| dir.join(name));
            let is_known = |child: &PathBuf| self.listings.contains_key(child.as_os_str());
            pending.extend(children.filter(|it| depth == Depth::Everything || !is_known(it)));
            self.replace_listing(&dir, listing);
            if self.is_overfull() {
                return;
            }
        }
    }

    fn list(&mut self, path: &Path) -> io::Result<Listing> {
        if path.as_os_str().len() > MAX_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let dir = disk::open_dir(path)?;
        let mut listing = Listing { listed_at: disk::file_clock(), ..Listing::default() };
        // Watched before it is listed, so that nothing falls between the two.
        match self.watcher.as_mut().map(|watcher| watcher.watch(&dir, path)).transpose() {
            Ok(watch) => listing.watch = watch,
            Err(error) => {
                self.watcher = None;
                self.unwatched = Some(error);
            }
        }
        let is_near = self.roots().any(|root| is_near_the_top(path, root));
        let sieve = Sieve::new(path, &self.rules, &self.pursued, is_near);
        disk::names(&dir, |name, kind, inode| {
            listing.entries += 1;
            match sieve.interest_in(name, kind, inode) {
                Interest::Notable => listing.notable.push((name.to_owned(), kind)),
                Interest::Content => listing.unnamed.push(name.to_owned()),
                Interest::None => {}
            }
            if kind == Kind::Link && self.is_in_a_new_root {
                self.new_links.get_or_insert_default().add(&path.join(name));
            }
            if kind == Kind::Directory && !sieve.is_skipped(name) {
                listing.subdirectories.push(name.to_owned());
            }
        })?;
        if listing.unnamed.len() > MAX_UNNAMED {
            listing.unnamed = Vec::new();
        }
        Ok(listing)
    }

    fn replace_listing(&mut self, dir: &Path, new: Listing) {
        let old = self.listings.remove(dir.as_os_str()).unwrap_or_default();
        self.entries = self.entries + new.entries - old.entries;
        if !self.opened.is_empty() && !self.is_in_a_new_root && !in_dot_git(dir) {
            self.note_unheard_files(dir, &old, &new);
        }
        if old.notable != new.notable {
            self.stale = true;
            old.notable.iter().for_each(|(name, _)| _ = self.notable.remove(&dir.join(name)));
            self.notable.extend(new.notable.iter().map(|(name, kind)| (dir.join(name), *kind)));
        }
        if old.unnamed != new.unnamed {
            self.stale = true;
            old.unnamed.iter().for_each(|name| _ = self.unnamed.remove(&dir.join(name)));
            self.unnamed.extend(new.unnamed.iter().map(|name| dir.join(name)));
        }
        if !old.subdirectories.is_empty() && old.subdirectories != new.subdirectories {
            let staying: HashSet<&OsStr> = new.subdirectories.iter().map(|it| &**it).collect();
            let gone = old.subdirectories.iter().filter(|name| !staying.contains(name.as_os_str()));
            gone.for_each(|name| self.forget(&dir.join(name)));
        }
        if let (Some(watch), Some(watcher)) =
            (old.watch.filter(|_| old.watch != new.watch), &mut self.watcher)
        {
            watcher.forget(watch, dir);
        }
        self.listings.insert(dir.as_os_str().to_owned(), new);
    }

    /// A new file of which no event has told may have been opened unseen. A later event corrects that.
    fn note_unheard_files(&mut self, dir: &Path, old: &Listing, new: &Listing) {
        let is_same_directory = old.watch == new.watch && old.listed_at != 0;
        let known: HashSet<_> = old.files().filter(|_| is_same_directory).collect();
        for path in new.files().filter(|it| !known.contains(it)).map(|it| dir.join(it)) {
            // A new rule makes old files notable too.
            let has_come = || disk::stat(&path).is_some_and(|it| it.changed >= old.listed_at);
            if !is_same_directory || !self.opens_of_new_secrets.contains_key(&path) && has_come() {
                self.opens_of_new_secrets.insert(path, Opens::unknown());
            }
        }
    }

    /// Drops all that is known of what lies in a directory.
    fn forget(&mut self, top: &Path) {
        let mut pending = vec![top.to_owned()];
        while let Some(dir) = pending.pop() {
            self.blind.remove(&dir);
            let Some(listing) = self.listings.remove(dir.as_os_str()) else { continue };
            self.entries -= listing.entries;
            self.stale |= !listing.notable.is_empty();
            listing.notable.iter().for_each(|(name, _)| _ = self.notable.remove(&dir.join(name)));
            listing.unnamed.iter().for_each(|name| _ = self.unnamed.remove(&dir.join(name)));
            pending.extend(listing.subdirectories.iter().map(|name| dir.join(name)));
            if let (Some(watch), Some(watcher)) = (listing.watch, &mut self.watcher) {
                watcher.forget(watch, &dir);
            }
        }
    }
}

/// Whether its content could make it secret.
fn is_data(path: &Path) -> bool {
    likeness(path).is_some() && !in_dot_git(path)
}
