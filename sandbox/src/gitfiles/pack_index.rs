//! Which of a repository's packs holds an object.

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use gix_index::hash::{Kind as Hash, ObjectId};
use gix_odb::pack::index;
use vouchsafe_common::disk::{self, Kind};

pub struct Pack {
    /// The file that has the objects' content.
    pub file: PathBuf,
    index: index::File,
}

impl Pack {
    /// The packs of the objects that refs and logs lead to.
    pub fn ordinary(common: &Path) -> Vec<Self> {
        Self::all(common, false)
    }

    /// Git's cruft packs, in which `git gc` keeps for a time what nothing leads to.
    pub fn of_cruft(common: &Path) -> Vec<Self> {
        Self::all(common, true)
    }

    fn all(common: &Path, is_cruft: bool) -> Vec<Self> {
        let dir = common.join("objects/pack");
        let mut files = Vec::new();
        let _ = disk::open_dir(&dir)
            .and_then(|it| disk::names(&it, |name, _, _| files.push(dir.join(name))));
        let is_wanted = |file: &&PathBuf| {
            file.extension().is_some_and(|it| it == "pack")
                && files.contains(&file.with_extension("mtimes")) == is_cruft
        };
        let hash = LazyCell::new(|| super::hash_of(common));
        files.iter().filter(is_wanted).filter_map(|it| Self::open(it, *hash)).collect()
    }

    /// `None` unless this is the file of one of a repository's packs.
    pub fn at(file: &Path) -> Option<Self> {
        Self::open(file, super::hash_of(repository_of(file)?))
    }

    /// `file` is the pack's, or its index's.
    pub(super) fn open(file: &Path, hash: Hash) -> Option<Self> {
        let path = Some(file.with_extension("idx")).filter(|it| disk::is(it, Kind::File))?;
        let index = guarded(|| index::File::at(path, hash).ok())?;
        Some(Self { file: file.with_extension("pack"), index })
    }

    pub fn has(&self, id: &str) -> bool {
        ObjectId::from_hex(id.as_bytes()).is_ok_and(|id| self.has_object(&id))
    }

    pub(super) fn has_object(&self, id: &ObjectId) -> bool {
        guarded(|| self.index.lookup(id).is_some())
    }

    pub fn ids(&self) -> Vec<String> {
        self.objects(usize::MAX, |_| true).iter().flatten().map(ToString::to_string).collect()
    }

    /// Up to `most` of those that are wanted. `None` if its index is damaged.
    pub(super) fn objects(
        &self,
        most: usize,
        is_wanted: impl Fn(&ObjectId) -> bool,
    ) -> Option<Vec<ObjectId>> {
        guarded(|| Some(self.index.iter().map(|it| it.oid).filter(is_wanted).take(most).collect()))
    }
}

/// The common directory, if the path is that of a pack.
pub fn repository_of(file: &Path) -> Option<&Path> {
    let dir = file.parent().filter(|it| it.ends_with("objects/pack"))?;
    dir.ancestors().nth(2).filter(|_| file.extension().is_some_and(|it| it == "pack"))
}

/// A command can add a pack, and the library is not written for hostile ones.
fn guarded<T: Default>(read: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_default()
}
