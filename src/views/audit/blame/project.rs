//! Which sessions worked on a project, in whatever clone or worktree.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Text;
use crate::history::Header;

/// The checkout, or the directory, whose files are asked about.
pub struct Project<'a> {
    pub top: &'a Path,
    /// That one and the repository's other checkouts, each with when its directory was made.
    pub checkouts: Vec<(PathBuf, Timestamp)>,
    pub has_commit: &'a (dyn Fn(&str) -> bool + Sync),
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
        commits: &[(String, Option<PathBuf>)],
    ) -> Places {
        let own = own_top(header);
        let mut certain = Vec::new();
        for (_, common) in commits.iter().filter(|(id, _)| (self.has_commit)(id)) {
            let top = common.as_ref().filter(|it| it.ends_with(".git")).and_then(|it| it.parent());
            certain.push(top.unwrap_or(own).to_owned());
        }
        let its_checkouts =
            || header.checkouts.all().map(|it| it.to_path_buf()).chain([own.to_owned()]);
        if header.commits().any(self.has_commit) || its_checkouts().any(|it| certain.contains(&it))
        {
            certain.extend(its_checkouts());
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

    /// Whether the session was launched in, above or beneath one of them.
    pub fn are_near(&self, header: &Header) -> bool {
        let own = own_top(header);
        self.0.iter().any(|(top, _)| top.starts_with(own) || own.starts_with(top))
    }
}

fn own_top(header: &Header) -> &Path {
    header.repository.as_deref().map_or(&header.ground.workspace, Path::new)
}
