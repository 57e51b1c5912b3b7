//! `/rewind` and `/context pin`. Neither touches authority: taint and revocations stay as they are.

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;

use super::undo::plan::Plan;
use super::undo::{Extent, OnEdit};
use super::{Broker, Grantor, JournalError, Refusal};
use crate::history::{Pinning, Point};
use crate::wording::undo::Report;

/// What a rewind takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rewinding {
    Conversation,
    Files(OnEdit),
    Both(OnEdit),
}

/// What rewinding the files would do now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub text: String,
    pub restores_any: bool,
    /// Someone else has changed one of them.
    pub meets_edits: bool,
}

impl Broker {
    pub(crate) fn preview_rewind(&self, point: &Point) -> Result<Preview, JournalError> {
        let timeline = self.timeline()?;
        let changes = timeline.since(point.seq);
        let mut plan = Plan::of(self, &timeline, &changes);
        let meets_edits = !plan.edited.is_empty();
        let left = plan.take_left();
        let changed = plan.as_changes();
        let refs: Vec<_> = plan.refs.iter().map(|it| it.removed.clone()).collect();
        let report = Report { changed: &changed, refs: &refs, left: &left, turn: &changes };
        let text = report.foreseen(self.log().state());
        Ok(Preview { text, restores_any: !changed.is_empty() || !refs.is_empty(), meets_edits })
    }

    /// Whether the conversation went back. It does not if the files were to go too, and could not.
    pub(crate) fn rewind(
        &self,
        point: &Point,
        what: Rewinding,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<bool, JournalError> {
        let who = by.0.clone();
        if let Rewinding::Files(on_edit) | Rewinding::Both(on_edit) = what {
            let undone = self.undo_within(Extent::Since(point), on_edit, by, cancel)?;
            if !undone || matches!(what, Rewinding::Files(_)) {
                return Ok(false);
            }
        }
        self.log().rewind(point, who).map(|()| true)
    }

    pub(crate) fn pin(&self, pinning: Pinning, by: &Grantor) -> Result<(), Refusal> {
        let mut log = self.log();
        let record = pinning.record(log.conversation(), by.who()).map_err(Refusal::Invalid)?;
        log.append(record, &[])?;
        Ok(log.commit()?)
    }
}
