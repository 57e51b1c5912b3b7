//! The symbolic links that a session found when it began. A rule can be written through one, and
//! whoever checks the session on another machine cannot follow it there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::follow;
use vouchsafe_sandbox::write_gate::is_package_dir;

const MAX_LISTED: usize = 500;
/// As many as the kernel follows in one path.
const MAX_FOLLOWED: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// What each says. To follow one could mean to wait for a network file system that is away.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    targets: BTreeMap<String, String>,
    /// The directories whose own links are among those.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    listed: BTreeSet<String>,
    /// Those of which all beneath is too, but for installed packages.
    walked: BTreeSet<String>,
    /// There were too many.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

impl Links {
    pub(super) fn add(&mut self, link: &Path) {
        if self.targets.len() == MAX_LISTED {
            self.partial = true;
        } else if let Ok(target) = disk::read_link(link) {
            let text = |path: &Path| path.to_string_lossy().into_owned();
            self.targets.insert(text(link), text(&target));
        }
    }

    pub(super) fn note_walk(&mut self, root: &Path) {
        self.walked.insert(root.to_string_lossy().into_owned());
    }

    /// Adds those in the directories where most rules outside a workspace begin.
    pub(super) fn add_usual(&mut self, home: &Path) {
        for dir in [Path::new("/"), home, &home.join(".config")] {
            let add = |name: &OsStr, kind, _| {
                if kind == Kind::Link {
                    self.add(&dir.join(name));
                }
            };
            if disk::open_dir(dir).and_then(|it| disk::names(&it, add)).is_ok() {
                self.listed.insert(dir.to_string_lossy().into_owned());
            }
        }
    }

    /// Adds what the same launch found later.
    pub fn extend(&mut self, later: &Self) {
        for (link, target) in &later.targets {
            self.targets.entry(link.clone()).or_insert_with(|| target.clone());
        }
        self.walked.extend(later.walked.iter().cloned());
        self.listed.extend(later.listed.iter().cloned());
        self.partial |= later.partial;
    }

    /// Where an absolute path led, as far as is known.
    pub fn follow(&self, path: &Path) -> PathBuf {
        self.trace(path).0
    }

    /// Whether that is where it led.
    pub fn are_known_for(&self, path: &Path) -> bool {
        self.trace(path).1
    }

    /// Whether the steps of a path that were not recorded are on this machine as they were at
    /// `time`. A link that has gone leaves no trace but the change time of its directory.
    pub fn are_unchanged(&self, path: &Path, time: i64) -> bool {
        let is_old = |stat: Stat| stat.changed < time;
        let mut are_unchanged = true;
        follow(Path::new("/"), &self.follow(path), &mut |step, target| {
            are_unchanged &= target.is_none() && self.was_no_link(step)
                || disk::stat(step).is_some_and(is_old)
                || step.ancestors().skip(1).find_map(disk::stat).is_some_and(is_old);
        });
        are_unchanged
    }

    fn trace(&self, path: &Path) -> (PathBuf, bool) {
        let mut real = PathBuf::new();
        let mut is_known = true;
        let mut followed = 0;
        let mut pending: Vec<_> = path.components().rev().collect();
        while let Some(component) = pending.pop() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => {
                    real.pop();
                    continue;
                }
                name => real.push(name),
            }
            match real.to_str().and_then(|it| self.targets.get(it)) {
                Some(_) if followed == MAX_FOLLOWED => return (path.to_owned(), false),
                Some(target) => {
                    followed += 1;
                    real.pop();
                    pending.extend(Path::new(target).components().rev());
                }
                None => is_known &= self.was_no_link(&real),
            }
        }
        (real, is_known)
    }

    fn was_no_link(&self, path: &Path) -> bool {
        let Some(dir) = path.parent() else { return true };
        let is_walked =
            |root: &String| dir.strip_prefix(root).is_ok_and(|it| !it.iter().any(is_package_dir));
        let was_seen =
            self.listed.iter().any(|it| dir == Path::new(it)) || self.walked.iter().any(is_walked);
        // Those are real paths, so nothing on the way to one is a link.
        let mut real = self.listed.iter().chain(&self.walked);
        was_seen && !self.partial || real.any(|it| Path::new(it).starts_with(path))
    }
}
