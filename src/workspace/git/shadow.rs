//! A private copy of a git directory's top level, which a command gets in place of the real one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_journal::Hash;

use super::inert::{self, OPERATIONS, Role};
use super::tracked::MAX_INDEX;
use crate::sandbox::{Access, Mount, MountKind, Source};
use crate::workspace::disk::{self, Identity, Kind, Stat};
use crate::workspace::index::Index;

const MAX_FILES: usize = 200_000;
/// Larger files that git has no need of are left out of the copy.
const MAX_UNKNOWN: u64 = 1 << 20;

/// A file or directory as it was on both sides when it was copied.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pair {
    pub real: Stat,
    pub copy: Stat,
}

pub(super) struct Found {
    pub stat: Stat,
    /// The path from the innermost git directory.
    pub inner: PathBuf,
}

/// What another session needs to finish the job if this one is killed.
#[derive(Serialize, Deserialize)]
struct Manifest {
    real: OsString,
    identity: Identity,
    pairs: Vec<(OsString, Pair)>,
    git_dirs: Vec<OsString>,
    bound: Vec<OsString>,
}

/// The paths in its tables are relative to the git directory.
pub struct Shadow {
    slot: PathBuf,
    pub(super) real: PathBuf,
    pub(super) identity: Identity,
    pub(super) pairs: BTreeMap<PathBuf, Pair>,
    /// The real git directories: this one, and those of its submodules and worktrees.
    pub(super) git_dirs: BTreeSet<PathBuf>,
    /// Directories that are mounted, not copied.
    pub(super) bound: BTreeSet<PathBuf>,
    /// The `packed-refs` files already merged while the command runs.
    pub(super) published: BTreeMap<PathBuf, Stat>,
    /// Whether a command has had it since it was last copied back.
    pub(super) lent: bool,
    saved: bool,
}

/// How a directory in a git directory is given to the command: `None` is by copying.
fn binding(inner: &Path) -> Option<Access> {
    let nested = inner.starts_with("modules") || inner.starts_with("worktrees");
    let copied = OPERATIONS.iter().chain(&["info"]).any(|name| inner.starts_with(name));
    match () {
        () if nested || copied || inner.as_os_str().is_empty() => None,
        () if super::starts_shared(inner) => Some(Access::ReadWrite),
        () => Some(Access::ReadOnly),
    }
}

impl Shadow {
    pub fn new(slot: PathBuf, real: &Path, identity: Identity) -> Self {
        let (pairs, git_dirs, bound, published) = Default::default();
        let real = real.to_owned();
        Self { slot, real, identity, pairs, git_dirs, bound, published, lent: false, saved: false }
    }

    pub fn is_owed(slot: &Path) -> bool {
        disk::stat(&slot.join("manifest")).is_some()
    }

    pub fn abandoned(slot: &Path) -> Option<Self> {
        let bytes = disk::read(&slot.join("manifest"), MAX_INDEX).ok()?;
        let Ok(saved) = serde_json::from_slice::<Manifest>(&bytes) else {
            // It is written before a command starts, so a torn one stands for no work.
            return disk::remove(&slot.join("manifest")).ok().and(None);
        };
        let mut shadow = Self::new(slot.to_owned(), Path::new(&saved.real), saved.identity);
        shadow.pairs = saved.pairs.into_iter().map(|(path, pair)| (path.into(), pair)).collect();
        shadow.git_dirs = saved.git_dirs.into_iter().map(PathBuf::from).collect();
        shadow.bound = saved.bound.into_iter().map(PathBuf::from).collect();
        shadow.lent = true;
        Some(shadow)
    }

    pub fn real(&self) -> &Path {
        &self.real
    }

    /// If a command has it, the git directory and those of its submodules and worktrees.
    pub fn lent_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.git_dirs.iter().filter(|_| self.lent).map(|dir| self.real.join(dir))
    }

    /// Drops all that the command did to the copy.
    pub fn disown(&mut self) -> io::Result<()> {
        self.lent = false;
        self.published.clear();
        self.unsave()?;
        self.discard(Path::new(""))
    }

    /// Whether it can serve another command. If not, it is given up.
    pub fn is_still_of(&self, git_dirs: &BTreeMap<PathBuf, Identity>) -> bool {
        let current = git_dirs.get(&self.real) == Some(&self.identity);
        if !current && !self.lent {
            let _ = disk::remove(&self.slot);
        }
        current && !self.lent
    }

    /// Finds the git directory again if a directory above it was renamed.
    pub fn follow_rename(&mut self, index: &Index) {
        let is_it = |dir: &Path| index.get(dir).is_some_and(|at| at.identity() == self.identity);
        if self.lent && !is_it(&self.real) {
            let mut heads = index.notable.iter().filter_map(|head| head.parent());
            if let Some(dir) = heads.find(|dir| is_it(dir)) {
                self.real = dir.to_owned();
            }
        }
    }

    pub(super) fn copy(&self) -> PathBuf {
        self.slot.join("git")
    }

    /// Where a file that may need merging is kept as the command first saw it.
    pub(super) fn base(&self, path: &Path) -> PathBuf {
        self.slot.join(Hash::of(path.as_os_str().as_encoded_bytes()).to_string())
    }

    /// Brings the copy up to date, and gives the mounts that put it in place.
    pub fn prepare(&mut self) -> io::Result<Vec<Mount>> {
        let copy = self.copy();
        let mut git_dirs = BTreeSet::from([PathBuf::new()]);
        let mut found = walk(&self.real, &mut git_dirs, |_, inner| binding(inner).is_none())?;
        let source = Source { path: copy.clone(), identity: None };
        let kind = MountKind::GitCopy { source };
        let mut mounts = vec![Mount { at: self.real.clone(), kind }];
        let mut bound = BTreeSet::new();
        found.retain(|path, Found { stat, inner }| match (stat.kind, inert::role(inner)) {
            (Kind::Directory, _) => {
                let Some(access) = binding(inner) else { return true };
                mounts.push(Mount::in_place(self.real.join(path), Some(stat.id), access));
                bound.insert(path.clone());
                false
            }
            (Kind::Socket | Kind::Fifo | Kind::Other, _) | (_, Role::Litter) => false,
            (_, Role::Unknown) => stat.size <= MAX_UNKNOWN,
            _ => true,
        });
        let current = |path: &Path, pair: &Pair| {
            found.get(path).is_some_and(|now| is_same(&now.stat, &pair.real))
        };
        let outdated = self.pairs.iter().filter(|(path, pair)| !current(path, pair));
        let outdated: Vec<_> =
            outdated.map(|(path, _)| path).chain(self.bound.difference(&bound)).cloned().collect();
        if !self.saved
            || !outdated.is_empty()
            || (found.len(), &git_dirs, &bound) != (self.pairs.len(), &self.git_dirs, &self.bound)
        {
            self.unsave()?;
            disk::make_private(&copy)?;
            outdated.iter().try_for_each(|path| self.discard(path))?;
            for (path, found) in &found {
                if !self.pairs.contains_key(path) {
                    self.copy_in(path, found)?;
                }
            }
            (self.git_dirs, self.bound) = (git_dirs, bound);
            self.save()?;
        }
        self.lent = true;
        Ok(mounts)
    }

    fn copy_in(&mut self, path: &Path, found: &Found) -> io::Result<()> {
        let (from, to, base) = (self.real.join(path), self.copy().join(path), self.base(path));
        let copied = match found.stat.kind {
            Kind::Directory => disk::make_dirs(&to),
            Kind::Link => disk::read_link(&from).and_then(|target| disk::symlink(&target, &to)),
            _ => disk::copy_into(&from, &mut disk::create(&to, 0o644)?, MAX_INDEX),
        };
        match copied {
            // The person's git removed it just now.
            Err(error) if error.kind() == ErrorKind::NotFound => return disk::remove(&to),
            other => other?,
        }
        match (found.stat.kind, inert::role(&found.inner)) {
            // Git replaces the index and never writes into it, so a second name preserves it.
            (Kind::File, Role::Index) => std::fs::hard_link(&to, &base)
                .or_else(|_| disk::copy_new(&to, &base, 0o600, MAX_INDEX))?,
            (Kind::File, Role::Config | Role::PackedRefs) => {
                disk::copy_new(&to, &base, 0o600, MAX_INDEX)?;
            }
            _ => {}
        }
        self.pairs.insert(path.to_owned(), Pair { real: found.stat, copy: disk::try_stat(&to)? });
        Ok(())
    }

    /// Drops a path from the copy. The manifest must be gone first, or this would look like a
    /// removal that the command made.
    pub(super) fn discard(&mut self, path: &Path) -> io::Result<()> {
        let beneath = self.pairs.range(path.to_owned()..).map(|(known, _)| known);
        let mut dropped: Vec<_> = beneath.take_while(|at| at.starts_with(path)).cloned().collect();
        dropped.push(path.to_owned());
        for known in dropped {
            self.pairs.remove(&known);
            disk::remove(&self.base(&known))?;
        }
        disk::remove(&self.copy().join(path))
    }

    pub(super) fn unsave(&mut self) -> io::Result<()> {
        self.saved = false;
        disk::remove(&self.slot.join("manifest"))
    }

    fn save(&mut self) -> io::Result<()> {
        let manifest = Manifest {
            real: self.real.clone().into(),
            identity: self.identity,
            pairs: self.pairs.iter().map(|(path, pair)| (path.into(), *pair)).collect(),
            git_dirs: self.git_dirs.iter().map(OsString::from).collect(),
            bound: self.bound.iter().map(OsString::from).collect(),
        };
        disk::write_new(&self.slot.join("manifest"), &serde_json::to_vec(&manifest)?, 0o600)?;
        self.saved = true;
        Ok(())
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        if !self.lent {
            let _ = self.unsave();
        }
    }
}

/// A directory's own status says nothing that its entries do not.
pub(super) fn is_same(one: &Stat, other: &Stat) -> bool {
    one == other || (one.kind, other.kind) == (Kind::Directory, Kind::Directory)
}

/// Lists a git directory, entering the directories that `enter` picks by path and inner path.
/// Those of submodules and worktrees are added to `git_dirs`.
pub(super) fn walk(
    top: &Path,
    git_dirs: &mut BTreeSet<PathBuf>,
    enter: impl Fn(&Path, &Path) -> bool,
) -> io::Result<BTreeMap<PathBuf, Found>> {
    let mut found = BTreeMap::new();
    let mut pending = vec![(PathBuf::new(), PathBuf::new())];
    while let Some((path, mut inner)) = pending.pop() {
        let room = MAX_FILES.saturating_sub(found.len());
        let children = match disk::open_dir(&top.join(&path)) {
            Err(error) if disk::is_gone(&error) => continue,
            dir => disk::list(&dir?, room)?,
        };
        let nested = inner
            .parent()
            .is_some_and(|above| above.starts_with("modules") || above == Path::new("worktrees"));
        if git_dirs.contains(&path) || nested && children.iter().any(|(name, _)| name == "HEAD") {
            git_dirs.insert(path.clone());
            inner.clear();
        }
        for (name, stat) in children {
            let (path, inner) = (path.join(&name), inner.join(&name));
            if stat.kind == Kind::Directory && enter(&path, &inner) {
                pending.push((path.clone(), inner.clone()));
            }
            found.insert(path, Found { stat, inner });
        }
    }
    Ok(found)
}
