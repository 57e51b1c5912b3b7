//! `/undo`: puts back the files that one turn changed. Everything is checked, then every write is
//! decided and journalled, and only then is anything touched.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_policy::{AbsPath, Action, Trust};

use super::command::Role;
use super::restore;
use super::undo_plan::{Plan, as_changes};
use super::{Broker, Grantor, JournalError, Labelled, Permit, Refusal, now};
use crate::cancel::Cancel;
use crate::history::{Point, Timeline};
use crate::text::{clip, some_of};
use crate::wording::undo::{Report, on_one_line};
use crate::workspace::{Aftermath, Changed, Version};

const WITHHELD: &str = "rule `protected-path` set it aside";

/// What to do when a file is no longer as the agent left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnEdit {
    Refuse,
    /// Leave that file, and undo the rest.
    Skip,
}

/// Whose changes are undone.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    LastTurn,
    Since(&'a Point),
}

impl Permit<Plan> {
    /// Gives the changes that were made, and the paths that failed.
    fn restore(self, broker: &Broker) -> (Vec<Changed>, BTreeMap<PathBuf, String>) {
        let Plan { steps, contents, suspect, .. } = self.redeem();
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
            let put = || restore::put(path, there, version, bytes);
            let approved = !suspect.contains(&**path);
            match if approved { broker.workspace.approved(path, put) } else { put().map(drop) } {
                Ok(()) => drop(done.insert(path, (*now, *wanted))),
                Err(error) => drop(failed.insert(path.to_path_buf(), error.to_string())),
            }
        }
        (as_changes(done), failed)
    }
}

impl Broker {
    pub(super) fn timeline(&self) -> Result<Timeline, JournalError> {
        let (store, id) = {
            let mut log = self.log();
            log.commit()?;
            (log.store().clone(), log.state().id.clone())
        };
        Timeline::read(&store, &id)
    }

    /// Undoes the last turn that changed files and has not been undone, and tells the model.
    pub(crate) fn undo(
        &self,
        on_edit: OnEdit,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        self.undo_within(Extent::LastTurn, on_edit, by, cancel).map(drop)
    }

    /// Whether it ran to its end.
    pub(super) fn undo_within(
        &self,
        extent: Extent<'_>,
        on_edit: OnEdit,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<bool, JournalError> {
        let timeline = self.timeline()?;
        let (last, onwards) = match extent {
            Extent::LastTurn => (timeline.last_turn(), ""),
            Extent::Since(Point { seq, prompt, .. }) => {
                let prompt = prompt.as_deref().unwrap_or_default();
                (Some((*seq, prompt, timeline.since(*seq))), " and all after it")
            }
        };
        let (retry, rest) = match extent {
            Extent::LastTurn => ("`/undo` tries again, and `/undo rest` moves on.", "`/undo rest`"),
            Extent::Since(_) => ("`/rewind` tries again.", "A second `/rewind`"),
        };
        let summary = last.as_ref().map(|(_, it, _)| format!("\"{}\"{onwards}", clip(it, 60)));
        let summary = summary.unwrap_or_default();
        let call = self.call(self.next_operation(), Timeline::UNDO, summary.clone(), cancel);
        let Some((turn, _, changes)) = last else {
            let why = "There is nothing to undo: no turn's changes to files remain.";
            return call.finish(Err(Refusal::Failed(why.to_owned()))).map(|()| false);
        };
        let mut plan = Plan::of(self, &timeline, &changes);
        if let Some(names) =
            some_of(plan.edited.iter().map(|path| on_one_line(&self.ground.workspace, path)))
            && on_edit == OnEdit::Refuse
        {
            let why = format!(
                "Nothing was undone, because it would overwrite a later edit to {names}. \
                 {rest} leaves what was edited and undoes the rest."
            );
            return call.finish(Err(Refusal::Failed(why))).map(|()| false);
        }
        let mut left = plan.take_left();
        let writes = plan.steps.keys().map(|path| Action::Write(self.facts(path.clone(), None)));
        let permit = call.authorize_all(writes.collect(), &by, plan);
        let authority = self.authority();
        // Old files among new ones can add up to what no command was let leave, such as a repository.
        let guarded = permit.and_then(|permit| {
            let view = self.view(&authority, now(), Vec::new(), Role::Foreground);
            let guard = self.workspace.guard(&view.exposure);
            let guard =
                guard.map_err(|why| Refusal::Failed(format!("Nothing was undone: {why}.")))?;
            let span = self.begin_span(None, false)?;
            let (restored, mut account) = (permit.restore(self), guard.settle());
            // It brings back earlier instructions, whose content says whether they were marked.
            account.instructions_changed.clear();
            account.changed.clone_from(&restored.0);
            self.end_span(Some(span), Some(&account));
            Ok((restored, account))
        });
        let ((mut changed, failed), Aftermath { withheld, problems, .. }) = match guarded {
            Ok(done) => done,
            Err(refusal) => return call.finish(Err(refusal)).map(|()| false),
        };
        let is_over = failed.is_empty() || on_edit == OnEdit::Skip;
        left.extend(failed);
        left.extend(withheld.iter().map(|it| (it.path.clone(), WITHHELD.to_owned())));
        changed.retain(|it| !left.contains_key(&it.path));

        // A file's name is content too.
        let trusted = |path: &Path| {
            AbsPath::new(path).is_ok_and(|it| authority.trust_of_path(&it) == Trust::Trusted)
        };
        let report = Report { changed: &changed, left: &left, turn: &changes };
        let told = report.done(self.log().state(), trusted);
        let told = format!("The person undid your changes to files in the turn {summary}.\n{told}");
        let mut told = Labelled::own(told);
        let report = report.done(self.log().state(), |_| true);
        let changed_total = changed.iter().filter_map(Changed::kind).count();
        let account =
            Aftermath { changed, changed_total, withheld, problems, ..Aftermath::default() };
        self.record_changes(account, &mut told.evidence);
        told.evidence.facts.undoes = turn.try_into().ok().filter(|_| is_over);
        told.evidence.facts.and_later = is_over && matches!(extent, Extent::Since(_));
        let ended = if is_over { Ok(report) } else { Err(format!("{report}\n{retry}")) };
        self.finish_with_attachment(call, Ok(told), ended).map(|()| is_over)
    }
}
