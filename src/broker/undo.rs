//! `/undo`: puts back the files that one turn changed. Everything is checked, then every write is
//! decided and journalled, and only then is anything touched.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Action, Trust};

use super::changes::some_of;
use super::restore::{self, Sight};
use super::{Broker, Grantor, JournalError, Labelled, Permit, Refusal};
use crate::cancel::Cancel;
use crate::history::{Changes, Label, Timeline};
use crate::text::{Inert, clip, count};
use crate::workspace::{Aftermath, ChangeKind, Changed, Unread, Version};

/// How many files a report names under each heading.
const MAX_LISTED: usize = 20;
const EDITED: &str = "it was changed by someone else";

/// What to do when a file is no longer as the agent left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnEdit {
    Refuse,
    /// Leave that file, and undo the rest.
    Skip,
}

#[derive(Default)]
struct Plan {
    /// From what is there now to what was there, parents first.
    steps: BTreeMap<AbsPath, (Option<Version>, Option<Version>)>,
    contents: HashMap<Hash, Vec<u8>>,
    edited: Vec<PathBuf>,
    /// What cannot be undone, and why.
    left: BTreeMap<PathBuf, String>,
}

impl Plan {
    fn of(timeline: &Timeline, changes: &Changes) -> Self {
        let earlier = || changes.paths.values().filter_map(|spans| spans[0].before?.digest());
        let mut plan = Self { contents: timeline.contents(earlier()), ..Self::default() };
        let lost: HashSet<_> = earlier().filter(|it| !plan.contents.contains_key(it)).collect();
        let is_lost = |side: Option<Version>| {
            side.and_then(|it| it.digest()).is_some_and(|it| lost.contains(&it))
        };
        for (path, spans) in &changes.paths {
            let (before, after) = (spans[0].before, spans[spans.len() - 1].after);
            let only_copy = after.is_some() && spans.iter().any(|it| it.moved_in) || is_lost(after);
            let unkept = (spans.iter().find_map(|span| span.unread()))
                .or(is_lost(before).then_some(Unread::NoRoom))
                .or(only_copy.then_some(Unread::Moved));
            let (None, Ok(path)) = (unkept, AbsPath::new(path)) else {
                plan.left.insert(path.into(), unkept.unwrap_or(Unread::Name).to_string());
                continue;
            };
            let now = match restore::look(&path) {
                Sight::Is(now) => now,
                Sight::Behind(blocker) if plan.replaces(&blocker) => None,
                Sight::Behind(_) => Some(Version::Unread { why: Unread::Special }),
            };
            match () {
                () if Version::same(now, before) => {}
                () if Version::same(now, after) && spans.len() == 1 => {
                    plan.steps.insert(path, (now, before));
                }
                () => plan.edited.push(path.to_path_buf()),
            }
        }
        // A directory has to be empty before a file can have its name back.
        let in_the_way: Vec<_> = (plan.steps.iter())
            .filter(|(_, (now, before))| {
                now.is_some_and(|it| it.is_directory()) && before.is_some()
            })
            .filter(|(dir, _)| !plan.empties(dir))
            .map(|(dir, _)| dir.clone())
            .collect();
        for dir in in_the_way {
            plan.steps.remove(&dir);
            plan.edited.push(dir.to_path_buf());
        }
        plan
    }

    fn replaces(&self, path: &Path) -> bool {
        AbsPath::new(path).is_ok_and(|path| self.steps.contains_key(&path))
    }

    fn empties(&self, top: &AbsPath) -> bool {
        let beneath = self.steps.range(top.clone()..).filter(|(path, _)| top.contains(path));
        let mut dirs = beneath.filter(|(_, (now, _))| now.is_some_and(|it| it.is_directory()));
        dirs.all(|(dir, _)| {
            restore::children(dir).is_ok_and(|all| all.iter().all(|it| self.replaces(it)))
        })
    }
}

impl Permit<Plan> {
    /// Gives the changes that were made, and the paths that failed.
    fn restore(self, broker: &Broker) -> (Vec<Changed>, BTreeMap<PathBuf, String>) {
        let Plan { steps, contents, .. } = self.redeem();
        let (mut done, mut failed) = (BTreeMap::new(), BTreeMap::new());
        for (path, (now, wanted)) in steps.iter().rev() {
            let in_place =
                |now: &Version| wanted.is_some_and(|it| !it.is_directory() && !now.is_directory());
            let Some(old) = now.filter(|now| !in_place(now)) else { continue };
            match broker.workspace.approved(path, || restore::remove(path, old).map(|()| None)) {
                Ok(()) => drop(done.insert(path, (*now, None))),
                // It holds ignored files, or the person's.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && wanted.is_none() => {}
                Err(error) => drop(failed.insert(path.to_path_buf(), error.to_string())),
            }
        }
        for (path, (now, wanted)) in &steps {
            let Some(version) = wanted.filter(|_| !failed.contains_key(&**path)) else { continue };
            let there = now.filter(|_| !done.contains_key(path));
            let bytes = version.digest().and_then(|it| contents.get(&it)).map_or(&[][..], |it| it);
            match broker.workspace.approved(path, || restore::put(path, there, version, bytes)) {
                Ok(()) => drop(done.insert(path, (*now, *wanted))),
                Err(error) => drop(failed.insert(path.to_path_buf(), error.to_string())),
            }
        }
        let changed = |(path, (before, after)): (&AbsPath, _)| Changed {
            path: path.to_path_buf(),
            before,
            after,
        };
        (done.into_iter().map(changed).collect(), failed)
    }
}

impl Broker {
    /// Undoes the last turn that changed files and has not been undone, and tells the model.
    pub(crate) fn undo(
        &self,
        on_edit: OnEdit,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let (store, id) = {
            let mut log = self.log();
            log.commit()?;
            (log.store().clone(), log.state().id.clone())
        };
        let timeline = Timeline::read(&store, &id)?;
        let last = timeline.last_turn();
        let summary = last.as_ref().map(|(_, prompt, _)| format!("\"{}\"", clip(prompt, 60)));
        let summary = summary.unwrap_or_default();
        let call = self.call(self.next_operation(), Timeline::UNDO, summary.clone(), cancel);
        let Some((turn, _, changes)) = last else {
            let why = "There is nothing to undo: no turn's changes to files remain.";
            return call.finish(Err(Refusal::Failed(why.to_owned())));
        };
        let mut plan = Plan::of(&timeline, &changes);
        let edited = std::mem::take(&mut plan.edited);
        if let Some(names) = some_of(edited.iter().map(|path| self.on_one_line(path)))
            && on_edit == OnEdit::Refuse
        {
            return call.finish(Err(Refusal::Failed(format!(
                "Nothing was undone, because it would overwrite a later edit to {names}. \
                 `/undo rest` leaves what was edited and undoes the rest."
            ))));
        }
        let mut left = std::mem::take(&mut plan.left);
        left.extend(edited.into_iter().map(|path| (path, EDITED.to_owned())));
        let writes = plan.steps.keys().map(|path| Action::Write(self.facts(path.clone(), None)));
        let (changed, failed) = match call.authorize_all(writes.collect(), &by, plan) {
            Ok(permit) => permit.restore(self),
            Err(refusal) => return call.finish(Err(refusal)),
        };
        let is_over = failed.is_empty() || on_edit == OnEdit::Skip;
        left.extend(failed);

        let authority = self.log().state().authority.clone();
        // A file's name is content too.
        let trusted = |path: &Path| {
            AbsPath::new(path).is_ok_and(|it| authority.trust_of_path(&it) == Trust::Trusted)
        };
        let told = self.report(&changed, &left, &changes, trusted);
        let told = format!("The person undid your changes to files in the turn {summary}.\n{told}");
        let mut told =
            Labelled::new(told, Label { origin: "vouchsafe".to_owned(), ..Label::default() });
        let report = self.report(&changed, &left, &changes, |_| true);
        let changed_total = changed.iter().filter_map(Changed::kind).count();
        let account = Aftermath { changed, changed_total, ..Aftermath::default() };
        self.record_changes(account, &mut told.evidence);
        told.evidence.facts.undoes = is_over.then_some(turn);
        let again = || format!("{report}\n`/undo` tries again, and `/undo rest` moves on.");
        self.finish_with_attachment(
            call,
            Ok(told),
            if is_over { Ok(report.clone()) } else { Err(again()) },
        )
    }

    fn on_one_line(&self, path: &Path) -> String {
        Inert::line(&self.shown(path)).to_string()
    }

    fn report(
        &self,
        changed: &[Changed],
        left: &BTreeMap<PathBuf, String>,
        turn: &Changes,
        named: impl Fn(&Path) -> bool,
    ) -> String {
        let mut lines = Vec::new();
        let mut list = |verb: &str, entries: Vec<(&Path, String)>| {
            let shown = entries.iter().filter(|(path, _)| named(path)).take(MAX_LISTED);
            let first = lines.len();
            lines
                .extend(shown.map(|(path, why)| format!("{verb} {}{why}", self.on_one_line(path))));
            match (entries.len() - (lines.len() - first), lines.len() > first) {
                (0, _) => {}
                (more, true) => lines.push(format!("{verb} {}", count(more, "more file"))),
                (all, false) => lines.push(format!("{verb} {}", count(all, "file"))),
            }
        };
        for (verb, removed) in [("Restored", false), ("Removed", true)] {
            let fits =
                |it: &&Changed| it.kind().is_some_and(|it| (it == ChangeKind::Deleted) == removed);
            list(verb, changed.iter().filter(fits).map(|it| (&*it.path, String::new())).collect());
        }
        list(
            "Not undone:",
            left.iter().map(|(path, why)| (&**path, format!(" ({why})"))).collect(),
        );
        let rest = [(turn.ignored, "to ignored files"), (turn.unlisted, "that went unlisted")];
        let rest = rest.into_iter().filter(|(number, _)| *number > 0);
        lines.extend(
            rest.map(|(number, what)| format!("Not undone: {} {what}", count(number, "change"))),
        );
        if lines.is_empty() {
            lines.push("No file had to be restored.".to_owned());
        }
        if turn.unattributed {
            lines.push("A job was running, so some of those changes may have been its own.".into());
        }
        lines.join("\n")
    }
}
