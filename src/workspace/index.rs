//! A live listing of every root, and of the few paths in them that matter.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::mem;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::disk::{self, Identity, Kind, Stat};
use super::post::PostId;
use super::watch::{Bell, Event, Watcher};
use super::{ExtraRules, facts, git};

pub const MAX_ENTRIES: usize = 4_000_000;
/// Longer paths of directories would leave no room for the names inside them.
const MAX_PATH: usize = libc::PATH_MAX as usize - 300;

/// What changed while a guard was up.
#[derive(Default)]
pub struct Log {
    /// Each changed path, with what was there at first.
    pub before: BTreeMap<PathBuf, Option<Stat>>,
    news: BTreeSet<PathBuf>,
}

pub struct Index {
    pub workspace: PathBuf,
    pub rules: Arc<ExtraRules>,
    /// Paths that facts may be derived from.
    pub notable: BTreeSet<PathBuf>,
    /// Directories that could not be listed.
    pub blind: BTreeSet<PathBuf>,
    pub overfull: bool,
    /// One for each guard that is up.
    pub logs: BTreeMap<PostId, Log>,
    /// What has changed since the baseline last looked, if it ever has, with what was there.
    pub untracked: Option<BTreeMap<PathBuf, Option<Stat>>>,
    /// Keyed by bytes, so that a subtree is one range.
    entries: BTreeMap<OsString, Stat>,
    roots: Vec<PathBuf>,
    /// Files that are notable under any name.
    pursued: HashSet<Identity>,
    /// Besides the notable paths, the facts rest on these, and on all beneath the second set.
    rests_on: (HashSet<PathBuf>, HashSet<PathBuf>),
    stale: bool,
    watcher: Option<Watcher>,
    bell: Bell,
    rested_at: Instant,
}

impl Index {
    pub fn new(workspace: &Path, bell: &Bell) -> Self {
        Self {
            workspace: workspace.to_owned(),
            rules: Arc::default(),
            notable: BTreeSet::new(),
            blind: BTreeSet::new(),
            overfull: false,
            logs: BTreeMap::new(),
            untracked: None,
            entries: BTreeMap::new(),
            roots: Vec::new(),
            pursued: HashSet::new(),
            rests_on: Default::default(),
            stale: true,
            watcher: Watcher::new(bell).ok(),
            bell: bell.clone(),
            rested_at: Instant::now(),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Stat> {
        self.entries.get(path.as_os_str())
    }

    pub fn is(&self, path: &Path, kind: Kind) -> bool {
        self.get(path).is_some_and(|stat| stat.kind == kind)
    }

    pub fn beneath(&self, dir: &Path) -> impl Iterator<Item = (&Path, &Stat)> + use<'_> {
        // `0` is the byte after `/`.
        let (first, mut end) = (dir.join("").into_os_string(), dir.as_os_str().to_owned());
        end.push("0");
        let end = if dir.parent().is_some() { end } else { "0".into() };
        self.entries.range(first..end).map(|(path, stat)| (Path::new(path), stat))
    }

    /// `top` itself, and all beneath it.
    pub fn within<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Stat)> {
        self.get(top).map(|stat| (top, stat)).into_iter().chain(self.beneath(top))
    }

    /// Outside the roots, the disk is asked.
    pub fn has_dot_git(&self, dir: &Path) -> bool {
        let path = dir.join(".git");
        if self.covers(dir) { self.get(&path).is_some() } else { disk::stat(&path).is_some() }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    pub fn add_root(&mut self, root: &Path) {
        if !self.covers(root) || self.get(root).is_none() {
            self.roots.retain(|known| !known.starts_with(root));
            self.roots.push(root.to_owned());
            self.rescan(root);
        }
    }

    pub fn set_rules(&mut self, rules: &Arc<ExtraRules>) {
        if !Arc::ptr_eq(&self.rules, rules) {
            let old = mem::replace(&mut self.rules, Arc::clone(rules));
            let picks =
                |rules: &ExtraRules, path: &Path| (rules.hide)(path) || (rules.freeze)(path);
            self.stale |= self.notable.iter().any(|path| picks(&old, path));
            for path in self.entries.keys().map(Path::new).filter(|path| picks(rules, path)) {
                self.notable.insert(path.to_owned());
                self.stale = true;
            }
        }
    }

    /// Makes these files notable under every name they have or get.
    pub fn pursue(&mut self, files: impl IntoIterator<Item = Identity>) {
        let known = self.pursued.len();
        self.pursued.extend(files);
        if self.pursued.len() > known {
            let found = self.entries.iter().filter(|(_, at)| self.pursued.contains(&at.identity()));
            self.notable.extend(found.map(|(path, _)| path.into()));
        }
    }

    pub fn facts_are_stale(&self) -> bool {
        self.stale
    }

    pub fn facts_rest_on(&mut self, paths: HashSet<PathBuf>, subtrees: HashSet<PathBuf>) {
        self.rests_on = (paths, subtrees);
        self.stale = false;
    }

    pub fn has_news(&self) -> bool {
        self.logs.values().any(|log| !log.news.is_empty())
    }

    /// The paths that changed since this was last asked.
    pub fn take_news(&mut self, post: PostId) -> BTreeSet<PathBuf> {
        self.logs.get_mut(&post).map(|log| mem::take(&mut log.news)).unwrap_or_default()
    }

    pub fn is_watching(&self) -> bool {
        self.watcher.is_some()
    }

    pub fn take_watch_fd(&mut self) -> Option<OwnedFd> {
        self.watcher.take().map(Watcher::into_fd)
    }

    pub fn catch_up(&mut self) {
        self.follow_events();
        // Nothing watches a root's parent, so nothing tells of a root that was replaced.
        for root in self.roots.clone() {
            let now = disk::stat(&root);
            let same = self.get(&root).map(Stat::identity) == now.map(|now| now.identity());
            if !same || self.blind.contains(&root) || !self.is(&root, Kind::Directory) {
                self.rescan(&root);
            }
        }
    }

    /// For calls that come in thousands: without inotify, rescans take a tenth of the time at most.
    pub fn catch_up_cheaply(&mut self) {
        if self.is_watching() || Instant::now() >= self.rested_at {
            self.follow_events();
        }
    }

    fn follow_events(&mut self) {
        let events = self.watcher.as_mut().and_then(Watcher::drain);
        let Some(events) = events.filter(|_| !self.overfull) else {
            let started = Instant::now();
            self.overfull = false;
            self.roots.clone().iter().for_each(|root| self.rescan(root));
            self.rested_at = Instant::now() + (started.elapsed() * 9).min(Duration::from_secs(10));
            return;
        };
        let mut scanned: Option<&Path> = None;
        for (path, event) in &events {
            let old = self.get(path).copied();
            if *event == Event::Written && old.is_some() {
                // Timestamps can be too coarse to show it.
                self.note(path, old);
            }
            let same_directory = *event == Event::Touched
                && !self.blind.contains(path)
                && old.zip(disk::stat(path)).is_some_and(|(old, new)| {
                    (new.kind, new.identity(), new.mode) == (old.kind, old.identity(), old.mode)
                        && new.kind == Kind::Directory
                });
            if !same_directory && !scanned.is_some_and(|dir| path.starts_with(dir)) {
                self.rescan(path);
                scanned = Some(path);
            }
        }
    }

    /// Reads `top` and everything beneath it again.
    pub fn rescan(&mut self, top: &Path) {
        let mut unseen: HashSet<PathBuf> = self.beneath(top).map(|(path, _)| path.into()).collect();
        let was_blind = self.blind.len();
        self.blind.retain(|dir| !dir.starts_with(top));
        self.stale |= was_blind != self.blind.len();
        let mut pending = Vec::new();
        match disk::try_stat(top) {
            Ok(stat) => self.put(top.to_owned(), stat, &mut pending),
            Err(error) => {
                unseen.insert(top.to_owned());
                if !disk::is_gone(&error) {
                    let parent = top.parent().filter(|dir| self.get(dir).is_some());
                    self.blind.extend(parent.map(Path::to_owned));
                }
            }
        }
        while let Some(path) = pending.pop() {
            if self.logs.is_empty() && self.bell.is_closing() {
                return;
            }
            match self.list(&path) {
                Ok(children) => {
                    for (name, stat) in children {
                        let child = path.join(name);
                        unseen.remove(&child);
                        self.put(child, stat, &mut pending);
                    }
                }
                Err(error) if disk::is_gone(&error) => {}
                Err(error) => {
                    self.overfull |= error.kind() == ErrorKind::QuotaExceeded;
                    self.blind.insert(path);
                }
            }
        }
        for path in unseen {
            let Some(old) = self.entries.remove(path.as_os_str()) else { continue };
            self.note(&path, Some(old));
            self.notable.remove(&path);
            if let (Kind::Directory, Some(watcher)) = (old.kind, &mut self.watcher) {
                watcher.forget(&path);
            }
        }
    }

    fn list(&mut self, path: &Path) -> std::io::Result<Vec<(OsString, Stat)>> {
        if path.as_os_str().len() > MAX_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let dir = disk::open_dir(path)?;
        // Watched before it is listed, so that nothing falls between the two.
        if self.watcher.as_mut().is_some_and(|watcher| watcher.watch(&dir, path).is_err()) {
            self.watcher = None;
        }
        disk::list(&dir, MAX_ENTRIES.saturating_sub(self.entries.len()))
    }

    fn put(&mut self, path: PathBuf, stat: Stat, pending: &mut Vec<PathBuf>) {
        let old = self.entries.insert(path.as_os_str().to_owned(), stat);
        let same = old.is_some_and(|old| match (old.kind, stat.kind) {
            (Kind::Directory, Kind::Directory) => old.identity() == stat.identity(),
            _ => old == stat,
        });
        if !same {
            if self.pursued.contains(&stat.identity()) || facts::is_notable(self, &path, &stat) {
                self.notable.insert(path.clone());
            }
            self.note(&path, old);
        }
        if stat.kind == Kind::Directory {
            pending.push(path);
        }
    }

    fn note(&mut self, path: &Path, old: Option<Stat>) {
        let (paths, subtrees) = &self.rests_on;
        self.stale = self.stale
            || self.notable.contains(path)
            || path.file_name().is_some_and(git::shapes_a_git_dir)
            || paths.contains(path)
            || path.ancestors().any(|dir| subtrees.contains(dir));
        let gone = self.get(path).is_none();
        let logs = self.logs.values_mut().map(|log| {
            log.news.insert(path.to_owned());
            &mut log.before
        });
        for before in logs.chain(&mut self.untracked) {
            // What came and went is forgotten, or a long job's log would grow without end.
            if before.entry(path.to_owned()).or_insert(old).is_none() && gone {
                before.remove(path);
            }
        }
    }
}
