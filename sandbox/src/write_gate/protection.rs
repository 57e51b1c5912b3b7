//! Which paths are protected, and why. File tools and commands are both judged by this.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::frames::words;
use vouchsafe_common::paths::{fold, is_within, moved};
use vouchsafe_policy::{Protected, protection};

use super::is_judged_by_its_settings;
use crate::gitfiles::roles::{GitPath, Role, completes_a_repository};

/// Installed packages ship stray editor settings, which nothing reads there.
const PACKAGE_DIRS: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];
const VENDORED: &str = "vendor";

/// With these, a link named `.vscode`, `.idea`, `.config` or `.github` leads to a protected path.
const PROTECTED_CHILDREN: &[&str] = &[
    "tasks.json", "settings.json", "launch.json", "mcp.json", "workspace.xml", "runConfigurations",
    "git", "fish", "autostart", "systemd", "copilot-instructions.md",
];

/// Paths in its tables are [folded](fold).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    workspace: String,
    /// Where git's settings and protected links lead, whether or not anything is there.
    targets: BTreeMap<String, Target>,
    /// The paths on the way to those. A link at one would lead them somewhere else.
    waypoints: BTreeSet<String>,
    /// Hooks paths that the user's own settings give for every repository, new ones included.
    relative_hooks: Vec<String>,
    /// The manifests of checkouts that have hooks, whose manager may take its steps from there.
    manifests: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub why: Protected,
    /// The directory of the checkout or link that leads here. Without it, nothing does.
    #[serde(with = "words::path")]
    pub owner: PathBuf,
}

/// Python makes what is in these again from the sources beside them.
pub const BYTECODE: &str = "__pycache__";

pub fn is_package_dir(name: &OsStr) -> bool {
    PACKAGE_DIRS.iter().any(|known| name == *known)
}

impl Protection {
    pub fn new(workspace: &Path) -> Self {
        Self { workspace: fold(workspace), ..Self::default() }
    }

    pub fn add_target(&mut self, path: &Path, target: Target) {
        let known = self.targets.entry(fold(path)).or_insert_with(|| target.clone());
        known.why = stricter(known.why, target.why);
        while !target.owner.starts_with(&known.owner) && known.owner.pop() {}
    }

    pub fn add_waypoint(&mut self, path: &Path) {
        self.waypoints.insert(fold(path));
    }

    pub fn add_relative_hooks(&mut self, path: &Path) {
        self.relative_hooks.push(format!("/{}/", fold(path)));
    }

    pub fn add_manifest(&mut self, path: &Path) {
        self.manifests.insert(fold(path));
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (path, target) in other.targets {
            self.add_target(path.as_ref(), target);
        }
        self.waypoints.extend(other.waypoints);
        self.manifests.extend(other.manifests);
        self.relative_hooks.extend(other.relative_hooks);
        self.relative_hooks.sort();
        self.relative_hooks.dedup();
    }

    /// What lies in a directory stays protected when the directory is renamed.
    pub(super) fn follow_move(&mut self, from: &Path, to: &Path) {
        let [old, new] = [from, to].map(|dir| PathBuf::from(fold(dir)));
        let targets = self.targets.iter().filter_map(|(path, Target { why, owner })| {
            let target = Target { why: *why, owner: moved(owner, from, to)? };
            Some((moved(path.as_ref(), &old, &new)?, target))
        });
        for (path, target) in targets.collect::<Vec<_>>() {
            self.add_target(&path, target);
        }
        let waypoints = self.waypoints.iter().filter_map(|it| moved(it.as_ref(), &old, &new));
        waypoints.collect::<Vec<_>>().iter().for_each(|path| self.add_waypoint(path));
    }

    /// Why a file tool may write here only with a person's yes. It writes git's files behind git's
    /// back, so all of those count.
    pub fn of_file_tool(&self, path: &Path) -> Option<Protected> {
        if GitPath::once_made(path).is_some() || completes_a_repository(path) {
            return Some(Protected::Git);
        }
        self.of(path, false)
    }

    /// Whether git or another tool would act on a file here, in a tree where these paths exist.
    pub fn is_acted_on(&self, path: &Path, is_link: bool, exists: &dyn Fn(&Path) -> bool) -> bool {
        // A manifest was an ordinary file until the hooks were installed.
        matches!(self.of(path, is_link), Some(Protected::Git | Protected::RunsCode))
            && !(self.manifests.contains(&fold(path))
                && self.is_protected_only_for_its_settings(path))
            && !path.ends_with("info/exclude")
            || is_link && self.is_waypoint(path)
            || GitPath::of(path, exists).is_some_and(|it| matches!(it.role, Role::Judged(_)))
    }

    /// Why a path is protected, by its name or by what leads to it.
    pub fn of(&self, path: &Path, is_link: bool) -> Option<Protected> {
        let folded = fold(path);
        let reasons = [self.by_folded_name(&folded, is_link), self.by_folded_target(&folded)];
        let as_manifest = self.manifests.contains(&folded).then_some(Protected::RunsCode);
        reasons.into_iter().flatten().chain(as_manifest).reduce(stricter)
    }

    /// Under such a name in `.claude/`, or where a protected link leads, a file is more than that.
    pub fn is_protected_only_for_its_settings(&self, path: &Path) -> bool {
        is_judged_by_its_settings(path)
            && self.by_target(path).is_none()
            && self.of(&path.with_file_name("_"), false).is_none()
    }

    pub fn by_name(&self, path: &Path, is_link: bool) -> Option<Protected> {
        self.by_folded_name(&fold(path), is_link)
    }

    pub(super) fn by_target(&self, path: &Path) -> Option<Protected> {
        self.by_folded_target(&fold(path))
    }

    pub fn is_waypoint(&self, path: &Path) -> bool {
        self.waypoints.contains(&fold(path))
    }

    /// The paths beneath a link of this name that would be protected.
    pub fn children_of_link(link: &Path) -> impl Iterator<Item = (PathBuf, Protected)> {
        let dotted = link.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let children = PROTECTED_CHILDREN.iter().filter(move |_| dotted).map(|it| link.join(it));
        children.filter_map(|child| protection(&child).map(|why| (child, why)))
    }

    /// The directory that a protected file is meant for: the one that holds `.vscode`, say. If
    /// that goes, the file may go with it.
    pub fn owner_of(&self, path: &Path) -> PathBuf {
        let folded = fold(path);
        let by_target = self.targets_around(&folded).map(|target| target.owner.as_path());
        // The innermost directory from which the rest of the path is enough to protect it.
        let by_name = path.ancestors().skip(1).find(|dir| {
            path.strip_prefix(dir).is_ok_and(|rest| protection(fold(rest).as_ref()).is_some())
        });
        let owners = by_target.chain(by_name).min_by_key(|dir| dir.as_os_str().len());
        owners.or(path.parent()).unwrap_or(path).to_owned()
    }

    fn by_folded_name(&self, path: &str, is_link: bool) -> Option<Protected> {
        // A workspace that lies in, say, `.claude/worktrees/` is not protected as a whole.
        let workspace = Path::new(&self.workspace);
        let inside = is_within(path.as_ref(), workspace).then(|| &path[self.workspace.len()..]);
        let judge = |child: &str| {
            let why = protection(format!("{path}{child}").as_ref())?;
            match inside.filter(|_| protection(workspace).is_some()) {
                Some(inside) => protection(format!("{inside}{child}").as_ref()),
                None => Some(why),
            }
        };
        let as_parent = || {
            let dotted = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
            let mut children = PROTECTED_CHILDREN.iter().filter(|_| is_link && dotted);
            children.find_map(|child| judge(&format!("/{child}")))
        };
        let why = judge("").or_else(as_parent)?;
        // A package directory inside a protected one, such as `.claude/`, exempts nothing.
        let own = inside.unwrap_or(path);
        let is_package = |name: &OsStr| name == VENDORED || is_package_dir(name);
        let packages =
            Path::new(own).ancestors().filter(|it| it.file_name().is_some_and(is_package));
        let packaged = packages.last().is_some_and(|outermost| protection(outermost).is_none());
        (!packaged || path.ends_with("/.git")).then_some(why)
    }

    fn by_folded_target(&self, path: &str) -> Option<Protected> {
        let is_hook = self.relative_hooks.iter().any(|hooks| path.contains(hooks));
        let reasons = self.targets_around(path).map(|target| target.why);
        reasons.chain(is_hook.then_some(Protected::Git)).reduce(stricter)
    }

    fn targets_around<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Target> {
        let dirs = path.match_indices('/').map(|(end, _)| &path[..end]);
        dirs.chain([path]).filter_map(|at| self.targets.get(at))
    }
}

fn stricter(one: Protected, other: Protected) -> Protected {
    std::cmp::min_by_key(one, other, |why| match why {
        Protected::Git => 0,
        Protected::RunsCode => 1,
        Protected::Instructions => 2,
    })
}
