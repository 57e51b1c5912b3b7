//! Picks out, by name and kind alone, the entries of a directory that facts may be derived from.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind};
use vouchsafe_policy::{Likeness, is_secret, likeness_of_file, may_be_secret, protection};
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;

use super::PathRules;
use super::suspects::{is_for_credentials, is_stray_in_git};

/// A directory that holds this file says that it is a cache.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
/// The instruction files whose `@path` imports are loaded.
pub const CAN_IMPORT: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "SYNAPSE.md"];
/// Nothing in these is secret by its name.
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];
/// The parts of a git directory that hold only data, and much of it.
const GIT_DATA: [&str; 5] = ["objects", "refs", "logs", "lfs", "rr-cache"];

/// How far beneath a root a file is read although its name says nothing.
const MAX_DEPTH_OF_DATA: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    None,
    /// Only its content could make it secret. A tree can have thousands, nearly all of them tracked.
    Content,
    Notable,
}

/// Whether a directory is so near the top of `root` that all of its files of data are of interest.
pub fn is_near_the_top(dir: &Path, root: &Path) -> bool {
    dir.ancestors().take(MAX_DEPTH_OF_DATA + 1).any(|it| it == root)
}

pub struct Sieve<'a> {
    dir: &'a Path,
    rules: &'a PathRules,
    pursued: &'a HashSet<u64>,
    in_git: bool,
    /// A name on the way to it makes all in it secret.
    is_secret: bool,
    is_for_credentials: bool,
    is_near_the_top: bool,
    may_hide: bool,
}

impl<'a> Sieve<'a> {
    pub fn new(
        dir: &'a Path,
        rules: &'a PathRules,
        pursued: &'a HashSet<u64>,
        is_near_the_top: bool,
    ) -> Self {
        Self {
            dir,
            rules,
            pursued,
            in_git: in_dot_git(dir),
            is_secret: dir.iter().any(may_be_secret) && is_secret(&dir.join("_")),
            is_for_credentials: is_for_credentials(dir),
            is_near_the_top,
            may_hide: rules.may_hide_beneath(dir),
        }
    }

    /// This is asked of every name in the tree, so it builds a path only where one is needed.
    pub fn interest_in(&self, name: &OsStr, kind: Kind, inode: u64) -> Interest {
        let is_a_file = kind == Kind::File && !self.in_git;
        match is_a_file.then(|| likeness_of_file(name, self.is_for_credentials)).flatten() {
            Some(likeness) if likeness.is_telling() => Interest::Notable,
            _ if self.is_notable(name, kind, inode) => Interest::Notable,
            Some(Likeness::Code) => Interest::Content,
            Some(Likeness::Data) if self.is_near_the_top => Interest::Content,
            _ => Interest::None,
        }
    }

    fn is_notable(&self, name: &OsStr, kind: Kind, inode: u64) -> bool {
        let path = || self.dir.join(name);
        let by_kind = match kind {
            Kind::Socket | Kind::Fifo => true,
            Kind::File => {
                name == CACHE_TAG
                    || CAN_IMPORT.iter().any(|it| name.eq_ignore_ascii_case(it))
                    || self.in_git && is_stray_in_git(self.dir, name)
                    || !self.pursued.is_empty() && self.pursued.contains(&inode)
            }
            Kind::Link => {
                name.as_encoded_bytes().starts_with(b".") || protection(&path()).is_some()
            }
            Kind::Directory => PACKAGES.iter().any(|it| name == *it),
            Kind::Other => false,
        };
        by_kind
            || name == "HEAD"
            || name == ".git"
            || (self.is_secret || may_be_secret(name)) && !self.in_git && is_secret(&path())
            || self.may_hide && self.rules.hides(&path())
    }

    /// Whether the walk stays out of this subdirectory.
    pub fn is_skipped(&self, name: &OsStr) -> bool {
        let skipped: &[&str] = if self.in_git { &GIT_DATA } else { &PACKAGES };
        skipped.iter().any(|it| name == *it) && !self.rules.may_hide_beneath(&self.dir.join(name))
    }
}

/// The names that these inodes have beneath `top`, in the places that the walk skips too.
pub fn names_of(inodes: &HashSet<u64>, top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        let Ok(handle) = disk::open_dir(&dir) else { continue };
        let _ = disk::names(&handle, |name, kind, inode| match kind {
            Kind::Directory => pending.push(dir.join(name)),
            _ => found.extend(inodes.contains(&inode).then(|| dir.join(name))),
        });
    }
    found
}
