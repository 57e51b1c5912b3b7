//! The paths that git, run outside the sandbox, would take settings or hooks from.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::paths::without_dots;
use vouchsafe_sandbox::gitfiles::config::Key;
use vouchsafe_sandbox::gitfiles::pointer;

use super::config::{Gathered, path_value};
use super::global::Global;
use super::programs;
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
    /// A file of settings or a directory of hooks, for the checkout at `owner`.
    Contents { path: PathBuf, owner: PathBuf },
    /// The same, in its usual place in a git directory that may be only half made. Git reads it
    /// only once that is a repository, and the gate judges it by its role from then on.
    Usual { path: PathBuf, owner: PathBuf },
    /// A hooks path that the user's own settings give for every checkout, from its top.
    HooksOfAny(PathBuf),
    /// The `package.json` of a checkout that has hooks.
    Manifest(PathBuf),
    /// A file in which git keeps passwords or cookies.
    Logins(PathBuf),
    /// A git directory, named by a `.git` file or by `commondir`.
    GitDir(PathBuf),
}

/// Every file that was consulted is added to `read`.
pub fn references(
    workspace: &Path,
    checkouts: &BTreeSet<PathBuf>,
    git_dirs: &BTreeSet<PathBuf>,
    global: &Global,
    home: &Path,
    read: &mut Vec<PathBuf>,
) -> Vec<Reference> {
    let everyones = |path: &PathBuf| Reference::Contents { path: path.clone(), owner: "/".into() };
    let mut found: Vec<_> = global.all.files.iter().map(everyones).collect();
    let own_hooks =
        global.all.values("core", "hookspath").map(|it| path_value(it, "".as_ref(), home));
    let relative = own_hooks.filter(|it| it.is_relative()).map(|it| without_dots(&it));
    found.extend(relative.filter(|it| it.file_name().is_some()).map(Reference::HooksOfAny));
    // Each git directory, with the directory that its hooks run in.
    let mut repositories = Vec::new();
    for top in checkouts {
        let dot_git = top.join(".git");
        let named = pointer(&dot_git, "gitdir: ").unwrap_or(dot_git);
        repositories.push((destination(&named), top));
        found.push(Reference::GitDir(named));
    }
    let known: HashSet<_> = repositories.iter().map(|(git_dir, _)| git_dir.clone()).collect();
    let bare = git_dirs.iter().filter(|dir| !known.contains(*dir));
    repositories.extend(bare.map(|dir| (dir.clone(), dir)));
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
        let mut paths = vec![common.join("hooks")];
        for value in
            config.values("core", "hookspath").chain(global.all.values("core", "hookspath"))
        {
            paths.extend(hooks(path_value(value, top, home), top));
        }
        let monitors = config.values("core", "fsmonitor").filter(|value| value.contains(&b'/'));
        paths.extend(monitors.map(|value| path_value(value, top, home)));
        let settings = config.settings.iter().chain(&global.all.settings);
        let logins = settings.clone().filter_map(|(key, value)| file_of_logins(key, value));
        found.extend(logins.map(|it| Reference::Logins(path_value(it, top, home))));
        let commands = settings.filter(|(key, value)| programs::is_command(key, value));
        paths.extend(commands.flat_map(|(_, line)| programs::scripts(line, top, home)));
        // In a clone that a command has made for a look at it, nothing would read these.
        let has_hooks = has_hooks(&config, &common);
        found.extend(has_hooks.then(|| Reference::Manifest(top.join("package.json"))));
        if workspace.starts_with(top) || has_hooks {
            paths.extend(programs::OF_HOOK_MANAGERS.iter().map(|name| top.join(name)));
            paths.extend(programs::of_lefthook().map(|name| top.join(name)));
        }
        paths.extend(config.files.iter().cloned());
        let usual = ["hooks", "config", "config.worktree"].map(|name| git_dir.join(name));
        found.extend(paths.into_iter().map(|path| match usual.contains(&path) {
            true => Reference::Usual { path, owner: top.clone() },
            false => Reference::Contents { path, owner: top.clone() },
        }));
        read.extend(config.files);
    }
    found
}

pub(super) fn file_of_logins<'a>(key: &Key, value: &'a [u8]) -> Option<&'a [u8]> {
    match (key.section.as_str(), key.name.as_str()) {
        ("http", "cookiefile") => Some(value),
        ("credential", "helper") => {
            let (_, file) = value.strip_prefix(b"store")?.split_once_str("--file")?;
            Some(file.trim_with(|it| " =\"'".contains(it)))
        }
        _ => None,
    }
}

fn has_hooks(config: &Gathered, common: &Path) -> bool {
    let installed = disk::list(&common.join("hooks")).unwrap_or_default();
    config.values("core", "hookspath").next().is_some()
        || installed.iter().any(|(name, _)| !name.as_encoded_bytes().ends_with(b".sample"))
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
