//! The mounts that keep a command from git's directories and from moving what is guarded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_policy::{Protected, is_secret};

use super::api::Reach;
use super::disk::Kind;
use super::git::{self, Checkout, Shadow};
use super::keeper::Keeper;
use super::post::{Duty, PostId};
use super::{Root, Shared, State, WorkspaceError, facts};
use crate::sandbox::{Access, Mount, MountKind};
use crate::text::shell_quote;

/// Further repositories are read-only.
const MAX_SHADOWS: usize = 64;

/// The workspace's git directory, when no root holds it.
pub fn outer_git_dir(shared: &Shared, reach: &Reach, duty: Duty) -> Option<Root> {
    let access = reach.root_of(&shared.root)?.access;
    let checkout = Checkout::around(&shared.root)?;
    if reach.sees(&checkout.common) || shared.home.starts_with(&checkout.top) {
        return None;
    }
    // With part of the checkout out of sight, `git add -A` would stage the rest as deleted.
    let whole = reach.sees(&checkout.top);
    let access = if whole && duty == Duty::Foreground { access } else { Access::ReadOnly };
    Some(Root { path: checkout.common, access })
}

pub fn git_note(shared: &Shared, reach: &Reach, duty: Duty) -> Option<String> {
    let checkout = Checkout::around(&shared.root).filter(|it| !shared.home.starts_with(&it.top))?;
    if reach.sees(&checkout.top) {
        let note = "Git is read-only in a background job; change it in the foreground.";
        return (duty != Duty::Foreground).then(|| note.to_owned());
    }
    Some(format!(
        "Only part of the checkout is within reach, so git is read-only and takes the rest for \
         deleted. The narrowest grant is --add-dir {}",
        shell_quote(&checkout.top.to_string_lossy())
    ))
}

/// Directories whose renaming would unmask a secret, redirect git, or carry off an inner root.
pub fn pins(state: &State, reach: &Reach, masked: &[PathBuf]) -> Vec<Mount> {
    let secret = masked.iter().flat_map(|path| facts::defining_parents(path, is_secret));
    let by_rule = masked.iter().filter(|path| state.facts.hidden.contains(*path));
    let frozen = state.facts.protected.keys().filter(|path| (state.index.rules.freeze)(path));
    let roots = reach.0.iter().map(|root| &root.path);
    let held = by_rule.chain(frozen).chain(roots).flat_map(|path| path.ancestors().skip(1));
    let anchors = state.facts.anchors.iter().map(PathBuf::as_path);
    let dirs: BTreeSet<_> = secret.chain(held).chain(anchors).collect();
    let movable = |dir: &&Path| {
        state.index.is(dir, Kind::Directory)
            && state.facts.git_dir_of(dir).is_none()
            && reach.writes(dir)
            && reach.0.iter().all(|root| root.path != *dir)
    };
    let pin = |dir: &Path| Mount { at: dir.to_owned(), kind: MountKind::Pin };
    dirs.into_iter().filter(movable).map(pin).collect()
}

pub fn shadow_git_dirs(
    state: &mut State,
    reach: &Reach,
    duty: Duty,
    mounts: &mut Vec<Mount>,
) -> Result<(), WorkspaceError> {
    let facts = &state.facts;
    let outermost = |dir: &Path| {
        let outer = dir.parent().and_then(|parent| facts.git_dir_of(parent));
        !outer.is_some_and(|outer| reach.writes(outer) && !git::is_shared(outer, dir))
    };
    let mut dirs: Vec<_> =
        facts.git_dirs.iter().filter(|(dir, _)| reach.writes(dir) && outermost(dir)).collect();
    dirs.sort_by_key(|(dir, _)| dir.components().count());
    // A root inside a git directory would be a way past its shadow.
    for root in reach.0.iter().filter(|root| root.access == Access::ReadWrite) {
        if facts.git_dir_of(&root.path).is_some_and(|dir| dir != root.path) {
            mounts.push(Mount { at: root.path.clone(), kind: MountKind::Freeze });
        }
    }
    if duty == Duty::Foreground {
        state.shadows.retain(|shadow| shadow.is_still_of(&facts.git_dirs));
    }
    for (rank, (dir, identity)) in dirs.into_iter().enumerate() {
        let in_protected = dir.ancestors().any(|above| {
            facts.protected.get(above).is_some_and(|why| *why != Protected::Instructions)
                && reach.same_root(above, dir)
        });
        if in_protected {
            continue;
        }
        // A private copy would go stale, and could not be merged after an hour.
        if duty != Duty::Foreground || rank >= MAX_SHADOWS {
            mounts.push(Mount { at: dir.clone(), kind: MountKind::Freeze });
            continue;
        }
        let failed = || WorkspaceError::on("make a private copy of", dir);
        let known = state.shadows.iter().position(|shadow| shadow.real() == dir);
        let mut shadow = match known {
            Some(position) => state.shadows.swap_remove(position),
            None => Shadow::new(state.scratch.slot().map_err(failed())?, dir, *identity),
        };
        mounts.extend(shadow.prepare().map_err(failed())?);
        state.shadows.push(shadow);
    }
    Ok(())
}

/// Ends the loan of each private copy, and says whether a real git directory may have changed.
pub fn take_back_git_dirs(state: &mut State, post: PostId, keeper: &mut Keeper) -> bool {
    let State { shadows, spares, index, .. } = state;
    let mut changed = false;
    for shadow in shadows {
        shadow.follow_rename(index);
        if let Some((spares, log)) = spares.as_ref().zip(index.logs.get(&post))
            && shadow.lent_dirs().any(|dir| spares.is_wrecked(&dir, index, log))
        {
            spares.restore(shadow.real(), index, keeper);
            shadow.restore_state(keeper);
            if let Err(error) = shadow.disown() {
                keeper.problem("drop the private copy of", shadow.real(), &error);
            }
            changed = true;
        }
        changed |= shadow.copy_back(keeper);
    }
    changed
}

/// Each masked path as seen from its root and from every checkout around it.
pub fn excluded<'a>(state: &State, reach: &Reach, masked: &'a [PathBuf]) -> BTreeSet<&'a Path> {
    let is_root =
        |dir: &Path| state.index.covers(dir) && reach.0.iter().any(|root| root.path == dir);
    let is_top = |dir: &Path| state.index.has_dot_git(dir) || is_root(dir);
    let from_tops = |path: &'a PathBuf| {
        let tops = path.ancestors().skip(1).filter(|dir| is_top(dir));
        tops.filter_map(|top| path.strip_prefix(top).ok())
    };
    masked.iter().flat_map(from_tops).collect()
}
