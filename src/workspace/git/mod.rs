//! Git's files, read and guarded without running git.

mod checkout;
mod config;
mod copy_back;
mod fresh;
mod global;
mod references;
mod shadow;
mod spare;
mod tracked;

use std::ffi::OsStr;
use std::path::Path;

pub use checkout::Checkout;
pub use fresh::{check_git_file, disarm};
pub use global::{Global, environment};
pub use references::{Reference, references};
pub use shadow::Shadow;
pub use spare::Spares;
pub use tracked::Tracked;

use super::disk::Kind;
use super::index::Index;
use crate::gitfiles::{SHARED, inert};

pub fn in_dot_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// Whether `path` is in a part of `git_dir`, or of a submodule in it, that commands write directly.
pub fn is_shared(git_dir: &Path, path: &Path) -> bool {
    let shared = |name: &OsStr| SHARED.iter().any(|known| name == *known);
    path.strip_prefix(git_dir).is_ok_and(|inner| inner.iter().any(shared))
}

fn starts_shared(inner: &Path) -> bool {
    SHARED.iter().any(|name| inner.starts_with(name))
}

/// Whether git could take this for a repository, whatever it is called.
pub fn is_git_dir(index: &Index, dir: &Path) -> bool {
    let has = |name| index.get(&dir.join(name)).is_some();
    (dir.ends_with(".git") || has("HEAD") && (has("commondir") || has("objects") && has("refs")))
        && index.is(dir, Kind::Directory)
}

/// Whether a file of this name can make its directory a git directory, or redirect one.
pub fn shapes_a_git_dir(name: &OsStr) -> bool {
    ["objects", "refs", "commondir", "config", "config.worktree"].iter().any(|known| name == *known)
}
