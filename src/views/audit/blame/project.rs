//! Which sessions worked on a project, in whatever clone or worktree.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use vouchsafe_common::paths::overlap;
use vouchsafe_policy::{Action, Change};

use super::Text;
use crate::history::{Header, Record};
use crate::views::Stored;

/// The checkout, or the directory, whose files are asked about.
pub struct Project<'a> {
    pub top: &'a Path,
    /// That one and the repository's other checkouts, each with when its directory was made.
    pub checkouts: Vec<(PathBuf, Timestamp)>,
    /// It has only the latest part of its history.
    pub is_shallow: bool,
    pub has_commit: &'a (dyn Fn(&str) -> bool + Sync),
    /// When a file was committed with the text that it has now, by the commit's own word.
    pub last_committed: &'a (dyn Fn(&Path) -> Option<Timestamp> + Sync),
    /// What a file holds now, by its path from the top.
    pub read: &'a (dyn Fn(&Path) -> Option<Text> + Sync),
}

/// Where a project lay for one session. Before the time that goes with a place, another may have.
pub struct Places(Vec<(PathBuf, Timestamp)>);

impl Project<'_> {
    /// `commits` are those that the session made, each with its common git directory if that is known.
    pub(super) fn places_for(
        &self,
        header: &Header,
        stored: &Stored,
        commits: &[(String, Option<PathBuf>)],
    ) -> Places {
        let own = own_top(header);
        let made_here = commits.iter().filter(|(id, _)| (self.has_commit)(id));
        let tops = made_here.map(|(_, common)| {
            common.as_deref().and_then(top_of).unwrap_or_else(|| own.to_owned())
        });
        let mut certain: Vec<_> = tops.collect();
        certain.extend(header.commits().any(self.has_commit).then(|| own.to_owned()));
        for checkouts in stored.checkouts() {
            let tops = || checkouts.all().map(|it| it.to_path_buf());
            if tops().any(|it| certain.contains(&it)) {
                certain.extend(tops());
            }
        }
        // It was in a repository here that has no commit in common with this one.
        let was_anothers = |top: &Path| top == own && header.commit.is_some();
        let by_path =
            self.checkouts.iter().filter(|(top, _)| !certain.contains(top) && !was_anothers(top));
        let by_path: Vec<_> = by_path.cloned().collect();
        Places(certain.into_iter().map(|top| (top, Timestamp::MIN)).chain(by_path).collect())
    }
}

impl Places {
    /// A file's path from the top of the checkout that held it at that time.
    pub fn locate<'a>(&self, file: &'a Path, time: Timestamp) -> Option<&'a Path> {
        let places = self.0.iter().filter(|(_, since)| *since <= time);
        let inner = places.filter_map(|(top, _)| file.strip_prefix(top).ok());
        inner.min_by_key(|it| it.as_os_str().len())
    }

    /// Whether the session was launched in, above or beneath one of them, or was given such a place.
    pub(super) fn were_in_reach(&self, header: &Header, stored: &Stored) -> bool {
        let given = stored.lines().filter_map(|(_, line)| match &line.record {
            Record::Authority { change: Change::AddDirectory(path), .. } => Some(path),
            Record::Decision(ruling) if let Action::Write(file) = &ruling.request.action => {
                Some(&file.path)
            }
            Record::Authority { change: Change::Expand(expansion), .. } => expansion.scope.path(),
            _ => None,
        });
        let mut reach = given.map(|it| &**it).chain([own_top(header)]);
        reach.any(|dir| self.0.iter().any(|(top, _)| overlap(top, dir)))
    }
}

/// The main checkout that goes with a common git directory, where its name tells.
fn top_of(common: &Path) -> Option<PathBuf> {
    let outer = common.ancestors().find(|dir| dir.ends_with(".git"))?;
    // A submodule's is named for its path.
    let inner = common.strip_prefix(outer).ok()?.iter().filter(|name| *name != "modules");
    Some(outer.parent()?.iter().chain(inner).collect())
}

fn own_top(header: &Header) -> &Path {
    header.repository.as_deref().map_or(&header.ground.workspace, Path::new)
}
