//! `/rewind` and `/context pin`. Neither touches authority: taint and revocations stay as they are.

use serde::{Deserialize, Serialize};

use super::undo::{Extent, OnEdit};
use super::undo_plan::{Plan, as_changes};
use super::{Broker, Grantor, JournalError, Refusal};
use crate::cancel::Cancel;
use crate::history::{Point, Record};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pinning {
    /// That turn, or the latest.
    Pin(Option<u64>),
    /// That turn, or the latest that is pinned.
    Unpin(Option<u64>),
}

impl Broker {
    pub(crate) fn preview_rewind(&self, point: &Point) -> Result<Preview, JournalError> {
        let timeline = self.timeline()?;
        let changes = timeline.since(point.seq);
        let mut plan = Plan::of(self, &timeline, &changes);
        let (meets_edits, left) = (!plan.edited.is_empty(), plan.take_left());
        let changed = as_changes(plan.steps);
        let text =
            Report { changed: &changed, left: &left, turn: &changes }.foreseen(self.log().state());
        Ok(Preview { text, restores_any: !changed.is_empty(), meets_edits })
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
        let context = log.conversation();
        let (present, pins) = (context.turns(), context.pinned_turns());
        let (turn, pinned) = match pinning {
            Pinning::Pin(turn) => (turn.or(present.last().copied()), true),
            Pinning::Unpin(turn) => (turn.or(pins.last().copied()), false),
        };
        let why = match turn {
            None if pinned => "There is no turn in the context to pin.".to_owned(),
            None => "No turn is pinned.".to_owned(),
            Some(turn) if !present.contains(&turn) => {
                format!("Turn {turn} is not in the context. /context lists those that are.")
            }
            Some(turn) if pins.contains(&turn) == pinned => {
                format!("Turn {turn} is {} pinned.", if pinned { "already" } else { "not" })
            }
            Some(turn) => {
                log.append(Record::Pin { turn, pinned, by: by.0.clone() }, &[])?;
                return Ok(log.commit()?);
            }
        };
        Err(Refusal::Invalid(why))
    }
}
