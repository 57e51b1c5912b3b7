//! `audit replay`: every verdict derived again, every effect and grant traced to what allowed it.

use crate::history::{ASK_TOOL, TASKS_TOOL};
use std::collections::{HashMap, HashSet};
use std::fmt;
use vouchsafe_policy::AbsPath;

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Entry, Head};
use vouchsafe_broker::record::OwnRule;
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::{
    Action, Authority, Capability, Change, Decision, EVALUATOR, Host, Mode, NetFacts, Profile,
    Scope, Verdict, decide,
};

use super::editor::Editor;
use super::inheritance::{Source, is_binding, widens};
use super::{Candidate, Comparison, Found, Peers, plugins};
use crate::history::{JobMark, Label, Outcome, Record, Resolution, Ruling, Status, Who, part};
use crate::views::audit::without_job_suffix;
use crate::views::{Stored, row, token};

/// Tools that can succeed with no decision, as they touch only what the session already holds.
const INWARD_TOOLS: [&str; 9] =
    ["job", "mcp_connect", "process", "attach", "undo", "redo", "turn", ASK_TOOL, TASKS_TOOL];

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub session_id: String,
    /// The journal verifies, and there is no finding.
    pub consistent: bool,
    /// Why the journal could not be replayed.
    pub error: Option<String>,
    /// The last record that was replayed.
    pub head: Option<Head>,
    pub decisions: usize,
    pub effects: usize,
    pub grants: usize,
    /// Of the grants, those kept in an earlier session or lent to a side conversation.
    pub inherited: usize,
    pub sources: Vec<Inherited>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<Comparison>,
}

/// An inherited grant that gives something, and where a person made it.
#[derive(Clone, Debug, Serialize)]
pub struct Inherited {
    pub sequence: u64,
    pub source: Option<Source>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub sequence: u64,
    pub problem: Problem,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    WrongVerdict,
    /// This build cannot say what that version of the rules gave.
    OtherEvaluator,
    EffectWithoutAllow,
    UntracedGrant,
}

impl Replay {
    /// A journal that cannot be believed gives a replay that says so.
    pub fn of(found: &Found, candidate: Option<&Candidate>) -> Result<Self, JournalError> {
        let wanted =
            |_: &_, name: &str| is_binding(name) || candidate.is_some() && name == part::SUMMARY;
        let stored = Stored::read_parts(&found.store, &found.id, wanted)?;
        let replay = Self::of_stored(&stored, &found.peers);
        let candidate = candidate.filter(|_| replay.error.is_none());
        Ok(Self { candidate: candidate.map(|it| it.compare(&stored)), ..replay })
    }

    pub(super) fn of_stored(stored: &Stored, peers: &Peers) -> Self {
        let mut replay =
            Self { session_id: stored.id.clone(), head: stored.head, ..Self::default() };
        let mut state = match stored.first_state() {
            Ok(state) => state,
            Err(error) => return Self { error: Some(error.to_string()), ..replay },
        };
        let parent = state.side_of.as_ref().and_then(|parent| peers.parent_of(&stored.id, parent));
        let mut allowed = HashMap::<_, Vec<_>>::new();
        let mut ended = HashSet::new();
        let mut declared = Vec::new();
        let mut delegations = super::threads::Delegations::default();
        let mut editor = Editor::default();
        for (entry, line) in stored.lines().skip(1) {
            let found = match &line.record {
                Record::Decision(ruling) => {
                    replay.decisions += 1;
                    let call = ruling.within().unwrap_or(&ruling.operation);
                    let call = without_job_suffix(call);
                    let action = ruling.permits().then_some(&ruling.request.action);
                    allowed
                        .entry(call)
                        .or_default()
                        .extend(action.filter(|it| **it != Action::Proceed));
                    check_ruling(&state.authority, ruling, &editor)
                        .or(check_declared(&mut declared, ruling))
                }
                Record::Outcome(outcome) if is_effect(entry, outcome) => {
                    replay.effects += 1;
                    let operation = outcome.operation.as_str();
                    let call = without_job_suffix(operation);
                    let lacks = match allowed.get(call).filter(|_| ended.insert(operation)) {
                        Some(actions) => unallowed(entry, outcome, actions),
                        None => Some("it".to_owned()),
                    };
                    let tool = &outcome.tool;
                    let detail = |what| format!("{operation} ({tool}): no decision allowed {what}");
                    lacks.map(|what| (Problem::EffectWithoutAllow, detail(what)))
                }
                Record::Changes { operation, .. } => {
                    replay.effects += 1;
                    let call = without_job_suffix(operation);
                    let runs = |it: &&Action| {
                        matches!(it, Action::Command(_) | Action::ExtensionProcess(_))
                    };
                    let detail = || format!("{operation}: no decision allowed a command");
                    let is_allowed =
                        allowed.get(call).is_some_and(|actions| actions.iter().any(runs));
                    (!is_allowed).then(|| (Problem::EffectWithoutAllow, detail()))
                }
                Record::Plugin(fact) => plugins::check(fact, &allowed),
                Record::Authority { change, by: Who::Editor(_), kept: false }
                    if editor.may_grant(change, &state.authority) =>
                {
                    replay.grants += 1;
                    None
                }
                Record::Authority { change: Change::Checkout(top), by: Who::Rule(_), .. }
                    if top.as_ref().is_none_or(|it| may_be_checkout(&state.authority, it)) =>
                {
                    None
                }
                Record::Authority { change, by, .. } if !narrows(&state.authority, change, by) => {
                    replay.grants += 1;
                    let lent = state.side_of.is_some() && is_lent(by, change);
                    replay.inherited += usize::from(*by == Who::Kept || lent);
                    let untraced = |why: &str| {
                        Some((Problem::UntracedGrant, format!("{why}: {}", entry.body)))
                    };
                    if !lent && !may_grant(by, change) {
                        untraced(&format!("{by} cannot make this change"))
                    } else if *by == Who::Kept || lent && widens(change) {
                        let source = match lent {
                            true => parent.as_ref().and_then(|it| it.source_of(change)),
                            false => peers.source_of_kept(&state.authority.ground.workspace, line),
                        };
                        let is_baseless = source.is_none() && peers.is_whole;
                        replay.sources.push(Inherited { sequence: line.seq, source });
                        untraced("no session has a person's act for this").filter(|_| is_baseless)
                    } else {
                        None
                    }
                }
                _ => None,
            };
            let finding = |(problem, detail)| Finding { sequence: line.seq, problem, detail };
            replay.findings.extend(found.map(finding));
            replay.findings.extend(delegations.check(&state, line).map(finding));
            state.apply(line);
            editor.follow(&line.record);
        }
        replay.consistent = replay.findings.is_empty();
        replay
    }

    /// The inherited grants whose sources are in no journal at hand.
    pub fn unfollowed(&self) -> impl Iterator<Item = u64> {
        let is_found = |seq| self.findings.iter().any(|it| it.sequence == seq);
        let unknown = self.sources.iter().filter(|it| it.source.is_none());
        unknown.map(|it| it.sequence).filter(move |seq| !is_found(*seq))
    }
}

fn check_ruling(
    authority: &Authority,
    ruling: &Ruling,
    editor: &Editor,
) -> Option<(Problem, String)> {
    let Ruling { operation, evaluator, request, decision, answer } = ruling;
    if *evaluator != EVALUATOR {
        let detail = format!("{operation} was decided by evaluator {evaluator}, not {EVALUATOR}");
        return Some((Problem::OtherEvaluator, detail));
    }
    let derived = decide(authority, request);
    if derived != *decision {
        let said = |it: &Decision| format!("{} by `{}` ({})", it.verdict, it.rule, it.source);
        let recorded = said(decision);
        let derived = said(&derived);
        let detail = format!("{operation} is recorded as {recorded}, but is {derived}");
        return Some((Problem::WrongVerdict, detail));
    }
    match answer {
        Some(Resolution::Yes(Who::Editor(_))) if editor.may_approve(&request.action) => None,
        Some(Resolution::Yes(Who::Flag(_)))
            if !matches!(
                request.action,
                Action::OutsideSandbox(_)
                    | Action::Shell(_)
                    | Action::ExtensionProcess(_)
                    | Action::Proceed
            ) =>
        {
            None
        }
        Some(Resolution::Yes(by)) if !matches!(by, Who::Keystroke(_)) => {
            Some((Problem::UntracedGrant, format!("{by} cannot approve {operation}")))
        }
        _ => None,
    }
}

/// The hosts that a connection claims for an extension are those of one that was let start.
fn check_declared(started: &mut Vec<Vec<Host>>, ruling: &Ruling) -> Option<(Problem, String)> {
    match &ruling.request.action {
        Action::ExtensionProcess(process)
            if ruling.permits() && !started.contains(&process.hosts()) =>
        {
            started.push(process.hosts());
        }
        Action::Net(NetFacts { declared: Some(hosts), .. }) if !started.contains(hosts) => {
            let detail = format!("{} claims hosts that no extension declared", ruling.operation);
            return Some((Problem::UntracedGrant, detail));
        }
        _ => {}
    }
    None
}

fn changed_files(entry: &Entry) -> bool {
    [part::CHANGES, part::DIFF].iter().any(|name| entry.content.contains_key(*name))
}

fn is_effect(entry: &Entry, outcome: &Outcome) -> bool {
    let facts = &outcome.facts;
    let answered = outcome.tool == vouchsafe_broker::SERVER_TOOL && outcome.label != Label::own();
    let inward = facts.recalls.is_some() || INWARD_TOOLS.contains(&outcome.tool.as_str());
    (outcome.status == Status::Done && !inward)
        || answered
        || facts.file.is_some()
        || facts.command.is_some()
        || facts.job.is_some()
        || facts.process.is_some()
        || !facts.hosts.is_empty()
        || changed_files(entry)
}

/// The part of an effect that none of its call's permitting decisions covers.
fn unallowed(entry: &Entry, outcome: &Outcome, allowed: &[&Action]) -> Option<String> {
    let facts = &outcome.facts;
    let lacks = |covers: &dyn Fn(&Action) -> bool| !allowed.iter().copied().any(covers);
    let unconfined = facts.command.as_ref().is_some_and(|it| it.unconfined);
    if facts.command.is_some()
        || facts.process.is_some()
        || matches!(facts.job, Some(JobMark::Started(_)))
    {
        if unconfined && lacks(&|it| matches!(it, Action::OutsideSandbox(_) | Action::Shell(_))) {
            return Some("a command outside the sandbox".to_owned());
        }
        let runs = |action: &Action| match action {
            Action::Command(_) => facts.process.is_none(),
            Action::ExtensionProcess(process) => facts.process.as_ref() == Some(&process.name),
            _ => false,
        };
        if !unconfined && lacks(&runs) {
            return Some("a command".to_owned());
        }
    } else if facts.job.is_none() {
        // An edit that does not fit has only read its file.
        let is_writer =
            ["write_file", "edit_file", "write_reference"].contains(&outcome.tool.as_str());
        let writes = changed_files(entry) || (is_writer && outcome.status == Status::Done);
        let covers = |action: &Action| {
            let file = match action {
                Action::Write(file) => file,
                Action::Read(file) if !writes => file,
                _ => return false,
            };
            facts.file.as_ref().is_none_or(|it| it == file.path.as_str())
        };
        if (writes || facts.file.is_some()) && lacks(&covers) {
            let verb = if writes { "writing" } else { "reading" };
            return Some(format!("{verb} {}", facts.file.as_deref().unwrap_or("files")));
        }
    }
    let server = outcome.label.origin.strip_prefix("extension:");
    let calls = |it: &Action| matches!(it, Action::Extension { name } if Some(&**name) == server);
    if outcome.tool == vouchsafe_broker::SERVER_TOOL && lacks(&calls) {
        return Some(format!("a call to {}", outcome.label.origin));
    }
    let mut hosts = facts.hosts.iter();
    let declared = allowed.iter().find_map(|action| match action {
        Action::ExtensionProcess(process) => Some(process.hosts()),
        _ => None,
    });
    let own = |net: &NetFacts| facts.command.is_none() || net.declared == declared;
    let reaches = |action: &Action, host: &Host| match action {
        Action::Net(net) => net.host == *host && own(net),
        // The person's ssh makes its own connection.
        other => declared.is_none() && other.host() == Some(host),
    };
    let host = hosts.find(|host| lacks(&|it| reaches(it, host)));
    let nothing = allowed.is_empty().then(|| "it".to_owned());
    host.map(|host| format!("reaching {host}")).or(nothing)
}

/// Whether it is vouchsafe's own bookkeeping, which gives nothing that a person had not.
fn narrows(authority: &Authority, change: &Change, by: &Who) -> bool {
    matches!(by, Who::Rule(_))
        && match change {
            Change::Profile(profile) => {
                *profile != Profile::FullAccess
                    && (authority.chose_full_access() || *profile <= authority.profile())
            }
            Change::Mode(Mode::Plan)
            | Change::SensitiveTransfer(false)
            | Change::Revoke(_)
            | Change::Taint(_)
            | Change::SecretSeen
            | Change::Mark { .. }
            | Change::Unmark(_)
            | Change::Lapse { .. } => true,
            _ => false,
        }
}

/// Launching in a part of a checkout is what lets the agent read the rest.
fn may_be_checkout(Authority { ground, .. }: &Authority, top: &AbsPath) -> bool {
    top.contains(&ground.workspace) && ground.admit(top).is_ok()
}

/// What a side conversation takes from its parent, which is permission to read and no more.
fn is_lent(by: &Who, change: &Change) -> bool {
    *by == OwnRule::Side.into()
        && match change {
            Change::Rule { capability, verdict } => {
                *capability == Capability::Read || *verdict == Some(Verdict::Deny)
            }
            Change::Expand(expansion) => matches!(expansion.scope, Scope::Read(_)),
            Change::Policy(_) | Change::AddDirectory(_) | Change::Trust(_) => true,
            Change::Approve(_) => true,
            _ => false,
        }
}

fn may_grant(by: &Who, change: &Change) -> bool {
    match by {
        Who::Keystroke(_) | Who::Flag(_) => true,
        Who::PolicyFile => matches!(change, Change::Policy(_)),
        Who::Kept => matches!(
            change,
            Change::Trust(_)
                | Change::Expand(_)
                | Change::Vouch(_)
                | Change::Approve(_)
                | Change::AddDirectory(_)
        ),
        Who::Rule(_) | Who::Editor(_) => false,
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.error, self.findings.len()) {
            (Some(error), _) => writeln!(to, "FAILED: {}.", Inert::line(error))?,
            (None, 0) if self.unfollowed().next().is_some() => writeln!(
                to,
                "Consistent as far as it can be followed: the source of a grant is not at hand."
            )?,
            (None, 0) => writeln!(
                to,
                "Consistent: each verdict follows, each effect was allowed, each grant is traced."
            )?,
            (None, found) => writeln!(to, "FAILED: {}.", count(found, "finding"))?,
        }
        row(to, "Session", [&self.session_id])?;
        row(to, "Decisions", [self.decisions])?;
        row(to, "Effects", [self.effects])?;
        row(to, "Grants", [format!("{}, {} inherited", self.grants, self.inherited)])?;
        let traced = |Inherited { sequence, source }: &Inherited| match source {
            Some(it) => format!("{sequence} from record {} of {}", it.sequence, it.session_id),
            None => format!("{sequence} from an unknown source"),
        };
        row(to, "Inherited", self.sources.iter().map(traced))?;
        let said = |it: &Finding| format!("{} {}: {}", it.sequence, token(&it.problem), it.detail);
        row(to, "Findings", self.findings.iter().map(said))?;
        self.candidate.iter().try_for_each(|it| write!(to, "{it}"))
    }
}

/// The replays of several sessions.
#[derive(Clone, Debug, Serialize)]
pub struct Replays {
    pub consistent: bool,
    pub sessions: Vec<Replay>,
}

impl FromIterator<Replay> for Replays {
    fn from_iter<T: IntoIterator<Item = Replay>>(sessions: T) -> Self {
        let sessions = Vec::from_iter(sessions);
        Self { consistent: sessions.iter().all(|it| it.consistent), sessions }
    }
}

impl fmt::Display for Replays {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let differs = |it: &Replay| it.candidate.as_ref().is_some_and(|it| !it.is_empty());
        let mut notable = self.sessions.iter().filter(|it| !it.consistent || differs(it));
        notable.try_for_each(|it| writeln!(to, "{it}"))?;
        let tried: Vec<_> = self.sessions.iter().filter_map(|it| it.candidate.as_ref()).collect();
        if let Some(Comparison { policy, .. }) = tried.first() {
            let changes = count(tried.iter().map(|it| it.changes.len()).sum(), "verdict");
            writeln!(to, "{} would have changed {changes}.", Inert::line(policy))?;
        }
        let failed = self.sessions.iter().filter(|it| !it.consistent).count();
        let decisions = count(self.sessions.iter().map(|it| it.decisions).sum(), "decision");
        let sessions = count(self.sessions.len(), "session");
        let unfollowed: usize = self.sessions.iter().map(|it| it.unfollowed().count()).sum();
        if unfollowed > 0 {
            writeln!(to, "The source of {} is not at hand.", count(unfollowed, "inherited grant"))?;
        }
        let verdict = if self.consistent { "Consistent" } else { "FAILED" };
        if !self.consistent && failed == 0 {
            return writeln!(
                to,
                "{verdict}: {decisions} replayed in {sessions}, but records are missing."
            );
        }
        writeln!(to, "{verdict}: {decisions} replayed in {sessions}, of which {failed} failed.")
    }
}
