//! Which sessions worked on a project, in whatever clone or worktree.

use std::path::Path;

use jiff::Timestamp;

use super::Text;
use crate::history::{Header, Record};
use crate::views::Stored;

/// The checkout, or the directory, whose files are asked about.
pub struct Project<'a> {
    pub top: &'a Path,
    /// When that directory was made.
    pub born: Timestamp,
    pub has_commit: &'a (dyn Fn(&str) -> bool + Sync),
    /// What a file holds now, by its path from the top.
    pub read: &'a (dyn Fn(&Path) -> Option<Text> + Sync),
}

impl Project<'_> {
    /// Where it lay for a session, if that worked in it.
    pub(super) fn top_in<'b>(&'b self, header: &'b Header) -> Option<&'b Path> {
        let own = own_top(header);
        let is_here = own.starts_with(self.top) || self.top.starts_with(own);
        let is_a_clone = || header.commits().any(self.has_commit);
        if own == self.top || !is_a_clone() { is_here.then_some(self.top) } else { Some(own) }
    }

    /// From when a session is known to have worked on this project, and not on another at its path.
    pub(super) fn is_ours_since(&self, header: &Header, stored: &Stored) -> Timestamp {
        let own = own_top(header);
        let mut made = stored.lines().flat_map(|(_, line)| match &line.record {
            Record::Outcome(outcome) => {
                outcome.facts.command.as_ref().map_or(&[][..], |it| &it.commits)
            }
            _ => &[],
        });
        if header.commits().any(self.has_commit) || made.any(|id| (self.has_commit)(id)) {
            Timestamp::MIN
        } else if own == self.top && header.commit.is_some() {
            Timestamp::MAX
        } else {
            self.born
        }
    }
}

fn own_top(header: &Header) -> &Path {
    header.repository.as_deref().map_or(&header.ground.workspace, Path::new)
}
