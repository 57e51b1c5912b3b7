//! What git's index lists.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_index::entry::Flags;
use gix_index::{Entry, State};
use sha2::Digest;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::index::load;
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of};

const MAX_HASHED: u64 = 16 << 20;
/// About 5,000 files.
const MAX_COMPARED_INDEX: u64 = 512 << 10;

struct Listing {
    file: PathBuf,
    stat: Option<Stat>,
    /// `None` if it cannot be read.
    entries: Option<State>,
}

/// The index of each checkout that was asked about, by the checkout's top.
#[derive(Default)]
pub struct Tracked {
    indexes: HashMap<PathBuf, Listing>,
    /// The directory that was last asked about, and the top of its checkout.
    latest: Option<(PathBuf, Option<PathBuf>)>,
    /// Whether each file, as it was then, held that blob.
    compared: HashMap<PathBuf, (Stat, Vec<u8>, bool)>,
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

    pub fn lists_at_or_beneath(&mut self, top: &Path, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(top) else { return false };
        let dir = [relative.as_os_str().as_encoded_bytes(), b"/"].concat();
        self.blob(path).is_some()
            || self.first_entry_from(top, &dir).is_some_and(|(name, _)| name.starts_with(&dir))
    }

    /// The name and the object of the first entry that does not sort before `name`.
    fn first_entry_from(&mut self, top: &Path, name: &[u8]) -> Option<(&[u8], &[u8])> {
        if !self.indexes.contains_key(top) {
            let checkout = Checkout::at(top)?;
            let file = checkout.git_dir.join("index");
            let stat = disk::stat(&file);
            let entries = load(&file, hash_of(&checkout.common));
            self.indexes.insert(top.to_owned(), Listing { file, stat, entries });
        }
        let index = self.indexes.get(top)?.entries.as_ref()?;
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

    /// The same as [`Self::holds`], but a file that has not changed is not read again.
    pub fn still_holds(&mut self, path: &Path, blob: &[u8]) -> bool {
        let Some(stat) = disk::stat(path) else { return false };
        match self.compared.get(path) {
            Some((then, known, verdict)) if *then == stat && known == blob => *verdict,
            _ => {
                let verdict = Self::holds(path, blob);
                self.compared.insert(path.to_owned(), (stat, blob.to_vec(), verdict));
                verdict
            }
        }
    }

    /// Whether its repository has the file's content as an object, which commands can read.
    pub fn is_in_objects(path: &Path) -> bool {
        let is_there = || {
            let objects = Objects::open(&Checkout::around(path.parent()?)?.common).ok()?;
            let bytes = disk::read(path, MAX_HASHED).ok().filter(|it| !it.is_empty())?;
            Some(ids_of(&bytes).iter().any(|id| objects.has(&hex::encode(id))))
        };
        is_there().unwrap_or(false)
    }

    /// Whether the file's content is this blob.
    fn holds(path: &Path, blob: &[u8]) -> bool {
        let Ok(bytes) = disk::read(path, MAX_HASHED) else { return false };
        let is = |bytes: &[u8]| ids_of(bytes).iter().any(|id| id == blob);
        is(&bytes) || is(&bytes.replace("\r\n", "\n"))
    }
}

/// The id of a blob with this content, by each of git's hashes.
fn ids_of(bytes: &[u8]) -> [Vec<u8>; 2] {
    let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
    [sha1::Sha1::digest(&object).to_vec(), sha2::Sha256::digest(&object).to_vec()]
}
