//! Keeps a mark from being lost when two commands change one file side by side.
//!
//! A command's marks are made from its account, when it ends. By then another may have edited,
//! moved or stashed the file, and would take what it found there for the person's. So whichever
//! ends first leaves the other's mark, or its own, for that to be carried on.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use vouchsafe_common::disk;
use vouchsafe_policy::{AbsPath, Cause};

use super::table::{Known, Mark, Table};
use super::{Marks, Running, Span, read_span};
use crate::workspace::{Aftermath, Changed, Version};

/// The first change that an account has for each path.
pub(super) fn first_changes(account: &Aftermath) -> HashMap<&Path, &Changed> {
    account.changed.iter().rev().map(|it| (it.path.as_path(), it)).collect()
}

/// Why a file is untrusted that one of the `running` commands has renamed.
pub(super) fn under_first_name(path: &Path, running: &[Span], known: &Known) -> Option<Cause> {
    running.iter().find_map(|mover| {
        let first = AbsPath::new(mover.written.as_ref()?.first_name(path)?).ok()?;
        let mut writers =
            running.iter().filter(|it| it.ledger != mover.ledger && it.has_touched(&first));
        let marked = known.table.files.get(&first).map(|it| it.cause);
        marked.or_else(|| writers.find_map(|it| it.cause_at(&first)))
    })
}

impl Marks {
    /// Lists the marks of those of these files that another command, which goes on, has written or
    /// renamed. It gives those that an untrusted one has written and that are gone from there.
    pub(crate) fn look_at(
        &self,
        opened: &BTreeSet<String>,
        own: Option<&Running>,
    ) -> io::Result<Vec<AbsPath>> {
        let others = self.all_spans_beside(own)?;
        let paths = opened.iter().filter_map(|it| AbsPath::new(it).ok());
        let is_anothers =
            |path: &AbsPath| others.iter().any(|it| it.written.is_none() || it.has_touched(path));
        let mut paths: Vec<_> = paths.filter(is_anothers).collect();
        if !paths.is_empty() {
            self.among(paths.iter())?;
        }
        let is_suspect = |span: &Span, path: &Path| {
            span.suspicion.is_some() && span.has_touched(path) && span.cause_at(path).is_some()
        };
        paths.retain(|path| others.iter().any(|it| is_suspect(it, path)) && !disk::exists(path));
        Ok(paths)
    }

    /// The spans that are running here and in neighbours, but for `own`.
    fn all_spans_beside(&self, own: Option<&Running>) -> io::Result<Vec<Span>> {
        let mut all = self.spans_beside(own)?;
        self.for_each_neighbour(|it| it.spans_beside(own).map(|spans| all.extend(spans)))?;
        Ok(all)
    }

    /// The spans that are running here, but for `own`.
    fn spans_beside(&self, own: Option<&Running>) -> io::Result<Vec<Span>> {
        let others =
            self.span_files()?.into_iter().filter(|it| own.is_none_or(|own| *it != own.path));
        let mut spans: Vec<_> = others.filter_map(|it| read_span(&it)).collect();
        spans.iter_mut().for_each(|span| self.read_ledger(span));
        Ok(spans)
    }

    /// Marks what a command found in each file that was another's untrusted work. Call this before
    /// its account is followed.
    pub(super) fn mark_what_was_found(&self, run: &Running, account: &Aftermath) -> io::Result<()> {
        if account.found.is_empty() {
            return Ok(());
        }
        // In this order, because a span goes only after it has handed its marks on.
        let others = self.all_spans_beside(Some(run))?;
        let known = self.known()?;
        if others.is_empty() && !known.table.files.values().any(Mark::is_handed_on) {
            return Ok(());
        }
        let mut marks = HashMap::new();
        for (path, found) in &account.found {
            let Ok(path) = AbsPath::new(path) else { continue };
            let handed_on = known.table.files.get(&path).filter(|it| it.is_handed_on()).cloned();
            let of_a_writer = || others.iter().find_map(|it| it.cause_of_found(&path, found));
            let mark = handed_on.or_else(|| of_a_writer().map(Mark::handed_on));
            marks.extend(mark.map(|mark| (path, (mark, found))));
        }
        if marks.is_empty() {
            return Ok(());
        }
        let changes = first_changes(account);
        self.update(|_, table| {
            for (path, (mark, found)) in marks {
                match (changes.get(&*path), disk::stat(&path)) {
                    (Some(changed), _) => {
                        let digest = changed.before.as_ref().and_then(Version::digest);
                        table.put(path, mark.on(found, digest));
                    }
                    // It has put the file back as it found it.
                    (None, Some(now)) if account.takes_back(&path) => {
                        table.add(path, &now, mark.cause)
                    }
                    (None, _) => {}
                }
            }
        })
    }

    /// Leaves a mark for each running command that has changed one of this one's files since. With no
    /// account, those are all that its ledger has.
    pub(super) fn hand_on(
        &self,
        run: &Running,
        account: Option<&Aftermath>,
        session: &str,
    ) -> io::Result<()> {
        let own = &run.span;
        let paths: Vec<&Path> = match account {
            Some(account) => {
                account.changed.iter().filter(|it| it.is_overtaken()).map(|it| &*it.path).collect()
            }
            None => own.written.iter().flat_map(|it| it.paths()).map(|it| &**it).collect(),
        };
        let causes = paths.into_iter().filter_map(|it| AbsPath::new(it).ok().zip(own.cause_at(it)));
        let causes: Vec<_> = causes.collect();
        if causes.is_empty() {
            return Ok(());
        }
        let changes = account.map(first_changes).unwrap_or_default();
        let hand_on = |marks: &Self| {
            let others = marks.spans_beside(Some(run))?;
            let is_taken_up = |path: &Path| others.iter().any(|it| it.has_touched(path));
            let causes: Vec<_> = causes.iter().filter(|(path, _)| is_taken_up(path)).collect();
            let mark_all = |known: &Known, table: &mut Table| {
                for (path, cause) in &causes {
                    let mut mark = Mark::handed_on(*cause);
                    mark.before =
                        changes.get(&**path).and_then(|it| known.last_trusted(it, session));
                    table.put(path.clone(), mark);
                }
            };
            if causes.is_empty() { Ok(()) } else { marks.update(mark_all) }
        };
        hand_on(self)?;
        self.for_each_neighbour(hand_on)
    }
}
