//! What another policy would have said to the requests that a session recorded.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::workspace::Links;
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_common::text::clip;
use vouchsafe_policy::{
    AbsPath, Action, Change, CommandFacts, Ground, Layer, LayerKind, Policy, Script, Verdict,
    decide,
};

use crate::config::{UsageError, read_text};
use crate::history::{Header, Line, Record, Ruling, State, WORKTREE_TOOL, part};
use crate::views::{Stored, row};

/// A preset, or the text of a policy file. Its relative paths start at each session's workspace.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub origin: String,
    pub(super) text: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub policy: String,
    pub changes: Vec<Difference>,
    /// Commands whose text is not in the journal, so that rules about words cannot be tried.
    pub undetermined: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub sequence: u64,
    pub operation_id: String,
    pub summary: String,
    pub recorded: Verdict,
    pub verdict: Verdict,
    pub rule: String,
}

impl Candidate {
    /// `file` is where `name` leads if it is no preset.
    #[expect(clippy::disallowed_methods, reason = "reads the policy that a person named")]
    pub fn load(name: &str, file: &Path, ground: &Ground) -> Result<Self, UsageError> {
        let origin = name.to_owned();
        if Layer::preset(name, ground).is_some() {
            return Ok(Self { origin, text: None });
        }
        let missing =
            || UsageError(format!("{name} is no policy: there is no such file or preset"));
        let text = read_text(file)?.ok_or_else(missing)?;
        Layer::parse(&text, LayerKind::User, name, ground).map_err(UsageError::from_cause)?;
        Ok(Self { origin, text: Some(text) })
    }

    /// `None` if one of its paths cannot be made absolute from there.
    pub(super) fn layer(&self, ground: &Ground) -> Option<Layer> {
        match &self.text {
            Some(text) => Layer::parse(text, LayerKind::User, &self.origin, ground).ok(),
            None => Layer::preset(&self.origin, ground),
        }
    }

    /// As the session's launch would have put it in force: from the checkout's top too, and through
    /// links. Those that it did not record are followed only if it `is_local`.
    pub(super) fn layer_in_force(
        &self,
        header: &Header,
        links: &Links,
        is_local: bool,
    ) -> Option<Layer> {
        let ground = &header.ground;
        let Some(text) = &self.text else { return self.layer(ground) };
        let follow = |path: &Path| {
            let path = without_dots(path);
            let recorded = links.follow(&path);
            if is_local && !links.are_known_for(&path) {
                resolve(&recorded)
            } else {
                AbsPath::new(recorded)
            }
        };
        let read_from = |start: &AbsPath| {
            let ground = Ground { workspace: start.clone(), ..ground.clone() };
            Layer::parse_resolving(text, LayerKind::User, &self.origin, &ground, &follow).ok()
        };
        let top = header.repository.as_ref().and_then(|it| AbsPath::new(it).ok());
        let top = top.filter(|top| *top != ground.workspace && top.contains(&ground.workspace));
        let mut layer = read_from(&ground.workspace)?;
        if let Some(top) = &top {
            layer.restrict_as(read_from(top)?);
        }
        Some(layer)
    }

    /// The session is taken as it went: a call that would have been refused still has its results.
    pub(super) fn compare(&self, stored: &Stored) -> Comparison {
        let changes = Vec::new();
        let undetermined = Vec::new();
        let mut comparison = Comparison { policy: self.origin.clone(), changes, undetermined };
        let mut lines = stored.lines().map(|(_, line)| line);
        let Some(Record::Session(header)) = lines.next().map(|it| &it.record) else {
            return comparison;
        };
        let launches = stored.links();
        let checkouts = stored.checkouts();
        let replace = |recorded: &Policy, seq: u64| {
            let links = launches.range(..=seq).next_back().map(|(_, links)| links);
            let mut own = links.and_then(|it| self.layer_in_force(header, it, false));
            own.iter_mut().for_each(|it| it.restrict_copies(checkouts.iter().copied()));
            replaced(recorded, own)
        };
        let policy = replace(&header.policy, 0);
        let mut state = State::new(&stored.id, &Header { policy, ..(**header).clone() });
        let mut recorded = &header.policy;
        for line in lines {
            match &line.record {
                Record::Authority { change: Change::Policy(policy), .. } => recorded = policy,
                // Links may lead elsewhere by now.
                Record::Resumed { .. } => state.apply(line),
                record => {
                    if let Record::Decision(ruling) = record
                        && !stored.inherited().contains(&line.seq)
                    {
                        comparison.add(&state, line, ruling);
                    }
                    state.apply(line);
                    continue;
                }
            }
            let policy = replace(recorded, line.seq);
            state.brokers.authority.apply(&Change::Policy(policy));
        }
        comparison
    }
}

/// A candidate takes the place of the user's file and of `--policy`. The project's file, the ceiling
/// and what was typed in the session stay.
fn replaced(recorded: &Policy, candidate: Option<Layer>) -> Policy {
    let stays =
        |it: &&Layer| !it.from_flag && matches!(it.kind, LayerKind::Project | LayerKind::Managed);
    let kept = recorded.layers.iter().filter(stays).cloned();
    Policy { layers: candidate.into_iter().chain(kept).collect() }
}

impl Comparison {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.undetermined.is_empty()
    }

    fn add(&mut self, state: &State, line: &Line, ruling: &Ruling) {
        let mut request = ruling.request.clone();
        let policy = &state.authority.policy;
        if let Action::Command(facts) | Action::OutsideSandbox(facts) | Action::Shell(facts) =
            &mut request.action
        {
            let text = command_line(line, ruling);
            let script = Script::parse(text.as_deref().unwrap_or_default());
            let mut rules = policy.layers.iter().flat_map(|layer| &layer.rules);
            let about_words = rules.any(|(_, rule)| rule.is_about_words());
            if about_words && text.is_none() {
                return self.undetermined.push(line.seq);
            }
            let CommandFacts { matches, might_match, allowed_by, .. } =
                CommandFacts::classify(&script, policy, None);
            facts.matches = matches;
            facts.might_match = might_match;
            facts.allowed_by = if facts.elsewhere { Vec::new() } else { allowed_by };
        }
        let decision = decide(&state.authority, &request);
        if decision.verdict != ruling.decision.verdict {
            self.changes.push(Difference {
                sequence: line.seq,
                operation_id: ruling.operation.clone(),
                summary: summary(line, ruling, &state.authority.ground.workspace),
                recorded: ruling.decision.verdict,
                verdict: decision.verdict,
                rule: decision.rule.to_string(),
            });
        }
    }
}

/// Only for these tools is the summary the command line. An extension's follows its name.
pub(super) fn command_line(line: &Line, ruling: &Ruling) -> Option<String> {
    if let Action::ExtensionProcess(process) = &ruling.request.action {
        return Some(
            line.text(part::SUMMARY)?.strip_prefix(&format!("{}: ", process.name))?.to_owned(),
        );
    }
    let is_whole =
        ["bash", "run", "shell", "check", WORKTREE_TOOL].contains(&ruling.request.tool.as_str());
    line.text(part::SUMMARY).filter(|_| is_whole)
}

pub(super) fn summary(line: &Line, ruling: &Ruling, workspace: &AbsPath) -> String {
    let object = object(&ruling.request.action, workspace).or_else(|| line.text(part::SUMMARY));
    format!("{} {}", ruling.request.tool, clip(&object.unwrap_or_default(), 160))
}

/// What the chain itself says of a request's object.
fn object(action: &Action, workspace: &AbsPath) -> Option<String> {
    match action {
        Action::Read(file) | Action::Write(file) => {
            let within = file.path.strip_prefix(workspace).ok().filter(|it| *it != Path::new(""));
            Some(within.unwrap_or(&file.path).display().to_string())
        }
        Action::Net(net) => Some(net.host.to_string()),
        Action::Credential(facts) => Some(facts.to_string()),
        _ => None,
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = |Difference { sequence, summary, recorded, verdict, rule, .. }: &Difference| {
            format!("{sequence} {recorded} -> {verdict} by `{rule}`: {summary}")
        };
        row(to, "Candidate", [&self.policy])?;
        row(to, "Would change", self.changes.iter().map(said))?;
        if self.undetermined.is_empty() {
            return Ok(());
        }
        let unknown = |seq| format!("{seq}: the command's text is not in the journal");
        row(to, "Undetermined", self.undetermined.iter().map(unknown))
    }
}
