//! The symbolic links that a session found when it began. A rule can be written through one, and
//! whoever checks the session on another machine cannot follow it there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::paths::resolve;

const MAX_LISTED: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The real path that each leads to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<String, String>,
    /// There were more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

impl Links {
    pub(super) fn add(&mut self, link: &Path) {
        self.add_if(link, |_| true);
    }

    /// Adds those that lead to, into or above the workspace from where people keep such links.
    pub(super) fn add_those_leading_to(&mut self, workspace: &Path, home: &Path) {
        for dir in [Path::new("/"), home, &home.join(".config")] {
            let Ok(handle) = disk::open_dir(dir) else { continue };
            let _ = disk::names(&handle, |name, kind, _| {
                if kind == Kind::Link {
                    let is_near =
                        |real: &Path| real.starts_with(workspace) || workspace.starts_with(real);
                    self.add_if(&dir.join(name), is_near);
                }
            });
        }
    }

    fn add_if(&mut self, link: &Path, is_wanted: impl Fn(&Path) -> bool) {
        if self.targets.len() == MAX_LISTED {
            self.partial = true;
        } else if let Some(real) = resolve(link).ok().filter(|it| is_wanted(it)) {
            self.targets.insert(link.to_string_lossy().into_owned(), real.to_string());
        }
    }

    /// What was found first stands.
    pub fn merged(self, mut later: Self) -> Self {
        later.targets.extend(self.targets);
        Self { targets: later.targets, partial: self.partial || later.partial }
    }

    /// Where an absolute path led.
    pub fn follow(&self, path: &Path) -> PathBuf {
        let mut real = PathBuf::new();
        for name in path {
            real.push(name);
            let target = real.to_str().and_then(|it| self.targets.get(it));
            real = target.map_or(real, PathBuf::from);
        }
        real
    }
}
