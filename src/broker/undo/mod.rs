//! `/undo` and `/redo`: put back the files that one turn, or one undo, changed. Everything is
//! checked, then every write is decided and journalled, and only then is anything touched.

mod apply;
pub(super) mod plan;
mod refs;
mod restore;

use std::path::Path;

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{clip, some_of};
use vouchsafe_policy::{AbsPath, Action, Trust};

use super::{Broker, Grantor, JournalError, Labelled, Refusal};
use crate::history::{Changes, Point, Timeline};
use crate::wording::undo::{Report, on_one_line};
use apply::Applied;
use plan::Plan;

/// What to do when a file is no longer as the agent left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnEdit {
    Refuse,
    /// Leave that file, and undo the rest.
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Undo,
    Redo,
}

/// Whose changes are taken back.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    LastTurn,
    Since(&'a Point),
    LastUndo,
}

impl<'a> Extent<'a> {
    fn tool(self) -> &'static str {
        if matches!(self, Self::LastUndo) { Timeline::REDO } else { Timeline::UNDO }
    }

    /// Its sequence number, its name for a person, and its changes.
    fn find(self, timeline: &'a Timeline) -> Option<(u64, String, Changes<'a>)> {
        let quoted = |prompt: &str| format!("\"{}\"", clip(prompt, 60));
        match self {
            Self::LastTurn => timeline.last_turn().map(|(seq, it, all)| (seq, quoted(it), all)),
            Self::Since(Point { seq, prompt, .. }) => {
                let name = quoted(prompt.as_deref().unwrap_or_default()) + " and all after it";
                Some((*seq, name, timeline.since(*seq)))
            }
            Self::LastUndo => timeline.last_undo().map(|(seq, it, all)| (seq, it.to_owned(), all)),
        }
    }

    /// How a person tries again, and how they have it leave what is in the way.
    fn forms(self, by: &Grantor) -> [String; 2] {
        let tool = self.tool();
        match (self, &by.0) {
            (Self::Since(_), _) => ["`/rewind`".into(), "A second `/rewind`".into()],
            (_, crate::history::Who::Flag(_)) => ["The same command".into(), "`--rest`".into()],
            _ => [format!("`/{tool}`"), format!("`/{tool} rest`")],
        }
    }
}

impl Broker {
    pub(super) fn timeline(&self) -> Result<Timeline, JournalError> {
        self.record_jobs_changes();
        let mut log = self.log();
        log.commit()?;
        let store = log.store().clone();
        let id = log.state().id.clone();
        drop(log);
        Timeline::read(&store, &id)
    }

    /// Undoes the last turn that changed files and has not been undone, or redoes what the last
    /// undo took back. It tells the model, and says whether it ran to its end.
    pub(crate) fn undo(
        &self,
        direction: Direction,
        on_edit: OnEdit,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<bool, JournalError> {
        let extent = if direction == Direction::Undo { Extent::LastTurn } else { Extent::LastUndo };
        self.undo_within(extent, on_edit, by, cancel)
    }

    pub(super) fn undo_within(
        &self,
        extent: Extent<'_>,
        on_edit: OnEdit,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<bool, JournalError> {
        let timeline = self.timeline()?;
        let found = extent.find(&timeline);
        let summary = found.as_ref().map(|(_, name, _)| name.clone()).unwrap_or_default();
        let call = self.call(self.next_operation(), extent.tool(), summary.clone(), cancel);
        let is_redo = matches!(extent, Extent::LastUndo);
        let Some((seq, _, changes)) = found else {
            let why = match is_redo {
                true => "There is nothing to redo: no undo stands.",
                false => "There is nothing to undo: no turn's changes to files remain.",
            };
            return call.finish(Err(Refusal::Failed(why.to_owned()))).map(|()| false);
        };
        let [again, rest] = extent.forms(&by);
        let mut plan = Plan::of(self, &timeline, &changes);
        let edited =
            some_of(plan.edited.iter().map(|path| on_one_line(&self.ground.workspace, path)));
        if let Some(names) = edited.filter(|_| on_edit == OnEdit::Refuse) {
            let (done, does) = if is_redo { ("redone", "redoes") } else { ("undone", "undoes") };
            let why = format!(
                "Nothing was {done}, because it would overwrite a later edit to {names}. \
                 {rest} leaves what was edited and {does} the rest."
            );
            return call.finish(Err(Refusal::Failed(why))).map(|()| false);
        }
        let mut left = plan.take_left();
        let writes =
            plan.paths().map(|path| Action::Write(self.facts(path.clone(), None))).collect();
        let applied = call.authorize_all(writes, &by, plan).and_then(|permit| {
            let span = self.begin_span(None)?;
            let applied = permit.apply(self, &call.operation);
            // It brings back earlier instructions, whose content says whether they were marked.
            self.end_span(Some(span), Some(&applied.account));
            Ok(applied)
        });
        let Applied { account, refs, failed } = match applied {
            Ok(applied) => applied,
            Err(refusal) => return call.finish(Err(refusal)).map(|()| false),
        };
        let is_over = failed.is_empty() || on_edit == OnEdit::Skip;
        left.extend(failed);

        // A file's name is content too.
        let authority = self.authority();
        let trusted = |path: &Path| {
            AbsPath::new(path).is_ok_and(|it| authority.trust_of_path(&it) == Trust::Trusted)
        };
        let changed: Vec<_> = account.all_changes().cloned().collect();
        let report = Report { changed: &changed, refs: &refs, left: &left, turn: &changes };
        let act = if is_redo { "put back" } else { "undid" };
        let told = report.done(self.log().state(), trusted);
        let mut told = Labelled::own(format!(
            "The person {act} your changes to files in the turn {summary}.\n{told}"
        ));
        let report = report.done(self.log().state(), |_| true);
        self.record_changes(account, &mut told.evidence);
        let facts = &mut told.evidence.facts;
        *(if is_redo { &mut facts.redoes } else { &mut facts.undoes }) =
            seq.try_into().ok().filter(|_| is_over);
        facts.and_later = is_over && matches!(extent, Extent::Since(_));
        let ended = match is_over {
            true => Ok(report),
            false => Err(format!("{report}\n{again} tries again. {rest} moves on.")),
        };
        self.finish_with_attachment(call, Ok(told), ended).map(|()| is_over)
    }
}
