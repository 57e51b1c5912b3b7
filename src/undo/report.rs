//! What an undo did, or what a rewind would do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use vouchsafe_broker::workspace::{ChangeKind, Changed, GitRef, Version};
use vouchsafe_common::text::{Inert, count, some_of};

use crate::history::{Changes, State};

/// How many files a report names under each heading.
const MAX_LISTED: usize = 20;

pub struct Report<'a> {
    pub changed: &'a [Changed],
    pub refs: &'a [GitRef],
    /// The logs of refs that have their entries again.
    pub logs: &'a [PathBuf],
    /// The directories of packages and the caches that have their names again.
    pub packages: Vec<&'a Path>,
    /// The paths that stay as they are, and why.
    pub left: &'a BTreeMap<PathBuf, String>,
    pub turn: &'a Changes<'a>,
}

pub fn on_one_line(workspace: &Path, path: &Path) -> String {
    Inert::line(&vouchsafe_common::paths::shown(workspace, path)).to_string()
}

impl Report<'_> {
    /// The paths that may not be `named` are only counted.
    pub fn done(&self, session: &State, is_redo: bool, named: impl Fn(&Path) -> bool) -> String {
        let left = if is_redo { "Not redone:" } else { "Not undone:" };
        self.text(["Restored", "Removed", left], session, named)
    }

    pub fn foreseen(&self, session: &State) -> String {
        self.text(["Would restore", "Would remove", "Would leave"], session, |_| true)
    }

    fn text(
        &self,
        [restored, removed, not_undone]: [&str; 3],
        session: &State,
        named: impl Fn(&Path) -> bool,
    ) -> String {
        let Self { changed, refs, logs, packages, left, turn } = self;
        let name = |path: &Path| on_one_line(&session.authority.ground.workspace, path);
        let mut lines = Vec::new();
        let mut list = |verb: &str, entries: Vec<(&Path, String)>| {
            let shown = entries.iter().filter(|(path, _)| named(path)).take(MAX_LISTED);
            let first = lines.len();
            lines.extend(shown.map(|(path, why)| format!("{verb} {}{why}", name(path))));
            match (entries.len() - (lines.len() - first), lines.len() > first) {
                (0, _) => {}
                (more, true) => lines.push(format!("{verb} {}", count(more, "more file"))),
                (all, false) => lines.push(format!("{verb} {}", count(all, "file"))),
            }
        };
        for (verb, removed) in [(restored, false), (removed, true)] {
            let fits = |it: &&Changed| {
                it.effect().is_some_and(|it| (it == ChangeKind::Deleted) == removed)
                    || !removed && Version::differ_as_directories(it.before, it.after)
            };
            // One that is back only in part is listed once, with why.
            let whole = changed.iter().filter(|it| !left.contains_key(&*it.path));
            let files = whole.filter(fits).map(|it| (&*it.path, String::new()));
            let dirs = packages.iter().filter(|_| !removed).map(|it| (*it, "/".to_owned()));
            list(verb, dirs.chain(files).collect());
        }
        list(not_undone, left.iter().map(|(path, why)| (&**path, format!(" ({why})"))).collect());
        // A ref's name is content, like that of a file in its repository.
        let names = refs
            .iter()
            .filter(|it| named(&it.repository))
            .map(|it| Inert::line(&it.name).to_string());
        match (some_of(names), refs.len()) {
            (_, 0) => {}
            (Some(names), _) => lines.push(format!("{restored} {names}")),
            (None, all) => lines.push(format!("{restored} {}", count(all, "ref"))),
        }
        let logs = BTreeSet::from_iter(logs.iter()).len();
        lines
            .extend((logs > 0).then(|| format!("{restored} the reflog of {}", count(logs, "ref"))));
        // The files that went back with their directories are among those that were counted.
        let uncovered = if packages.is_empty() { turn.uncovered } else { 0 };
        if uncovered < turn.uncovered {
            lines.push("Packages and caches move as they are now.".to_owned());
        }
        let rest = [
            (uncovered, "to packages, caches or other ignored files"),
            (turn.unlisted, "that went unlisted"),
        ];
        let rest = rest.into_iter().filter(|(number, _)| *number > 0);
        lines.extend(
            rest.map(|(number, what)| format!("{not_undone} {} {what}", count(number, "change"))),
        );
        if lines.is_empty() {
            lines.push("No file had to be restored.".to_owned());
            if session.forked_from.is_some() {
                lines.push("Changes from before the fork are its parent's, and stay.".to_owned());
            }
        }
        if turn.may_have_moved_head && !changed.is_empty() {
            lines.push(
                "Git's HEAD and index stay as the turn left them. If it committed or merged, `git commit -a` \
                 would now revert that. `git status` and `git reflog` show what to reset or abort."
                    .to_owned(),
            );
        }
        if turn.unattributed {
            lines.push("A job was running, so some of those changes may have been its own.".into());
        }
        lines.join("\n")
    }
}
