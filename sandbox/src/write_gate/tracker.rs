//! Which paths a command has changed, and what it left there. This is what tells its changes from
//! those of the person beside it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use vouchsafe_common::disk::{self, Identity, Kind, Stamp, Stat};
use vouchsafe_common::paths::moved;

use super::Entry;
use super::Tally;
use super::content::Content;
use super::ledger::{Note, PathKind, Record, Stage, Writer};
use super::other_writers::OtherWriters;
use super::withdrawal::Locks;

/// A command that is refused more often than this learns nothing from the rest.
const MAX_NOTES: usize = 20_000;

#[derive(Default)]
pub(super) struct Tracker {
    pub ledger: Writer,
    /// What the command left at each path whose change has not ended. A `Path` is slow to hash.
    paths: HashMap<OsString, Option<Stat>>,
    /// The files whose content is the command's own, so that none needs keeping.
    written: HashMap<Identity, Written>,
    /// Those of them that it may still have open, each with the number of its latest unsettling.
    unsettled: HashMap<Identity, u64>,
    unsettlings: u64,
    pub other_writers: OtherWriters,
    /// Those that lost their last names while somebody had them open for writing.
    nameless: Vec<Nameless>,
    /// Those of `paths` that held such a file, to which somebody else turned out to have written.
    once_shared: HashSet<OsString>,
    kept: HashMap<(Identity, Stamp), u64>,
    /// Those of `paths` that git was the last to change, in a checkout.
    checked_out: HashSet<OsString>,
    /// The files that it left at the paths whose changes have ended.
    finished: HashSet<(Identity, Stamp)>,
    /// The protected files that it has removed, and may yet write again.
    pub removals: BTreeMap<PathBuf, Removal>,
    /// The protected files that it has written again as they were, but with this mode, which does
    /// not let them run. They stay executable until that is judged, since it may yet make them so.
    pub modes_owed: BTreeMap<PathBuf, u32>,
    /// Git's locks that it holds.
    pub locks: Locks,
    /// The rebases and the like that it has touched, by their directories.
    pub rebases: HashSet<PathBuf>,
    /// By the directory of packages or the cache, how many files changed there, and which.
    counted: HashMap<PathBuf, (usize, Tally)>,
    /// The directories of packages and the caches that it has moved.
    pub moved_packages: HashSet<Identity>,
    /// By repository, the inodes of the objects that it meant to remove.
    objects_left: HashMap<PathBuf, HashSet<u64>>,
    notes: usize,
    /// Git has left something half done, which the person has to hear of.
    pub needs_attention: bool,
    last_note: Option<Note>,
}

struct Written {
    /// One of its names.
    path: PathBuf,
    /// As it was when last looked at.
    stat: Stat,
    /// Somebody else wrote to it too, before it was found closed.
    is_shared: bool,
}

/// A file that the command may still have open.
pub(super) struct Unsettled {
    pub path: PathBuf,
    pub stat: Stat,
    number: u64,
}

/// What replaced it may have been made from it, as by `sed -i`. Whether that took in somebody
/// else's write shows only once it is closed.
#[derive(Clone)]
pub(super) struct Nameless {
    pub last_name: PathBuf,
    pub identity: Identity,
    pub handle: Arc<OwnedFd>,
}

#[derive(Clone)]
pub(super) struct Removal {
    pub content: Content,
    pub copy: u64,
    /// If this directory goes too, the file is not missed.
    pub owner: PathBuf,
}

impl Tracker {
    pub fn is_used(&self) -> bool {
        self.ledger.is_used()
            || !self.counted.is_empty()
            || !self.objects_left.is_empty()
            || !self.modes_owed.is_empty()
    }

    /// Call this before changing `path`, which holds `now`. If it gives `true`, that file shows which
    /// of the command's lines git brought in, and should be kept.
    pub fn touch(&mut self, path: &Path, now: Option<&Stat>, kind: PathKind, by_git: bool) -> bool {
        let shared = now.filter(|file| self.is_shared(file));
        match self.paths.get(path.as_os_str()) {
            Some(left) if shared.is_none() && self.is_as_left(left.as_ref(), now) => {
                return self.hand_over(path, now, by_git);
            }
            // Somebody else has been there since. Their version is the next to be kept.
            Some(_) => self.end(path),
            None => {}
        }
        shared.into_iter().for_each(|file| self.forget(file));
        self.paths.insert(path.into(), now.copied());
        self.checked_out.extend(by_git.then(|| path.into()));
        self.ledger.push(&Record::Began {
            path: path.to_owned(),
            before: now.copied(),
            kind,
            by_git,
        });
        false
    }

    /// Whether somebody else is known to have written to this file, which the command wrote too.
    fn is_shared(&mut self, file: &Stat) -> bool {
        let Some(written) = self.written.get_mut(&file.identity()) else { return false };
        if self.unsettled.contains_key(&file.identity()) {
            written.is_shared |= self.other_writers.has_any(file.identity());
            written.stat = if written.is_shared { *file } else { written.stat };
        }
        written.is_shared
    }

    pub fn note_shared(&mut self, file: &Stat) {
        self.written.entry(file.identity()).and_modify(|it| it.is_shared = true);
    }

    fn hand_over(&mut self, path: &Path, now: Option<&Stat>, to_git: bool) -> bool {
        let has_changed_hands = match to_git {
            true => self.checked_out.insert(path.into()),
            false => self.checked_out.remove(path.as_os_str()),
        };
        if has_changed_hands {
            let stage = Stage { file: now.copied(), by_git: !to_git };
            self.ledger.push(&Record::Handover { path: path.to_owned(), stage });
        }
        has_changed_hands
    }

    /// Call this before `file` gets a name other than `path`.
    pub fn note_alias(&mut self, path: &Path, file: &Stat) {
        if file.kind == Kind::File && !self.is_own(file) {
            self.ledger.push(&Record::Aliased(path.to_owned()));
        }
    }

    /// Call this after a file's rename.
    pub fn note_rename(&mut self, from: &Path, to: &Path) {
        if [from, to].iter().all(|it| self.paths.contains_key(it.as_os_str())) {
            self.ledger.push(&Record::Renamed { from: from.to_owned(), to: to.to_owned() });
        }
    }

    /// Call this after the change.
    pub fn leave(&mut self, path: &Path, now: Option<Stat>) {
        let Some(left) = self.paths.get_mut(path.as_os_str()) else { return };
        *left = now;
        if let Some(now) = now
            && let Some(written) = self.written.get_mut(&now.identity())
        {
            path.clone_into(&mut written.path);
            written.stat.mode = now.mode;
        }
    }

    /// Call this once the command has made a file, or can write to it.
    pub fn own(&mut self, path: &Path, stat: Stat) {
        if self.paths.contains_key(path.as_os_str()) {
            let is_shared = self.is_own(&stat) && self.written[&stat.identity()].is_shared;
            self.written
                .insert(stat.identity(), Written { path: path.to_owned(), stat, is_shared });
            self.unsettlings += 1;
            self.unsettled.insert(stat.identity(), self.unsettlings);
        }
    }

    /// Call this after [`Self::own`], when the gate has opened the file for writing.
    pub fn watch(&mut self, entry: &Entry, file: &OwnedFd, stat: &Stat) {
        if self.unsettled.contains_key(&stat.identity()) {
            self.other_writers.note_open(file, stat.identity(), &entry.dir, &entry.path);
        }
    }

    /// Call this when a file is no longer the command's own.
    pub fn forget(&mut self, stat: &Stat) {
        self.written.remove(&stat.identity());
        self.unsettled.remove(&stat.identity());
        self.other_writers.had_any(stat.identity());
    }

    /// Call this when a file has lost its last name. `open` is a handle on it, if it has a writer.
    pub fn forget_nameless(&mut self, last_name: &Path, stat: &Stat, open: Option<OwnedFd>) {
        let identity = stat.identity();
        self.written.remove(&identity);
        if self.unsettled.remove(&identity).is_none() {
            return;
        }
        match open.map(Arc::new) {
            Some(handle) => {
                self.nameless.push(Nameless { last_name: last_name.to_owned(), identity, handle });
            }
            None => self.settle_nameless(last_name, identity, false),
        }
    }

    pub fn nameless(&self) -> Vec<Nameless> {
        self.nameless.clone()
    }

    /// Call this once the command has closed such a file. Somebody else may not have.
    pub fn settle_nameless(&mut self, last_name: &Path, file: Identity, has_a_writer: bool) {
        self.nameless.retain(|it| it.identity != file);
        self.other_writers.count_closes();
        let is_shared = self.other_writers.had_any(file) || has_a_writer;
        if is_shared && self.paths.contains_key(last_name.as_os_str()) {
            self.once_shared.insert(last_name.into());
        }
    }

    pub fn is_unsettled(&self, file: &Stat) -> bool {
        self.unsettled.contains_key(&file.identity())
    }

    pub fn has_touched(&self, path: &Path) -> bool {
        self.paths.contains_key(path.as_os_str())
    }

    pub fn is_own(&self, stat: &Stat) -> bool {
        self.written.get(&stat.identity()).is_some_and(|written| {
            self.unsettled.contains_key(&stat.identity()) || written.stat.stamp() == stat.stamp()
        })
    }

    /// Call this after altering a file that is the command's own. `look` gives it as it is now.
    pub fn note_altered(&mut self, file: Identity, look: impl FnOnce() -> Option<Stat>) {
        if let Some(number) = self.unsettled.get_mut(&file) {
            // What the sweeper has just seen of it is out of date.
            self.unsettlings += 1;
            *number = self.unsettlings;
        } else if let Some((written, now)) = self.written.get_mut(&file).zip(look()) {
            written.stat = now;
        }
    }

    pub fn count_unsettled(&self) -> usize {
        self.unsettled.len() + self.nameless.len()
    }

    pub fn unsettled(&self) -> Vec<Unsettled> {
        let describe = |(file, number): (&Identity, &u64)| {
            let Written { path, stat, .. } = self.written.get(file)?;
            Some(Unsettled { path: path.clone(), stat: *stat, number: *number })
        };
        self.unsettled.iter().filter_map(describe).collect()
    }

    /// Takes note of files as they were found once closed, unless the gate has had them since. Any
    /// later change that does not come through the gate is somebody else's.
    pub fn settle_all(&mut self, found: Vec<(Stat, Unsettled)>) {
        // After they were looked at, so that whoever had written by then has been counted.
        self.other_writers.count_closes();
        found.iter().for_each(|(now, file)| self.settle(file, *now));
    }

    fn settle(&mut self, file: &Unsettled, found: Stat) {
        let identity = file.stat.identity();
        if self.unsettled.get(&identity) == Some(&file.number)
            && let Some(written) = self.written.get_mut(&identity).filter(|it| it.path == file.path)
        {
            written.stat = found;
            written.is_shared |= self.other_writers.had_any(identity);
            self.unsettled.remove(&identity);
        }
    }

    pub fn is_as_left(&self, left: Option<&Stat>, now: Option<&Stat>) -> bool {
        match (left, now) {
            (None, None) => true,
            (Some(left), Some(now)) if left.is_dir() => now.is_dir(),
            (Some(left), Some(now)) if self.written.contains_key(&left.identity()) => {
                left.identity() == now.identity() && self.is_own(now)
            }
            (Some(left), Some(now)) => left.is_unchanged(now),
            _ => false,
        }
    }

    /// Whether nobody else has changed a path since the command did.
    pub fn still_has(&self, path: &Path, now: Option<&Stat>) -> bool {
        self.paths.get(path.as_os_str()).is_some_and(|left| self.is_as_left(left.as_ref(), now))
    }

    /// Whether the file at a path is as the command left it, there or under another name.
    pub fn made(&self, path: &Path, file: &Stat) -> bool {
        self.still_has(path, Some(file)) || self.finished.contains(&(file.identity(), file.stamp()))
    }

    pub fn copy_of(&self, file: &Stat) -> Option<u64> {
        self.kept.get(&(file.identity(), file.stamp())).copied()
    }

    pub fn kept(&mut self, file: &Stat, copy: u64) {
        self.kept.insert((file.identity(), file.stamp()), copy);
        self.ledger.push(&Record::Kept { file: file.identity(), stamp: file.stamp(), copy });
    }

    /// Call this when a path holds again what it did, if need be from this kept file.
    pub fn restored(&mut self, path: &Path, copy: Option<u64>) {
        self.kept.retain(|_, kept| Some(*kept) != copy);
        self.settle_removal(path);
        // Its directories may have had to be made again.
        for dir in path.ancestors() {
            self.leave(dir, disk::stat(dir));
        }
    }

    pub fn defer_removal(&mut self, path: &Path, removal: Removal) {
        self.ledger.push(&Record::Removed { path: path.to_owned(), copy: removal.copy });
        self.removals.insert(path.to_owned(), removal);
    }

    pub fn settle_removal(&mut self, path: &Path) {
        if self.removals.remove(path).is_some() {
            self.ledger.push(&Record::Settled(path.to_owned()));
        }
    }

    /// A removal is still to be judged when the directory that it was from is renamed.
    pub fn follow_move(&mut self, from: &Path, to: &Path) {
        let beneath = self.removals.iter().filter_map(|(path, removal)| {
            let owner = moved(&removal.owner, from, to)?;
            Some((path.clone(), moved(path, from, to)?, Removal { owner, ..removal.clone() }))
        });
        for (old, new, removal) in beneath.collect::<Vec<_>>() {
            self.defer_removal(&new, removal);
            self.settle_removal(&old);
        }
    }

    pub fn count(&mut self, dir: &Path, path: &Path, files: usize) {
        let (count, names) = self.counted.entry(dir.to_owned()).or_default();
        *count += files;
        names.add(dir, path);
    }

    pub fn leave_object(&mut self, repository: &Path, object: &Stat) {
        self.objects_left.entry(repository.to_owned()).or_default().insert(object.id.inode);
    }

    pub fn note(&mut self, note: Note) {
        use super::ledger::Withdrawal::{EditsPutAside, FileStays, Incomplete};
        self.needs_attention |=
            matches!(note, Note::Withdrawal(EditsPutAside | FileStays | Incomplete, _));
        if self.notes < MAX_NOTES && self.last_note.as_ref() != Some(&note) {
            self.notes += 1;
            self.last_note = Some(note.clone());
            self.ledger.push(&Record::Note(note));
        }
    }

    /// Ends every change that is complete, so that the broker can record it.
    pub fn end_settled(&mut self) {
        let is_open = |path: &Path, left: &Option<Stat>| {
            left.is_some_and(|it| self.unsettled.contains_key(&it.identity()))
                || self.removals.contains_key(path)
                || self.nameless.iter().any(|it| it.last_name == path)
        };
        let ended = self.paths.iter().filter(|(path, left)| !is_open(path.as_ref(), left));
        let mut ended: Vec<_> = ended.map(|(path, _)| path.clone()).collect();
        ended.sort_unstable();
        ended.iter().for_each(|path| self.end(path.as_ref()));
        // From here on, what the command wrote is a "before" like any other.
        self.written.retain(|file, _| self.unsettled.contains_key(file));
        // A file may be kept while the change that needs the copy is still open.
        if self.paths.is_empty() {
            self.kept.clear();
        }
        for (repository, objects) in std::mem::take(&mut self.objects_left) {
            let count = objects.len();
            self.ledger.push(&Record::Note(Note::ObjectsLeft { repository, count }));
        }
    }

    /// Call this when no process of the command is left.
    pub fn close(&mut self) {
        let look = |file: Unsettled| {
            let now = disk::stat(&file.path).filter(|now| now.identity() == file.stat.identity());
            (now.unwrap_or(file.stat), file)
        };
        self.settle_all(self.unsettled().into_iter().map(look).collect());
        self.nameless()
            .iter()
            .for_each(|it| self.settle_nameless(&it.last_name, it.identity, false));
        self.end_settled();
        if self.other_writers.is_blind {
            self.note(Note::OutOfWatches);
        }
        for (dir, (count, names)) in std::mem::take(&mut self.counted) {
            self.ledger.push(&Record::Note(Note::Counted { dir, count, names }));
        }
        if self.ledger.is_used() {
            self.ledger.push(&Record::Closed);
        }
    }

    fn end(&mut self, path: &Path) {
        let Some((path, left)) = self.paths.remove_entry(path.as_os_str()) else { return };
        let file = left.filter(|it| it.kind != Kind::Directory);
        let written = file.and_then(|it| self.written.get(&it.identity()));
        let after = written.map(|it| it.stat).or(left);
        let is_shared = self.once_shared.remove(&path) || written.is_some_and(|it| it.is_shared);
        self.finished.extend(after.map(|file| (file.identity(), file.stamp())));
        let by_git = self.checked_out.remove(&path);
        self.ledger.push(&Record::Ended { path: path.into(), after, is_shared, by_git });
    }
}
