//! Finds the other checkouts of a repository, which hold copies of its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_common::paths::moved;
use vouchsafe_policy::{AbsPath, Checkouts, Layer, Trust, Verdict};
use vouchsafe_sandbox::gitfiles::Checkout;

/// Each adds a copy of every rule on the repository's files.
const MAX_LINKED: usize = 200;

/// The checkouts of the repositories in which a layer restricts something.
pub fn worktrees_under(layer: &Layer) -> BTreeSet<Checkouts> {
    let restrictions = layer.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow);
    let ruled = restrictions.filter_map(|(_, rule)| rule.fixed_start());
    let distrusted = layer.trust.iter().filter(|it| it.trust == Trust::Untrusted);
    let places: BTreeSet<_> =
        ruled.chain(distrusted.filter_map(|it| Some(&**it.subject.path()?))).collect();
    places.into_iter().filter_map(checkouts_around).collect()
}

/// `None` unless `path` is in a checkout of which there are several.
pub fn checkouts_around(path: &Path) -> Option<Checkouts> {
    let checkout = Checkout::claimed_around(path)?;
    let mut main = checkout.main_top();
    let mut linked = checkout.linked_worktrees();
    if main.as_ref() != Some(&checkout.top) && !linked.contains(&checkout.top) {
        linked.push(checkout.top.clone());
    }
    // A submodule has a copy in each checkout of the repository around it.
    if let Some(top) = main.clone().filter(|top| top.join(".git") != checkout.common)
        && let Some(outer) = top.parent().and_then(Checkout::claimed_around)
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

/// Those of them that were there at this time, in nanoseconds since the Unix epoch.
pub fn older_checkouts(checkouts: &Checkouts, time: i64) -> Checkouts {
    let is_older = |top: &AbsPath| {
        disk::stat(&top.join(".git")).is_some_and(|it| (1..time).contains(&it.identity().born))
    };
    Checkouts {
        main: checkouts.main.clone().filter(is_older),
        linked: checkouts.linked.iter().filter(|it| is_older(it)).cloned().collect(),
    }
}
