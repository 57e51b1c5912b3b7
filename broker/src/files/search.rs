//! Listing and searching a tree. One decision covers its root, and each file in it is judged again
//! before it is read, so a search reads nothing that a single read could not.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, mpsc};

use cap_std::fs::{Dir, File};
use ignore::gitignore::Gitignore;
use rustix::fs::OFlags;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::disk::FileId;
use vouchsafe_common::sync::lock;
use vouchsafe_common::target::{Target, identity, open_directory, open_regular, read_at_most};
use vouchsafe_policy::{
    AbsPath, Action, Authority, FileFacts, Request, Taint, Trust, Verdict, decide, is_secret,
};
use vouchsafe_sandbox::gitfiles::config::MAX_CONFIG;

use crate::gate::call::{Call, file_label};
use crate::gate::permit::{Permit, Showing};
use crate::labelled::Labelled;
use crate::provenance::sources::of_names;
use crate::record::{Ruling, part};
use crate::refusal::Refusal;
use crate::state::Broker;
use crate::workspace::{Opened, parse_ignores};

const MAX_DEPTH: usize = 128;
const MAX_FILES: usize = 1_000_000;
/// The files that one thread takes at a time. The index is brought up to date before each batch.
const BATCH: usize = 128;
const FIRST_READ: usize = 64 << 10;
const MAX_IGNORE_FILE: u64 = 1 << 20;

pub struct Search<'a> {
    broker: &'a Broker,
    cancel: &'a Cancel,
    root: FileFacts,
    target: io::Result<Target>,
    authority: Authority,
    ruling: Ruling,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    Directory,
    File,
    Link,
    Special,
}

#[derive(Debug)]
pub struct Found<T> {
    /// Sorted by path.
    pub hits: Vec<(String, T)>,
    /// Files and directories left alone because they are secret or a rule covers them.
    pub withheld: usize,
    pub unreadable: usize,
    /// The tree is too large or too deep, and part of it was not looked at.
    pub incomplete: bool,
}

impl<'a> Call<'a> {
    pub fn search(&self, path: &str) -> Result<Permit<Search<'a>>, Refusal> {
        let (root, target) = self.find(path)?;
        let Self { broker, cancel, .. } = *self;
        let action = Action::Read(root.clone());
        self.authorize(
            action,
            target,
            |_| Showing::default(),
            |target, authority, ruling| {
                let authority = authority.clone();
                let ruling = ruling.clone();
                Search { broker, cancel, root, target, authority, ruling }
            },
        )
    }
}

impl Permit<Search<'_>> {
    pub fn list(self) -> Result<Labelled<Vec<Entry>>, Refusal> {
        let search = self.redeem();
        let mut entries = Vec::new();
        let directory = search.target()?.open_directory().map_err(|it| search.failed(&it))?;
        for entry in directory.entries().map_err(|it| search.failed(&it))?.flatten() {
            let kind = match entry.file_type() {
                Ok(kind) if kind.is_dir() => EntryKind::Directory,
                Ok(kind) if kind.is_file() => EntryKind::File,
                Ok(kind) if kind.is_symlink() => EntryKind::Link,
                _ => EntryKind::Special,
            };
            entries.push(Entry { name: entry.file_name().to_string_lossy().into_owned(), kind });
        }
        entries.sort();
        let paths = entries.iter().filter_map(|it| search.absolute(it.name.as_ref()));
        let sources = search.sources(Shows::Names, paths.collect());
        Ok(Labelled::new(entries, file_label(&search.root, sources)))
    }

    /// The files whose path from the root is `wanted`. Secret files are named but not opened.
    pub fn names(self, wanted: impl Fn(&Path) -> bool) -> Result<Labelled<Found<()>>, Refusal> {
        let search = self.redeem();
        let root = search.target()?.open_directory().map_err(|error| search.failed(&error))?;
        let mut hits = Vec::new();
        let mut keep = |batch: Vec<_>| hits.extend(batch.into_iter().map(|file| (file, ())));
        let walk = search.walk(&root, &wanted, &mut keep)?;
        Ok(search.found(Shows::Names, hits, walk.withheld, walk.unreadable, walk.incomplete))
    }

    /// Opens each `wanted` file for `look`, on every core, and keeps what it returns. `state` makes
    /// whatever one thread reuses from file to file.
    pub fn contents<S, T: Send>(
        self,
        wanted: impl Fn(&Path) -> bool,
        state: impl Fn() -> S + Sync,
        look: impl Fn(&mut S, &mut dyn io::Read) -> Option<T> + Sync,
    ) -> Result<Labelled<Found<T>>, Refusal> {
        let search = self.redeem();
        let target = search.target()?;
        if target.metadata.as_ref().is_some_and(|metadata| !metadata.is_dir()) {
            let mut file = search.open_as_shown(target).map_err(|error| search.failed(&error))?;
            let hits = look(&mut state(), &mut file).map(|hit| (PathBuf::new(), hit));
            return Ok(search.found(Shows::Text, hits.into_iter().collect(), 0, 0, false));
        }
        let root = target.open_directory().map_err(|error| search.failed(&error))?;
        let [withheld, unreadable] = [0, 0].map(AtomicUsize::new);
        let ((queue, batches), hits) = (mpsc::channel::<Vec<PathBuf>>(), Mutex::new(Vec::new()));
        let batches = Mutex::new(batches);
        let work = || {
            let mut state = state();
            let mut buffer = vec![0; FIRST_READ];
            for batch in std::iter::from_fn(|| lock(&batches).recv().ok()) {
                let known = search.broker.workspace.secrets();
                for relative in batch.into_iter().take_while(|_| !search.cancel.is_cancelled()) {
                    let Ok((file, opened)) = open_regular(&root, &relative) else {
                        unreadable.fetch_add(1, Relaxed);
                        continue;
                    };
                    let Some(secret) = search.may_read(&relative, identity(&opened), &known) else {
                        withheld.fetch_add(1, Relaxed);
                        continue;
                    };
                    let mut text = read_ahead(file, opened.len(), &mut buffer);
                    if let Some(hit) = look(&mut state, &mut text) {
                        lock(&hits).push(((relative, hit), secret));
                    }
                }
            }
        };
        let mut helpers = 1..std::thread::available_parallelism().map_or(1, usize::from);
        let walk = std::thread::scope(|scope| {
            // Files are read while more are found.
            let walk = search.walk(&root, &wanted, &mut |batch| {
                if batch.len() == BATCH && helpers.next().is_some() {
                    scope.spawn(work);
                }
                let _ = queue.send(batch);
            });
            drop(queue);
            work();
            walk
        })?;
        if search.cancel.is_cancelled() {
            return Err(Refusal::Cancelled);
        }
        let (hits, secret): (Vec<_>, Vec<_>) = lock(&hits).drain(..).unzip();
        let withheld = walk.withheld + withheld.into_inner();
        let unreadable = walk.unreadable + unreadable.into_inner();
        let mut found = search.found(Shows::Text, hits, withheld, unreadable, walk.incomplete);
        found.label.secret |= secret.contains(&true);
        Ok(found)
    }
}

/// What a result holds of its files.
#[derive(Clone, Copy)]
enum Shows {
    Names,
    Text,
}

/// Is given each batch of the files that a walk finds.
type Take<'a> = &'a mut dyn FnMut(Vec<PathBuf>);

#[derive(Default)]
struct Walk {
    found: usize,
    /// Those that have not been handed on yet.
    batch: Vec<PathBuf>,
    withheld: usize,
    unreadable: usize,
    incomplete: bool,
    /// The ignore files above the directory being read, outermost first.
    ignores: Vec<Gitignore>,
}

impl Search<'_> {
    fn target(&self) -> Result<&Target, Refusal> {
        self.target.as_ref().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: &io::Error) -> Refusal {
        Refusal::Failed(format!("Cannot open {}: {error}.", self.broker.shown(&self.root.path)))
    }

    /// Whether a pattern matches would give away a credential in git's settings, letter by letter.
    fn open_as_shown(&self, target: &Target) -> io::Result<Box<dyn Read>> {
        let file = target.open_file()?;
        if !self.broker.workspace.holds_credentials(&self.root.path) {
            return Ok(Box::new(file));
        }
        let shown = self.broker.as_shown(&self.root.path, read_at_most(file, MAX_CONFIG)?);
        Ok(Box::new(io::Cursor::new(shown)))
    }

    fn verdict(&self, facts: FileFacts) -> (Verdict, bool) {
        let request = Request { action: Action::Read(facts), ..self.ruling.request.clone() };
        let decision = decide(&self.authority, &request);
        (decision.verdict, decision.rule == self.ruling.decision.rule)
    }

    /// `Some` if the file may be read, saying whether it is a secret one. A yes to the root answers
    /// the same question for what lies beneath it, but never opens a secret.
    fn may_read(
        &self,
        relative: &Path,
        identity: FileId,
        known_secret: impl Fn(&Path, FileId) -> bool,
    ) -> Option<bool> {
        let path = self.absolute(relative)?;
        let secret = is_secret(&path) || known_secret(&path, identity);
        // No verdict on reading turns on whether a file is protected.
        match self.verdict(FileFacts { path, secret, protected: None }) {
            (Verdict::Allow, _) => Some(secret),
            (Verdict::Ask, true) if !secret => Some(false),
            _ => None,
        }
    }

    fn absolute(&self, relative: &Path) -> Option<AbsPath> {
        AbsPath::new(self.root.path.join(relative)).ok()
    }

    fn walk(
        &self,
        root: &Dir,
        wanted: &dyn Fn(&Path) -> bool,
        take: Take<'_>,
    ) -> Result<Walk, Refusal> {
        let mut walk = Walk::default();
        let top = self.authority.checkout_in_reach().unwrap_or(&self.broker.ground.workspace);
        for above in self.root.path.ancestors().skip(1).take_while(|it| top.contains(it)) {
            let directory = open_directory(rustix::fs::CWD, above, OFlags::PATH).ok();
            walk.ignores.splice(0..0, directory.and_then(|it| ignore_files(&it, above)));
        }
        self.descend(root, Path::new(""), wanted, take, &mut walk);
        take(std::mem::take(&mut walk.batch));
        if self.cancel.is_cancelled() { Err(Refusal::Cancelled) } else { Ok(walk) }
    }

    fn descend(
        &self,
        dir: &Dir,
        at: &Path,
        wanted: &dyn Fn(&Path) -> bool,
        take: Take<'_>,
        walk: &mut Walk,
    ) {
        let Ok(entries) = dir.entries() else {
            walk.unreadable += 1;
            return;
        };
        let here = self.root.path.join(at);
        let outer = walk.ignores.len();
        let depth = at.iter().count();
        walk.ignores.extend(ignore_files(dir, &here));
        for entry in entries.flatten().take_while(|_| !self.cancel.is_cancelled()) {
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            let relative = at.join(&name);
            let ignores = walk.ignores.iter().rev().filter(|it| !it.is_empty());
            let path = std::cell::LazyCell::new(|| here.join(&name));
            let mut verdicts = ignores.map(|it| it.matched(&*path, kind.is_dir()));
            if name == ".git" || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
            {
                continue;
            }
            if walk.found == MAX_FILES || depth == MAX_DEPTH {
                walk.incomplete = true;
                break;
            }
            if name.to_str().is_none() {
                // No rule can judge it, and no call could name it.
                walk.unreadable += 1;
            } else if kind.is_file() && wanted(&relative) {
                walk.found += 1;
                walk.batch.push(relative);
                if walk.batch.len() == BATCH {
                    take(std::mem::take(&mut walk.batch));
                }
            } else if kind.is_dir() && !self.may_enter(&relative) {
                walk.withheld += 1;
            } else if kind.is_dir() {
                match open_directory(dir, Path::new(&name), OFlags::RDONLY) {
                    Ok(child) => self.descend(&child, &relative, wanted, take, walk),
                    Err(_) => walk.unreadable += 1,
                }
            }
        }
        walk.ignores.truncate(outer);
    }

    fn may_enter(&self, relative: &Path) -> bool {
        let facts =
            self.absolute(relative).map(|path| FileFacts { path, secret: false, protected: None });
        facts.is_some_and(|it| {
            matches!(self.verdict(it), (Verdict::Allow, _) | (Verdict::Ask, true))
        })
    }

    fn found<T>(
        &self,
        shows: Shows,
        mut hits: Vec<(PathBuf, T)>,
        withheld: usize,
        unreadable: usize,
        incomplete: bool,
    ) -> Labelled<Found<T>> {
        hits.sort_by(|(one, _), (other, _)| one.cmp(other));
        let files: Vec<_> = hits.iter().filter_map(|(it, _)| self.absolute(it)).collect();
        let mut matched = matches!(shows, Shows::Text).then(|| Opened::of(&files));
        matched.iter_mut().for_each(|it| self.broker.workspace.identify(it, &[]));
        let label = file_label(&self.root, self.sources(shows, files));
        let shown = |relative: &Path| {
            self.broker.shown(&self.root.path.join(relative).components().collect::<PathBuf>())
        };
        let hits = hits.into_iter().map(|(relative, hit)| (shown(&relative), hit)).collect();
        let mut found = Labelled::new(Found { hits, withheld, unreadable, incomplete }, label);
        let matched = matched.map(|it| (part::OPENED, serde_json::to_vec(&it).unwrap_or_default()));
        found.evidence.content.extend(matched);
        found
    }

    fn sources(&self, shows: Shows, mut files: Vec<AbsPath>) -> BTreeSet<Taint> {
        match shows {
            Shows::Names => {
                let invented = self.broker.invented_names(&files);
                // A name that is untrusted in a trusted directory is one that a rule gives.
                let trust =
                    |it: &Path| AbsPath::new(it).map(|it| self.authority.trust_of_path(&it));
                files.retain(|it| it.parent().map(trust) != Some(Ok(Trust::Trusted)));
                of_names(&self.authority, &self.root.path, &files)
                    .into_iter()
                    .chain(invented)
                    .collect()
            }
            Shows::Text => self.broker.sources_of_text(&self.authority, &self.root.path, &files),
        }
    }
}

/// A small file then takes one call, where a reader would look for a BOM, read, and look for more.
fn read_ahead(mut file: File, size: u64, buffer: &mut [u8]) -> impl Read {
    // An error comes again to whoever reads on.
    let count = file.read(buffer).unwrap_or(0);
    let is_whole = count as u64 == size && (1..buffer.len()).contains(&count);
    buffer[..count].chain(file.take(if is_whole { 0 } else { u64::MAX }))
}

fn ignore_files(directory: &Dir, path: &Path) -> Option<Gitignore> {
    let read = |name| read_at_most(open_regular(directory, Path::new(name))?.0, MAX_IGNORE_FILE);
    parse_ignores(path, [".git/info/exclude", ".gitignore"].into_iter().flat_map(read))
}
