//! Reads commits and trees from an object store that commands can write.
//!
//! A command can put any bytes under any name there, so each object is checked against its id.

use std::cell::Cell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bstr::{BString, ByteSlice};
pub use gix_index::hash::Kind as HashKind;
use gix_index::hash::ObjectId;
pub use gix_object::Kind;
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Exists, Find, FindHeader, TagRefIter, TreeRefIter};

/// Far above any real commit or tree.
const MAX_OBJECT: usize = 64 << 20;
/// A search gives up after this many commits, which takes about a second.
const MAX_SEARCHED: usize = 20_000;

/// A merge with more is compared with only so many.
const MAX_PARENTS: usize = 8;
/// What looking for any object counts as, in bytes.
const MIN_COST: usize = 1 << 10;

/// What a commit has at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blob<'a> {
    File {
        bytes: &'a [u8],
        executable: bool,
    },
    Link(&'a [u8]),
    /// The id of its commit.
    Submodule(&'a str),
}

pub struct Objects {
    store: gix_odb::Handle,
    hash: HashKind,
}

/// The trees that a search has been through, each with the path that it had.
#[derive(Default)]
pub struct PathSearch(HashSet<(PathBuf, ObjectId)>);

/// What a commit or a tag says of itself.
pub struct Description {
    /// The lines before the message, which name its author among much else.
    pub headers: Vec<u8>,
    pub message: Vec<u8>,
    /// When a commit says that it was made, in seconds since the Unix epoch. A tag has none.
    pub committed: Option<i64>,
    /// It is a commit that was written at another time, as one that is rebased or amended is.
    pub is_rewritten: bool,
}

/// A file that a commit has changed.
pub struct NewVersion {
    pub path: PathBuf,
    /// The ids of its blob, and of the one that a parent has there.
    pub id: String,
    pub base: Option<String>,
}

/// Looks up many paths, reading each directory of a commit once.
pub struct Listings<'a> {
    objects: &'a Objects,
    known: HashMap<(String, PathBuf), HashMap<PathBuf, String>>,
}

impl<'a> Listings<'a> {
    pub fn of(objects: &'a Objects) -> Self {
        Self { objects, known: HashMap::new() }
    }

    /// As [`Objects::id_at`].
    pub fn id_at(&mut self, commit: &str, path: &Path) -> Option<&String> {
        let dir = path.parent()?;
        let known = self.known.entry((commit.to_owned(), dir.to_owned()));
        let listing = known.or_insert_with(|| self.objects.list(commit, dir).unwrap_or_default());
        listing.get(Path::new(path.file_name()?))
    }
}

struct Commit {
    tree: ObjectId,
    parents: Vec<ObjectId>,
}

/// The id that a blob with this content has in a repository.
pub fn blob_id(hash: HashKind, bytes: &[u8]) -> Option<String> {
    Some(gix_object::compute_hash(hash, Kind::Blob, bytes).ok()?.to_string())
}

/// Whether an object has a file to itself, with its true content, whatever the packs hold.
pub fn is_loose(common: &Path, id: &str) -> bool {
    let options =
        gix_odb::loose::Options { alloc_limit_bytes: Some(MAX_OBJECT), ..Default::default() };
    let store =
        gix_odb::loose::Store::at_opts(common.join("objects"), super::hash_of(common), options);
    let is_true = |id: ObjectId| {
        let mut buffer = Vec::new();
        let object = store.try_find(&id, &mut buffer).ok().flatten();
        object.is_some_and(|it| it.verify_checksum(&id).is_ok())
    };
    ObjectId::from_hex(id.as_bytes()).is_ok_and(is_true)
}

impl Objects {
    pub fn open(common: &Path) -> io::Result<Self> {
        let hash = super::hash_of(common);
        let options = gix_odb::store::init::Options {
            alloc_limit_bytes: Some(MAX_OBJECT),
            current_dir: Some(common.to_owned()),
            ..Default::default()
        };
        Ok(Self { store: gix_odb::at_opts(common.join("objects"), hash, None, options)?, hash })
    }

    /// Fails too if the library panics, since its reader of packs is not written for hostile ones.
    pub fn read_with<T>(common: &Path, work: impl FnOnce(&Self) -> T) -> io::Result<T> {
        let read = AssertUnwindSafe(|| Ok(work(&Self::open(common)?)));
        std::panic::catch_unwind(read).unwrap_or_else(|_| Err(io::ErrorKind::InvalidData.into()))
    }

    /// An object's kind and size, as its header has them. Its content is not read or checked.
    pub fn header(&self, id: &str) -> Option<(Kind, u64)> {
        self.store.try_header(&self.id(id)?).ok()?.map(|it| (it.kind, it.size))
    }

    pub fn parents(&self, commit: &str) -> Vec<String> {
        let commit = self.id(commit).and_then(|id| self.commit(id, &|_| false));
        commit.into_iter().flat_map(|it| it.parents).map(|it| it.to_string()).collect()
    }

    /// Whether a commit changes nothing. False too if that cannot be shown.
    pub fn is_like_its_parent(&self, id: &str) -> bool {
        let read = |id| self.commit(id, &|_| false);
        self.id(id).and_then(read).is_some_and(|commit| {
            commit.parents.first().and_then(|it| read(*it)).is_some_and(|it| it.tree == commit.tree)
        })
    }

    /// The earliest commit from which on `tip` and its first parents have the same at `path`.
    pub fn last_to_change(&self, tip: &str, path: &Path) -> Option<String> {
        let read = |id| self.commit(id, &|_| false).map(|commit| (id, commit));
        let line = std::iter::successors(read(self.id(tip)?), |(_, it)| read(*it.parents.first()?));
        let mut versions =
            line.map(|(id, it)| (id, self.entry(it.tree, path, &mut HashSet::new())));
        let (tip, version) = versions.next()?;
        let same = versions.take(MAX_SEARCHED).take_while(|(_, it)| *it == version);
        Some(same.last().map_or(tip, |(id, _)| id).to_string())
    }

    /// Whether it is one, or a tag of one.
    pub fn leads_to_a_commit(&self, id: &str) -> bool {
        self.id(id).and_then(|id| self.commit(id, &|_| false)).is_some()
    }

    /// The id of what a commit has at a path.
    pub fn id_at(&self, commit: &str, path: &Path) -> Option<String> {
        let tree = self.commit(self.id(commit)?, &|_| false)?.tree;
        Some(self.entry(tree, path, &mut HashSet::new())??.1.to_string())
    }

    /// The ids of what a commit has in a directory, by name.
    fn list(&self, commit: &str, dir: &Path) -> Option<HashMap<PathBuf, String>> {
        let top = self.commit(self.id(commit)?, &|_| false)?.tree;
        let tree = match dir.as_os_str().is_empty() {
            true => top,
            false => self.entry(top, dir, &mut HashSet::new())??.1,
        };
        let (Kind::Tree, bytes) = self.read(tree)? else { return None };
        let entries = TreeRefIter::from_bytes(&bytes, self.hash).map_while(Result::ok);
        Some(entries.map(|it| (it.filename.to_path_lossy().into(), it.oid.to_string())).collect())
    }

    /// The index that checking out this commit gives, but for what it says of the files on disk.
    pub fn index_of(&self, commit: &str) -> Option<gix_index::State> {
        let mut index = gix_index::State::new(self.hash);
        let mut budget = MAX_OBJECT;
        let top = self.commit(self.id(commit)?, &|_| false)?.tree;
        let mut pending = vec![(BString::default(), top)];
        while let Some((dir, tree)) = pending.pop() {
            let (Kind::Tree, bytes) = self.read(tree)? else { return None };
            for entry in TreeRefIter::from_bytes(&bytes, self.hash) {
                let entry = entry.ok()?;
                let mut path = BString::from([&**dir, entry.filename].concat());
                budget = budget.checked_sub(size_of::<gix_index::Entry>() + path.len())?;
                if entry.mode.is_tree() {
                    path.push(b'/');
                    pending.push((path, entry.oid.to_owned()));
                } else {
                    let id = entry.oid.to_owned();
                    let mode = entry.mode.into();
                    let flags = gix_index::entry::Flags::empty();
                    index.dangerously_push_entry(
                        Default::default(),
                        id,
                        flags,
                        mode,
                        path.as_bstr(),
                    );
                }
            }
        }
        index.sort_entries();
        Some(index)
    }

    pub fn has(&self, id: &str) -> bool {
        self.id(id).is_some_and(|id| self.store.exists(&id))
    }

    pub fn blob(&self, id: &str) -> Option<Vec<u8>> {
        self.read(self.id(id)?).filter(|(kind, _)| *kind == Kind::Blob).map(|(_, bytes)| bytes)
    }

    pub fn describe(&self, id: &str) -> Option<Description> {
        // A blob may be large.
        self.header(id).filter(|(kind, _)| matches!(kind, Kind::Commit | Kind::Tag))?;
        let (kind, bytes) = self.read(self.id(id)?)?;
        let committer = || CommitRefIter::from_bytes(&bytes, self.hash).committer().ok();
        let committed = match kind {
            Kind::Commit => Some(committer().map_or(0, |it| it.seconds())),
            Kind::Tag => None,
            Kind::Tree | Kind::Blob => return None,
        };
        let (headers, message) = bytes.split_once_str("\n\n").unwrap_or((&bytes, &[]));
        let author = CommitRefIter::from_bytes(&bytes, self.hash).author().ok();
        let is_rewritten = author.zip(committed).is_some_and(|(it, time)| it.seconds() != time);
        Some(Description {
            headers: headers.to_vec(),
            message: message.to_vec(),
            committed,
            is_rewritten,
        })
    }

    /// The files of a commit that none of its parents has as they are.
    /// The search ends when it has read `budget` bytes, which it counts down.
    pub fn new_versions(&self, id: &str, budget: &mut usize) -> Vec<NewVersion> {
        let commit = |id| self.commit(id, &|_| false);
        let Some(Commit { tree, parents }) = self.id(id).and_then(commit) else {
            return Vec::new();
        };
        let parents = parents.into_iter().take(MAX_PARENTS);
        let earlier: Vec<_> = parents.filter_map(|it| Some(commit(it)?.tree)).collect();
        let mut pending = vec![(PathBuf::new(), tree, earlier)];
        let mut versions = Vec::new();
        while let Some((dir, tree, earlier)) = pending.pop().filter(|_| *budget > 0) {
            let mut read = |id| {
                let bytes = self.read(id).filter(|it| it.0 == Kind::Tree).map(|it| it.1);
                *budget = budget.saturating_sub(MIN_COST + bytes.as_ref().map_or(0, Vec::len));
                bytes
            };
            let Some(tree) = read(tree) else { continue };
            let earlier: Vec<_> = earlier.into_iter().filter_map(read).collect();
            let entries = |tree| TreeRefIter::from_bytes(tree, self.hash).map_while(Result::ok);
            let known: Vec<HashMap<_, _>> = earlier
                .iter()
                .map(|tree| entries(tree).map(|it| (it.filename, it.oid.to_owned())).collect())
                .collect();
            for entry in entries(&tree) {
                let id = entry.oid.to_owned();
                let earlier: Vec<_> =
                    known.iter().filter_map(|it| it.get(entry.filename).copied()).collect();
                if earlier.contains(&id) || *budget == 0 {
                    continue;
                }
                let path = dir.join(entry.filename.to_path_lossy());
                *budget = budget.saturating_sub(path.as_os_str().len());
                match entry.mode.is_tree() {
                    true => pending.push((path, id, earlier)),
                    false => {
                        let base = earlier.first().map(ToString::to_string);
                        versions.push(NewVersion { path, id: id.to_string(), base });
                    }
                }
            }
        }
        versions
    }

    /// Whether any commit `among` these objects, or among all, has a path that `is_wanted`. Commits
    /// that no ref leads to count too. `None` if that cannot be told by `deadline`.
    pub fn find_path(
        &self,
        among: Option<&[String]>,
        seen: &mut PathSearch,
        [is_wanted, may_hold_one]: [&dyn Fn(&Path) -> bool; 2],
        deadline: Instant,
    ) -> Option<bool> {
        let ids: Box<dyn Iterator<Item = Option<ObjectId>>> = match among {
            Some(ids) => Box::new(ids.iter().filter_map(|id| self.id(id)).map(Some)),
            None => Box::new(self.store.iter().ok()?.map(Result::ok)),
        };
        for id in ids {
            let id = id.filter(|_| Instant::now() < deadline)?;
            if self.store.try_header(&id).ok()?.is_none_or(|it| it.kind != Kind::Commit) {
                continue;
            }
            let mut pending = vec![(PathBuf::new(), self.commit(id, &|_| false)?.tree)];
            while let Some((dir, tree)) = pending.pop() {
                // A partial clone lacks trees, and with them what they hold.
                if !seen.0.insert((dir.clone(), tree)) || !self.store.exists(&tree) {
                    continue;
                }
                let (_, bytes) = self.read(tree).filter(|_| Instant::now() < deadline)?;
                for entry in TreeRefIter::from_bytes(&bytes, self.hash) {
                    let entry = entry.ok()?;
                    let path = dir.join(entry.filename.to_path_lossy());
                    if is_wanted(&path) {
                        return Some(true);
                    }
                    if entry.mode.is_tree() && may_hold_one(&path) {
                        pending.push((path, entry.oid.to_owned()));
                    }
                }
            }
        }
        Some(false)
    }

    /// Up to `most` ancestors of these commits, the nearest first, stopping at those `known`.
    pub fn ancestors(
        &self,
        tips: &[&str],
        known: impl Fn(&str) -> bool,
        most: usize,
    ) -> Vec<String> {
        let mut queue: VecDeque<_> = tips.iter().filter_map(|it| self.id(it)).collect();
        let mut seen: HashSet<_> = queue.iter().copied().collect();
        let mut found = Vec::new();
        while let Some(id) = queue.pop_front().filter(|_| found.len() < most) {
            for parent in self.commit(id, &|_| false).into_iter().flat_map(|it| it.parents) {
                if seen.insert(parent) && !known(&parent.to_string()) {
                    found.push(parent.to_string());
                    queue.push_back(parent);
                }
            }
        }
        found
    }

    /// False too if that cannot be shown.
    pub fn descends_from(&self, new: &str, old: &str) -> bool {
        let is_found = Cell::new(new == old);
        // Once it is found, every commit counts as known, which ends the search.
        let is_known = |id: &str| is_found.replace(is_found.get() || id == old) || id == old;
        self.ancestors(&[new], is_known, MAX_SEARCHED);
        is_found.get()
    }

    /// Whether some commit has `wanted` at `path`, or with `None` has nothing there.
    ///
    /// The search goes from `tips`, latest first, through their parents. It does not enter a
    /// commit that `is_barred` from the tip at that position in the list.
    pub fn has_version(
        &self,
        tips: &[&str],
        is_barred: impl Fn(&str, usize) -> bool,
        path: &Path,
        wanted: Option<Blob>,
    ) -> bool {
        let sought = self.entries_for(wanted);
        if sought.is_empty() {
            return false;
        }
        let tips = tips.iter().enumerate().rev();
        let mut queue: VecDeque<_> = tips.filter_map(|(at, id)| Some((self.id(id)?, at))).collect();
        // Less is barred from an earlier tip, so a commit is entered again from one.
        let mut earliest: HashMap<ObjectId, usize> = HashMap::new();
        let mut trees = HashSet::new();
        for _ in 0..MAX_SEARCHED {
            let Some((id, tip)) = queue.pop_front() else { break };
            let Some(commit) = self.commit(id, &|id| is_barred(id, tip)) else { continue };
            if self.entry(commit.tree, path, &mut trees).is_some_and(|it| sought.contains(&it)) {
                return true;
            }
            for parent in commit.parents {
                if earliest.get(&parent).is_none_or(|known| tip < *known) {
                    earliest.insert(parent, tip);
                    queue.push_back((parent, tip));
                }
            }
        }
        false
    }

    /// Whether this commit has `wanted` at `path`, and none of its parents has.
    pub fn introduces(&self, id: &str, path: &Path, wanted: Blob) -> bool {
        let sought = self.entries_for(Some(wanted));
        let has = |commit: &Commit| {
            self.entry(commit.tree, path, &mut HashSet::new())
                .is_some_and(|it| sought.contains(&it))
        };
        let read = |id| self.commit(id, &|_| false);
        self.id(id).and_then(read).is_some_and(|commit| {
            has(&commit) && !commit.parents.iter().filter_map(|it| read(*it)).any(|it| has(&it))
        })
    }

    /// The entries of a tree from which git would write this, of those that the store can have.
    fn entries_for(&self, wanted: Option<Blob>) -> Vec<Option<(EntryKind, ObjectId)>> {
        let spellings = match wanted {
            None => return vec![None],
            Some(Blob::Submodule(commit)) => {
                return Vec::from_iter(self.id(commit).map(|id| Some((EntryKind::Commit, id))));
            }
            Some(Blob::Link(target)) => vec![(EntryKind::Link, target.to_vec())],
            Some(Blob::File { bytes, executable }) => {
                let kind = if executable { EntryKind::BlobExecutable } else { EntryKind::Blob };
                // Git may have been told to give lines other endings on the way out.
                vec![(kind, bytes.to_vec()), (kind, bytes.replace("\r\n", "\n"))]
            }
        };
        let entries = spellings.into_iter().filter_map(|(kind, bytes)| {
            let id = gix_object::compute_hash(self.hash, Kind::Blob, &bytes).ok()?;
            self.store.exists(&id).then_some(Some((kind, id)))
        });
        entries.collect()
    }

    /// What `tree` has at `path`. `None` if that is unknown, or a tree on the way has been `seen`.
    fn entry(
        &self,
        mut tree: ObjectId,
        path: &Path,
        seen: &mut HashSet<(usize, ObjectId)>,
    ) -> Option<Option<(EntryKind, ObjectId)>> {
        let mut found = None;
        for (depth, name) in path.iter().enumerate() {
            if found.is_some_and(|(kind, _)| kind != EntryKind::Tree) {
                return Some(None);
            }
            if !seen.insert((depth, tree)) {
                return None;
            }
            let (Kind::Tree, bytes) = self.read(tree)? else { return None };
            let mut entries = TreeRefIter::from_bytes(&bytes, self.hash).map_while(Result::ok);
            let Some(entry) = entries.find(|it| it.filename == name.as_encoded_bytes()) else {
                return Some(None);
            };
            tree = entry.oid.to_owned();
            found = Some((entry.mode.kind(), tree));
        }
        Some(found)
    }

    /// The commit with this id, or the one that a tag with it leads to.
    fn commit(&self, mut id: ObjectId, is_barred: &dyn Fn(&str) -> bool) -> Option<Commit> {
        // A tag's id depends on its target's, so tags cannot form a loop.
        while !is_barred(&id.to_string()) {
            match self.read(id)? {
                (Kind::Tag, bytes) => {
                    id = TagRefIter::from_bytes(&bytes, self.hash).target_id().ok()?
                }
                (Kind::Commit, bytes) => {
                    let fields = || CommitRefIter::from_bytes(&bytes, self.hash);
                    let tree = fields().tree_id().ok()?;
                    return Some(Commit { tree, parents: fields().parent_ids().collect() });
                }
                _ => break,
            }
        }
        None
    }

    fn read(&self, id: ObjectId) -> Option<(Kind, Vec<u8>)> {
        let mut buffer = Vec::new();
        let object = self.store.try_find(&id, &mut buffer).ok()??;
        object.verify_checksum(&id).ok()?;
        Some((object.kind, object.data.to_vec()))
    }

    fn id(&self, hex: &str) -> Option<ObjectId> {
        ObjectId::from_hex(hex.as_bytes()).ok().filter(|id| id.kind() == self.hash)
    }
}
