//! Finds out which of some blobs a commit has. Such a blob is no secret from commands.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::pack_index::Pack;
use vouchsafe_sandbox::gitfiles::{Checkout, loose_file, refs};
use vouchsafe_sandbox::write_gate::authorship_in;

use super::stashes::{is_of_a_stash, read_small};

/// How many commits are searched.
const MAX_COMMITS: usize = 10_000;
/// How much of their trees is read.
const MAX_TREES: usize = 256 << 20;
const SECOND: i64 = 1_000_000_000;
/// A fetch writes commits before their blobs, by at most so long.
const FETCHING: i64 = 5 * SECOND;
/// A commit is taken to reach a repository within so long of having been made.
const TRAVELLING: i64 = 90 * 24 * 3_600 * SECOND;

/// None of these blobs is in a commit of the person's that these tips lead to.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Searched {
    blobs: BTreeSet<String>,
    tips: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Found {
    pub blobs: HashSet<String>,
    /// No limit cut the search short.
    pub is_complete: bool,
}

/// Says of a commit that a ref holds whether the person made it. `None` until that can be told.
pub(super) fn is_persons(
    repositories: &Path,
    common: &Path,
) -> impl Fn(&str) -> Option<bool> + use<> {
    let authorship = authorship_in(repositories, common);
    move |id| match &authorship {
        Ok(known) => known.is_persons(id),
        // No command has run yet.
        Err(error) => disk::is_gone(error).then_some(true),
    }
}

/// The same as [`by_anybody`], with the commits that `HEAD` has been at, such as one that was amended.
pub(super) fn at_any_time(common: &Path, blobs: &BTreeSet<String>) -> Found {
    let log = disk::read(&common.join("logs/HEAD"), refs::MAX_LISTED).unwrap_or_default();
    let logged = log.lines().filter_map(|it| Some(it.fields().nth(1)?.to_str().ok()?.to_owned()));
    let tips = logged.chain(tips_of(common)).collect();
    search(common, blobs, &tips, &BTreeSet::new(), &|_| true)
}

/// Those of `blobs` that any commit has, whoever made it.
pub(super) fn by_anybody(common: &Path, blobs: &BTreeSet<String>) -> Found {
    search(common, blobs, &tips_of(common), &BTreeSet::new(), &|_| true)
}

/// Those that the person has committed. The file `memory` keeps how far that has been searched, so that
/// a launch reads only the commits that are new.
pub(super) fn by_the_person(
    common: &Path,
    blobs: BTreeSet<String>,
    repositories: &Path,
    memory: &Path,
) -> HashSet<String> {
    let earlier = fs::read(memory).ok().and_then(|it| serde_json::from_slice(&it).ok());
    let earlier = earlier.filter(|it: &Searched| it.blobs.is_superset(&blobs)).unwrap_or_default();
    let now = Searched { blobs, tips: tips_of(common) };
    if earlier.tips.is_superset(&now.tips) {
        return HashSet::new();
    }
    let is_persons = is_persons(repositories, common);
    let counts = |commit: &str| is_persons(commit) == Some(true);
    let found = search(common, &now.blobs, &now.tips, &earlier.tips, &counts).blobs;
    if found.is_empty() && now.tips.iter().all(|it| is_persons(it).is_some()) {
        // If this fails, the search is made again.
        let _ = disk::make_private(&memory.with_file_name(""))
            .and_then(|()| fs::write(memory, serde_json::to_vec(&now)?));
    }
    found
}

pub(super) fn tips_of(common: &Path) -> BTreeSet<String> {
    refs::all(common).unwrap_or_default().into_values().collect()
}

/// Finds the blobs that a commit brought in which `counts`, and is no stash.
///
/// A commit is written after its blobs, so the search ends at commits that were there before, as it
/// does at those `searched`.
fn search(
    common: &Path,
    blobs: &BTreeSet<String>,
    tips: &BTreeSet<String>,
    searched: &BTreeSet<String>,
    counts: &dyn Fn(&str) -> bool,
) -> Found {
    let loose = |id: &str| disk::stat(&loose_file(common, id));
    let born = blobs.iter().map(|id| loose(id).map_or(0, |it| it.identity().born - FETCHING));
    let Some(since) = born.min() else { return Found::default() };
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
        let is_an_end = |id: &str| searched.contains(id) || is_too_old(id);
        let tips: Vec<_> = tips.iter().map(String::as_str).filter(|it| !is_an_end(it)).collect();
        let ancestors = objects.ancestors(&tips, is_an_end, MAX_COMMITS);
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
        Found { blobs: found, is_complete: ancestors.len() < MAX_COMMITS && budget > 0 }
    };
    Objects::read_with(common, search).unwrap_or_default()
}

/// What a checkout's commit has at a path from its top, if that is no larger than a secret file may be.
pub fn committed_content(checkout: &Checkout, inner: &Path) -> Option<Vec<u8>> {
    let id = checkout.committed_id(inner)?;
    Objects::read_with(&checkout.common, |objects| read_small(objects, &id)).ok()?
}
