//! Which sessions made what a range of commits does to a file besides adding lines: the lines that it
//! removes or moves, and a file that it deletes, renames or gives another mode, or that is no text.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use vouchsafe_broker::journal::Hash;

use super::writes::{Manner, Touch};
use super::{History, Text};

/// One file, from a range's base to its last commit.
pub struct ChangedFile {
    pub path: PathBuf,
    /// The path that it was renamed from.
    pub from: Option<PathBuf>,
    /// The id and the digest of what it holds at the last commit, unless it is gone.
    pub blob: Option<String>,
    pub digest: Option<Hash>,
    /// Its path and its content are as they were.
    pub is_only_of_mode: bool,
    /// At the base and at the last commit. `None` if it is not text, or is too large.
    pub texts: Option<[Text; 2]>,
}

impl ChangedFile {
    fn was_at(&self, path: &Path) -> bool {
        self.path == path || self.from.as_deref() == Some(path)
    }
}

impl History<'_> {
    /// The sessions that changed it between the two commits' times, on whatever branch, or that changed
    /// the very version that the base has. The person's later edits can hide what is left of that.
    pub fn possible_editors(
        &self,
        edit: &ChangedFile,
        base: Option<Timestamp>,
    ) -> BTreeSet<String> {
        let old = edit.texts.as_ref().and_then(|[old, _]| old.digest);
        let touches = self.touches.iter().filter(|it| {
            let is_since = base.is_none_or(|base| it.began.as_second() > base.as_second())
                || old.is_some() && it.before.and_then(|it| it.digest()) == old;
            edit.was_at(&it.path) && is_since && !self.is_after_the_commit(it.began)
        });
        touches.map(|it| it.session.clone()).collect()
    }

    pub fn editors(&self, edit: &ChangedFile) -> BTreeSet<String> {
        let left_it_so = |touch: &&Touch| {
            let is_it = match edit.is_only_of_mode {
                true => {
                    touch.before.zip(touch.after).is_some_and(|(old, new)| old.mode() != new.mode())
                }
                false => touch.after.map(|it| it.digest()) == edit.digest.map(Some),
            };
            touch.path == edit.path && is_it && !self.is_after_the_commit(touch.began)
        };
        let whole = self.touches.iter().filter(left_it_so).map(|it| &it.session);

        let gone = edit.texts.as_ref().map(|[old, new]| removed(old, new)).unwrap_or_default();
        let writes =
            self.writes.iter().filter(|it| !gone.is_empty() && !self.is_after_the_commit(it.began));
        let removers = writes.filter(|write| {
            let files = write.files.iter().filter(|it| matches!(it.manner, Manner::Written));
            let mut files = files.filter(|it| edit.was_at(&it.path));
            files.any(|it| !removed(&it.before, &it.after).is_disjoint(&gone))
        });
        whole.chain(removers.map(|it| &it.author.session)).cloned().collect()
    }
}

/// Each line that has gone from its place, paired with each of its neighbours there. A line by itself
/// is too often like one that an earlier session removed elsewhere.
fn removed(before: &Text, after: &Text) -> HashSet<[Option<u64>; 2]> {
    let key = |at: Option<usize>| before.keys.get(at?).copied();
    let gone = before.positions_in(after).into_iter().enumerate().filter(|(_, now)| now.is_none());
    let gone = gone.map(|(at, _)| at).filter(|at| before.lines[*at].weight > 0);
    gone.flat_map(|at| {
        [[key(at.checked_sub(1)), key(Some(at))], [key(Some(at)), key(Some(at + 1))]]
    })
    .collect()
}
