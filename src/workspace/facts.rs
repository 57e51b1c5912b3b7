//! What is secret and what is protected, worked out from the notable paths of the index.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_policy::{Protected, is_secret, protection};

use super::Sensitivity;
use super::disk::{Identity, Kind, Sources, Stat};
use super::git::{self, Global, Reference};
use super::index::Index;
use super::masks::Masks;
use super::routes::Routes;
use crate::sandbox::FileId;

/// Installed packages ship stray editor settings, which nothing reads there.
const PACKAGE_DIRS: &[&str] = &["node_modules", "site-packages", "dist-packages", "vendor"];

/// With these, a link named `.vscode`, `.idea`, `.config` or `.github` leads to a protected path.
const PROTECTED_CHILDREN: &[&str] = &[
    "tasks.json", "settings.json", "launch.json", "mcp.json", "workspace.xml", "runConfigurations",
    "git", "fish", "autostart", "systemd", "copilot-instructions.md",
];

#[derive(Default)]
pub struct Facts {
    pub git_dirs: BTreeMap<PathBuf, Identity>,
    /// Existing protected paths outside git directories. A directory stands for all beneath it.
    pub protected: BTreeMap<PathBuf, Protected>,
    /// Where git's configuration and protected links lead, whether or not anything is there.
    pub targets: BTreeMap<PathBuf, Protected>,
    /// The paths on the way to those, each with its target if it is a link.
    pub waypoints: BTreeMap<PathBuf, Option<PathBuf>>,
    /// The waypoints that lead to git's configuration or hooks.
    pub anchors: BTreeSet<PathBuf>,
    pub secrets: BTreeSet<PathBuf>,
    /// Paths that policy hides.
    pub hidden: BTreeSet<PathBuf>,
    /// Sockets and FIFOs.
    pub channels: BTreeSet<PathBuf>,
    pub sources: Sources,
    pub secret_ids: HashSet<FileId>,
    protected_ids: HashMap<FileId, Protected>,
    /// If they are tangled, any file may be where a secret or protected link leads.
    pub routes: Routes,
}

pub fn is_notable(index: &Index, path: &Path, stat: &Stat) -> bool {
    stat.kind.is_channel()
        || path.ends_with("HEAD")
        || path.ends_with(".git")
        || (index.rules.hide)(path)
        || (index.rules.freeze)(path)
        || !git::in_dot_git(path) && (is_secret(path) || by_name(index, path, stat.kind).is_some())
}

/// Why the name of this path protects it from commands, if it does.
pub fn by_name(index: &Index, path: &Path, kind: Kind) -> Option<Protected> {
    // A workspace that lies in, say, `.claude/worktrees/` is not protected as a whole.
    let inside = path.strip_prefix(&index.workspace).ok();
    let judge = |child: Option<&str>| {
        let test = |path: &Path| match child {
            Some(child) => protection(&path.join(child)),
            None => protection(path),
        };
        let why = test(path)?;
        inside.filter(|_| protection(&index.workspace).is_some()).map_or(Some(why), test)
    };
    let stands_for_a_parent = || {
        let dotted = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let children = PROTECTED_CHILDREN.iter().filter(|_| kind == Kind::Link && dotted);
        children.filter_map(|child| judge(Some(child))).next()
    };
    let why = judge(None).or_else(stands_for_a_parent)?;
    let mut names = inside.unwrap_or(path).iter();
    let packaged = names.any(|name| PACKAGE_DIRS.iter().any(|dir| name == *dir));
    (!packaged || path.ends_with(".git")).then_some(why)
}

/// The directories whose names make `test` hold for `path`, innermost first.
pub fn defining_parents(path: &Path, test: impl Fn(&Path) -> bool) -> Vec<&Path> {
    let matters = |dir: &&Path| {
        path.strip_prefix(dir).is_ok_and(|rest| !test(&dir.with_file_name("_").join(rest)))
    };
    if test(path) { path.ancestors().skip(1).filter(matters).collect() } else { Vec::new() }
}

impl Facts {
    pub fn derive(index: &mut Index, masks: &Masks, global: &Global, home: &Path) -> Self {
        let mut facts = Self::default();
        index.pursue(masks.remembered());
        facts.find_git(index, global, home);
        facts.find_by_name(index, masks);
        facts.find_in_targets(index);
        facts.find_other_names(index);
        let hooks = facts.git_dirs.keys().map(|dir| dir.join("hooks"));
        let subtrees = facts.targets.keys().cloned().chain(hooks).collect();
        let paths = facts.waypoints.keys().chain(&facts.secrets).cloned().collect();
        index.facts_rest_on(paths, subtrees);
        facts
    }

    pub fn classify(&self, path: &Path, id: Option<FileId>) -> Sensitivity {
        let in_git = self.git_dir_of(path).map(|_| Protected::Git);
        let by_id = || self.protected_ids.get(&id?).copied();
        let unknown = self.routes.tangled.as_ref().map(|_| Protected::RunsCode);
        Sensitivity {
            secret: self.is_secret(path, id),
            protected: in_git.or_else(|| self.target_of(path)).or_else(by_id).or(unknown),
        }
    }

    /// Whether this file's content must stay out of the journal.
    pub fn conceals(&self, path: &Path, id: Option<FileId>) -> bool {
        self.is_secret(path, id) || path.ancestors().any(|at| self.hidden.contains(at))
    }

    pub fn is_secret(&self, path: &Path, id: Option<FileId>) -> bool {
        self.routes.tangled.is_some()
            || self.secrets.contains(path)
            || id.is_some_and(|id| self.secret_ids.contains(&id))
    }

    /// The innermost git directory that is, or holds, this path.
    pub fn git_dir_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|dir| self.git_dirs.contains_key(*dir))
    }

    pub fn target_of(&self, path: &Path) -> Option<Protected> {
        path.ancestors().filter_map(|dir| self.targets.get(dir).copied()).min_by_key(rank)
    }

    fn find_git(&mut self, index: &Index, global: &Global, home: &Path) {
        let mut checkouts = Vec::new();
        for path in &index.notable {
            let Some(parent) = path.parent() else { continue };
            if path.ends_with(".git") {
                checkouts.push(parent.to_owned());
            }
            let dir = if path.ends_with("HEAD") { parent } else { path };
            if let Some(stat) = index.get(dir).filter(|_| git::is_git_dir(index, dir)) {
                self.git_dirs.insert(dir.to_owned(), stat.identity());
            }
        }
        // A repository above the workspace can keep its hooks inside it.
        checkouts.extend(git::Checkout::around(&index.workspace).map(|checkout| checkout.top));
        checkouts.sort();
        checkouts.dedup();
        let git_dirs: Vec<_> = self.git_dirs.keys().cloned().collect();
        let mut read = Vec::new();
        for reference in git::references(&checkouts, &git_dirs, global, home, &mut read) {
            match reference {
                Reference::Contents(path) => self.refer(&path, Protected::Git),
                Reference::GitDir(path) => self.waypoints.extend(self.routes.of(&path).steps),
            }
        }
        read.iter().filter(|path| !index.covers(path)).for_each(|path| self.sources.add(path));
    }

    fn find_by_name(&mut self, index: &Index, masks: &Masks) {
        for path in &index.notable {
            let Some(stat) = index.get(path) else { continue };
            let in_git = self.git_dir_of(path).is_some();
            let named_secret = is_secret(path) && !git::in_dot_git(path);
            match stat.kind {
                kind if kind.is_channel() => drop(self.channels.insert(path.clone())),
                Kind::File if named_secret || masks.remembers(stat) => {
                    self.secrets.insert(path.clone());
                }
                Kind::Link if named_secret => {
                    let end = self.routes.of(path).end;
                    self.waypoints.entry(end.clone()).or_default();
                    self.secrets.extend(index.is(&end, Kind::File).then_some(end));
                }
                _ => {}
            }
            if stat.kind != Kind::Link && (index.rules.hide)(path) {
                self.hidden.insert(path.clone());
            }
            let frozen = (index.rules.freeze)(path).then_some(Protected::RunsCode);
            let Some(why) = frozen.or_else(|| by_name(index, path, stat.kind)) else { continue };
            if in_git {
                continue;
            }
            self.protected.insert(path.clone(), why);
            if stat.kind != Kind::Link || path.ends_with(".git") {
                continue;
            }
            if protection(path).is_some() || frozen.is_some() {
                self.refer_from_link(path, why);
            } else {
                for child in PROTECTED_CHILDREN.iter().map(|child| path.join(child)) {
                    protection(&child)
                        .into_iter()
                        .for_each(|why| self.refer_from_link(&child, why));
                }
            }
        }
    }

    /// Protects what exists in the targets, and follows the links there: a hook is often one.
    fn find_in_targets(&mut self, index: &Index) {
        let mut done = HashSet::new();
        loop {
            let mut fresh = self.targets.clone();
            fresh.retain(|target, _| done.insert(target.clone()));
            if fresh.is_empty() {
                return;
            }
            for (target, why) in fresh {
                for (path, stat) in index.within(&target) {
                    match stat.kind {
                        Kind::Link => self.refer_from_link(path, why),
                        Kind::File => drop(self.protected_ids.insert(stat.id, why)),
                        _ => {}
                    }
                    if self.git_dir_of(path).is_none() {
                        raise(&mut self.protected, path, why);
                    }
                }
            }
        }
    }

    /// Extends secrecy, hiding and protection to hard links.
    fn find_other_names(&mut self, index: &mut Index) {
        let file = |path: &Path| index.get(path).filter(|stat| stat.kind == Kind::File).copied();
        let ids = |paths: &BTreeSet<PathBuf>| -> HashSet<FileId> {
            paths.iter().filter_map(|path| Some(file(path)?.id)).collect()
        };
        self.secret_ids = ids(&self.secrets);
        let hidden_ids = ids(&self.hidden);
        for (path, why) in &self.protected {
            self.protected_ids.extend(file(path).map(|stat| (stat.id, *why)));
        }
        // The link count in the index lags when a link is made elsewhere, so pursue them all.
        let paths = (self.secrets.iter().chain(&self.hidden))
            .chain(self.protected.keys().chain(self.targets.keys()));
        let mut files: Vec<_> = paths.filter_map(|path| file(path)).collect();
        let hooks = self.targets.keys().flat_map(|target| index.beneath(target));
        files.extend(hooks.map(|(_, stat)| *stat).filter(|stat| stat.kind == Kind::File));
        index.pursue(files.iter().map(Stat::identity));
        for path in &index.notable {
            let Some(stat) = index.get(path) else { continue };
            if self.secret_ids.contains(&stat.id) {
                self.secrets.insert(path.clone());
            }
            if hidden_ids.contains(&stat.id) {
                self.hidden.insert(path.clone());
            }
            if let Some(why) = self.protected_ids.get(&stat.id)
                && self.git_dir_of(path).is_none()
            {
                raise(&mut self.protected, path, *why);
            }
        }
    }

    fn refer_from_link(&mut self, link: &Path, why: Protected) {
        // A link to a directory above it would protect the whole tree.
        if !link.starts_with(self.routes.of(link).end) {
            self.refer(link, why);
        }
    }

    fn refer(&mut self, path: &Path, why: Protected) {
        let route = self.routes.of(path);
        if why == Protected::Git && self.git_dir_of(&route.end).is_none() {
            self.anchors.extend(route.steps.iter().map(|(step, _)| step.clone()));
        }
        if why != Protected::Instructions {
            self.waypoints.extend(route.steps);
        }
        raise(&mut self.targets, &route.end, why);
    }
}

fn rank(why: &Protected) -> u8 {
    match why {
        Protected::Git => 0,
        Protected::RunsCode => 1,
        Protected::Instructions => 2,
    }
}

/// Of two reasons to protect a path, the stricter stands.
fn raise(table: &mut BTreeMap<PathBuf, Protected>, path: &Path, why: Protected) {
    let known = table.entry(path.to_owned()).or_insert(why);
    *known = std::cmp::min_by_key(*known, why, rank);
}
