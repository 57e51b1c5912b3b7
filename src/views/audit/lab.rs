//! Trials of candidate policies on past sessions. Each is a journal of its own, and so is signed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::{Error, Hash, Head, Store};
use vouchsafe_broker::record::upkeep::{self, Upkeep};
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::Verdict;

use super::candidate::Difference;
use super::{Candidate, Replay};
use super::{Found, Peers};
use crate::history::{Header, Record, Who, part};
use crate::views::{Stored, row};

const PREFIX: &str = "lab-";
const RESULTS: &str = "results";
const MAX_SESSIONS: usize = 500;
const MAX_SHOWN: usize = 40;

#[derive(Clone, Debug)]
pub struct Trial {
    pub id: String,
    made: Timestamp,
    pub facts: Facts,
    /// The candidate as it was tried. A preset has none, and erasure takes it.
    pub text: Option<String>,
    results: Option<Vec<Tried>>,
    promoted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub policy: String,
    by: Who,
    sessions: usize,
    /// Sessions that failed to verify or replay, and so prove nothing.
    skipped: usize,
    decisions: usize,
    stricter: usize,
    looser: usize,
    undetermined: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tried {
    session: String,
    /// How far it had got.
    head: Option<Head>,
    changes: Vec<Difference>,
}

impl Trial {
    /// Replays the latest sessions, of every workspace, as the user's policy governs them all.
    #[expect(clippy::disallowed_methods, reason = "writes to a trial's journal")]
    pub fn run(
        store: &Store,
        new_id: &str,
        header: &Header,
        candidate: &Candidate,
        by: Who,
    ) -> Result<Self, Error> {
        let mut ids = store.sessions()?;
        ids.retain(|id| !id.starts_with(PREFIX));
        let mut results = Vec::new();
        let mut decisions = 0;
        let mut undetermined = 0;
        let latest = &ids[ids.len().saturating_sub(MAX_SESSIONS)..];
        let peers = Arc::new(Peers::new(ids.iter().map(|id| (id.clone(), store.clone())), true));
        for id in latest {
            let peers = Arc::clone(&peers);
            let found = Found {
                disclosures: Vec::new(),
                store: store.clone(),
                id: id.clone(),
                machine: None,
                is_local: true,
                peers,
            };
            let replay = Replay::of(&found, Some(candidate))?;
            if let Some(found) = replay.candidate.filter(|_| replay.consistent) {
                decisions += replay.decisions;
                undetermined += found.undetermined.len();
                let session = id.clone();
                let head = replay.head;
                let mut changes = found.changes;
                // A command's text stays in its own session, where erasure reaches it.
                changes.iter_mut().for_each(|it| it.summary.clear());
                results.push(Tried { session, head, changes });
            }
        }
        let changes = || results.iter().flat_map(|it| &it.changes);
        let facts = Facts {
            policy: candidate.origin.clone(),
            by,
            sessions: results.len(),
            skipped: latest.len() - results.len(),
            decisions,
            stricter: changes().filter(|it| it.verdict > it.recorded).count(),
            looser: changes().filter(|it| it.verdict < it.recorded).count(),
            undetermined,
        };
        let results = serde_json::to_vec(&results).unwrap_or_default();
        let mut content = vec![(RESULTS, results.as_slice())];
        content.extend(candidate.text.as_ref().map(|it| (part::TEXT, it.as_bytes())));
        let id = format!("{PREFIX}{new_id}");
        upkeep::store_trial(store, &id, header, &facts, &content)?;
        Ok(Self::read(store, &id)?.described(store))
    }

    /// Adds what each changed decision was about, as far as its session still says.
    pub fn described(mut self, store: &Store) -> Self {
        for tried in self.results.iter_mut().flatten().filter(|it| !it.changes.is_empty()) {
            let Ok(stored) = Stored::read(store, &tried.session) else { continue };
            let Ok(workspace) = stored.workspace() else { continue };
            for change in &mut tried.changes {
                if let Some((_, Some(line))) = stored.entries.get(change.sequence as usize)
                    && let Record::Decision(ruling) = &line.record
                {
                    change.summary = super::candidate::summary(line, ruling, &workspace);
                }
            }
        }
        self
    }

    /// The ids of the trials, oldest first.
    pub fn ids(store: &Store) -> Result<Vec<String>, Error> {
        let made = |id: &String| Self::read(store, id).ok().map(|it| it.made);
        let mut ids = store.sessions()?;
        ids.retain(|id| id.starts_with(PREFIX));
        ids.sort_by_cached_key(made);
        Ok(ids)
    }

    /// Fails unless its journal verifies.
    pub fn read(store: &Store, id: &str) -> Result<Self, Error> {
        let reading = store.read(id)?;
        let content = store.content(id)?;
        if let Some(damage) = reading.damage.first() {
            return Err(Error::Damaged(*damage));
        }
        let find = |kind| reading.entries.iter().find(|it| it.kind == kind);
        let trial = find(upkeep::TRIAL).and_then(|entry| Some((entry, entry.body().ok()?)));
        let (entry, facts) = trial.ok_or_else(|| Error::NotFound(id.to_owned()))?;
        let piece = |name| content.get(entry.content.get(name)?).ok();
        Ok(Self {
            id: id.to_owned(),
            made: entry.time,
            facts,
            text: piece(part::TEXT).and_then(|it| String::from_utf8(it).ok()),
            results: piece(RESULTS).and_then(|it| serde_json::from_slice(&it).ok()),
            promoted: find(upkeep::PROMOTED).is_some(),
        })
    }

    /// Records, durably, that its policy is about to replace `before`.
    #[expect(clippy::disallowed_methods, reason = "writes to a trial's journal")]
    pub fn note_promotion(&self, store: &Store, before: &str, by: Who) -> Result<(), Error> {
        let body = serde_json::json!({ "by": by, "replaces": Hash::of(before.as_bytes()) });
        Upkeep::open(store, &self.id)?.note_promotion(&body, &[(part::TEXT, before.as_bytes())])
    }

    /// The last part of its id.
    pub fn name(&self) -> &str {
        self.id.rsplit('-').next().unwrap_or(&self.id)
    }

    pub fn summary(&self) -> String {
        let Facts { policy, stricter, looser, decisions, .. } = &self.facts;
        let name = self.name();
        let made = self.made.strftime("%Y-%m-%d %H:%M");
        let promoted = if self.promoted { ", promoted" } else { "" };
        format!(
            "{name}  {made}  {policy}: {stricter} stricter, {looser} looser, of {decisions}{promoted}"
        )
    }

    fn changes(&self) -> impl Iterator<Item = (&str, &Difference)> {
        let sessions = self.results.iter().flatten();
        sessions.flat_map(|it| it.changes.iter().map(|change| (it.session.as_str(), change)))
    }

    /// Whether this record was among those tried.
    fn covers(&self, session: &str, seq: u64) -> bool {
        let reaches = |it: &Tried| it.session == session && it.head.is_some_and(|it| it.seq >= seq);
        self.results.iter().flatten().any(reaches)
    }
}

/// Equal lines once, the commonest first, as far as fits a screen.
fn tally(to: &mut fmt::Formatter<'_>, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut counts = BTreeMap::<_, usize>::new();
    lines.for_each(|line| *counts.entry(line).or_default() += 1);
    let mut lines = Vec::from_iter(counts);
    lines.sort_by_key(|(_, times)| std::cmp::Reverse(*times));
    for (line, times) in lines.iter().take(MAX_SHOWN) {
        writeln!(to, "{times:>4}x {}", Inert::line(line))?;
    }
    match lines.len().saturating_sub(MAX_SHOWN) {
        0 => Ok(()),
        more => writeln!(to, "and {more} more; `vouchsafe audit replay --all --policy` lists all"),
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts { policy, sessions, skipped, decisions, .. } = &self.facts;
        row(to, "Trial", [format!("{}, signed as {}", self.name(), self.id)])?;
        row(to, "Candidate", [policy])?;
        let decisions = count(*decisions, "decision");
        let sessions = count(*sessions, "session");
        let skipped = (*skipped > 0).then(|| format!("{skipped} left out, as they fail replay"));
        row(to, "Replayed", [format!("{decisions} in {sessions}")].into_iter().chain(skipped))?;
        row(to, "Stricter", [self.facts.stricter])?;
        row(to, "Looser", [self.facts.looser])?;
        row(to, "Undetermined", [self.facts.undetermined])?;
        let said = |(_, it): (_, &Difference)| {
            format!("{} -> {}: {}", it.recorded, it.verdict, it.summary)
        };
        tally(to, self.changes().map(said))
    }
}

/// Two trials, side by side.
pub struct Pair(pub [Trial; 2]);

impl fmt::Display for Pair {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(both @ [one, other]) = self;
        let columns = |[left, right]: [String; 2]| [format!("{left:<24} {right}")];
        row(to, "Trial", columns(both.each_ref().map(|it| it.name().to_owned())))?;
        row(to, "Candidate", columns(both.each_ref().map(|it| it.facts.policy.clone())))?;
        let figures = both
            .each_ref()
            .map(|Trial { facts: it, .. }| [it.decisions, it.stricter, it.looser, it.undetermined]);
        for (at, label) in ["Decisions", "Stricter", "Looser", "Undetermined"].iter().enumerate() {
            row(to, label, columns(figures.map(|it| it[at].to_string())))?;
        }
        if both.iter().any(|it| it.results.is_none()) {
            return writeln!(to, "The results of one were erased.");
        }
        let mut verdicts = BTreeMap::<_, (&str, [Verdict; 2])>::new();
        for (side, trial) in both.iter().enumerate() {
            for (session, it) in trial.changes() {
                let unchanged = (it.summary.as_str(), [it.recorded; 2]);
                verdicts.entry((session, it.sequence)).or_insert(unchanged).1[side] = it.verdict;
            }
        }
        verdicts.retain(|(session, seq), (_, [left, right])| {
            left != right && one.covers(session, *seq) && other.covers(session, *seq)
        });
        row(to, "They differ on", [count(verdicts.len(), "decision") + " that both replayed"])?;
        let said =
            |(what, [left, right]): (&str, [Verdict; 2])| format!("{left} | {right}: {what}");
        tally(to, verdicts.into_values().map(said))
    }
}
