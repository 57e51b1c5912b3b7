//! What a session's calls did to files, read back from its journal for `/diff` and `/undo`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use vouchsafe_journal::{ContentReader, ContentRef, Error, Hash, Standing, Store};
use vouchsafe_policy::Action;

use super::{Record, load, part};
use crate::workspace::{Aftermath, Images, Unread, Version};

pub struct Timeline {
    steps: Vec<Step>,
    /// The text of each prompt that has not been undone, by its sequence number.
    standing: BTreeMap<u64, String>,
    reader: ContentReader,
}

struct Step {
    /// `None` for what an undo did.
    turn: Option<u64>,
    by_command: bool,
    account: Aftermath,
    images: Option<ContentRef>,
}

/// Changes to one path, with nobody else's in between.
#[derive(Clone, Copy)]
pub struct Span {
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// On the way it received a file of which there is no other copy.
    pub moved_in: bool,
    /// A command began it, so nobody was shown `before`.
    pub by_command: bool,
}

#[derive(Default)]
pub struct Changes<'a> {
    pub paths: BTreeMap<&'a Path, Vec<Span>>,
    pub ignored: usize,
    pub unlisted: usize,
    pub unattributed: bool,
}

impl Span {
    pub fn unread(&self) -> Option<Unread> {
        [self.before, self.after].into_iter().find_map(|side| match side {
            Some(Version::Unread { why }) => Some(why),
            _ => None,
        })
    }

    fn is_void(&self) -> bool {
        Version::same(self.before, self.after) && self.unread().is_none()
    }
}

impl Timeline {
    /// The tool's name in the records of an undo.
    pub const UNDO: &str = "undo";

    pub fn read(store: &Store, id: &str) -> Result<Self, Error> {
        let (reading, reader) = (store.read(id)?, store.content(id)?);
        if let Some(damage) = reading.damage.first() {
            return Err(Error::Damaged(*damage));
        }
        let (mut steps, mut standing, mut turn) = (Vec::<Step>::new(), BTreeMap::new(), None);
        // The hooks before a turn run ahead of its prompt's record. These are their steps.
        let mut ahead = Some(Vec::<usize>::new());
        // Those after a call are recorded ahead of its outcome. Its step goes where it was decided.
        let mut decided: Option<(String, usize)> = None;
        for entry in reading.entries.iter().filter(|it| it.standing == Standing::Verified) {
            let wanted = |name: &str| name == part::CHANGES || entry.kind == "prompt";
            let Some(line) = load(entry, &reader, wanted) else { continue };
            match &line.record {
                Record::Prompt {} => {
                    turn = Some(line.seq);
                    ahead.take().into_iter().flatten().for_each(|at| steps[at].turn = turn);
                    standing.insert(line.seq, line.text(part::TEXT).unwrap_or_default());
                }
                Record::TurnEnd { .. } | Record::Resumed { .. } => ahead = Some(Vec::new()),
                // A turn of its own here, since the first try may have been undone.
                Record::Retried {} => {
                    (turn, ahead) = (Some(line.seq), None);
                    standing.insert(line.seq, "/model retry".to_owned());
                }
                Record::Decision(ruling)
                    if matches!(ruling.request.action, Action::Write(_) | Action::Command(_)) =>
                {
                    decided = Some((ruling.operation.clone(), steps.len()));
                }
                Record::Outcome(outcome) => {
                    match outcome.facts.undoes.map(u64::from) {
                        Some(turn) if outcome.facts.and_later => drop(standing.split_off(&turn)),
                        Some(turn) => drop(standing.remove(&turn)),
                        None => {}
                    }
                    let turn = turn.filter(|_| outcome.tool != Self::UNDO);
                    let by_command = outcome.facts.command.is_some();
                    let images = entry.content.get(part::IMAGES).cloned();
                    let account = line.json::<Aftermath>(part::CHANGES).filter(|it| !it.background);
                    let Some(account) = account else { continue };
                    let own = decided.take_if(|(operation, _)| *operation == outcome.operation);
                    let at = own.map_or(steps.len(), |(_, at)| at);
                    if let Some(ahead) = ahead.as_mut().filter(|_| outcome.facts.guest.is_some()) {
                        ahead.push(at);
                    }
                    steps.insert(at, Step { turn, by_command, account, images });
                }
                _ => {}
            }
        }
        Ok(Self { steps, standing, reader })
    }

    pub fn whole(&self) -> Changes<'_> {
        self.fold(|_| true)
    }

    /// The last turn that changed files and has not been undone, with its prompt.
    pub fn last_turn(&self) -> Option<(u64, &str, Changes<'_>)> {
        self.standing.iter().rev().find_map(|(turn, prompt)| {
            let changes = self.fold(|step| step.turn == Some(*turn));
            (!changes.paths.is_empty()).then_some((*turn, prompt.as_str(), changes))
        })
    }

    /// What the turns from this prompt on have changed, less those that were undone.
    pub fn since(&self, prompt: u64) -> Changes<'_> {
        self.fold(|step| {
            step.turn.is_some_and(|it| it >= prompt && self.standing.contains_key(&it))
        })
    }

    /// Those of these contents that were kept and have not been erased. Secrets in them are masked.
    pub fn contents(&self, wanted: impl Iterator<Item = Hash>) -> HashMap<Hash, Vec<u8>> {
        let (mut wanted, mut found): (HashSet<_>, HashMap<_, _>) =
            (wanted.collect(), HashMap::new());
        for step in &self.steps {
            let sides = step.account.changed.iter().flat_map(|it| [it.before, it.after]);
            let useful = sides.filter_map(|side| side?.digest()).any(|it| wanted.contains(&it));
            let images = step.images.as_ref().filter(|_| useful);
            let Some(packed) = images.and_then(|at| self.reader.get(at).ok()) else { continue };
            let images = Images::unpack(&packed).filter(|(digest, _)| wanted.remove(digest));
            found.extend(images.map(|(digest, bytes)| (digest, bytes.to_vec())));
        }
        found
    }

    fn fold(&self, counts: impl Fn(&Step) -> bool) -> Changes<'_> {
        let mut all = Changes::default();
        for Step { account, by_command, .. } in self.steps.iter().filter(|step| counts(step)) {
            all.ignored += account.ignored.values().sum::<usize>();
            all.unlisted += account.unlisted();
            all.unattributed |= account.unattributed;
            for changed in &account.changed {
                let (before, after) = (changed.before, changed.after);
                let moved_in = after == Some(Version::Unread { why: Unread::Moved });
                let spans = all.paths.entry(&changed.path).or_default();
                match spans.last_mut().filter(|last| Version::same(last.after, before)) {
                    Some(last) => (last.after, last.moved_in) = (after, last.moved_in || moved_in),
                    None => spans.push(Span { before, after, moved_in, by_command: *by_command }),
                }
                spans.pop_if(|last| last.is_void());
            }
        }
        all.paths.retain(|_, spans| !spans.is_empty());
        all
    }
}
