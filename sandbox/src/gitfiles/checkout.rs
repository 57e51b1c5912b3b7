//! Finds the repository that a directory belongs to.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Kind};

use super::config::read_config;
use super::history::Objects;

const MAX_POINTER: u64 = 8 << 10;
const MAIN_BRANCHES: [&str; 5] = ["HEAD", "main", "master", "develop", "trunk"];

#[derive(Clone)]
pub struct Checkout {
    pub top: PathBuf,
    pub git_dir: PathBuf,
    /// Where the objects and refs are. It differs from `git_dir` in a linked worktree.
    pub common: PathBuf,
}

/// The path that a one-line file such as `commondir` names, not yet resolved.
pub fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    named_in(&disk::read(file, MAX_POINTER).ok()?, file, prefix)
}

/// The same, if `file` held this text.
pub fn named_in(text: &[u8], file: &Path, prefix: &str) -> Option<PathBuf> {
    let target = text.strip_prefix(prefix.as_bytes())?.trim_end_with(|c| c == '\n' || c == '\r');
    let plain = !target.is_empty() && !target.contains(&0);
    plain.then(|| file.with_file_name("").join(OsStr::from_bytes(target)))
}

fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    pointer(file, prefix)?.canonicalize().ok()
}

/// The checkout that a git directory's settings name, as a submodule's do.
fn configured_top(git_dir: &Path) -> Option<PathBuf> {
    let config = read_config(&git_dir.join("config")).ok()?;
    git_dir.join(OsStr::from_bytes(config.last("core", "worktree")?)).canonicalize().ok()
}

fn top_around(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|top| disk::stat(&top.join(".git")).is_some())
}

impl Checkout {
    pub fn around(dir: &Path) -> Option<Self> {
        Self::at(top_around(dir)?)
    }

    /// The one around a file, and the file's path from its top.
    pub fn of_file(path: &Path) -> Option<(Self, &Path)> {
        let checkout = Self::around(path.parent()?)?;
        let inner = path.strip_prefix(&checkout.top).ok()?;
        Some((checkout, inner))
    }

    /// A `.git` file is believed only if the directory it names points back at it.
    pub fn at(top: &Path) -> Option<Self> {
        Self::claimed_at(top).filter(|it| {
            if it.git_dir == it.common {
                return it.git_dir.starts_with(top)
                    || configured_top(&it.git_dir).is_some_and(|it| it == top);
            }
            it.git_dir.parent() == Some(&it.common.join("worktrees"))
                && follow(&it.git_dir.join("gitdir"), "") == Some(top.join(".git"))
        })
    }

    /// Believes any `.git` file, as git does, so nothing may be granted by it. Nothing points
    /// back at a worktree that was moved with `mv`, or at a checkout with `--separate-git-dir`.
    pub fn claimed_around(dir: &Path) -> Option<Self> {
        Self::claimed_at(top_around(dir)?)
    }

    pub fn claimed_at(top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        let found = |git_dir, common| Some(Self { top: top.to_owned(), git_dir, common });
        if disk::is(&dot_git, Kind::Directory) {
            return found(dot_git.clone(), dot_git);
        }
        let git_dir = follow(&dot_git, "gitdir: ")?;
        disk::stat(&git_dir.join("HEAD"))?;
        let common = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        found(git_dir, common)
    }

    /// The top of the repository's main checkout, if it has one that can be found.
    pub fn main_top(&self) -> Option<PathBuf> {
        match self.git_dir == self.common && !self.common.ends_with(".git") {
            true => Some(self.top.clone()),
            false => Self::main_of(&self.common).map(|it| it.top),
        }
    }

    /// The main checkout of the repository that is in this directory.
    pub fn main_of(common: &Path) -> Option<Self> {
        let above = common.parent().filter(|_| common.ends_with(".git")).map(Path::to_owned);
        let top = above.or_else(|| configured_top(common))?;
        Some(Self { top, git_dir: common.to_owned(), common: common.to_owned() })
    }

    /// Those of the repository in this directory. `own` comes first if it is one, and else the main one.
    pub fn all_of(common: &Path, own: Option<Self>) -> Vec<Self> {
        let own = own.filter(|it| it.common == common);
        let mut all: Vec<_> = own.into_iter().chain(Self::main_of(common)).collect();
        let linked = all.first().map(Self::linked_worktrees).unwrap_or_default();
        all.extend(linked.iter().filter_map(|top| Self::claimed_at(top)));
        let mut tops = BTreeSet::new();
        all.retain(|it| tops.insert(it.top.clone()));
        all
    }

    /// The tops of the repository's linked worktrees that still exist.
    pub fn linked_worktrees(&self) -> Vec<PathBuf> {
        let dir = self.common.join("worktrees");
        let names = disk::list(&dir).unwrap_or_default().into_iter();
        let dot_gits = names.filter_map(|(name, _)| follow(&dir.join(name).join("gitdir"), ""));
        let mut tops: Vec<_> = dot_gits.filter_map(|it| Some(it.parent()?.to_owned())).collect();
        // One leads nowhere once the main checkout has been moved, and still has the files.
        tops.retain(|top| Self::claimed_at(top).is_none_or(|it| it.common == self.common));
        tops.sort();
        tops
    }

    /// Its submodules that are not checked out, and whose history is still here.
    pub fn absent_submodules(&self) -> Vec<Self> {
        let settings = read_config(&self.top.join(".gitmodules")).unwrap_or_default().settings;
        let paths =
            settings.iter().filter(|(key, _)| key.section == "submodule" && key.name == "path");
        let absent = paths.filter_map(|(key, path)| {
            let top = self.top.join(OsStr::from_bytes(path));
            let modules = self.git_dir.join("modules");
            let git_dir =
                modules.join(OsStr::from_bytes(key.subsection.as_ref()?)).canonicalize().ok()?;
            (git_dir.starts_with(modules) && !disk::exists(&top.join(".git"))).then(|| Self {
                top,
                common: git_dir.clone(),
                git_dir,
            })
        });
        absent.collect()
    }

    /// The short name of the branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        let head = disk::read(&self.git_dir.join("HEAD"), MAX_POINTER).ok()?;
        let name = head.trim().strip_prefix(b"ref: refs/heads/")?.to_str().ok()?;
        // A repository that keeps its refs in tables has this in the file.
        (name != ".invalid").then(|| name.to_owned())
    }

    /// The commit that is checked out, in hexadecimal.
    pub fn commit(&self) -> Option<String> {
        super::refs::head(&self.git_dir, &self.common)
    }

    /// The id of what that commit has at a path from the top.
    pub fn committed_id(&self, inner: &Path) -> Option<String> {
        Objects::read_with(&self.common, |it| it.id_at(&self.commit()?, inner)).ok()?
    }

    /// The commits of its main branches, by which a clone can be known for one of the same project.
    pub fn main_commits(&self) -> BTreeSet<String> {
        let of = |name| [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")];
        super::refs::commits_of(&self.common, MAIN_BRANCHES.into_iter().flat_map(of))
    }
}
