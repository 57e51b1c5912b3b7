//! `audit check`: whether sessions kept to a policy, whatever policy they had.

mod in_force;
mod session;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::RefusedLaunch;
use vouchsafe_broker::workspace::Links;
use vouchsafe_broker::worktrees_under;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::{AbsPath, Checkouts, Layer, LayerKind};

use self::session::{Inspection, Namesake};
use super::inheritance::is_binding;
use super::replay::Problem;
use super::{Candidate, Found, Period, Replay, Testimony, for_each};
use crate::history::{Header, part};
use crate::views::{Stored, row};

/// The key of a finding about the journals themselves.
const RECORD: &str = "record";

/// What sessions are held to.
#[derive(Default)]
pub struct Standard {
    /// Without one, only the record is checked.
    pub policy: Option<Candidate>,
    /// Each session must have had that very policy as its administrator's.
    pub require_managed: bool,
    /// Only the sessions with a record in it are held to the policy, each as a whole.
    pub period: Period,
    pub testimony: Option<Testimony>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compliance {
    /// There is no finding of either kind.
    pub passed: bool,
    pub policy: Option<String>,
    pub sessions: usize,
    /// In words. `None` is all time.
    pub period: Option<String>,
    /// How many sessions lie outside it.
    pub outside_period: usize,
    pub findings: Vec<Finding>,
    /// By machine. They are no breach, since they were stopped.
    pub refused_launches: BTreeMap<String, Vec<RefusedLaunch>>,
    /// The sessions of which a witness has seen more than the bundles hold.
    pub after_export: Vec<String>,
    /// Those with work that no witness has seen, and that the policy still gives time for.
    pub not_yet_witnessed: Vec<String>,
    /// When each machine's latest bundle was made.
    pub exported: BTreeMap<String, Timestamp>,
    /// No session was named, and this machine may have others.
    #[serde(rename = "onlyTheLatest")]
    pub is_only_the_latest: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: Kind,
    /// The policy's key, `managed` or `record`.
    pub key: &'static str,
    pub machine: Option<String>,
    pub user: Option<String>,
    pub session_id: Option<String>,
    /// The first record of its kind in the session, and how many there are.
    pub sequence: Option<u64>,
    pub times: usize,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Breach,
    /// The journals at hand do not show whether it is one.
    Undetermined,
}

impl Finding {
    fn new(kind: Kind, key: &'static str, sequence: Option<u64>, detail: String) -> Self {
        Self { kind, key, machine: None, user: None, session_id: None, sequence, times: 1, detail }
    }

    /// Who and where, as far as that is known.
    pub fn place(&self) -> String {
        let who = self.user.iter().chain(&self.machine).cloned().collect::<Vec<_>>().join(" on ");
        let session = self.session_id.iter().map(|id| format!("session {id}"));
        let parts = [who].into_iter().filter(|it| !it.is_empty()).chain(session);
        parts.chain(self.sequence.map(|seq| format!("record {seq}"))).collect::<Vec<_>>().join(", ")
    }
}

pub struct Group<'a> {
    pub first: &'a Finding,
    sessions: usize,
    times: usize,
}

impl Group<'_> {
    pub fn what(&self) -> String {
        let detail = &self.first.detail;
        match (self.times, self.sessions) {
            (1, _) => detail.clone(),
            (times, 1) => format!("{detail} ({times} times)"),
            (times, sessions) => format!("{detail} ({times} times, in {sessions} sessions)"),
        }
    }
}

/// The policy as it reads at one launch.
struct Reading {
    layer: Layer,
    as_written: Layer,
    namesakes: Vec<Namesake>,
    links: Links,
    /// Those that its paths lie in now, if this is the session's machine.
    checkouts: BTreeSet<Checkouts>,
}

/// All that a policy's paths depend on.
#[derive(PartialEq, Eq, Hash)]
struct Whereabouts {
    workspace: AbsPath,
    home: AbsPath,
    repository: Option<String>,
    links: Links,
}

/// Compiling a policy's patterns is slow.
type Readings = Mutex<HashMap<Whereabouts, Option<Arc<Reading>>>>;

impl Compliance {
    /// `problems` are those of the collection, such as a machine that sent nothing.
    pub fn of(
        sessions: &[Found],
        problems: &[String],
        standard: &Standard,
    ) -> Result<Self, JournalError> {
        let readings = Readings::default();
        let each = for_each(sessions, |found| standard.inspect(found, &readings))?;
        let testimony = standard.testimony.iter();
        let contradictions = testimony.clone().flat_map(|it| &it.findings).map(ToString::to_string);
        let general = problems.iter().cloned().chain(contradictions);
        let mut findings: Vec<_> =
            general.map(|it| Finding::new(Kind::Breach, RECORD, None, it)).collect();
        let needs_witness =
            lock(&readings).values().flatten().any(|it| it.layer.require_witness.is_some());
        if needs_witness && standard.testimony.is_none() {
            let detail =
                "only a witness's own files show what reached it; name them with --witness";
            findings.push(Finding::new(Kind::Undetermined, "require_witness", None, detail.into()));
        }
        let held = each.iter().filter(|it| it.is_in_period).count();
        let period = standard.period.in_words();
        if let Some(period) = period.as_ref().filter(|_| held == 0) {
            let detail = format!("no session has a record {period}");
            findings.push(Finding::new(Kind::Undetermined, RECORD, None, detail));
        }
        let awaited = each.iter().zip(sessions).filter(|(it, _)| it.awaits_a_witness);
        let not_yet_witnessed = awaited.map(|(_, found)| found.id.clone()).collect();
        findings.extend(each.into_iter().flat_map(|it| it.findings));
        findings.sort_by_key(|it| it.kind);
        Ok(Self {
            passed: findings.is_empty(),
            policy: standard.policy.as_ref().map(|it| it.origin.clone()),
            sessions: held,
            period,
            outside_period: sessions.len() - held,
            findings,
            refused_launches: BTreeMap::new(),
            after_export: testimony.flat_map(|it| &it.after_export).cloned().collect(),
            not_yet_witnessed,
            exported: BTreeMap::new(),
            is_only_the_latest: false,
        })
    }

    /// Adds a question about the collection itself.
    pub fn doubt_record(&mut self, why: String) {
        self.findings.push(Finding::new(Kind::Undetermined, RECORD, None, why));
        self.passed = false;
    }

    /// What the verdict does not cover, in sentences.
    pub fn limits(&self) -> Vec<String> {
        let latest = "Only the latest session was checked. Add --all for the others.";
        let unwitnessed = (!self.not_yet_witnessed.is_empty()).then(|| {
            let sessions = count(self.not_yet_witnessed.len(), "session");
            format!("No witness has yet seen all the work of {sessions}. The policy still gives time for that.")
        });
        let oldest = self.exported.iter().min_by_key(|(_, time)| **time).map(|(machine, time)| {
            format!("Work after {time:.0} may be left out: the latest bundle of {machine} was made then.")
        });
        let latest = self.is_only_the_latest.then(|| latest.to_owned());
        let period = self.period.as_ref().map(|period| {
            let others = count(self.outside_period, "session");
            format!("Only the sessions with a record {period} were held to it, which leaves out {others}.")
        });
        latest.into_iter().chain(period).chain(unwitnessed).chain(oldest).collect()
    }

    /// The findings for a person to read: those that differ only in their session are one.
    pub fn grouped(&self) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for first in &self.findings {
            let Finding { kind, key, machine, user, detail, times, .. } = first;
            let group = groups.entry((kind, key, machine, user, detail));
            let group = group.or_insert(Group { first, sessions: 0, times: 0 });
            group.sessions += 1;
            group.times += times;
        }
        groups.into_values().collect()
    }

    /// One sentence.
    pub fn verdict(&self) -> String {
        let sessions = count(self.sessions, "session");
        let breaches = self.findings.iter().filter(|it| it.kind == Kind::Breach).count();
        let open = match self.findings.len() - breaches {
            0 => String::new(),
            open => format!("{} that the journals cannot answer", count(open, "question")),
        };
        let breaches =
            if breaches == 1 { "1 breach".to_owned() } else { format!("{breaches} breaches") };
        let concerned: BTreeSet<_> =
            self.findings.iter().filter_map(|it| it.session_id.as_ref()).collect();
        let place = match concerned.len() {
            0 => "in the collection".to_owned(),
            some if some < self.sessions => format!("in {some} of {sessions}"),
            all => format!("in {}", count(all, "session")),
        };
        match (&self.policy, self.findings.first().map(|it| it.kind)) {
            (Some(policy), None) => format!("Passed: {sessions} kept to {policy}."),
            (None, None) => format!("The record of {sessions} is intact. No policy was checked."),
            (_, Some(Kind::Undetermined)) => format!("NOT PASSED: {open}, {place}."),
            (_, Some(Kind::Breach)) if open.is_empty() => {
                format!("FAILED: {breaches} {place}.")
            }
            (_, Some(Kind::Breach)) => format!("FAILED: {breaches} and {open}, {place}."),
        }
    }
}

/// What one session adds.
struct Inspected {
    findings: Vec<Finding>,
    is_in_period: bool,
    awaits_a_witness: bool,
}

impl Standard {
    fn inspect(&self, found: &Found, readings: &Readings) -> Result<Inspected, JournalError> {
        let is_about_calls =
            |name: &str| [part::SUMMARY, part::OPENED, part::CHANGES].contains(&name);
        let wanted =
            |_: &_, name: &str| is_binding(name) || self.policy.is_some() && is_about_calls(name);
        let stored = Stored::read_parts(&found.store, &found.id, wanted)?;
        let mut findings = of_record(&stored, &Replay::of_stored(&stored, &found.peers));
        let header = stored.header();
        // A damaged journal may have lost the records that were.
        let is_in_period = !stored.damage.is_empty()
            || stored.lines().any(|(entry, _)| self.period.overlaps(entry.time, entry.time));
        let mut awaits_a_witness = false;
        let policy = self.policy.as_ref().filter(|_| is_in_period);
        if let Some((policy, state)) = policy.zip(stored.first_state().ok()) {
            let read = |(seq, links)| {
                Some((seq, reading_for(policy, header?, links, found.is_local, readings)?))
            };
            match stored.links().into_iter().map(read).collect::<Option<BTreeMap<_, _>>>() {
                Some(launches) => {
                    let (more, is_awaited) =
                        Inspection::run(self, &launches, found, &stored, state);
                    findings.extend(more);
                    awaits_a_witness = is_awaited;
                }
                None => {
                    let detail = "the policy cannot be read from this session's workspace";
                    findings.push(Finding::new(Kind::Undetermined, RECORD, None, detail.into()));
                }
            }
        }
        for finding in &mut findings {
            finding.machine = found.machine.clone().or_else(|| Some(header?.host.clone()));
            finding.user = header.map(|it| it.user.clone());
            finding.session_id = Some(found.id.clone());
        }
        Ok(Inspected { findings, is_in_period, awaits_a_witness })
    }
}

fn reading_for(
    policy: &Candidate,
    header: &Header,
    links: Links,
    is_local: bool,
    readings: &Readings,
) -> Option<Arc<Reading>> {
    let key = Whereabouts {
        workspace: header.ground.workspace.clone(),
        home: header.ground.home.clone(),
        repository: header.repository.clone(),
        links: links.clone(),
    };
    let managed = |layer| Layer { kind: LayerKind::Managed, ..layer };
    let read = || {
        let layer = managed(policy.layer_in_force(header, &links, is_local)?);
        Some(Arc::new(Reading {
            checkouts: if is_local { worktrees_under(&layer) } else { BTreeSet::new() },
            namesakes: Namesake::all_of(&policy.layer(&header.ground)?, &header.ground.workspace),
            layer,
            as_written: managed(policy.layer(&header.ground)?),
            links: links.clone(),
        }))
    };
    lock(readings).entry(key).or_insert_with(read).clone()
}

/// Replay shows that a session kept to the rules that it had, so those need no second look.
fn of_record(stored: &Stored, replay: &Replay) -> Vec<Finding> {
    let kind = if stored.damage.is_empty() { Kind::Undetermined } else { Kind::Breach };
    let unread = replay.error.iter().map(|error| Finding::new(kind, RECORD, None, error.clone()));
    let found = replay.findings.iter().map(|it| {
        let kind =
            if it.problem == Problem::OtherEvaluator { Kind::Undetermined } else { Kind::Breach };
        Finding::new(kind, RECORD, Some(it.sequence), it.detail.clone())
    });
    let detail = "a grant was inherited from a session that is not at hand";
    let unfollowed = replay
        .unfollowed()
        .map(|seq| Finding::new(Kind::Undetermined, RECORD, Some(seq), detail.into()));
    unread.chain(found).chain(unfollowed).collect()
}

impl fmt::Display for Compliance {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{}", Inert::line(&self.verdict()))?;
        self.limits().iter().try_for_each(|it| writeln!(to, "{}", Inert::line(it)))?;
        for group in self.grouped() {
            let finding = group.first;
            let kind = if finding.kind == Kind::Breach { "Breach of" } else { "Undetermined," };
            writeln!(to, "\n{kind} `{}`: {}", finding.key, Inert::line(&group.what()))?;
            Some(finding.place())
                .iter()
                .filter(|it| !it.is_empty())
                .try_for_each(|it| writeln!(to, "  {}", Inert::line(it)))?;
        }
        writeln!(to)?;
        let refused = self.refused_launches.iter().flat_map(|(machine, all)| {
            all.iter().map(move |it| format!("{machine}, {}", super::survey::refusal(it)))
        });
        row(to, "Refused launches", refused)?;
        if self.after_export.is_empty() {
            Ok(())
        } else {
            row(to, "Not yet exported", &self.after_export)
        }
    }
}
