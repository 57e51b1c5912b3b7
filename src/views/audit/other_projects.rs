//! The places in a session that belong to other projects than its own.
//!
//! A relative path, in a rule or in a question, starts at the session's own project. It may well have
//! been meant for one of these too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_common::text::some_of;
use vouchsafe_policy::{Authority, Rule};
use vouchsafe_sandbox::is_system_path;

use super::access::{Access, Call, Files};
use crate::history::{Line, Record};
use crate::views::Stored;

pub struct OtherProjects {
    workspace: PathBuf,
    /// The checkouts of the session's own repository.
    own: Vec<PathBuf>,
    /// What was added or granted outside those, and the repositories beneath them.
    known: BTreeSet<PathBuf>,
}

/// A relative path, as it would be read in a launch elsewhere.
#[derive(Clone, Copy)]
pub enum Relative<'a> {
    /// What is at or beneath it.
    Path(&'a Path),
    /// What the rule would cover from any directory, and does not as it is written.
    Rule { written: &'a Rule, anywhere: &'a Rule },
}

/// The files that a relative path names in other projects.
#[derive(Clone, Copy)]
pub struct Namesakes<'a> {
    relative: Relative<'a>,
    projects: &'a OtherProjects,
}

impl OtherProjects {
    pub fn of(stored: &Stored) -> Self {
        let header = stored.header();
        let workspace = header.map(|it| it.ground.workspace.to_path_buf()).unwrap_or_default();
        let top = header.and_then(|it| it.repository.as_deref()).map(Path::new);
        let mut own = Vec::from_iter(top.map(Path::to_owned));
        for checkouts in stored.checkouts() {
            if checkouts.all().any(|it| Some(&**it) == top) {
                own.extend(checkouts.all().map(|it| it.to_path_buf()));
            }
        }
        let facts = || {
            stored.lines().filter_map(|(_, line)| match &line.record {
                Record::Outcome(outcome) => Some(&outcome.facts),
                _ => None,
            })
        };
        let mut known: BTreeSet<_> =
            facts().flat_map(|it| &it.projects).map(PathBuf::from).collect();
        // Version 0.1.0 recorded neither the links in a workspace nor the repositories.
        if top.is_none() && facts().all(|it| it.links.is_none()) {
            known.insert(workspace.clone());
        }
        Self { workspace, own, known }
    }

    /// `authority` is as it was before the line.
    pub fn follow(&mut self, authority: &Authority, line: &Line) {
        if matches!(line.record, Record::Decision(_)) {
            let added = authority.added_directories.iter().filter(|it| !self.is_own(it));
            let granted = authority.expansions.iter().filter_map(|it| it.scope.path());
            let places = added.chain(granted.filter(|it| self.hold(it)));
            let places: Vec<_> = places.map(|it| it.to_path_buf()).collect();
            self.known.extend(places);
        }
    }

    pub fn namesakes<'a>(&'a self, relative: Relative<'a>) -> Namesakes<'a> {
        Namesakes { relative, projects: self }
    }

    /// Some of those that are known, in words.
    pub fn named(&self) -> Option<String> {
        some_of(self.known.iter().map(|it| it.display().to_string()))
    }

    fn is_own(&self, path: &Path) -> bool {
        self.own.iter().any(|it| path.starts_with(it))
    }

    fn hold(&self, path: &Path) -> bool {
        let is_a_top =
            |dir: &&Path| self.known.contains(*dir) || self.own.iter().any(|it| it == dir);
        if let Some(nearest) = path.ancestors().find(is_a_top) {
            return self.known.contains(nearest);
        }
        // Toolchains, caches and settings are no projects.
        let is_hidden = self.apart(path).iter().any(|it| it.as_encoded_bytes().starts_with(b"."));
        path.starts_with(&self.workspace) || !is_hidden && !is_system_path(path)
    }

    /// The path without the directories that the workspace lies in too, whose names say nothing of it.
    fn apart(&self, path: &Path) -> PathBuf {
        let rest = self.workspace.ancestors().find_map(|it| path.strip_prefix(it).ok());
        Path::new("/").join(rest.unwrap_or(path))
    }
}

impl Namesakes<'_> {
    pub fn include(self, path: &Path) -> bool {
        let is_named = || {
            let apart = self.projects.apart(path);
            match self.relative {
                Relative::Path(inner) => apart.ancestors().any(|it| it.ends_with(inner)),
                Relative::Rule { written, anywhere } => {
                    anywhere.covers_path(&apart) && !written.covers_path(path)
                }
            }
        };
        self.projects.hold(path) && is_named()
    }

    pub fn may_lie_in(self, dir: &Path) -> bool {
        let Self { projects, .. } = self;
        let has_a_project =
            projects.hold(dir) || projects.known.iter().any(|it| it.starts_with(dir));
        has_a_project && !self.is_covered_throughout(dir)
    }

    /// Whether the repository that has this `HEAD` may have had one.
    pub fn may_be_in_history(self, head: &Path) -> bool {
        self.projects.hold(head) && !self.is_covered_throughout(head)
    }

    /// Whether one could lie in a known project that passes this test.
    pub fn may_be_in_a_project(self, test: impl Fn(&Path) -> bool) -> bool {
        self.projects.known.iter().any(|it| test(it) && self.may_lie_in(it))
    }

    /// `None` unless a call had one, or may have.
    pub fn access_by(self, call: &Call) -> Option<Access> {
        let access = call.access_to(Files::Namesakes(self))?;
        let counts = match access {
            Access::History | Access::Unknown => self.may_be_in_a_project(|it| call.reaches(it)),
            // A file that is granted by itself has no watch.
            Access::Unwatched => {
                self.may_be_in_a_project(|it| call.reaches(it) && self.include(it))
            }
            _ => access.is_certain() || access == Access::Opened,
        };
        counts.then_some(access.max(Access::Namesake))
    }

    fn is_covered_throughout(self, dir: &Path) -> bool {
        matches!(self.relative, Relative::Rule { written, .. } if written.holds_at_any_depth_in(dir))
    }
}
