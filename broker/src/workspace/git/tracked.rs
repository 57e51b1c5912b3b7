//! What git's index lists.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_index::entry::Flags;
use gix_index::{Entry, State};
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_sandbox::gitfiles::history::{HashKind, Objects, blob_id};
use vouchsafe_sandbox::gitfiles::index::load;
use vouchsafe_sandbox::gitfiles::masked::MaskedObjects;
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of, loose_file};

use super::staged::{addition_to, tips_of};
use crate::workspace::secret_values::Addition;
use crate::workspace::suspects::likeness;

const MARKERS: [&str; 4] = ["<<<<<<< ", "||||||| ", "=======", ">>>>>>> "];
const MAX_HASHED: u64 = 16 << 20;
/// About 5,000 files.
const MAX_COMPARED_INDEX: u64 = 512 << 10;

struct Listing {
    file: PathBuf,
    stat: Option<Stat>,
    /// `None` if it cannot be read.
    entries: Option<State>,
    held_back: OnceCell<Vec<PathBuf>>,
}

/// The index of each checkout that was asked about, by the checkout's top.
#[derive(Default)]
pub struct Tracked {
    indexes: HashMap<PathBuf, Listing>,
    /// The directory that was last asked about, and the top of its checkout.
    latest: Option<(PathBuf, Option<PathBuf>)>,
    /// Whether each file, as it was then, held that blob.
    compared: HashMap<PathBuf, (Stat, String, bool)>,
    /// A command cannot know these objects, whatever an index says.
    pub masked: MaskedObjects,
    /// Nor those with these ids, which are [packed with the history](super::packed_stashes).
    pub withheld: HashSet<String>,
    /// These secrets are staged, by the person or by a command that is still running. Each has its file.
    pub in_doubt: HashMap<String, PathBuf>,
    /// By a checkout's top, the paths and ids that its index had for secret files when that was last
    /// searched for secrets. One that has been staged since may be a secret that is not yet masked.
    pub examined: HashMap<PathBuf, HashSet<(PathBuf, String)>>,
}

impl Tracked {
    /// Forgets the indexes that have changed.
    pub fn expire(&mut self) {
        self.latest = None;
        self.indexes
            .retain(|_, known| known.stat.is_some() && disk::stat(&known.file) == known.stat);
    }

    /// The object that the nearest checkout's index has for this path.
    pub fn blob(&mut self, path: &Path) -> Option<Vec<u8>> {
        let dir = path.parent()?;
        if self.latest.as_ref().is_none_or(|(known, _)| known != dir) {
            let top = dir.ancestors().find(|it| disk::exists(&it.join(".git")));
            self.latest = Some((dir.to_owned(), top.map(Path::to_owned)));
        }
        let top = self.latest.as_ref()?.1.clone()?;
        let relative = path.strip_prefix(&top).ok()?.as_os_str().as_encoded_bytes();
        let (name, id) = self.first_entry_from(&top, relative)?;
        (name == relative).then(|| id.to_vec())
    }

    /// Whether the nearest checkout's commit has a file at this path, as well as its index.
    pub fn is_committed(&mut self, path: &Path) -> bool {
        self.blob(path).is_some()
            && Checkout::of_file(path).is_some_and(|(it, inner)| it.committed_id(inner).is_some())
    }

    pub fn lists_at_or_beneath(&mut self, top: &Path, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(top) else { return false };
        let dir = [relative.as_os_str().as_encoded_bytes(), b"/"].concat();
        self.blob(path).is_some()
            || self.first_entry_from(top, &dir).is_some_and(|(name, _)| name.starts_with(&dir))
    }

    /// The paths at which the index of the checkout at `top` has this object.
    pub fn paths_of(&mut self, top: &Path, id: &[u8]) -> Vec<PathBuf> {
        let Some(index) = self.index(top) else { return Vec::new() };
        let entries = index.entries().iter().filter(|it| it.id.as_bytes() == id);
        entries.map(|it| top.join(OsStr::from_bytes(it.path(index)))).collect()
    }

    /// The files of settings or data whose changes the person has told git to pass over, with
    /// `--skip-worktree` or `--assume-unchanged`.
    pub fn held_back(&mut self, top: &Path) -> &[PathBuf] {
        self.index(top);
        let Some(Listing { entries: Some(index), held_back, .. }) = self.indexes.get(top) else {
            return &[];
        };
        held_back.get_or_init(|| {
            let is_held_back =
                |it: &&Entry| it.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID);
            let entries = index.entries().iter().filter(is_held_back);
            let names = entries.map(|it| Path::new(OsStr::from_bytes(it.path(index))));
            // A sparse checkout marks the files that it leaves out in the same way.
            let paths = names.filter(|it| likeness(it).is_some()).map(|it| top.join(it));
            paths.filter(|it| disk::exists(it)).collect()
        })
    }

    pub(super) fn index(&mut self, top: &Path) -> Option<&State> {
        if !self.indexes.contains_key(top) {
            let checkout = Checkout::at(top)?;
            let file = checkout.git_dir.join("index");
            let stat = disk::stat(&file);
            let entries = load(&file, hash_of(&checkout.common));
            self.indexes.insert(
                top.to_owned(),
                Listing { file, stat, entries, held_back: OnceCell::new() },
            );
        }
        self.indexes.get(top)?.entries.as_ref()
    }

    /// The name and the object of the first entry that does not sort before `name`.
    fn first_entry_from(&mut self, top: &Path, name: &[u8]) -> Option<(&[u8], &[u8])> {
        let index = self.index(top)?;
        let first = index.entries().partition_point(|entry| entry.path(index) < name.as_bstr());
        index.entries().get(first).map(|entry| (&**entry.path(index), entry.id.as_bytes()))
    }

    /// How many tracked files have another size or time than the index gives, which nearly always
    /// means an edit. `None` if there are too many to look at without delaying a request.
    pub fn count_touched(checkout: &Checkout) -> Option<usize> {
        let file = checkout.git_dir.join("index");
        disk::stat(&file).filter(|it| it.size <= MAX_COMPARED_INDEX)?;
        let index = load(&file, hash_of(&checkout.common))?;
        let is_touched = |entry: &&Entry| {
            let path = checkout.top.join(OsStr::from_bytes(entry.path(&index)));
            let is_inside = path.starts_with(&checkout.top) && !path.iter().any(|it| it == "..");
            is_inside
                && disk::stat(&path).is_none_or(|now| {
                    // Git keeps the low 32 bits of each.
                    let found = (now.size as u32, (now.modified / 1_000_000_000) as u32);
                    !now.is_dir() && found != (entry.stat.size, entry.stat.mtime.secs)
                })
        };
        let is_checked_out = |entry: &&Entry| !entry.flags.contains(Flags::SKIP_WORKTREE);
        Some(index.entries().iter().filter(is_checked_out).filter(is_touched).count())
    }

    /// The id of what the index has for a secret file, if commands may know that.
    pub fn public_blob(&mut self, path: &Path) -> Option<String> {
        let id = hex::encode(self.blob(path)?);
        let top = self.latest.as_ref()?.1.as_ref()?;
        self.is_public(top, path, &id).then_some(id)
    }

    fn is_public(&self, top: &Path, path: &Path, id: &str) -> bool {
        let entry = (path.strip_prefix(top).unwrap_or(path).to_owned(), id.to_owned());
        self.is_readable(id) && self.examined.get(top).is_none_or(|it| it.contains(&entry))
    }

    pub fn is_readable(&self, id: &str) -> bool {
        !self.withheld.contains(id) && !self.in_doubt.contains_key(id) && !self.masked.contains(id)
    }

    /// Whether a file has the content that its index names, which commands can read. One that has not
    /// changed is not read again.
    pub fn is_as_in_index(&mut self, path: &Path) -> bool {
        self.public_blob(path).is_some_and(|blob| self.holds(path, blob))
    }

    /// The same for what the index names at another path, which is no secret file's.
    pub fn has_content_of(&mut self, path: &Path, other: &Path) -> bool {
        let blob = self.blob(other).map(hex::encode).filter(|it| self.is_readable(it));
        blob.is_some_and(|blob| self.holds(path, blob))
    }

    fn holds(&mut self, path: &Path, blob: String) -> bool {
        let Some(stat) = disk::stat(path) else { return false };
        match self.compared.get(path) {
            Some((then, known, verdict)) if *then == stat && *known == blob => *verdict,
            _ => {
                let hash = HashKind::from_hex_len(blob.len());
                let verdict = hash.is_some_and(|it| blobs_of(path, it).contains(&blob));
                self.compared.insert(path.to_owned(), (stat, blob, verdict));
                verdict
            }
        }
    }

    /// Whether the file is as git checks it out from a commit, with content that commands can read.
    ///
    /// An object that is newer than `since` is no evidence of that by itself. Git makes one when it
    /// merges the person's uncommitted edits, as for a stash.
    pub fn is_from_a_commit(&self, path: &Path, since: i64) -> bool {
        let judge = || {
            let (checkout, inner) = Checkout::of_file(path)?;
            disk::stat(path).filter(|it| it.size > 0)?;
            let objects = Objects::open(&checkout.common).ok()?;
            let mut blobs = blobs_of(path, hash_of(&checkout.common)).into_iter();
            let id = blobs.find(|id| objects.has(id) && self.is_readable(id))?;
            let loose = disk::stat(&loose_file(&checkout.common, &id));
            let is_new =
                loose.is_some_and(|it| it.identity().born == 0 || it.identity().born >= since);
            let tips = || tips_of(&checkout, &objects);
            Some(!is_new || addition_to(&tips(), inner, &id, &objects) == Addition::Nothing)
        };
        judge().unwrap_or(false)
    }

    /// Whether it is in conflict, and has only git's markers and lines of versions that commands can read.
    pub fn has_only_a_conflict(&mut self, path: &Path) -> bool {
        let mut judge = || {
            self.blob(path)?;
            let top = self.latest.as_ref()?.1.clone()?;
            let inner = path.strip_prefix(&top).ok()?.as_os_str().as_encoded_bytes();
            let index = self.index(&top)?;
            let stages = index.entries().get(index.entry_range(inner.as_bstr())?)?;
            let ids = stages.iter().filter(|it| it.stage_raw() > 0).map(|it| it.id.to_string());
            let ids = Some(Vec::from_iter(ids)).filter(|it| !it.is_empty())?;
            let readable = ids.iter().filter(|id| self.is_public(&top, path, id));
            let read =
                |objects: &Objects| Vec::from_iter(readable.filter_map(|id| objects.blob(id)));
            let sides = Objects::read_with(&Checkout::at(&top)?.common, read).ok()?;
            let known: HashSet<_> = sides.iter().flat_map(|it| it.lines()).collect();
            let is_a_marker = |line: &[u8]| MARKERS.iter().any(|it| line.starts_with_str(it));
            Some(
                disk::read(path, MAX_HASHED)
                    .ok()?
                    .lines()
                    .all(|it| known.contains(it) || is_a_marker(it)),
            )
        };
        judge().unwrap_or(false)
    }
}

/// Where a file's repository would keep its content.
pub fn loose_files_for(path: &Path) -> Vec<PathBuf> {
    let Some((Checkout { common, .. }, _)) = Checkout::of_file(path) else {
        return Vec::new();
    };
    blobs_of(path, hash_of(&common)).iter().map(|id| loose_file(&common, id)).collect()
}

/// The ids that a file's content can have as a blob. Git may have been told to change its line endings.
pub fn blobs_of(path: &Path, hash: HashKind) -> Vec<String> {
    let Ok(bytes) = disk::read(path, MAX_HASHED) else { return Vec::new() };
    let mut ids = Vec::from_iter(blob_id(hash, &bytes));
    ids.extend(blob_id(hash, &bytes.replace("\r\n", "\n")));
    ids.dedup();
    ids
}
