//! Puts protected paths back while a command runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vouchsafe_policy::{Protected, protection};

use super::WorkspaceError;
use super::api::Reach;
use super::disk::{self, Kind, Stat};
use super::facts::{self, Facts};
use super::git;
use super::index::Index;
use super::keeper::Keeper;
use super::original::{Content, MAX_ORIGINAL, Original};
use crate::sandbox::{Mount, MountKind};

/// Files past this total are frozen, and no copy of them is held.
const MAX_ORIGINALS: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Running,
    Ended,
}

pub struct Sentry {
    /// As they were when the command started.
    pub facts: Arc<Facts>,
    pub reach: Reach,
    originals: BTreeMap<PathBuf, Original>,
    /// Read-only to the command, so what changes in them is the person's doing.
    frozen: BTreeMap<PathBuf, Stat>,
    instructions: Vec<(PathBuf, Stat)>,
    new_git_dirs: BTreeSet<PathBuf>,
    new_git_files: BTreeSet<PathBuf>,
}

impl Sentry {
    /// Takes note of the protected paths, and adds the mounts that hold some of them still.
    ///
    /// A job lasts long enough for the person to edit these paths. So a job, and whatever runs
    /// beside one, is `strict`: it gets them all read-only, and a change is known not to be its own.
    pub fn post(
        index: &Index,
        facts: Arc<Facts>,
        reach: Reach,
        strict: bool,
        elders: &[&Self],
        mounts: &mut Vec<Mount>,
    ) -> Result<Self, WorkspaceError> {
        let (mut originals, mut frozen) = (BTreeMap::new(), BTreeMap::<PathBuf, Stat>::new());
        let mut room = MAX_ORIGINALS;
        let links = facts.waypoints.iter().filter(|(_, link)| link.is_some());
        let mut all: BTreeMap<_, _> = links.map(|(path, _)| (path, Protected::RunsCode)).collect();
        let runs = facts.protected.iter().filter(|(_, why)| **why != Protected::Instructions);
        all.extend(runs.map(|(path, why)| (path, *why)));
        for (path, why) in all {
            let Some(stat) = index.get(path).copied() else { continue };
            let covered =
                path.ancestors().any(|dir| frozen.contains_key(dir) && reach.same_root(dir, path));
            if covered || !reach.writes(path) || facts.git_dir_of(path).is_some() {
                continue;
            }
            // What is on disk may be another command's doing, not yet put back.
            let inherited = elders.iter().find_map(|elder| elder.originals.get(path));
            // Editors save by renaming, which takes a mount off a file but not off its directory.
            let dir = settings_dir(path).filter(|dir| reach.same_root(dir, path));
            if let Some(dir) = dir.filter(|_| strict && inherited.is_none())
                && let Some(stat) = index.get(dir).filter(|_| *dir != *index.workspace)
            {
                mounts.push(Mount { at: dir.to_owned(), kind: MountKind::Freeze });
                frozen.insert(dir.to_owned(), *stat);
                continue;
            }
            let copied =
                matches!(stat.kind, Kind::File | Kind::Link) && stat.size <= room.min(MAX_ORIGINAL);
            let read = || Original::read(path, stat, strict).ok();
            let original = inherited.cloned().or_else(|| copied.then(read).flatten());
            // A root cannot be replaced from inside, and git must not see a change even briefly.
            let is_root = reach.root_of(path).is_some_and(|root| root.path == *path);
            let still = strict || why == Protected::Git || is_root || (index.rules.freeze)(path);
            if stat.kind == Kind::Link && original.is_none() {
                let error = io::Error::other("it changed while the command was being prepared");
                return Err(WorkspaceError::on("read", path)(error));
            }
            if stat.kind != Kind::Link && (still || original.is_none()) {
                mounts.push(Mount { at: path.clone(), kind: MountKind::Freeze });
            }
            match original {
                Some(original) => {
                    room = room.saturating_sub(stat.size);
                    originals.insert(path.clone(), original);
                }
                None => drop(frozen.insert(path.clone(), stat)),
            }
        }
        let instructions = (facts.protected.iter())
            .filter(|(path, why)| **why == Protected::Instructions && reach.writes(path))
            .filter_map(|(path, _)| Some((path.clone(), disk::stat(path)?)))
            .filter(|(_, stat)| stat.kind == Kind::File)
            .collect();
        let (new_git_dirs, new_git_files) = Default::default();
        Ok(Self { facts, reach, originals, frozen, instructions, new_git_dirs, new_git_files })
    }

    /// Makes what a person approved the version that this path is put back to.
    pub fn approve(&mut self, index: &Index, path: &Path, content: Option<&Content>) {
        let in_new_git_dir = path.ancestors().any(|dir| self.is_new_git_dir(index, dir));
        let objects = |stat| self.objection(index, path, stat).is_some();
        let guarded = self.puts_back(path)
            || self.reach.writes(path) && (in_new_git_dir || index.get(path).is_some_and(objects));
        match content.filter(|_| guarded) {
            Some(it) => self.originals.insert(path.to_owned(), Original::approved(it.clone())),
            None => self.originals.remove(path),
        };
    }

    /// A path that git or a link has come to lead to, and that this sentry knows nothing of.
    pub fn unguarded<'a>(&self, index: &Index, now: &'a Facts) -> Option<&'a Path> {
        let runs = now.targets.iter().filter(|(_, why)| **why != Protected::Instructions);
        runs.map(|(path, _)| path.as_path()).find(|path| {
            self.facts.target_of(path).is_none_or(|why| why == Protected::Instructions)
                && self.reach.writes(path)
                && now.git_dir_of(path).is_none()
                && !git::in_dot_git(path)
                && !self.is_frozen(index, path)
        })
    }

    pub fn inspect(
        &mut self,
        index: &Index,
        news: &BTreeSet<PathBuf>,
        keeper: &mut Keeper,
        moment: Moment,
    ) {
        let mut touched = BTreeSet::new();
        for path in news.iter().filter(|path| self.reach.writes(path)) {
            let Some(stat) = index.get(path) else { continue };
            for dir in path.ancestors().take(2) {
                if self.is_new_git_dir(index, dir) {
                    self.new_git_dirs.insert(dir.to_owned());
                }
            }
            touched.extend(path.ancestors().filter(|dir| self.new_git_dirs.contains(*dir)));
            if path.ends_with(".git") && stat.kind == Kind::File {
                if !self.originals.contains_key(path) && !self.is_frozen(index, path) {
                    self.new_git_files.insert(path.clone());
                }
            } else if let Some(what) = self.objection(index, path, stat)
                // Another sentry may have got there first.
                && !disk::try_stat(path).is_err_and(|error| disk::is_gone(&error))
            {
                keeper.displace(path, what);
            }
        }
        // A write through a hard link is not reported where it matters, so look at these directly.
        for (path, original) in &mut self.originals {
            original.restore(path, keeper, moment);
        }
        for dir in &self.new_git_dirs {
            if moment == Moment::Ended || touched.contains(dir.as_path()) {
                git::disarm(index, dir, &self.reach, |path| self.puts_back(path), keeper);
            }
        }
        self.new_git_files.retain(|file| git::check_git_file(file, &self.reach, keeper));
    }

    pub fn is_instructions(&self, index: &Index, path: &Path, kind: Kind) -> bool {
        let known = self.facts.protected.get(path).copied();
        [known, self.facts.target_of(path), facts::by_name(index, path, kind)]
            .contains(&Some(Protected::Instructions))
    }

    /// Instruction files whose status changed, which shows even a write through a hard link.
    pub fn instructions_changed_by_link(&self) -> impl Iterator<Item = PathBuf> {
        let changed =
            self.instructions.iter().filter(|(path, then)| disk::stat(path) != Some(*then));
        changed.map(|(path, _)| path.clone())
    }

    fn puts_back(&self, path: &Path) -> bool {
        self.originals.contains_key(path)
    }

    fn is_new_git_dir(&self, index: &Index, dir: &Path) -> bool {
        git::is_git_dir(index, dir)
            && self.reach.writes(dir)
            && !self.is_frozen(index, dir)
            && self.old_git_dir_of(index, dir).is_none_or(|old| git::is_shared(old, dir))
    }

    /// The git directory around `path` that was there at the start, perhaps under another name.
    fn old_git_dir_of<'a>(&self, index: &Index, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().filter(|dir| git::is_git_dir(index, dir)).find(|dir| {
            let now = index.get(dir).map(Stat::identity);
            self.facts.git_dirs.values().any(|then| Some(*then) == now)
        })
    }

    fn is_frozen(&self, index: &Index, path: &Path) -> bool {
        path.ancestors().any(|at| {
            let both = self.frozen.get(at).zip(index.get(at));
            both.is_some_and(|(then, now)| then.identity() == now.identity())
                && self.reach.same_root(at, path)
        })
    }

    /// Why something that appeared may not stay.
    fn objection(&self, index: &Index, path: &Path, stat: &Stat) -> Option<&'static str> {
        if stat.kind == Kind::Directory || self.originals.contains_key(path) {
            return None;
        }
        if let Some(git_dir) = self.old_git_dir_of(index, path) {
            let odd = stat.kind != Kind::File && git::is_shared(git_dir, path);
            return odd.then_some("a link or special file among git's data");
        }
        if self.is_frozen(index, path) {
            return None;
        }
        if stat.kind == Kind::Link && self.facts.waypoints.contains_key(path) {
            return Some("a link on the way to a protected path");
        }
        let named = facts::by_name(index, path, stat.kind)
            .filter(|_| path.ends_with(".git") || !git::in_dot_git(path));
        let frozen = (index.rules.freeze)(path).then_some(Protected::RunsCode);
        let reasons = [self.facts.target_of(path), named, frozen];
        if reasons.contains(&Some(Protected::Git)) {
            Some("a new file that git would run or take settings from")
        } else if reasons.contains(&Some(Protected::RunsCode)) && !self.only_moved(path, stat) {
            Some("a new file at a protected path")
        } else {
            None
        }
    }

    /// Whether this is a protected file, unchanged, whose directory was renamed.
    fn only_moved(&self, path: &Path, stat: &Stat) -> bool {
        // Renaming or linking the file itself would have changed its status time.
        let same = |(old, then): (&PathBuf, &Stat)| {
            then == stat && stat.kind == Kind::File && old.file_name() == path.file_name()
        };
        self.originals.iter().filter_map(|(old, it)| Some((old, it.stat.as_ref()?))).any(same)
    }
}

/// The directory, such as `.vscode`, whose name makes this file protected.
fn settings_dir(path: &Path) -> Option<&Path> {
    facts::defining_parents(path, |path| protection(path).is_some()).first().copied()
}
