//! What a command is given of git's directories, beyond its roots.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_common::text::shell_quote;
use vouchsafe_sandbox::Access;
use vouchsafe_sandbox::gitfiles::{Checkout, pointer};

use super::api::Reach;
use super::facts::Facts;
use super::routes::destination;
use super::{Root, Shared};

/// The checkout that holds the workspace, unless it holds the whole home too.
pub fn checkout_around(shared: &Shared) -> Option<Checkout> {
    Checkout::around(&shared.root).filter(|it| !shared.home.starts_with(&it.top))
}

/// The workspace's git directory, when no root holds it.
pub fn outer_git_dir(shared: &Shared, checkout: &Checkout, reach: &Reach) -> Option<Root> {
    let access = reach.root_of(&shared.root).filter(|_| !reach.sees(&checkout.common))?.access;
    // With part of the checkout out of sight, `git add -A` would stage the rest as deleted.
    let access = if reach.sees(&checkout.top) { access } else { Access::ReadOnly };
    Some(Root { path: checkout.common.clone(), access })
}

pub fn git_note(checkout: &Checkout, reach: &Reach) -> Option<String> {
    (!reach.sees(&checkout.top)).then(|| {
        format!(
            "Only part of the checkout is within reach, so git is read-only and takes the rest for \
             deleted. The narrowest grant is --add-dir {}",
            shell_quote(&checkout.top.to_string_lossy())
        )
    })
}

/// The git directories of worktrees that exist where a command cannot see them. Its git would take
/// those for deleted, and prune them.
pub fn distant_worktrees(facts: &Facts, reach: &Reach) -> Vec<PathBuf> {
    let is_distant = |git_dir: &&PathBuf| {
        let dot_git = pointer(&git_dir.join("gitdir"), "").map(|named| destination(&named));
        dot_git.is_some_and(|it| !reach.sees(&it) && disk::exists(&it))
    };
    let linked =
        facts.git_dirs.iter().filter(|it| it.parent().is_some_and(|it| it.ends_with("worktrees")));
    linked.filter(is_distant).cloned().collect()
}

/// Each masked path as seen from its root and from every checkout around it.
pub fn excluded<'a>(reach: &Reach, masked: &'a [PathBuf]) -> BTreeSet<&'a Path> {
    let is_top =
        |dir: &Path| reach.0.iter().any(|root| root.path == dir) || disk::exists(&dir.join(".git"));
    let from_tops = |path: &'a PathBuf| {
        let tops = path.ancestors().skip(1).filter(|dir| is_top(dir));
        tops.filter_map(|top| path.strip_prefix(top).ok())
    };
    masked.iter().flat_map(from_tops).collect()
}
