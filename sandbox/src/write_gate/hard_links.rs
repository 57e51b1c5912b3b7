//! Keeps a write from reaching, through a hard link, a file that the command may not change.
//!
//! Package managers link one copy of a file into many projects. A file's other names cannot be
//! asked for, so they are searched for. Unless all are found, and all are plain, the file gets an
//! inode of its own first.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::sync::lock;

use super::ledger::{Note, Refusal};
use super::site::{Loss, Site};
use super::store::replace_with_copy;
use super::{Entry, Found, Outcome, Turn};

/// Names that files had, by inode. Each is checked before it is believed.
#[derive(Default)]
pub(super) struct Names {
    by_inode: HashMap<u64, Vec<PathBuf>>,
    /// The roots are searched once for a command at most.
    is_searched: bool,
}

impl Names {
    pub fn add(&mut self, inode: u64, path: &Path) {
        let names = self.by_inode.entry(inode).or_default();
        if !names.iter().any(|known| known == path) {
            names.push(path.to_owned());
        }
    }

    /// `None` unless every one is known.
    fn all_of(&self, file: &Stat) -> Option<Vec<PathBuf>> {
        let is_it = |path: &&PathBuf| disk::stat(path).is_some_and(|it| it.id == file.id);
        let mut names: Vec<_> =
            self.by_inode.get(&file.id.inode)?.iter().filter(is_it).cloned().collect();
        // Where letter case makes no difference, two spellings may be one name.
        names.sort_by_cached_key(|path| vouchsafe_common::paths::fold(path));
        names.dedup_by_key(|path| vouchsafe_common::paths::fold(path));
        (names.len() == file.links as usize).then_some(names)
    }

    fn search(&mut self, roots: &[PathBuf]) {
        let mut pending = roots.to_vec();
        while let Some(dir) = pending.pop() {
            // What cannot be listed only makes for a file that is not found.
            let Ok(handle) = disk::open_dir(&dir) else { continue };
            let _ = disk::names(&handle, |name, kind, inode| match kind {
                Kind::Directory => pending.push(dir.join(name)),
                _ => self.by_inode.entry(inode).or_default().push(dir.join(name)),
            });
        }
        self.is_searched = true;
    }
}

/// The file that a change in place is to go to.
pub(super) enum InPlace {
    /// The one that was found. These are its other names, which change with it.
    Same(Vec<PathBuf>),
    /// A copy that has taken its name.
    Copy(Found),
}

impl InPlace {
    pub fn file<'a>(&'a self, found: &'a Found) -> &'a Found {
        match self {
            Self::Same(_) => found,
            Self::Copy(copy) => copy,
        }
    }

    pub fn other_names(&self) -> &[PathBuf] {
        match self {
            Self::Same(names) => names,
            Self::Copy(_) => &[],
        }
    }
}

impl Turn<'_> {
    /// Prepares for a change to the content, mode, times or attributes of the file at `entry`.
    pub(super) fn prepare_in_place(
        &self,
        entry: &Entry,
        site: &Site,
        file: &Found,
        loss: Loss,
    ) -> Outcome<InPlace> {
        if loss != Loss::Nothing {
            self.clear_log(entry, site, file)?;
        }
        // A file of the command's own has only the names that the command gave it.
        if file.stat.links <= 1 || file.stat.is_dir() || lock(&self.gate.tracker).is_own(&file.stat)
        {
            self.prepare(site, Some(file), loss)?;
            return Ok(InPlace::Same(Vec::new()));
        }
        let names = self.names_of(&file.stat, site.path);
        let is_plain = |path: &PathBuf| {
            let site = self.gate.site(path, file.stat.kind == Kind::Link);
            site.guard.is_none() && site.git.is_none()
        };
        if let Some(mut names) = names.filter(|names| names.iter().all(is_plain)) {
            for name in &names {
                self.prepare(&self.gate.site(name, false), Some(file), loss)?;
            }
            names.retain(|name| name != site.path);
            return Ok(InPlace::Same(names));
        }
        if file.stat.is_mount || self.gate.terms.roots.iter().any(|root| root == site.path) {
            return Err(self.refuse(site.path, Refusal::Shared));
        }
        self.prepare(site, Some(file), Loss::AllContent)?;
        (self.actor.before_waiting)();
        replace_with_copy(entry, file)?;
        self.gate.note(Note::Unshared(site.path.to_owned()));
        // Another command could have put something else there just now.
        let copy = Entry::at(site.path)?
            .found
            .filter(|it| it.stat.links == 1 && it.stat.kind == file.stat.kind);
        let copy = copy.ok_or(super::Stop::Raced)?;
        self.leave_own(site.path, copy.stat);
        Ok(InPlace::Copy(copy))
    }

    fn names_of(&self, file: &Stat, known: &Path) -> Option<Vec<PathBuf>> {
        let mut names = lock(&self.gate.hard_links);
        names.add(file.id.inode, known);
        names.all_of(file).or_else(|| {
            if !names.is_searched {
                (self.actor.before_waiting)();
                names.search(&self.gate.terms.roots);
            }
            names.all_of(file)
        })
    }
}
