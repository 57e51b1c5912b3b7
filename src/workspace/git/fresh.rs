//! Repositories that a command creates: they keep working, but can run nothing.

use std::path::Path;

use super::checkout::pointer;
use super::config::{Config, MAX_CONFIG, render};
use super::inert::{self, Owner, Role};
use crate::workspace::api::Reach;
use crate::workspace::disk::{self, Kind};
use crate::workspace::index::Index;
use crate::workspace::keeper::Keeper;
use crate::workspace::routes::{Routes, destination};

/// Removes the hooks, links and settings that are not inert from a new git directory, except the
/// files that a person `approved`.
pub fn disarm(
    index: &Index,
    git_dir: &Path,
    reach: &Reach,
    approved: impl Fn(&Path) -> bool,
    keeper: &mut Keeper,
) {
    if !super::is_git_dir(index, git_dir) {
        return;
    }
    // Shadowing it would put the whole checkout around it out of a command's reach.
    if index.get(&git_dir.join(".git")).is_some() && disk::stat(&git_dir.join("HEAD")).is_some() {
        keeper.displace(&git_dir.join("HEAD"), "a file that makes a checkout a bare repository");
    }
    let guarded = |path: &Path| reach.sees(&destination(path));
    for (path, stat) in index.beneath(git_dir) {
        let Ok(inner) = path.strip_prefix(git_dir) else { continue };
        let data = super::starts_shared(inner) && stat.kind == Kind::File;
        if data || stat.kind == Kind::Directory || approved(path) || disk::stat(path).is_none() {
            continue;
        }
        if stat.kind != Kind::File {
            keeper.displace(path, "a link or special file in a new repository");
            continue;
        }
        let text = || disk::read(path, MAX_CONFIG);
        match inert::role(inner) {
            Role::Unknown if inner.starts_with("hooks") => {
                keeper.displace(path, "a hook in a new repository");
            }
            // The oldest way to define a remote.
            Role::Unknown if inner.starts_with("remotes") || inner.starts_with("branches") => {
                keeper.displace(path, "a remote in a new repository");
            }
            Role::Config => disarm_config(path, Owner::Command(&guarded), keeper),
            Role::Todo => match text().map(|todo| (inert::without_commands(&todo), todo)) {
                Ok((safe, todo)) if safe == todo => {}
                other => {
                    let safe = other.map(|(safe, _)| safe).unwrap_or_default();
                    replace(path, &safe, "commands in a rebase's list of steps", keeper);
                }
            },
            Role::Checked(test)
                if !inner.ends_with("HEAD")
                    && !text().is_ok_and(|text| text.is_empty() || test(&text)) =>
            {
                keeper.displace(path, "options that could make git run a program");
            }
            Role::Pointer if inner.ends_with("commondir") && !is_empty(path) => {
                // Only `git worktree add` has a use for it.
                let common = pointer(path, "").map(|named| destination(&named));
                let listed = common.is_some_and(|common| {
                    git_dir.parent() == Some(&common.join("worktrees"))
                        && super::is_git_dir(index, &common)
                });
                if !listed {
                    keeper.displace(path, "a file that redirects git");
                }
            }
            _ => {}
        }
    }
}

fn disarm_config(path: &Path, owner: Owner, keeper: &mut Keeper) {
    let text = disk::read(path, MAX_CONFIG);
    let Ok((config, text)) = text.and_then(|text| Ok((Config::parse(&text)?, text))) else {
        return keeper.displace(path, "git settings that could not be read");
    };
    let (kept, refused): (Vec<_>, Vec<_>) =
        (config.settings.iter().map(|(key, value)| (key, value)))
            .partition(|(key, value)| inert::is_inert(key, value, owner));
    let safe = render(kept);
    if !refused.is_empty() {
        replace(path, &safe, &inert::describe(refused.into_iter().map(|(key, _)| key)), keeper);
    } else if !inert::is_plain(&text) && text != safe {
        replace(path, &safe, "git settings in an unusual spelling", keeper);
    }
}

fn replace(path: &Path, safe: &[u8], what: &str, keeper: &mut Keeper) {
    // A git that is at work there must never find the file missing.
    keeper.withhold(path, what, path);
    let draft = path.with_extension("vouchsafe.lock");
    let swapped = disk::write_over(&draft, safe, 0o644).and_then(|()| disk::rename(&draft, path));
    if let Err(error) = swapped.or_else(|_| disk::remove(path)) {
        keeper.fail("disarm", path, &error);
    }
}

/// A file that git has created, but not yet written, redirects nothing.
fn is_empty(path: &Path) -> bool {
    disk::stat(path).is_some_and(|stat| stat.size == 0)
}

/// A new `.git` file may lead only to where repositories are guarded. Says whether it remains.
pub fn check_git_file(file: &Path, reach: &Reach, keeper: &mut Keeper) -> bool {
    if !disk::is(file, Kind::File) {
        return false;
    }
    let guarded = |named: &Path| {
        let mut routes = Routes::default();
        let route = routes.of(named);
        // Outside the roots there may be directories that commands write and nothing watches.
        let on_the_way = |step: &Path| reach.0.iter().any(|root| root.path.starts_with(step));
        routes.tangled.is_none()
            && reach.writes(&route.end)
            && route.steps.iter().all(|(step, _)| reach.sees(step) || on_the_way(step))
    };
    let sound = is_empty(file) || pointer(file, "gitdir: ").is_some_and(|named| guarded(&named));
    if !sound {
        keeper.displace(file, "a .git file that leads out of the guarded directories");
    }
    sound
}
