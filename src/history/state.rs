//! What a session's records add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_policy::{Action, Authority, Change};
use vouchsafe_sandbox::Confinement;

use super::{
    Budget, ContextSize, Header, JobMark, Label, Line, Record, Resolution, is_aside, part,
};
use crate::provider::{ModelInfo, Usage};

#[derive(Clone, Debug)]
pub struct State {
    pub id: String,
    pub name: Option<String>,
    pub forked_from: Option<super::Parent>,
    pub authority: Authority,
    /// Every vouch made, by id, unless its content was erased. The authority says which still hold.
    pub vouches: BTreeMap<String, Vouch>,
    /// The latest approval of each extension. The authority says which still hold.
    pub approvals: BTreeMap<String, Approval>,
    pub confinement: Option<Confinement>,
    pub model: Option<ModelInfo>,
    /// Whether the latest request that ran its course got a reply.
    pub provider_healthy: Option<bool>,
    pub rate_limits: BTreeMap<String, String>,
    pub totals: Totals,
    pub budget: Budget,
    pub warmth: super::Warmth,
    /// By id. Where that was erased, by the name in the chain, which may stand for several.
    pub disabled_tools: BTreeSet<String>,
    /// The parent, if this is a side conversation.
    pub side_of: Option<String>,
    /// The side conversation that is open.
    pub side: Option<String>,
    pub threads: super::Threads,
    pub trace_next: Option<super::Capture>,
    /// The operation of the latest request, and its estimated tokens.
    pub last_request: Option<(String, u64)>,
    pub context: ContextSize,
    /// The digest of each file as the model last read or wrote it.
    pub seen: HashMap<String, String>,
    /// The text of each instruction file in the context.
    pub instructions: HashMap<String, String>,
    /// The directories of the files that the latest reply's calls read or wrote.
    pub worked_in: BTreeSet<PathBuf>,
    /// Every job's id, and whether it is running.
    pub jobs: BTreeMap<String, bool>,
    /// How many calls in the latest round needed an approval that nobody could give.
    pub unanswered: usize,
    /// How many model requests the latest round has made.
    pub round_requests: u32,
    /// The latest round has not ended.
    pub mid_turn: bool,
    /// The last turn had not ended when the session was resumed.
    pub cut_short: bool,
    /// The untrusted sources that commands had while their output was quarantined.
    pub residue: BTreeSet<String>,
    /// The sequence number of the latest record.
    pub seq: u64,
}

/// The exact text of a vouched command, and the digests of what it runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vouch {
    pub command: String,
    pub directory: String,
    /// A file that is left out, or has no digest, must stay absent.
    pub digests: BTreeMap<String, Option<String>>,
}

/// A project's hook or server, as a person approved it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub name: String,
    pub digest: String,
    /// The digest of each thing that it binds, which tells what has changed.
    pub parts: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub rounds: u64,
    pub requests: u64,
    pub usage: Usage,
    /// Replies for which the provider reported no usage.
    pub unmeasured: u64,
    /// Replies and attempts whose cost is not known, even at an estimate.
    pub unpriced: u64,
}

impl Totals {
    fn add(&mut self, usage: Option<Usage>, cost_usd: Option<f64>) {
        self.unmeasured += u64::from(usage.is_none());
        self.unpriced += u64::from(usage.is_some() && cost_usd.is_none());
        self.usage += usage.unwrap_or_default();
    }
}

impl State {
    pub fn new(id: &str, header: &Header) -> Self {
        Self {
            id: id.to_owned(),
            authority: Authority::new(header.ground.clone(), header.policy.clone()),
            vouches: BTreeMap::new(),
            approvals: BTreeMap::new(),
            confinement: None,
            model: None,
            provider_healthy: None,
            rate_limits: BTreeMap::new(),
            totals: Totals::default(),
            budget: Budget::default(),
            warmth: Default::default(),
            disabled_tools: BTreeSet::new(),
            side_of: header.side_of.clone(),
            side: None,
            threads: super::Threads::default(),
            trace_next: None,
            last_request: None,
            context: ContextSize::default(),
            seen: HashMap::new(),
            name: None,
            forked_from: None,
            jobs: BTreeMap::new(),
            worked_in: BTreeSet::new(),
            instructions: HashMap::new(),
            unanswered: 0,
            round_requests: 0,
            mid_turn: false,
            cut_short: false,
            residue: BTreeSet::new(),
            seq: 0,
        }
    }

    /// `None` unless the first line is a session's header.
    pub fn fold<'a>(id: &str, lines: impl IntoIterator<Item = &'a Line>) -> Option<Self> {
        let mut lines = lines.into_iter();
        let Record::Session(header) = &lines.next()?.record else { return None };
        let mut state = Self::new(id, header);
        lines.for_each(|line| state.apply(line));
        Some(state)
    }

    pub fn apply(&mut self, line: &Line) {
        self.seq = line.seq;
        let in_main = line.thread().is_none();
        if in_main {
            self.context.apply(line);
        }
        self.threads.apply(line);
        (self.mid_turn, self.cut_short) = match line.record {
            Record::Prompt {} | Record::Retried {} => (true, false),
            Record::TurnEnd { .. } => (false, false),
            Record::Resumed { .. } => (false, self.mid_turn || self.cut_short),
            _ => (self.mid_turn, self.cut_short),
        };
        self.budget.apply(line, self.model.as_ref());
        if in_main {
            self.warmth.apply(&line.record);
        }
        match &line.record {
            Record::Authority { change, .. } => {
                self.authority.apply(change);
                if let (Change::Vouch(id), Some(vouch)) = (change, line.json(part::VOUCH)) {
                    self.vouches.insert(id.clone(), vouch);
                }
                if let Change::Approve(name) = change {
                    self.approvals.remove(name);
                    self.approvals.extend(line.json(part::APPROVAL).map(|it| (name.clone(), it)));
                }
            }
            Record::Confinement(confinement) => self.confinement = Some(confinement.clone()),
            Record::Model(model) => self.model = Some(model.clone()),
            Record::Client(client) => {
                client.taint().into_iter().for_each(|it| self.authority.apply(&Change::Taint(it)));
            }
            Record::Named {} => self.name = line.text(part::SUMMARY),
            Record::Exported { .. } | Record::Memory { .. } | Record::Plugin(_) => {}
            Record::Forked(parent) => {
                (self.name, self.forked_from) = (None, Some(parent.clone()));
                // These two number what follows. What was spent stays with the parent.
                let Totals { rounds, requests, .. } = self.totals;
                self.totals = Totals { rounds, requests, ..Totals::default() };
                self.jobs.clear();
            }
            Record::Attachment { label, instructions, .. } => {
                self.admit(label);
                let text = line.text(part::TEXT).filter(|_| *instructions);
                self.instructions.extend(text.map(|text| (label.origin.clone(), text)));
            }
            Record::Prompt {} => {
                (self.totals.rounds, self.unanswered) = (self.totals.rounds + 1, 0);
                self.round_requests = 0;
            }
            Record::Budget { .. } | Record::Shared { .. } => {}
            Record::KeepWarm { .. } | Record::Cooled { .. } => {}
            Record::Tool { tool, enabled, .. } => {
                let id = line.text(part::SUMMARY).unwrap_or_else(|| tool.clone());
                self.disabled_tools.retain(|it| *it != id && (!enabled || it != tool));
                self.disabled_tools.extend((!enabled).then_some(id));
            }
            Record::Side { session, open } => self.side = open.then(|| session.clone()),
            Record::Agents { .. } | Record::Unplugged { .. } => {}
            Record::Thread { step, .. } => {
                if let super::Step::Started { label, .. } = &**step {
                    self.admit(label);
                }
            }
            Record::TraceNext { capture, .. } => self.trace_next = Some(*capture),
            Record::Trace(_) => self.trace_next = None,
            Record::Retried {} => (self.round_requests, self.unanswered) = (0, 0),
            Record::Unreported { cost_usd, .. } => {
                self.totals.unpriced += u64::from(cost_usd.is_none());
            }
            Record::Request { operation, estimated_tokens, .. } => {
                if in_main {
                    self.last_request = Some((operation.clone(), *estimated_tokens));
                }
                self.totals.requests += 1;
                self.round_requests += u32::from(!super::is_warming(operation));
            }
            Record::Reply { operation, usage, cost_usd, .. } if is_aside(operation) => {
                self.totals.add(*usage, *cost_usd);
            }
            Record::Reply { usage, cost_usd, rate_limits, .. } => {
                self.totals.add(*usage, *cost_usd);
                self.rate_limits.clone_from(rate_limits);
                self.provider_healthy = Some(true);
                self.worked_in.retain(|_| !in_main);
            }
            Record::Compaction(_) | Record::Pin { .. } | Record::Rewind(_) => {}
            Record::Failure { cancelled: false, .. } => self.provider_healthy = Some(false),
            Record::Decision(ruling) => {
                // The turn did not ask for a hook, and goes on without it.
                let hook = matches!(&ruling.request.action, Action::Guest(it) if it.is_hook());
                self.unanswered +=
                    usize::from(ruling.answer == Some(Resolution::Unanswered) && !hook);
            }
            Record::Outcome(outcome) if outcome.facts.guest.is_some() => {}
            Record::Outcome(outcome) => {
                let facts = &outcome.facts;
                if facts.quarantined && (facts.command.is_some() || facts.job.is_some()) {
                    self.residue.extend(outcome.label.untrusted.iter().cloned());
                }
                match &outcome.facts.job {
                    // A job can end before the call that started it does.
                    Some(JobMark::Started(id)) => _ = self.jobs.entry(id.clone()).or_insert(true),
                    Some(JobMark::Ended(id)) => {
                        self.jobs.insert(id.clone(), false);
                        return;
                    }
                    None => {}
                }
                if !facts.quarantined {
                    self.admit(&outcome.label);
                } else if outcome.label.secret {
                    self.authority.apply(&Change::SecretSeen);
                }
                let digest = line.text(part::DIGEST).filter(|_| in_main);
                if let (Some(file), Some(digest)) = (&outcome.facts.file, digest) {
                    self.seen.insert(file.clone(), digest);
                    self.worked_in.extend(Path::new(file).parent().map(Path::to_owned));
                }
            }
            Record::Resumed { .. } => {
                self.jobs.values_mut().for_each(|running| *running = false);
                self.side = None;
            }
            Record::Session(_)
            | Record::Changes { .. }
            | Record::Ping(_)
            | Record::Instructions {}
            | Record::Failure { .. }
            | Record::TurnEnd { .. }
            | Record::Other(_) => {}
        }
    }

    /// Taint is derived from the very record that carries the content, so no crash can part them.
    fn admit(&mut self, label: &Label) {
        for source in &label.untrusted {
            self.authority.apply(&Change::Taint(source.clone()));
        }
        if label.secret {
            self.authority.apply(&Change::SecretSeen);
        }
    }

    /// The digest of a file as the thread of this operation last read or wrote it.
    pub fn seen_by(&self, operation: &str, file: &str) -> Option<String> {
        self.threads.of_operation(operation).map_or(&self.seen, |it| &it.seen).get(file).cloned()
    }

    /// Of this session's own requests. It is unknown if one had no price or a reply had no usage.
    pub fn cost_usd(&self) -> Option<f64> {
        let Totals { unpriced, unmeasured, .. } = self.totals;
        let spent = self.budget.reported_usd + self.budget.estimated_usd;
        let priced = spent > 0.0 || self.model.as_ref().is_none_or(|it| it.price.is_some());
        (priced && unpriced == 0 && unmeasured == 0).then_some(spent)
    }

    /// How full the context is, if both its size and the model's window are known.
    pub fn context_percent(&self) -> Option<u64> {
        let window = self.model.as_ref()?.context_window.filter(|window| *window > 0)?;
        Some(self.context.tokens?.saturating_mul(100).div_ceil(window))
    }

    pub fn enforcement_verified(&self) -> bool {
        self.confinement.as_ref().is_some_and(|confinement| confinement.verified)
    }

    pub fn approval(&self, name: &str) -> Option<&Approval> {
        self.approvals.get(name).filter(|_| self.authority.approved.contains(name))
    }

    /// The vouches in force, with their ids.
    pub fn active_vouches(&self) -> impl Iterator<Item = (&String, &Vouch)> {
        self.authority.vouches.iter().filter_map(|id| self.vouches.get_key_value(id))
    }
}
