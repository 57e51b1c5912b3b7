//! Finds the user's compilers and runtimes, and the environment that they need.

mod caches;
mod known;
mod private;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use vouchsafe_common::paths::{Followed, follow};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::is_secret;

pub use self::private::is_of_certificates;
use self::private::{Places, Survey};
use super::plan::{Access, Mount, MountKind, Source};
use super::view::SYSTEM;
pub use caches::Lending;
pub use known::AUTHORITY_VARIABLES;

#[derive(Debug, Default)]
pub struct Toolchains {
    /// Read-only mounts, and the links that lead to them.
    pub mounts: Vec<Mount>,
    /// The base environment of every command.
    pub env: Vec<(OsString, OsString)>,
    places: Places,
    survey: Mutex<Survey>,
}

impl Toolchains {
    /// `env` is the agent's environment. No mount overlaps `forbidden` or contains `home`.
    pub fn discover(
        env: &[(OsString, OsString)],
        home: &Path,
        forbidden: &[PathBuf],
    ) -> Toolchains {
        let var =
            |name: &str| env.iter().find(|(key, _)| key == name).map(|(_, value)| Path::new(value));
        let entries = |path: &OsStr| {
            std::env::split_paths(path).filter(|dir| dir.is_absolute()).collect::<Vec<_>>()
        };
        let mut path = entries(var("PATH").map_or(OsStr::new(""), Path::as_os_str));
        if path.is_empty() {
            path = entries(known::DEFAULT_PATH.as_ref());
        }
        let cargo_home = var("CARGO_HOME").map_or_else(|| home.join(".cargo"), Path::to_owned);

        let mut search = Search::new(home, &cargo_home, forbidden);
        for root in known::ROOTS {
            search.add_root(&home.join(root));
        }
        let named = known::ROOT_VARIABLES.into_iter().chain(known::AUTHORITY_VARIABLES);
        for root in named.filter_map(var).collect::<BTreeSet<_>>() {
            search.add_root(root);
        }
        for dir in path.iter().collect::<BTreeSet<_>>() {
            search.add_path_entry(dir);
        }
        // One by one, so that a command can still install another beside them.
        let browsers = fs::read_dir(home.join(known::BROWSERS)).into_iter().flatten().flatten();
        let browsers = browsers.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        for browser in browsers.filter_map(|it| resolve(&it.path())) {
            search.show(browser);
        }
        let mounts = search.mounts();

        let mut env: Vec<_> =
            env.iter().filter(|(name, _)| known::is_passed(name)).cloned().collect();
        env.push((
            "PATH".into(),
            std::env::join_paths(path).unwrap_or_else(|_| known::DEFAULT_PATH.into()),
        ));
        for (name, root) in known::RECORDED_ROOTS.map(|(name, root)| (name, home.join(root))) {
            let is_shown = mounts.iter().any(|it| root.starts_with(&it.at));
            env.extend((is_shown && var(name).is_none()).then(|| (name.into(), root.into())));
        }
        // The sandbox has one user, so tar would fail to give files the owners in an archive.
        if rustix::process::geteuid().is_root() {
            env.push(("TAR_OPTIONS".into(), "--no-same-owner".into()));
        }
        env.push(("HOME".into(), home.into()));
        env.push(("TMPDIR".into(), "/tmp".into()));
        let survey = Mutex::new(Survey::of(&search.places));
        Toolchains { mounts, env, places: search.places, survey }
    }

    /// Mounts for more of the person's directories and scripts, such as their git hooks, with masks
    /// on what is private in them. Those that are shown already, or must not be, are left out.
    pub fn show_also(&self, paths: &[PathBuf], home: &Path, forbidden: &[PathBuf]) -> Vec<Mount> {
        let mut search = Search::new(home, &home.join(".cargo"), forbidden);
        search.shown.extend(self.mounts.iter().map(|it| it.at.clone()));
        for found in paths.iter().filter_map(|path| resolve(path)) {
            let path = found.path.clone();
            if search.show(found) && path.is_dir() {
                search.places.parts.push(path);
            }
        }
        let is_new =
            |mount: &Mount| !self.mounts.iter().any(|known| known.at.starts_with(&mount.at));
        let masks = Survey::of(&search.places).private.into_iter();
        let masks = masks.map(|at| Mount { at, kind: MountKind::Mask });
        search.mounts().into_iter().filter(is_new).chain(masks).collect()
    }

    /// The paths beneath its mounts that a command must not read, as they are now.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let mut survey = lock(&self.survey);
        if !survey.is_current() {
            *survey = Survey::of(&self.places);
        }
        // One that no mount shows needs no mask, and one that holds a directory on `PATH` stays open.
        let is_shown = |path: &Path| self.mounts.iter().any(|it| path.starts_with(&it.at));
        let is_needed = |path: &Path| self.places.collections.iter().any(|it| it.starts_with(path));
        survey.private.iter().filter(|it| is_shown(it) && !is_needed(it)).cloned().collect()
    }
}

/// Lends the package caches that `workspace` calls for to a `private` home, and gives their mounts.
pub fn lend_caches(
    env: &[(OsString, OsString)],
    [home, private, workspace]: [&Path; 3],
    forbidden: &[PathBuf],
    lending: Lending,
) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for cache in caches::wanted_in(workspace) {
        let moved = env.iter().find(|(name, _)| name == cache.variable);
        let root = moved.map_or_else(|| home.join(cache.root), |(_, value)| value.into());
        let found = resolve(&root.join(cache.within));
        // A cache that cannot be lent only means downloading again.
        if let Some(Followed { path, .. }) =
            found.filter(|it| Search::new(home, &root, forbidden).may_show(&it.path))
            && let Ok(lent) = cache.lend(&path, private, lending)
        {
            mounts.extend(lent.into_iter().map(|(at, source)| read_only(home.join(at), source)));
        }
    }
    mounts
}

struct Search {
    /// As given and as resolved.
    homes: [PathBuf; 2],
    /// Nothing that overlaps one of these is shown.
    hidden: Vec<PathBuf>,
    shown: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
    places: Places,
}

impl Search {
    fn new(home: &Path, cargo_home: &Path, forbidden: &[PathBuf]) -> Search {
        let here = std::env::current_dir().unwrap_or_default();
        let real_home = real_in(&here, home);
        let cargo_home = real_in(&here, cargo_home);
        let stores = known::TOKEN_STORES.iter().map(|store| (&*real_home, Path::new(store)));
        let tokens = ["credentials", "credentials.toml"].map(|it| (&*cargo_home, Path::new(it)));
        let own = forbidden.iter().map(|path| (&*here, path.as_path()));
        // One of them may be a link into a directory that would otherwise be shown.
        let with_target = |(dir, path): (&Path, &Path)| [dir.join(path), real_in(dir, path)];
        let mut hidden: Vec<_> = stores.chain(tokens).chain(own).flat_map(with_target).collect();
        hidden.extend(known::KERNEL_DIRECTORIES.map(PathBuf::from));
        Search {
            homes: [home.into(), real_home],
            hidden,
            shown: BTreeSet::new(),
            links: BTreeMap::new(),
            places: Places::default(),
        }
    }

    fn may_show(&self, path: &Path) -> bool {
        !self.homes.iter().any(|home| home.starts_with(path))
            && !self
                .hidden
                .iter()
                .any(|hidden| hidden.starts_with(path) || path.starts_with(hidden))
            && !known::SHARED_DIRECTORIES.iter().any(|shared| Path::new(shared).starts_with(path))
    }

    fn is_visible(&self, path: &Path) -> bool {
        SYSTEM.iter().any(|system| path.starts_with(system))
            || path.ancestors().any(|dir| self.shown.contains(dir))
    }

    fn add_root(&mut self, path: &Path) {
        let Some(found) = resolve(path) else { return };
        let root = found.path.clone();
        // The stores of Nix and Homebrew are public, and huge.
        if self.show(found) && root.starts_with(&self.homes[1]) {
            self.places.installations.push(root);
        }
    }

    /// Says whether it had not been shown, and now is.
    fn show(&mut self, found: Followed) -> bool {
        let is_new = !self.is_visible(&found.path);
        if is_new {
            if !self.may_show(&found.path) {
                return false;
            }
            self.shown.insert(found.path);
        }
        self.links.extend(found.links);
        is_new
    }

    /// A repository can put its own directories on `PATH`, and so choose where their links lead.
    /// Links are therefore followed only to what is plainly a toolchain.
    fn add_path_entry(&mut self, entry: &Path) {
        let Some(found) = resolve(entry).filter(|found| found.path.is_dir()) else { return };
        let dir = found.path.clone();
        let personal = known::LINK_FARMS.iter().any(|farm| self.homes[0].join(farm) == entry);
        let direct =
            personal || found.links.iter().all(|(link, _)| self.homes[0].starts_with(link));
        if self.is_visible(&dir) {
            self.show(found);
        } else if direct && dir.ends_with("pnpm") && dir.starts_with(&self.homes[1]) {
            self.add_pnpm_home(&dir);
        } else if direct || dir.ends_with("bin") && dir.parent().is_some_and(known::is_installation)
        {
            let is_installed =
                dir.ends_with("bin") && dir.parent().is_some_and(known::is_installation);
            if self.show(found) {
                let places = &mut self.places;
                if is_installed { &mut places.parts } else { &mut places.collections }
                    .push(dir.clone());
            }
            self.add_installation(&dir);
        }
        if personal {
            self.add_link_targets(&dir, Path::new("/"));
        } else if let Some(prefix) =
            dir.parent().filter(|it| direct && it.join("conda-meta").exists())
        {
            self.add_link_targets(&dir, prefix);
        }
    }

    /// pnpm keeps its store beside its programs, and must be able to write its own there.
    fn add_pnpm_home(&mut self, dir: &Path) {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
        for path in entries.filter(|it| !it.ends_with("store") && !is_secret(it)) {
            if let Some(found) = resolve(&path).filter(|it| it.path.starts_with(dir)) {
                self.show(found);
            }
        }
    }

    /// Adds what the programs in `bin` are likely to load.
    fn add_installation(&mut self, bin: &Path) {
        let Some(prefix) = bin.parent().filter(|_| bin.ends_with("bin")) else { return };
        if self.homes.iter().any(|home| home == prefix) {
            return;
        }
        let is_installation = known::is_installation(prefix);
        self.places.installations.extend(is_installation.then(|| prefix.to_owned()));
        let parts = known::PREFIX_PARTS.iter().map(|part| prefix.join(part));
        for path in known::is_self_contained(prefix).then(|| prefix.into()).into_iter().chain(parts)
        {
            match resolve(&path) {
                Some(found) if found.path.starts_with(prefix) => {
                    let part = found.path.clone();
                    // An installation's libraries and headers are its maker's, and hold test keys.
                    if self.show(found) && !is_installation {
                        self.places.parts.push(part);
                    }
                }
                _ => {}
            }
        }
    }

    fn add_link_targets(&mut self, dir: &Path, within: &Path) {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Some(found) = resolve(&link.path()).filter(|it| it.path.starts_with(within)) else {
                continue;
            };
            if fs::metadata(&found.path)
                .is_ok_and(|target| target.is_file() && target.mode() & 0o111 != 0)
            {
                if let Some(bin) = found.path.parent().filter(|bin| !self.is_visible(bin)) {
                    self.add_installation(bin);
                }
                self.show(found);
            }
        }
    }

    fn mounts(&self) -> Vec<Mount> {
        let outermost =
            self.shown.iter().filter(|path| !path.parent().is_some_and(|dir| self.is_visible(dir)));
        let links = self.links.iter().filter(|(at, _)| !self.is_visible(at) && self.may_show(at));
        outermost
            .map(|path| read_only(path.clone(), path.clone()))
            .chain(links.map(|(at, target)| Mount {
                at: at.clone(),
                kind: MountKind::Link { target: target.clone() },
            }))
            .collect()
    }
}

/// Resolves as much of `path` as exists, from a directory with no link in it.
fn real_in(dir: &Path, path: &Path) -> PathBuf {
    follow_from(dir, path).map_or_else(|| dir.join(path), |found| found.path)
}

fn read_only(at: PathBuf, path: PathBuf) -> Mount {
    Mount {
        at,
        kind: MountKind::Host { source: Source { path, identity: None }, access: Access::ReadOnly },
    }
}

/// `None` unless it is absolute and exists.
fn resolve(path: &Path) -> Option<Followed> {
    (path.is_absolute() && path.exists()).then(|| follow_from(Path::new("/"), path)).flatten()
}

fn follow_from(dir: &Path, path: &Path) -> Option<Followed> {
    Some(follow(dir, path, &mut |_, _| {})).filter(|found| !found.loops)
}

#[cfg(test)]
mod tests;
