//! Finds out which of some blobs a commit has. Such a blob is no secret from commands.

use std::collections::HashSet;
use std::path::Path;

use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::loose_file;
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::refs::Refs;

use super::stashes::is_of_a_stash;

/// How many commits are searched.
const MAX_COMMITS: usize = 10_000;
/// How much of their trees is read.
const MAX_TREES: usize = 256 << 20;
const SECOND: i64 = 1_000_000_000;
/// A fetch writes commits before their blobs, by at most so long.
const FETCHING: i64 = 5 * SECOND;
/// A commit is taken to reach a repository within so long of having been made.
const TRAVELLING: i64 = 90 * 24 * 3_600 * SECOND;

/// Those of `blobs` that a commit brought in which `counts`, and is no stash.
///
/// A commit is written after its blobs, so the search ends at commits that were there before.
pub(super) fn among(
    common: &Path,
    blobs: &[String],
    refs: &Refs,
    counts: &dyn Fn(&str) -> bool,
) -> HashSet<String> {
    let loose = |id: &str| disk::stat(&loose_file(common, id));
    let born = blobs.iter().map(|id| loose(id).map_or(0, |it| it.identity().born - FETCHING));
    let Some(since) = born.min() else { return HashSet::new() };
    let mut packs = Pack::ordinary(common);
    // Git packs a commit together with its blobs.
    let is_any_packed = blobs.iter().any(|id| packs.iter().any(|pack| pack.has(id)));
    packs.retain(|pack| disk::stat(&pack.file).is_some_and(|it| it.changed >= since));

    let search = |objects: &Objects| {
        let made = |id: &str| objects.describe(id).and_then(|it| it.committed);
        let is_too_old = |id: &str| match loose(id) {
            Some(file) => file.changed < since,
            None => {
                !packs.iter().any(|pack| pack.has(id))
                    || made(id).is_some_and(|it| it < (since - TRAVELLING) / SECOND)
            }
        };
        let tips: Vec<_> = refs.values().map(String::as_str).filter(|it| !is_too_old(it)).collect();
        let ancestors = objects.ancestors(&tips, is_too_old, MAX_COMMITS);
        let commits = tips.iter().copied().chain(ancestors.iter().map(String::as_str));
        let mut budget = MAX_TREES;
        let mut found = HashSet::new();
        for commit in commits.filter(|it| is_any_packed || loose(it).is_some()) {
            let mut versions = objects.new_versions(commit, &mut budget);
            versions.retain(|it| blobs.contains(&it.id));
            if !versions.is_empty() && counts(commit) && !is_of_a_stash(objects, commit) {
                found.extend(versions.into_iter().map(|it| it.id));
            }
            if found.len() == blobs.len() {
                break;
            }
        }
        found
    };
    Objects::read_with(common, search).unwrap_or_default()
}
