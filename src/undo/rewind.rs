//! `/rewind`. It does not touch authority: taint and revocations stay as they are.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Console, Grantor, JournalError};
use vouchsafe_common::cancel::Cancel;

use super::plan::Plan;
use super::report::Report;
use super::{Extent, OnEdit, Progress, timeline, undo_within};
use crate::history::{Logged, Point};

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

pub fn preview_rewind(broker: &Console, point: &Point) -> Result<Preview, JournalError> {
    let timeline = timeline(broker)?;
    let changes = timeline.since(point.seq);
    let mut plan = Plan::of(broker, &timeline, &changes, OnEdit::Refuse);
    let meets_edits = !plan.edited.is_empty() || !plan.served.is_empty();
    let left = plan.take_left();
    let changed = plan.work.as_changes();
    let refs: Vec<_> = plan.work.refs.iter().map(|it| it.removed.clone()).collect();
    let logs: Vec<_> = plan.work.logs.iter().map(|it| it.log.to_path_buf()).collect();
    let packages = plan.work.packages.iter().map(|it| &*it.to).collect();
    let report = Report {
        changed: &changed,
        refs: &refs,
        logs: &logs,
        packages,
        left: &left,
        turn: &changes,
    };
    let text = report.foreseen(broker.log().state());
    let restores_any = plan.work.paths().next().is_some();
    Ok(Preview { text, restores_any, meets_edits })
}

/// Whether the conversation went back. It does not if the files were to go too, and could not.
pub fn rewind(
    broker: &Console,
    point: &Point,
    what: Rewinding,
    by: Grantor,
    cancel: &Cancel,
) -> Result<bool, JournalError> {
    let who = by.who();
    if let Rewinding::Files(on_edit) | Rewinding::Both(on_edit) = what {
        let undone =
            undo_within(broker, Extent::Since(point), on_edit, by, cancel)? != Progress::Stopped;
        if !undone || matches!(what, Rewinding::Files(_)) {
            return Ok(false);
        }
    }
    broker.log().rewind(point, who).map(|()| true)
}
