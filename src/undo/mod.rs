//! `/undo` and `/redo`: put back the files that one turn, or one undo, changed. Everything is
//! checked, then every write is decided and journalled, and only then is anything touched.

mod packages;
mod plan;
mod refs;
mod report;
mod rewind;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_broker::restore::{Restored, TakenBack};
use vouchsafe_broker::{Broker, Console, Grantor, JournalError, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{clip, some_of};
use vouchsafe_policy::{AbsPath, Trust};

use self::plan::Plan;
use self::report::{Report, on_one_line};
use crate::history::{Changes, Logged, Point, Timeline};
pub use rewind::{Preview, Rewinding, preview_rewind, rewind};

/// What to do when a file is no longer as the agent left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnEdit {
    Refuse,
    /// Leave that file, and undo the rest.
    Skip,
    /// Refuse, but take what a server changed for the agent's work.
    TakeServed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Undo,
    Redo,
}

/// How far an undo got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The turn is still the next to be undone.
    Stopped,
    /// It ran to its end, and left files that nobody had told it to leave.
    Partial,
    Whole,
}

/// Whose changes are taken back.
#[derive(Clone, Copy)]
enum Extent<'a> {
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

    /// How a person tries again, how they have it leave what is in the way, and how take a server's changes.
    fn forms(self, by: &Grantor) -> [String; 3] {
        let tool = self.tool();
        match (self, by.who()) {
            (Self::Since(_), _) => {
                ["`/rewind`".into(), "A second `/rewind`".into(), "`/undo all`".into()]
            }
            (_, crate::history::Who::Flag(_)) => {
                ["The same command".into(), "`--rest`".into(), "`--all`".into()]
            }
            _ => [format!("`/{tool}`"), format!("`/{tool} rest`"), format!("`/{tool} all`")],
        }
    }
}

fn timeline(broker: &Broker) -> Result<Timeline, JournalError> {
    broker.record_jobs_changes();
    let mut log = broker.log();
    log.commit()?;
    let store = log.store().clone();
    let id = log.state().id.clone();
    drop(log);
    Timeline::read(&store, &id)
}

/// Undoes the last turn that changed files and has not been undone, or redoes what the last
/// undo took back. It tells the model.
pub fn undo(
    broker: &Console,
    direction: Direction,
    on_edit: OnEdit,
    by: Grantor,
    cancel: &Cancel,
) -> Result<Progress, JournalError> {
    let extent = if direction == Direction::Undo { Extent::LastTurn } else { Extent::LastUndo };
    undo_within(broker, extent, on_edit, by, cancel)
}

fn undo_within(
    broker: &Console,
    extent: Extent<'_>,
    on_edit: OnEdit,
    by: Grantor,
    cancel: &Cancel,
) -> Result<Progress, JournalError> {
    let timeline = timeline(broker)?;
    let found = extent.find(&timeline);
    let summary = found.as_ref().map(|(_, name, _)| name.clone()).unwrap_or_default();
    let call = broker.call(broker.next_operation(), extent.tool(), summary.clone(), cancel);
    let is_redo = matches!(extent, Extent::LastUndo);
    let Some((seq, _, changes)) = found else {
        let why = match is_redo {
            true => "There is nothing to redo: no undo stands.",
            false => "There is nothing to undo: no turn's changes to files remain.",
        };
        return call.finish(Err(Refusal::Failed(why.to_owned()))).map(|()| Progress::Stopped);
    };
    let [again, rest, all] = extent.forms(&by);
    let mut plan = Plan::of(broker, &timeline, &changes, on_edit);
    let names = |paths: &[PathBuf]| {
        some_of(paths.iter().map(|it| on_one_line(&broker.ground().workspace, it)))
    };
    let (done, does) = if is_redo { ("redone", "redoes") } else { ("undone", "undoes") };
    let edited = names(&plan.edited).map(|names| {
        format!(
            "it would overwrite a later edit to {names}. {rest} leaves what was edited and {does} the rest."
        )
    });
    let served = names(&plan.served).map(|names| {
        format!(
            "a server changed {names}, which may be your use of it. {rest} leaves that and {does} \
             the rest. {all} takes it too."
        )
    });
    if let Some(why) = edited.or(served).filter(|_| on_edit != OnEdit::Skip) {
        let why = format!("Nothing was {done}, because {why}");
        return call.finish(Err(Refusal::Failed(why))).map(|()| Progress::Stopped);
    }
    let falls_short = plan.falls_short(on_edit);
    let mut left = plan.take_left();
    let why = "a job from an earlier turn has changed it between turns";
    left.extend(changes.left_to_jobs.iter().map(|path| (path.to_path_buf(), why.to_owned())));
    let restored = call.restore(plan.work, &broker.consent(&by)).and_then(|permit| permit.apply());
    let mut restored = match restored {
        Ok(restored) => restored,
        Err(refusal) => return call.finish(Err(refusal)).map(|()| Progress::Stopped),
    };
    let failed = restored.examine(|it| it.failed.clone());
    let is_over = failed.is_empty() || on_edit == OnEdit::Skip;
    let progress = match is_over {
        false => Progress::Stopped,
        true if falls_short || !failed.is_empty() => Progress::Partial,
        true => Progress::Whole,
    };
    left.extend(failed);

    // A file's name is content too.
    let authority = broker.authority();
    let trusted = |path: &Path| {
        AbsPath::new(path).is_ok_and(|it| authority.trust_of_path(&it) == Trust::Trusted)
    };
    if is_over {
        restored = restored.completing(match extent {
            Extent::LastTurn => TakenBack::Turn(seq),
            Extent::Since(_) => TakenBack::TurnAndLater(seq),
            Extent::LastUndo => TakenBack::Undo(seq),
        });
    }
    let describe = |Restored { changed, refs, logs, packages, .. }: &Restored,
                    named: &dyn Fn(&Path) -> bool| {
        let packages = packages.iter().map(|it| &*it.to).collect();
        Report { changed, refs, logs, packages, left: &left, turn: &changes }.done(
            broker.log().state(),
            is_redo,
            named,
        )
    };
    let mut report = vec![restored.examine(|it| describe(it, &|_| true))];
    if matches!(extent, Extent::LastTurn) {
        report.extend(timeline.passed_over());
    }
    let report = report.join("\n");
    let act = if is_redo { "put back" } else { "undid" };
    let told = restored.map(|it| {
        let done = describe(&it, &trusted);
        format!("The person {act} your changes to files in the turn {summary}.\n{done}")
    });
    let ended = match is_over {
        true => Ok(report),
        false => Err(format!("{report}\n{again} tries again. {rest} moves on.")),
    };
    call.finish_attaching(Ok(told), ended).map(|()| progress)
}

/// Records what commands did that were running when vouchsafe last ended.
pub fn recover_changes(console: &Console) -> Result<(), JournalError> {
    if !console.workspace().has_unfinished() {
        return Ok(());
    }
    console.recover_changes(&Vec::from_iter(timeline(console)?.accounts()))
}
