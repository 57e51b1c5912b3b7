//! Finds the other checkouts of a repository, which hold copies of its files.

use std::path::{Path, PathBuf};

use vouchsafe_common::paths::moved;
use vouchsafe_policy::{AbsPath, Checkouts};
use vouchsafe_sandbox::gitfiles::Checkout;

/// Each adds a copy of every rule on the repository's files.
const MAX_LINKED: usize = 200;

/// `None` unless `path` is in a checkout of which there are several.
pub fn checkouts_around(path: &Path) -> Option<Checkouts> {
    let checkout = Checkout::around(path)?;
    let mut main = checkout.main_top();
    let mut linked = checkout.linked_worktrees();
    // A submodule has a copy in each checkout of the repository around it.
    if let Some(top) = main.clone().filter(|top| top.join(".git") != checkout.common)
        && let Some(outer) = top.parent().and_then(Checkout::around)
    {
        let copy_in = |other: PathBuf| moved(&top, &outer.top, &other);
        main = outer.main_top().and_then(copy_in);
        linked.extend(outer.linked_worktrees().into_iter().filter_map(copy_in));
    }
    // The one that was asked about stays, however many there are.
    if linked.len() > MAX_LINKED {
        linked.sort_by_key(|top| *top != checkout.top);
        linked.truncate(MAX_LINKED);
    }
    let linked: Vec<_> = linked.into_iter().filter_map(|it| AbsPath::new(it).ok()).collect();
    (!linked.is_empty())
        .then(|| Checkouts { main: main.and_then(|it| AbsPath::new(it).ok()), linked })
}
