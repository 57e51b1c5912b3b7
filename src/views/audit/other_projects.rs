//! The places in a session that belong to other projects than its own.
//!
//! A relative path, in a rule or in a question, starts at the session's own project. It may well have
//! been meant for one of these too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_policy::Authority;

use super::access::{Access, Call, Files};
use crate::history::{Line, Record};
use crate::views::Stored;

#[derive(Default)]
pub struct OtherProjects {
    /// The checkouts of the session's own repository.
    own: Vec<PathBuf>,
    /// The added directories, and the repositories beneath the workspace.
    known: BTreeSet<PathBuf>,
}

impl OtherProjects {
    pub fn of(stored: &Stored) -> Self {
        let top = stored.header().and_then(|it| it.repository.as_deref()).map(Path::new);
        let mut own = Vec::from_iter(top.map(Path::to_owned));
        for checkouts in stored.checkouts() {
            if checkouts.all().any(|it| Some(&**it) == top) {
                own.extend(checkouts.all().map(|it| it.to_path_buf()));
            }
        }
        Self { own, known: BTreeSet::new() }
    }

    pub fn follow(&mut self, authority: &Authority, line: &Line) {
        let Record::Outcome(outcome) = &line.record else { return };
        let added = authority.added_directories.iter().map(|it| it.to_path_buf());
        let added: Vec<_> = added.filter(|it| self.hold(it)).collect();
        self.known.extend(outcome.facts.projects.iter().map(PathBuf::from).chain(added));
    }

    pub fn hold(&self, path: &Path) -> bool {
        self.known.iter().any(|it| path.starts_with(it))
            || !self.own.iter().any(|it| path.starts_with(it))
    }

    /// Whether some of what is in this directory may be theirs.
    pub fn may_lie_in(&self, dir: &Path) -> bool {
        self.hold(dir) || self.known.iter().any(|it| it.starts_with(dir))
    }

    /// Whether one of these files could lie in one that is known.
    pub fn may_have(&self, files: &Files) -> bool {
        self.known.iter().any(|it| files.may_lie_in(it))
    }

    /// Whether a call had one of these files in one of them, or may have.
    pub fn were_open_to(&self, call: &Call, files: &Files) -> bool {
        match call.access_to(Files::InOtherProjects(files, self)) {
            Some(Access::History | Access::Unknown) => {
                self.known.iter().any(|it| call.reaches(it) && files.may_lie_in(it))
            }
            access => access.is_some_and(|it| it.is_certain() || it == Access::Opened),
        }
    }
}
