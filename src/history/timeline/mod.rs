//! What a session's calls did to files, read back from its journal for `/diff` and `/undo`.

mod changes;

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use vouchsafe_broker::journal::{
    Authenticity, ContentReader, ContentRef, Entry, Error, Hash, Store,
};
use vouchsafe_broker::workspace::{Aftermath, FileStamp, Images, Version};
use vouchsafe_common::text::{Inert, clip};
use vouchsafe_policy::Action;

pub use self::changes::{Changes, Span};
use super::{Line, Outcome, Record, load, part, starter_of_job};

/// How many turns are named that an undo passes over.
pub const MAX_PASSED_OVER: usize = 3;

pub struct Timeline {
    steps: Vec<Step>,
    /// What each turn was asked, by the sequence number of its prompt. In a session that has no
    /// prompts, each call is a turn.
    turns: BTreeMap<u64, String>,
    /// The undos that have not been redone, by sequence number, each with what it undid and when.
    undos: BTreeMap<u64, (String, Timestamp)>,
    reader: ContentReader,
}

struct Step {
    seq: u64,
    /// `None` for what an undo or a redo did, and for what a job goes on to do once its turn is undone.
    turn: Option<u64>,
    undone_by: Option<u64>,
    by_command: bool,
    /// A job made it that a turn before the latest had started.
    is_ambient: bool,
    account: Aftermath,
    images: Option<ContentRef>,
}

/// Where the reading of a journal has got to.
#[derive(Default)]
struct Position {
    turn: Option<u64>,
    has_prompts: bool,
    /// The hooks before a turn run ahead of its prompt's record. These are their steps.
    ahead: Option<Vec<usize>>,
    /// Those after a call are recorded ahead of its outcome. Its step goes where it was decided.
    decided: Option<(String, usize)>,
    /// The turn in which each command was started, by its operation.
    started_in: HashMap<String, Option<u64>>,
    /// The latest turn that has run a command or written a file.
    active_turn: Option<u64>,
}

impl Position {
    /// Whether the agent is in the middle of a turn in which it has done more than read and answer.
    fn is_at_work(&self) -> bool {
        !self.has_prompts || self.ahead.is_none() && self.active_turn == self.turn
    }
}

impl Timeline {
    /// The tools' names in the records of an undo and a redo.
    pub const UNDO: &str = "undo";
    pub const REDO: &str = "redo";

    pub fn read(store: &Store, id: &str) -> Result<Self, Error> {
        let reading = store.read(id)?;
        if let Some(damage) = reading.damage.first() {
            return Err(Error::Damaged(*damage));
        }
        let reader = store.content(id)?;
        let mut timeline =
            Self { steps: Vec::new(), turns: BTreeMap::new(), undos: BTreeMap::new(), reader };
        let mut at = Position { ahead: Some(Vec::new()), ..Position::default() };
        for entry in reading.entries.iter().filter(|it| it.authenticity == Authenticity::Verified) {
            let wanted = |name: &str| {
                name == part::CHANGES || name == part::SUMMARY || entry.kind == "prompt"
            };
            if let Some(line) = load(entry, &timeline.reader, wanted) {
                timeline.apply(&line, entry, &mut at);
            }
        }
        timeline.fill_in_digests();
        Ok(timeline)
    }

    fn apply(&mut self, line: &Line, entry: &Entry, at: &mut Position) {
        let images = entry.content.get(part::IMAGES).cloned();
        let step = |turn, by_command| {
            let account = line.json::<Aftermath>(part::CHANGES).filter(|it| !it.background)?;
            Some(Step {
                seq: line.seq,
                turn,
                undone_by: None,
                by_command,
                is_ambient: false,
                account,
                images,
            })
        };
        let is_undoing = |tool: &str| [Self::UNDO, Self::REDO].contains(&tool);
        match &line.record {
            Record::Prompt {} => {
                at.turn = Some(line.seq);
                at.has_prompts = true;
                at.ahead.take().into_iter().flatten().for_each(|it| self.steps[it].turn = at.turn);
                self.turns.insert(line.seq, line.text(part::TEXT).unwrap_or_default());
            }
            Record::TurnEnd { .. } | Record::Resumed { .. } => at.ahead = Some(Vec::new()),
            // A turn of its own here, since the first try may have been undone.
            Record::Retried {} => {
                at.turn = Some(line.seq);
                at.ahead = None;
                self.turns.insert(line.seq, "/model retry".to_owned());
            }
            Record::Decision(ruling)
                if matches!(ruling.request.action, Action::Write(_) | Action::Command(_))
                    && ruling.within().is_none() =>
            {
                at.decided = Some((ruling.operation.clone(), self.steps.len()));
                if !at.has_prompts && !is_undoing(&ruling.request.tool) {
                    at.turn = Some(line.seq);
                    self.turns.insert(line.seq, line.text(part::SUMMARY).unwrap_or_default());
                }
                at.active_turn = at.turn;
                if matches!(ruling.request.action, Action::Command(_)) {
                    at.started_in.insert(ruling.operation.clone(), at.turn);
                }
            }
            Record::Changes { operation, .. } => {
                let job = starter_of_job(operation).unwrap_or(operation);
                let step = step(at.turn, true).map(|it| self.of_background(it, job, at));
                self.steps.extend(step);
            }
            Record::Outcome(outcome) if let Some(job) = starter_of_job(&outcome.operation) => {
                let step = step(at.turn, true).map(|it| self.of_background(it, job, at));
                self.steps.extend(step);
            }
            Record::Outcome(outcome) => {
                self.follow_undoing(outcome, line, entry.time);
                let turn = at.turn.filter(|_| !is_undoing(&outcome.tool));
                let Some(step) = step(turn, outcome.facts.command.is_some()) else { return };
                let own = at.decided.take_if(|(operation, _)| *operation == outcome.operation);
                let position = own.map_or(self.steps.len(), |(_, position)| position);
                // A job or a server ends between turns too, and is no part of the next.
                let is_hook =
                    outcome.facts.process.as_ref().is_some_and(|it| it.starts_with("hook/"));
                at.ahead.iter_mut().filter(|_| is_hook).for_each(|ahead| ahead.push(position));
                self.steps.insert(position, step);
            }
            _ => {}
        }
    }

    /// Gives a job's step its turn. What a job changes while the agent is not at work may be the person's
    /// use of it, and must not go with a later turn.
    fn of_background(&self, step: Step, operation: &str, at: &Position) -> Step {
        let first_turn = at.started_in.get(operation).copied().unwrap_or(at.turn);
        let step = Step { is_ambient: first_turn != at.turn, ..step };
        if at.is_at_work() {
            return step;
        }
        // A formatter that watches files follows the turn's last edit by a moment.
        let paths: HashSet<_> = step.account.changed.iter().map(|it| &it.path).collect();
        let of_last_turn = self.steps.iter().filter(|it| it.turn == at.turn && !it.is_ambient);
        let mut edits = of_last_turn.flat_map(|it| &it.account.changed);
        let follows_an_edit = !paths.is_empty() && edits.any(|it| paths.contains(&it.path));
        let turn = if follows_an_edit { at.turn } else { first_turn };
        // Otherwise no undo would get past that turn while the job runs.
        let is_undone = !self.undos.is_empty()
            && self.steps.iter().any(|it| it.turn == turn && it.undone_by.is_some());
        Step { turn: turn.filter(|_| !is_undone), ..step }
    }

    fn follow_undoing(&mut self, outcome: &Outcome, line: &Line, time: Timestamp) {
        if let Some(undone) = outcome.facts.undoes.map(u64::from) {
            let is_undone = |turn: u64| turn == undone || outcome.facts.and_later && turn > undone;
            for step in self.steps.iter_mut().filter(|it| it.turn.is_some_and(is_undone)) {
                step.undone_by.get_or_insert(line.seq);
            }
            self.undos.insert(line.seq, (line.text(part::SUMMARY).unwrap_or_default(), time));
        }
        if let Some(undo) = outcome.facts.redoes.map(u64::from) {
            self.steps.iter_mut().for_each(|step| _ = step.undone_by.take_if(|it| *it == undo));
            self.undos.remove(&undo);
        }
    }

    /// A file that one account only stamped may have been read for another.
    fn fill_in_digests(&mut self) {
        let read = self.accounts().flat_map(|it| &it.changed).flat_map(|it| [it.before, it.after]);
        let digests: HashMap<_, _> = read.filter_map(|it| it?.stamp().zip(it?.digest())).collect();
        for changed in self.steps.iter_mut().flat_map(|step| &mut step.account.changed) {
            for side in [&mut changed.before, &mut changed.after].into_iter().flatten() {
                if let Version::Stamped { mode, stamp } = *side
                    && let Some(&digest) = digests.get(&stamp)
                {
                    *side = Version::File { mode, digest, stamp: Some(stamp) };
                }
            }
        }
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Aftermath> {
        self.steps.iter().map(|step| &step.account)
    }

    pub fn whole(&self) -> Changes<'_> {
        self.fold(|_| true)
    }

    /// The last turn that changed files and has not been undone, with its prompt.
    pub fn last_turn(&self) -> Option<(u64, &str, Changes<'_>)> {
        self.turns.iter().rev().find_map(|(turn, prompt)| {
            let changes = self.of_turn(*turn);
            changes.are_worth_undoing().then_some((*turn, prompt.as_str(), changes))
        })
    }

    /// Says which later turns than that one changed something all the same, the latest first.
    pub fn passed_over(&self) -> Vec<String> {
        let turns = self.turns.iter().rev().map(|(turn, prompt)| (prompt, self.of_turn(*turn)));
        let later = turns.take_while(|(_, changes)| !changes.are_worth_undoing());
        let lines = later.filter_map(|(prompt, changes)| {
            let is_own = |span: &Span| !span.is_ambient;
            let what = match () {
                () if changes.may_have_moved_head => {
                    "only committed or moved git's HEAD. That stays as it is"
                }
                () if changes.uncovered > 0 || changes.paths.values().flatten().any(is_own) => {
                    "only made ignored files or changed packages and caches"
                }
                () => return None,
            };
            Some(format!("Passed over \"{}\", which {what}.", Inert::line(&clip(prompt, 60))))
        });
        lines.take(MAX_PASSED_OVER).collect()
    }

    fn of_turn(&self, turn: u64) -> Changes<'_> {
        let mut changes = self.fold(|step| step.turn == Some(turn) && step.undone_by.is_none());
        let later = self.steps.iter().rev().take_while(|it| it.seq > turn);
        let of_earlier_jobs =
            later.filter(|it| it.is_ambient && it.turn < Some(turn) && it.undone_by.is_none());
        for Step { account, .. } in of_earlier_jobs {
            for changed in account.all_changes() {
                let spans = changes.paths.get(&*changed.path);
                if spans.is_some_and(|all| all.iter().all(|it| it.is_ambient)) {
                    changes.paths.remove(&*changed.path);
                }
            }
            let shown =
                account.changed.iter().filter(|it| it.effect().is_some()).map(|it| &*it.path);
            changes.left_to_jobs.extend(shown.filter(|it| !changes.paths.contains_key(it)));
        }
        changes
    }

    /// The last undo that has not been redone, with what it undid and its own changes.
    pub fn last_undo(&self) -> Option<(u64, &str, Changes<'_>)> {
        let (undo, (what, _)) = self.undos.last_key_value()?;
        Some((*undo, what, self.fold(|step| step.seq == *undo)))
    }

    pub fn last_undone_at(&self) -> Option<Timestamp> {
        self.undos.values().last().map(|(_, time)| *time)
    }

    /// What the turns from this prompt on have changed, less those that were undone.
    pub fn since(&self, prompt: u64) -> Changes<'_> {
        self.fold(|step| step.turn.is_some_and(|it| it >= prompt) && step.undone_by.is_none())
    }

    /// Those of these contents that were kept and have not been erased. Secrets in them are masked.
    pub fn contents(&self, wanted: impl Iterator<Item = Hash>) -> HashMap<Hash, Vec<u8>> {
        let mut wanted: HashSet<_> = wanted.collect();
        let mut found = HashMap::new();
        for step in &self.steps {
            let sides = step.account.all_changes().flat_map(|it| [it.before, it.after]);
            let useful = sides.filter_map(|side| side?.digest()).any(|it| wanted.contains(&it));
            let images = step.images.as_ref().filter(|_| useful);
            let Some(packed) = images.and_then(|at| self.reader.get(at).ok()) else { continue };
            let images = Images::unpack(&packed).filter(|(digest, _)| wanted.remove(digest));
            found.extend(images.map(|(digest, bytes)| (digest, bytes.to_vec())));
        }
        found
    }

    /// The names of the files that were kept outside the journal, by the stamp that each had.
    pub fn kept_files(&self) -> HashMap<FileStamp, Vec<&str>> {
        let mut kept = HashMap::<_, Vec<_>>::new();
        for changed in self.accounts().flat_map(Aftermath::all_changes) {
            if let Some((stamp, name)) =
                changed.before.and_then(|it| it.stamp()).zip(changed.kept.as_deref())
            {
                kept.entry(stamp).or_default().push(name);
            }
        }
        kept
    }
}
