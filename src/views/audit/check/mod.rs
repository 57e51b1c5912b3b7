//! `audit check`: whether sessions kept to a policy, whatever policy they had.

mod in_force;
mod session;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::RefusedLaunch;
use vouchsafe_broker::workspace::Links;
use vouchsafe_broker::worktrees_under;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::{AbsPath, Action, Capability, Checkouts, Layer, LayerKind, Verdict};

use self::session::Inspection;
use super::inheritance::is_binding;
use super::replay::Problem;
use super::{Candidate, Found, Replay, Testimony, for_each};
use crate::history::{Header, Record, part};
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
    pub testimony: Option<Testimony>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compliance {
    /// There is no finding of either kind.
    pub passed: bool,
    pub policy: Option<String>,
    pub sessions: usize,
    pub findings: Vec<Finding>,
    /// By machine. They are no breach, since they were stopped.
    pub refused_launches: BTreeMap<String, Vec<RefusedLaunch>>,
    /// The sessions of which a witness has seen more than the bundles hold.
    pub after_export: Vec<String>,
    /// How many commands ran outside the sandbox, if the policy has rules on files, which do not bind those.
    pub unconfined: usize,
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
        let has_file_rules = lock(&readings).values().flatten().any(|it| {
            let mut rules = it.layer.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow);
            rules.any(|(_, it)| matches!(it.capability, Capability::Read | Capability::Write))
        });
        let unconfined = each.iter().filter(|_| has_file_rules).map(|it| it.unconfined).sum();
        findings.extend(each.into_iter().flat_map(|it| it.findings));
        findings.sort_by_key(|it| it.kind);
        Ok(Self {
            passed: findings.is_empty(),
            policy: standard.policy.as_ref().map(|it| it.origin.clone()),
            sessions: sessions.len(),
            findings,
            refused_launches: BTreeMap::new(),
            after_export: testimony.flat_map(|it| &it.after_export).cloned().collect(),
            unconfined,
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
        let unconfined = (self.unconfined > 0).then(|| {
            format!(
                "{} ran outside the sandbox, where no rule on files holds. `audit export --path` says what may have been sent.",
                count(self.unconfined, "command")
            )
        });
        self.is_only_the_latest.then(|| latest.to_owned()).into_iter().chain(unconfined).collect()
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
        match (&self.policy, self.findings.first().map(|it| it.kind)) {
            (Some(policy), None) => format!("Passed: {sessions} kept to {policy}."),
            (None, None) => format!("The record of {sessions} is intact. No policy was checked."),
            (_, Some(Kind::Undetermined)) => format!("NOT PASSED: {open}, in {sessions}."),
            (_, Some(Kind::Breach)) if open.is_empty() => {
                format!("FAILED: {breaches} in {sessions}.")
            }
            (_, Some(Kind::Breach)) => format!("FAILED: {breaches} and {open}, in {sessions}."),
        }
    }
}

/// What one session adds.
struct Inspected {
    findings: Vec<Finding>,
    unconfined: usize,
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
        if let Some((policy, state)) = self.policy.as_ref().zip(stored.first_state().ok()) {
            let read = |(seq, links)| {
                Some((seq, reading_for(policy, header?, links, found.is_local, readings)?))
            };
            match stored.links().into_iter().map(read).collect::<Option<BTreeMap<_, _>>>() {
                Some(launches) => {
                    findings.extend(Inspection::run(self, &launches, found, &stored, state))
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
        let unconfined = stored.lines().filter(|(_, line)| {
            matches!(&line.record, Record::Decision(it)
                if it.permits() && matches!(it.request.action, Action::OutsideSandbox(_) | Action::Shell(_)))
        });
        Ok(Inspected { findings, unconfined: unconfined.count() })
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
        self.limits().iter().try_for_each(|it| writeln!(to, "{it}"))?;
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
