//! `vouchsafe undo`: takes back a closed session's changes, and records that in its own journal.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use vouchsafe_broker::Grantor;
use vouchsafe_broker::workspace::has_unfinished_commands;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::Inert;

use super::{Among, Event, Launch, Resume, SessionError, Sink};
use crate::config::{SessionKind, UsageError, WorkspaceState};
use crate::history::{MAX_PASSED_OVER, Record, Timeline, part};
use crate::undo::{Direction, OnEdit, Progress};

/// How many of the directory's latest sessions are looked at.
const MAX_SEARCHED: usize = 200;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub session_id: String,
    /// The prompt or the command whose changes these are.
    pub turn: String,
    /// Whether it ran to its end.
    pub done: bool,
    /// Whether it also left no file, but for those edited that `--rest` passes over.
    pub whole: bool,
    pub report: String,
}

impl fmt::Display for Undone {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{} in session {}", Inert::line(&self.turn), self.session_id)?;
        self.report.lines().try_for_each(|line| writeln!(to, "{}", Inert::line(line)))
    }
}

#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub fn undo(
    launch: &Launch,
    session: Option<&str>,
    direction: Direction,
    on_edit: OnEdit,
) -> Result<Undone, SessionError> {
    let (session_id, passed_over) = match session {
        Some(given) => (launch.find_session(given, Among::All)?, Vec::new()),
        None => latest(launch, direction)?,
    };
    let undone =
        Arc::new(Mutex::new(Undone { session_id: session_id.clone(), ..Undone::default() }));
    let heard = Arc::clone(&undone);
    let sink: Sink = Arc::new(move |event| {
        if let Event::Recorded(line) = event
            && matches!(&line.record, Record::Outcome(_))
        {
            let mut undone = lock(&heard);
            undone.turn = line.text(part::SUMMARY).unwrap_or_default();
            undone.report = line.text(part::TEXT).unwrap_or_default();
        }
    });
    let launch = Launch { resume: Resume::ToUndo(session_id), ..launch.clone() };
    let (broker, _courier) = launch.open(SessionKind::Check, None, &sink)?;
    let progress =
        crate::undo::undo(&broker, direction, on_edit, Grantor::flag("undo"), &Cancel::new()?)?;
    broker.close()?;
    let done = progress != Progress::Stopped;
    let whole = progress == Progress::Whole;
    let undone = std::mem::take(&mut *lock(&undone));
    let report = [undone.report].into_iter().chain(passed_over.into_iter().take(MAX_PASSED_OVER));
    Ok(Undone { done, whole, report: Vec::from_iter(report).join("\n"), ..undone })
}

/// The directory's latest session that has something to undo, or the one that undid last. With it
/// comes what later sessions have changed.
fn latest(launch: &Launch, direction: Direction) -> Result<(String, Vec<String>), SessionError> {
    let mut passed_over = Vec::new();
    let store = launch.dirs.store();
    let mut redoable = Vec::new();
    for id in launch.dirs.recent_sessions(&launch.workspace).into_iter().take(MAX_SEARCHED) {
        let timeline = match Timeline::read(&store, &id) {
            // It ended before its first record was durable, and so before it changed anything.
            Err(vouchsafe_broker::journal::Error::NotFound(_)) => continue,
            timeline => timeline?,
        };
        let has_changes =
            || timeline.last_turn().is_some() || has_unfinished_commands(&launch.dirs.state, &id);
        match direction {
            Direction::Undo if has_changes() => return Ok((id, passed_over)),
            Direction::Undo => passed_over.extend(timeline.passed_over()),
            Direction::Redo => redoable.extend(timeline.last_undone_at().map(|time| (time, id))),
        }
    }
    let verb = if direction == Direction::Undo { "undo" } else { "redo" };
    let nothing = || UsageError(format!("there is nothing to {verb} in {}", launch.workspace));
    Ok((redoable.into_iter().max().ok_or_else(nothing)?.1, passed_over))
}
