//! A second name for each object, ref and log. Commands write those directly, so without this
//! `rm -rf .git` would take the history with it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem;
use std::path::{Path, PathBuf};

use super::is_shared;
use crate::workspace::disk::{self, Identity, Kind, Stat};
use crate::workspace::index::{Index, Log};
use crate::workspace::keeper::Keeper;
use crate::workspace::scratch::Scratch;

/// How much is copied where a hard link cannot be made.
const MAX_COPIED: u64 = 256 << 20;

struct Spare {
    of: Identity,
    at: Option<PathBuf>,
}

#[derive(Default)]
pub struct Spares {
    dir: Option<PathBuf>,
    git_dirs: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Spare>,
    /// What has changed since the last command started.
    outdated: BTreeSet<PathBuf>,
    made: u64,
    copied: u64,
}

impl Spares {
    pub fn hear_of<'a>(&mut self, changed: impl Iterator<Item = &'a PathBuf>) {
        let shared = |path: &&PathBuf| self.git_dirs.iter().any(|dir| is_shared(dir, path));
        self.outdated.extend(changed.filter(shared).cloned());
    }

    /// Call this before a command gets `git_dir`.
    pub fn refresh(&mut self, git_dir: &Path, index: &Index, scratch: &mut Scratch) {
        if self.git_dirs.insert(git_dir.to_owned()) {
            let all = index.beneath(git_dir).map(|(path, _)| path);
            self.outdated.extend(all.filter(|path| is_shared(git_dir, path)).map(Path::to_owned));
        }
        self.dir = self.dir.take().or_else(|| scratch.slot().ok());
        for path in mem::take(&mut self.outdated) {
            if let Some(Spare { at: Some(at), .. }) = self.files.remove(&path) {
                let _ = disk::remove(&at);
            }
            if let Some(stat) = index.get(&path).filter(|stat| stat.kind == Kind::File) {
                let at = self.make(&path, stat);
                self.files.insert(path, Spare { of: stat.identity(), at });
            }
        }
    }

    fn make(&mut self, path: &Path, stat: &Stat) -> Option<PathBuf> {
        self.made += 1;
        let at = self.dir.as_ref()?.join(self.made.to_string());
        if disk::link(path, &at).is_err() {
            self.copied = Some(self.copied + stat.size).filter(|total| *total <= MAX_COPIED)?;
            copy(path, &at).ok()?;
        }
        Some(at)
    }

    fn beneath<'a>(&'a self, dir: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Spare)> {
        self.files.range(dir.to_owned()..).take_while(move |(path, _)| path.starts_with(dir))
    }

    /// Whether every object of `git_dir` has gone, and not into a pack.
    pub fn is_wrecked(&self, git_dir: &Path, index: &Index, log: &Log) -> bool {
        let objects = git_dir.join("objects");
        let is_pack = |path: &Path| path.extension().is_some_and(|it| it == "pack");
        let is_object = |path: &Path| {
            is_pack(path) || path.parent().and_then(Path::file_name).is_some_and(|it| it.len() == 2)
        };
        let mut then = self.beneath(&objects).filter(|(path, _)| is_object(path)).peekable();
        then.peek().is_some_and(|(path, _)| log.before.contains_key(*path))
            && then.all(|(path, spare)| index.get(path).map(Stat::identity) != Some(spare.of))
            && !index.beneath(&objects).any(|(path, _)| is_pack(path))
    }

    /// Puts back what `git_dir` held when the command started.
    pub fn restore(&self, git_dir: &Path, index: &Index, keeper: &mut Keeper) {
        let (objects, mut lost) = (git_dir.join("objects"), 0);
        for (path, spare) in self.beneath(git_dir) {
            // An object is named for its content, so a new one is as good as the old.
            let stands = |now: &Stat| now.identity() == spare.of || path.starts_with(&objects);
            if index.get(path).is_some_and(stands) {
                continue;
            }
            let put_back = |at: &PathBuf| {
                path.parent().map_or(Ok(()), disk::make_dirs)?;
                disk::remove(path)?;
                disk::link(at, path).or_else(|_| copy(at, path))
            };
            lost += usize::from(spare.at.as_ref().is_none_or(|at| put_back(at).is_err()));
        }
        keeper.record(git_dir, "the removal of a repository's history", None);
        if lost > 0 {
            let dir = git_dir.display();
            keeper.remark(format!("{lost} files of {dir} could not be put back; run git fsck"));
        }
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    disk::copy_new(from, to, 0o644, u64::MAX)
}
