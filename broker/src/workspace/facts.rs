//! What is secret and what is protected, worked out from the notable paths of the index.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, FileId, Kind, Stat};
use vouchsafe_common::paths::without_dots;
use vouchsafe_policy::{Checkouts, Protected, is_secret};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::MAX_CONFIG;
use vouchsafe_sandbox::gitfiles::credentials::without_credentials;
use vouchsafe_sandbox::gitfiles::roles::{Format, GitPath, Role, in_dot_git, is_repository};
use vouchsafe_sandbox::write_gate::{
    NAMING_PROGRAMS, Protection, Target, is_package_dir, programs_named_in,
};

use super::Sensitivity;
use super::git::{self, Global, Reference, Reflogs};
use super::imports::Imports;
use super::index::Index;
use super::masks::Masks;
use super::notable::{CACHE_TAG, CAN_IMPORT, names_of};
use super::routes::{Route, Routes, destination};
use super::sources::Sources;
use super::suspects::is_suspect;
use crate::checkouts::checkouts_around;

/// An editor runs what these say, but only in the folder that it has opened.
const AT_THE_TOP: [&str; 2] = [".devcontainer", ".devcontainer.json"];

/// What has been read for earlier facts, of files that may not have changed.
#[derive(Default)]
pub struct Readings {
    reflogs: Reflogs,
    imports: Imports,
}

#[derive(Default)]
pub struct Facts {
    pub protection: Protection,
    pub git_dirs: BTreeSet<PathBuf>,
    pub secrets: BTreeMap<PathBuf, Stat>,
    /// The links that are named like secret files and lead straight out of the roots, each with where it leads.
    pub secret_links: BTreeMap<PathBuf, PathBuf>,
    /// The tops of the checkouts in the roots, and of the one around the workspace.
    pub checkouts: BTreeSet<PathBuf>,
    /// Their common git directories.
    pub repositories: BTreeSet<PathBuf>,
    /// Of each of their repositories that has several, all of them.
    pub worktrees: BTreeSet<Checkouts>,
    /// The files of git's settings, and the logs of refs, that hold credentials.
    pub credentialed: BTreeSet<PathBuf>,
    /// Paths that policy hides.
    pub hidden: BTreeSet<PathBuf>,
    /// Sockets and FIFOs.
    pub channels: BTreeSet<PathBuf>,
    /// Directories that hold installed packages, or say that they are caches.
    pub caches: BTreeSet<PathBuf>,
    pub sources: Sources,
    secret_ids: HashSet<FileId>,
    /// The other names of hidden files. No rule covers them, so to a file tool they are secret.
    links_to_hidden: HashSet<PathBuf>,
    /// If they are tangled, any file may be where a secret or protected link leads.
    pub routes: Routes,
}

/// Facts in the making, with what they rest on.
struct Inquiry<'a> {
    facts: Facts,
    index: &'a Index,
    paths: HashSet<PathBuf>,
    /// Each place that git's settings or a protected link leads to.
    targets: Vec<(PathBuf, Target)>,
}

impl Facts {
    /// `unlisted` are the files that are secret without being on the list of names.
    pub fn derive(
        index: &mut Index,
        masks: &Masks,
        global: &Global,
        settings: &[PathBuf],
        home: &Path,
        unlisted: &[PathBuf],
        readings: &mut Readings,
    ) -> Self {
        let facts = Self { protection: Protection::new(&index.workspace), ..Self::default() };
        let mut inquiry = Inquiry { facts, index, paths: HashSet::new(), targets: Vec::new() };
        inquiry.find_git(global, home);
        inquiry.find_in_reflogs(&mut readings.reflogs);
        inquiry.find_by_name(masks);
        inquiry
            .facts
            .secrets
            .extend(unlisted.iter().filter_map(|it| Some((it.clone(), disk::stat(it)?))));
        inquiry.find_imports(&mut readings.imports);
        inquiry.find_settings(settings);
        inquiry.find_in_targets();
        inquiry.find_other_names();
        inquiry.follow_indexes();
        let Inquiry { facts, mut paths, targets, .. } = inquiry;
        let hidden = facts.hidden.iter().filter_map(|path| disk::stat(path));
        let files =
            hidden.chain(facts.secrets.values().copied()).filter(|it| it.kind == Kind::File);
        index.pursue(files.map(|stat| stat.id.inode));
        paths.extend(index.notable.keys().chain(facts.secrets.keys()).cloned());
        let subtrees = targets.into_iter().map(|(path, _)| path).filter(|it| index.covers(it));
        index.facts_rest_on(paths, subtrees.collect());
        facts
    }

    /// The tops of the checkouts, and of their repositories' other worktrees wherever those lie.
    pub fn sharing_objects(&self) -> BTreeSet<&Path> {
        let others = self.worktrees.iter().flat_map(Checkouts::all).map(|it| &**it);
        self.checkouts.iter().map(PathBuf::as_path).chain(others).collect()
    }

    pub fn classify(&self, path: &Path, id: Option<FileId>) -> Sensitivity {
        let unknown = self.routes.tangled.as_ref().map(|_| Protected::RunsCode);
        Sensitivity {
            secret: self.is_secret(path, id),
            protected: self.protection.of_file_tool(path).or(unknown),
        }
    }

    /// Whether this file's content must stay out of the journal.
    pub fn conceals(&self, path: &Path, id: FileId) -> bool {
        self.secret_ids.contains(&id) || self.conceals_path(path)
    }

    /// The same for a version that may be in no file.
    pub fn conceals_path(&self, path: &Path) -> bool {
        self.is_secret(path, None) || path.ancestors().any(|at| self.hidden.contains(at))
    }

    pub fn is_secret(&self, path: &Path, id: Option<FileId>) -> bool {
        self.routes.tangled.is_some()
            || self.secrets.contains_key(path)
            || self.links_to_hidden.contains(path)
            || id.is_some_and(|id| self.secret_ids.contains(&id))
    }

    /// Whether a secret file has gained or lost a name, which no watch tells of if that is in a
    /// place that the walk skips.
    pub fn are_relinked(&self) -> bool {
        self.secrets
            .iter()
            .any(|(path, then)| disk::stat(path).is_some_and(|it| it.links != then.links))
    }
}

impl Inquiry<'_> {
    fn find_git(&mut self, global: &Global, home: &Path) {
        let mut checkouts = BTreeSet::new();
        for (path, kind) in &self.index.notable {
            let Some(parent) = path.parent() else { continue };
            if path.ends_with(".git") {
                checkouts.insert(parent.to_owned());
                self.facts.git_dirs.extend((*kind == Kind::Directory).then(|| path.clone()));
            } else if path.ends_with("HEAD")
                && !parent.ends_with(".git")
                && is_repository(parent, &disk::exists)
            {
                self.facts.git_dirs.insert(parent.to_owned());
            }
        }
        // A repository above the workspace can keep its hooks inside it.
        checkouts.extend(Checkout::around(&self.index.workspace).map(|checkout| checkout.top));
        let mut read = Vec::new();
        for reference in git::references(
            &self.index.workspace, &checkouts, &self.facts.git_dirs, global, home, &mut read,
        ) {
            match reference {
                Reference::Usual { path, owner } if self.follow(&path, Protected::Git) == path => {
                    self.targets.push((path, Target { why: Protected::Git, owner }));
                }
                Reference::Contents { path, owner } | Reference::Usual { path, owner } => {
                    self.refer(&path, Target { why: Protected::Git, owner });
                }
                Reference::GitDir(path) => drop(self.follow(&path, Protected::Git)),
                Reference::Logins(path) => {
                    let path = destination(&path);
                    let file = disk::stat(&path)
                        .filter(|it| it.kind == Kind::File && self.index.covers(&path));
                    self.facts.secrets.extend(file.map(|it| (path.clone(), it)));
                    self.paths.insert(path);
                }
                Reference::Manifest(path) => self.facts.protection.add_manifest(&path),
                Reference::HooksOfAny(path) => self.facts.protection.add_relative_hooks(&path),
            }
        }
        read.iter().filter(|it| !self.index.lists(it)).for_each(|it| self.facts.sources.add(it));
        let settings = read.iter().chain(global.files()).map(|file| destination(file));
        self.facts.credentialed = settings.filter(|file| holds_credentials(file)).collect();
        self.paths.extend(read);
        let around = checkouts.iter().filter(|top| self.index.workspace.starts_with(top));
        for top in BTreeSet::from_iter(around.chain([&self.index.workspace])) {
            self.find_programs_at(top, home);
        }
        let places: BTreeSet<_> = checkouts.iter().chain([&self.index.workspace]).collect();
        self.facts.repositories =
            places.iter().filter_map(|it| Some(Checkout::claimed_around(it)?.common)).collect();
        self.facts.worktrees = places.into_iter().filter_map(|it| checkouts_around(it)).collect();
        self.facts.checkouts = checkouts;
    }

    /// Protects what an editor or a toolchain that is started in this directory would run.
    fn find_programs_at(&mut self, top: &Path, home: &Path) {
        let mut programs = Vec::from(AT_THE_TOP.map(|name| top.join(name)));
        for file in NAMING_PROGRAMS.map(|name| top.join(name)) {
            let bytes = disk::read(&file, MAX_CONFIG).unwrap_or_default();
            let lines = programs_named_in(&file, &bytes);
            let scripts = lines.iter().flat_map(|it| git::scripts(it.as_bytes(), top, home));
            // One that is yet to be built is the project's own code, as its tests are.
            programs.extend(scripts.filter(|it| !it.starts_with(top.join("target"))));
            self.paths.insert(file);
        }
        for program in programs {
            self.refer(&program, Target { why: Protected::RunsCode, owner: top.to_owned() });
        }
    }

    fn find_in_reflogs(&mut self, reflogs: &mut Reflogs) {
        let mut git_dirs = self.facts.git_dirs.clone();
        let around = Checkout::around(&self.index.workspace);
        git_dirs.extend(around.into_iter().flat_map(|it| [it.git_dir, it.common]));
        // Those of submodules and linked worktrees lie within another.
        let heads = self.index.notable.keys().filter(|it| it.ends_with("HEAD") && in_dot_git(it));
        git_dirs.extend(heads.filter_map(|it| Some(it.parent()?.to_owned())));
        for dir in &git_dirs {
            let signs = git::SIGNS_OF_A_TRANSFER.map(|name| dir.join(name));
            if signs.iter().any(|it| disk::exists(it)) || !self.index.covers(dir) {
                // The log is written after those, and before this lock is released.
                self.paths.insert(dir.join("HEAD.lock"));
            }
            // Where the logs are in tables, this is replaced once a new one is whole.
            for sign in signs.into_iter().chain([dir.join("reftable/tables.list")]) {
                if !self.index.lists(&sign) {
                    self.facts.sources.add(&sign);
                }
                self.paths.insert(sign);
            }
        }
        self.facts.credentialed.extend(reflogs.with_credentials(&git_dirs));
    }

    fn find_by_name(&mut self, masks: &Masks) {
        let index = self.index;
        let unlisted = masks.paths().filter(|path| index.covers(path) && !index.lists(path));
        let unlisted: Vec<_> = unlisted.filter_map(|it| Some((it, disk::stat(it)?.kind))).collect();
        let listed = index.notable.iter().map(|(path, kind)| (path.as_path(), *kind));
        for (path, kind) in listed.chain(unlisted) {
            let is_named_secret = is_secret(path) && !in_dot_git(path);
            match kind {
                Kind::Socket | Kind::Fifo => drop(self.facts.channels.insert(path.to_owned())),
                Kind::Directory if path.file_name().is_some_and(is_package_dir) => {
                    self.facts.caches.insert(path.to_owned());
                }
                Kind::File if path.ends_with(CACHE_TAG) && !is_named_secret => {
                    self.facts
                        .caches
                        .extend(path.parent().filter(|it| is_cache(it)).map(Path::to_owned));
                }
                Kind::Link => self.follow_link(path, is_named_secret),
                _ => {}
            }
            if kind == Kind::File
                && let Some(stat) =
                    disk::stat(path).filter(|it| is_named_secret || masks.remembers(it))
            {
                self.facts.secrets.insert(path.to_owned(), stat);
            }
            if kind != Kind::Link && index.rules.hides(path) {
                self.facts.hidden.insert(path.to_owned());
            }
        }
    }

    fn follow_link(&mut self, link: &Path, is_secret: bool) {
        if is_secret || is_suspect(link) && !in_dot_git(link) {
            let Route { end, steps } = self.facts.routes.of(link);
            if !self.index.covers(&end) {
                // A command could put a link of its own anywhere else on the way.
                let mut within = steps.iter().filter(|it| self.index.covers(it));
                let is_direct = within.all(|it| link.starts_with(it));
                self.facts.secret_links.extend(is_direct.then(|| (link.to_owned(), end)));
            } else if is_secret {
                let file = disk::stat(&end).filter(|it| it.kind == Kind::File);
                self.facts.secrets.extend(file.map(|stat| (end.clone(), stat)));
                self.paths.insert(end);
            }
        }
        let protection = &self.facts.protection;
        if in_dot_git(link) || protection.by_name(link, true).is_none() {
            return;
        }
        let protected: Vec<_> = match protection.by_name(link, false) {
            Some(why) => vec![(link.to_owned(), why)],
            None => Protection::children_of_link(link).collect(),
        };
        for (path, why) in protected {
            let owner = self.facts.protection.owner_of(&path);
            self.refer_from_link(&path, Target { why, owner });
        }
    }

    /// A repository of dotfiles holds what the person's own tools obey, and what commands get copies of.
    fn find_settings(&mut self, files: &[PathBuf]) {
        for file in files {
            let steps = self.facts.routes.of(file).steps;
            if let Some(first) = steps.iter().find(|it| self.index.covers(it)) {
                self.refer(file, Target { why: Protected::RunsCode, owner: first.clone() });
            }
        }
    }

    /// Prose that an instruction file imports is instructions too, whether or not it exists yet.
    fn find_imports(&mut self, imports: &mut Imports) {
        let is_instructions = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default();
            CAN_IMPORT.iter().any(|it| name.eq_ignore_ascii_case(it))
        };
        let mut pending: Vec<_> =
            self.index.notable.keys().filter(is_instructions).cloned().collect();
        let mut seen: HashSet<_> = pending.iter().cloned().collect();
        while let Some(file) = pending.pop() {
            let Some(dir) = file.parent() else { continue };
            for name in imports.of(&file) {
                let path = without_dots(&dir.join(name));
                if is_prose(&path) && self.index.covers(&path) && seen.insert(path.clone()) {
                    let owner = dir.ancestors().find(|it| path.starts_with(it)).unwrap_or(dir);
                    let target = Target { why: Protected::Instructions, owner: owner.to_owned() };
                    self.refer(&path, target);
                    self.paths.insert(path.clone());
                    pending.push(path);
                }
            }
        }
    }

    /// Follows the links in the targets: a hook is often one.
    fn find_in_targets(&mut self) {
        let mut done = HashSet::new();
        let mut next = 0;
        while let Some((dir, target)) = self.targets.get(next).cloned() {
            next += 1;
            if !self.index.covers(&dir) || !done.insert(dir.clone()) {
                continue;
            }
            let mut pending = vec![dir];
            while let Some(dir) = pending.pop() {
                let Ok(handle) = disk::open_dir(&dir) else { continue };
                let _ = disk::names(&handle, |name, kind, _| match kind {
                    Kind::Directory if !is_package_dir(name) => pending.push(dir.join(name)),
                    Kind::Link => self.refer_from_link(&dir.join(name), target.clone()),
                    _ => {}
                });
            }
        }
    }

    /// What commands may read of a secret file depends on what its checkout has staged.
    fn follow_indexes(&mut self) {
        let Facts { secrets, .. } = &self.facts;
        let may_have_a_secret = |top: &&Path| {
            let first = secrets.range(top.to_path_buf()..).next();
            !self.index.covers(top) || first.is_some_and(|(path, _)| path.starts_with(top))
        };
        let tops = self.facts.sharing_objects().into_iter().filter(may_have_a_secret);
        for checkout in Vec::from_iter(tops.filter_map(Checkout::at)) {
            let file = checkout.git_dir.join("index");
            if !self.index.lists(&file) {
                self.facts.sources.add(&file);
            }
            // A commit moves the branch after it has written the index.
            self.paths.extend([file, checkout.git_dir.join("HEAD.lock")]);
            // This goes when git has packed what was stashed or staged.
            self.paths.insert(checkout.common.join("gc.pid"));
        }
    }

    /// Extends secrecy and hiding to hard links.
    fn find_other_names(&mut self) {
        let Self { facts, index, .. } = self;
        facts.secret_ids = facts.secrets.values().map(|stat| stat.id).collect();
        let with_other_names = |paths: &BTreeSet<PathBuf>| -> Vec<_> {
            let files = paths.iter().filter_map(|path| disk::stat(path));
            files.filter(|it| it.kind == Kind::File && it.links > 1).collect()
        };
        let hidden = with_other_names(&facts.hidden);
        let credentialed = with_other_names(&facts.credentialed);
        let linked = facts.secrets.values().filter(|it| it.links > 1);
        let linked = linked.chain(&hidden).chain(&credentialed);
        let inodes: HashSet<_> = linked.map(|stat| stat.id.inode).collect();
        for root in index.roots().filter(|_| !inodes.is_empty()) {
            for path in names_of(&inodes, root).into_iter().chain([root.to_owned()]) {
                let Some(stat) = disk::stat(&path) else { continue };
                if hidden.iter().any(|it| it.id == stat.id) && facts.hidden.insert(path.clone()) {
                    facts.links_to_hidden.insert(path.clone());
                }
                if credentialed.iter().any(|it| it.id == stat.id) {
                    facts.credentialed.insert(path.clone());
                }
                if facts.secret_ids.contains(&stat.id) {
                    facts.secrets.insert(path, stat);
                }
            }
        }
    }

    fn refer_from_link(&mut self, link: &Path, target: Target) {
        // A link to a directory above it would protect the whole tree.
        if !link.starts_with(self.facts.routes.of(link).end) {
            self.refer(link, target);
        }
    }

    fn refer(&mut self, path: &Path, target: Target) {
        let end = self.follow(path, target.why);
        // The gate judges these by what they are to git, which lets harmless settings through.
        let is_judged = GitPath::of(&end, &disk::exists).is_some_and(|git| {
            matches!(git.role, Role::Judged(Format::Config)) || git.inner == "hooks"
        });
        if !is_judged {
            self.facts.protection.add_target(&end, target.clone());
        }
        self.targets.push((end, target));
    }

    /// Gives where a path leads, and keeps commands from changing that.
    fn follow(&mut self, path: &Path, why: Protected) -> PathBuf {
        let route = self.facts.routes.of(path);
        for step in route.steps {
            if why != Protected::Instructions {
                self.facts.protection.add_waypoint(&step);
            }
            self.paths.insert(step);
        }
        route.end
    }
}

fn is_prose(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["md", "mdc", "markdown", "txt", "rst"].iter().any(|it| extension.eq_ignore_ascii_case(it))
}

fn holds_credentials(settings: &Path) -> bool {
    disk::read(settings, MAX_CONFIG).is_ok_and(|text| without_credentials(&text).is_some())
}

/// Whether a directory has been a cache from the start. A tag put among the person's files later
/// must not make those disposable.
pub fn is_cache(dir: &Path) -> bool {
    const AT_ONCE: u64 = 60_000_000_000;
    let born = |path: &Path| disk::stat(path).map(|it| it.identity().born);
    born(&dir.join(CACHE_TAG)).zip(born(dir)).is_some_and(|(tag, dir)| tag.abs_diff(dir) < AT_ONCE)
}
