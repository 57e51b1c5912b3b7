//! The paths that git, run outside the sandbox, would take settings or hooks from.

use std::path::{Path, PathBuf};

use super::checkout::pointer;
use super::config::{Gathered, path_value};
use super::global::Global;
use crate::workspace::routes::destination;

/// Needed only when the hooks path is the checkout itself, which cannot be protected whole.
const HOOKS: &[&str] = &[
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
    "prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge",
    "pre-push", "pre-receive", "update", "proc-receive", "post-receive", "post-update",
    "reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite",
    "sendemail-validate", "fsmonitor-watchman", "post-index-change",
];

pub enum Reference {
    /// A file of settings, or a directory of hooks.
    Contents(PathBuf),
    /// A git directory, named by a `.git` file or by `commondir`.
    GitDir(PathBuf),
}

/// Every file that was consulted is added to `read`.
pub fn references(
    checkouts: &[PathBuf],
    git_dirs: &[PathBuf],
    global: &Global,
    home: &Path,
    read: &mut Vec<PathBuf>,
) -> Vec<Reference> {
    let mut found: Vec<_> = global.all.files.iter().cloned().map(Reference::Contents).collect();
    // Each git directory, with the directory that its hooks run in.
    let mut repositories = Vec::new();
    for top in checkouts {
        let dot_git = top.join(".git");
        let named = pointer(&dot_git, "gitdir: ").unwrap_or(dot_git);
        repositories.push((destination(&named), top));
        found.push(Reference::GitDir(named));
    }
    let bare: Vec<_> =
        git_dirs.iter().filter(|dir| repositories.iter().all(|(known, _)| known != *dir)).collect();
    repositories.extend(bare.into_iter().map(|dir| (dir.clone(), dir)));
    for (git_dir, top) in repositories {
        let mut common = git_dir.clone();
        if let Some(named) = pointer(&git_dir.join("commondir"), "") {
            common = destination(&named);
            found.push(Reference::GitDir(named));
        }
        // A condition can come true later, so every include counts.
        let mut config = Gathered::default();
        config.add(&common.join("config"), home, &|_, _| true);
        config.add(&git_dir.join("config.worktree"), home, &|_, _| true);
        found.push(Reference::Contents(common.join("hooks")));
        for value in
            config.values("core", "hookspath").chain(global.all.values("core", "hookspath"))
        {
            found.extend(
                hooks(path_value(value, top, home), top).into_iter().map(Reference::Contents),
            );
        }
        let monitors = config.values("core", "fsmonitor").filter(|value| value.contains(&b'/'));
        found.extend(monitors.map(|value| Reference::Contents(path_value(value, top, home))));
        found.extend(config.files.iter().cloned().map(Reference::Contents));
        read.extend(config.files);
    }
    found
}

fn hooks(dir: PathBuf, top: &Path) -> Vec<PathBuf> {
    if top.starts_with(destination(&dir)) {
        HOOKS.iter().map(|name| dir.join(name)).collect()
    } else if dir.ends_with(".husky/_") {
        // Husky's hooks run the scripts one level up.
        dir.ancestors().take(2).map(Path::to_owned).collect()
    } else {
        vec![dir]
    }
}
