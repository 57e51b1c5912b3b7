//! Sorts a command's changes by how its account shows them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_policy::{Protected, is_secret};
use vouchsafe_sandbox::gitfiles::roles::{Format, GitPath, Role};
use vouchsafe_sandbox::write_gate::ledger::{Change, PathKind};
use vouchsafe_sandbox::write_gate::{BYTECODE, is_package_dir};

use super::api::Reach;
use super::contents::Contents;
use super::facts::is_cache;
use super::handwritten::is_ignored_document;
use super::ignores::{Ignores, parse_ignores, read_ignore_file};
use super::notable::CACHE_TAG;
use super::{Aftermath, Shared, State};

pub(super) const MAX_CHANGED: usize = 100_000;

/// How a change appears in an account.
pub(super) enum Listing {
    Shown,
    /// Its content is secret, so it is known by its stamp.
    Concealed,
    /// It is counted under this directory, and listed apart for undo.
    Ignored {
        dir: PathBuf,
        is_a_document: bool,
    },
    /// It is only counted there.
    Disposable(PathBuf),
    /// One of git's own files, listed only for undo.
    Gits,
    Omitted,
}

pub(super) fn is_void(change: &Change) -> bool {
    match (&change.before, &change.after) {
        (Some(before), Some(after)) if before.is_dir() => {
            after.is_dir() && before.mode == after.mode
        }
        (Some(before), Some(after)) => before.is_unchanged(after) && before.mode == after.mode,
        (before, after) => before.is_none() && after.is_none(),
    }
}

/// Also notes which instruction files changed.
pub(super) fn classify(
    state: &mut State,
    shared: &Shared,
    reach: &Reach,
    changes: &[Change],
    contents: &Contents,
    aftermath: &mut Aftermath,
) -> Vec<Listing> {
    if changes.is_empty() {
        return Vec::new();
    }
    // A link that the command made can have made another of its files secret.
    if changes.iter().any(|it| it.after.is_some_and(|it| it.kind == disk::Kind::Link)) {
        state.index.catch_up();
        let _ = state.learn(&shared.home);
    }
    let State { facts, global, ignores, tracked, index, shown, .. } = state;
    // The rules are those from before the command, so that editing them hides nothing else.
    let read = |file: &Path| match changes.iter().find(|it| it.path.as_os_str() == file.as_os_str())
    {
        Some(change) => contents.read(&change.before?),
        None => read_ignore_file(file),
    };
    let global = |top: &Path| global.excludes(top);
    let mut ignores = Ignores::new(ignores, &read, &global);
    reach.0.iter().for_each(|root| ignores.look_above(&root.path, &shared.home));
    tracked.expire();
    let mut caches = BTreeMap::new();
    let new_caches = new_caches(changes);
    let listing = |change: &Change| {
        let path = &change.path;
        let stages = || change.stages.iter().flat_map(|it| &it.file);
        let sides = || change.before.iter().chain(stages()).chain(&change.after);
        match change.kind {
            PathKind::Moved => return Listing::Gits,
            // While the repository is there, what git removes in it is git's own business.
            PathKind::Git if stands(path) => return Listing::Omitted,
            PathKind::Git => return Listing::Gits,
            // Git's settings can hold a password.
            PathKind::Guarded if is_settings(path) => return Listing::Gits,
            PathKind::Plain | PathKind::Guarded => {}
        }
        let is_dir = sides().all(Stat::is_dir);
        let protected = facts.protection.of(path, sides().any(|it| it.kind == disk::Kind::Link));
        if protected == Some(Protected::Instructions) && !is_dir && !is_void(change) {
            aftermath.instructions_changed.push(path.clone());
        }
        if !is_dir
            && (is_secret(path)
                || index.rules.hides(path)
                || sides().any(|it| facts.conceals(path, it.id)))
        {
            return Listing::Concealed;
        }
        let root = reach.root_of(path).filter(|_| protected.is_none());
        if let Some(cache) = new_caches.iter().find(|cache| path.starts_with(cache))
            && root.is_some()
            && change.before.is_none()
        {
            return Listing::Disposable(cache.to_path_buf());
        }
        let Some((root, group)) =
            root.and_then(|it| Some((&it.path, ignores.group(&it.path, path, is_dir)?)))
        else {
            return Listing::Shown;
        };
        let mut dirs = path.ancestors().skip(usize::from(!is_dir)).take_while(|dir| dir != root);
        let is_disposable = |dir: &Path| {
            dir.ends_with(BYTECODE)
                || change.before.is_none()
                    && (dir.file_name().is_some_and(is_package_dir)
                        || *caches.entry(dir.to_owned()).or_insert_with(|| is_cache(dir)))
        };
        if dirs.any(is_disposable) {
            Listing::Disposable(group)
        } else if shown.contains(path) || !is_dir && tracked.blob(path).is_some() {
            Listing::Shown
        } else {
            Listing::Ignored {
                dir: group,
                is_a_document: is_ignored_document(&mut ignores, root, path),
            }
        }
    };
    let listings: Vec<_> = changes.iter().map(listing).collect();
    for (change, listing) in changes.iter().zip(&listings) {
        if change.after.is_none() {
            shown.remove(&change.path);
        } else if matches!(listing, Listing::Shown) && shown.len() < MAX_CHANGED {
            shown.insert(change.path.clone());
        }
    }
    aftermath.instructions_changed.sort();
    aftermath.instructions_changed.dedup();
    listings
}

/// The caches that the command made and that tell git to ignore them, as pytest's and mypy's do.
fn new_caches(changes: &[Change]) -> Vec<&Path> {
    let is_new = |dir: &Path| changes.iter().any(|it| it.path == dir && it.before.is_none());
    let ignores_itself = |dir: &Path| {
        let rules = parse_ignores(dir, read_ignore_file(&dir.join(".gitignore")));
        rules.is_some_and(|rules| rules.matched(dir.join(CACHE_TAG), false).is_ignore())
    };
    let tags = changes.iter().filter(|it| it.path.ends_with(CACHE_TAG));
    tags.filter_map(|it| it.path.parent())
        .filter(|dir| ignores_itself(dir) && is_new(dir))
        .collect()
}

fn is_settings(path: &Path) -> bool {
    GitPath::of(path, &disk::exists).is_some_and(|git| git.role == Role::Judged(Format::Config))
}

/// Whether the repository or worktree that held this path is still there.
fn stands(path: &Path) -> bool {
    GitPath::of(path, &disk::exists).is_some_and(|git| disk::exists(&git.dir.join("HEAD")))
}
