//! What a session's records add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use vouchsafe_broker::record::AuthorityState;
use vouchsafe_policy::{Action, BuiltIn};

use super::{
    Budget, ContextSize, Header, JobMark, Line, Record, Resolution, Status, is_aside, part,
};
use crate::provider::{ModelInfo, Usage};

/// The tools whose results are for the person, by their names in the records.
pub const ASK_TOOL: &str = "ask";
pub const TASKS_TOOL: &str = "tasks";

/// How the commands of the latest round fared.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundCommands {
    pub any_permitted: bool,
    pub any_ran: bool,
    /// A policy wanted a stronger sandbox for one.
    pub tier_refused: bool,
}

#[derive(Clone, Debug)]
pub struct State {
    /// A copy of the broker's own fold. No decision is made from it.
    pub brokers: AuthorityState,
    pub name: Option<String>,
    pub forked_from: Option<super::Parent>,
    pub model: Option<ModelInfo>,
    /// Whether the latest request that ran its course got a reply.
    pub provider_healthy: Option<bool>,
    pub rate_limits: BTreeMap<String, String>,
    pub totals: Totals,
    pub budget: Budget,
    pub warmth: super::Warmth,
    /// By id. Where that was erased, by the name in the chain, which may stand for several.
    pub disabled_tools: BTreeSet<String>,
    /// The side conversation that is open.
    pub side: Option<String>,
    pub threads: super::Threads,
    pub trace_next: Option<super::Capture>,
    /// The operation of the latest request, and its estimated tokens.
    pub last_request: Option<(String, u64)>,
    pub context: ContextSize,
    /// The text of each instruction file in the context.
    pub instructions: HashMap<String, String>,
    /// The directories of the files that the latest reply's calls read or wrote.
    pub worked_in: BTreeSet<PathBuf>,
    /// Every job's id, and whether it is running.
    pub jobs: BTreeMap<String, bool>,
    /// How many calls in the latest round needed an approval that nobody could give.
    pub unanswered: usize,
    pub commands: RoundCommands,
    /// The model has put a question to the person, and no prompt has come since.
    pub awaits_answer: bool,
    /// How many model requests the latest round has made.
    pub round_requests: u32,
    /// The latest round has not ended.
    pub mid_turn: bool,
    /// The last turn had not ended when the session was resumed.
    pub cut_short: bool,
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

/// What is folded for the conversation lies over what is folded for authority.
impl std::ops::Deref for State {
    type Target = AuthorityState;

    fn deref(&self) -> &AuthorityState {
        &self.brokers
    }
}

impl State {
    pub fn new(id: &str, header: &Header) -> Self {
        Self {
            brokers: AuthorityState::new(id, header),
            model: None,
            provider_healthy: None,
            rate_limits: BTreeMap::new(),
            totals: Totals::default(),
            budget: Budget::default(),
            warmth: Default::default(),
            disabled_tools: BTreeSet::new(),
            side: None,
            threads: super::Threads::default(),
            trace_next: None,
            last_request: None,
            context: ContextSize::default(),
            name: None,
            forked_from: None,
            jobs: BTreeMap::new(),
            worked_in: BTreeSet::new(),
            instructions: HashMap::new(),
            unanswered: 0,
            commands: RoundCommands::default(),
            awaits_answer: false,
            round_requests: 0,
            mid_turn: false,
            cut_short: false,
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
        self.brokers.apply(line.seq, line.record.for_authority().as_ref(), &line.content);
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
        self.awaits_answer = match &line.record {
            Record::Outcome(it) if it.tool == ASK_TOOL && it.status == Status::Done => true,
            Record::Prompt {} | Record::Retried {} | Record::Rewind(_) => false,
            _ => self.awaits_answer,
        };
        self.budget.apply(line, self.model.as_ref());
        if in_main {
            self.warmth.apply(&line.record);
        }
        match &line.record {
            Record::Model(model) => self.model = Some(model.clone()),
            Record::Named {} => self.name = line.text(part::SUMMARY),
            Record::Collector { .. }
            | Record::Exported { .. }
            | Record::Memory { .. }
            | Record::Plugin(_) => {}
            Record::Forked(parent) => {
                self.name = None;
                self.forked_from = Some(parent.clone());
                // These two number what follows. What was spent stays with the parent.
                let Totals { rounds, requests, .. } = self.totals;
                self.totals = Totals { rounds, requests, ..Totals::default() };
                self.jobs.clear();
            }
            Record::Attachment { label, instructions, .. } => {
                let text = line.text(part::TEXT).filter(|_| *instructions);
                self.instructions.extend(text.map(|text| (label.origin.clone(), text)));
            }
            Record::Prompt {} => {
                self.totals.rounds += 1;
                self.unanswered = 0;
                self.commands = RoundCommands::default();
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
            Record::TraceNext { capture, .. } => self.trace_next = Some(*capture),
            Record::Trace(_) => self.trace_next = None,
            Record::Retried {} => {
                (self.round_requests, self.unanswered, self.commands) = Default::default();
            }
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
                let hook =
                    matches!(&ruling.request.action, Action::ExtensionProcess(it) if it.is_hook());
                self.unanswered +=
                    usize::from(ruling.answer == Some(Resolution::Unanswered) && !hook);
                if matches!(ruling.request.action, Action::Command(_)) {
                    self.commands.any_permitted |= ruling.permits();
                    self.commands.tier_refused |= ruling.decision.rule.is(BuiltIn::SandboxTier);
                }
            }
            Record::Outcome(outcome) if outcome.facts.process.is_some() => {}
            Record::Outcome(outcome) => {
                self.commands.any_ran |=
                    outcome.facts.command.is_some() || outcome.facts.job.is_some();
                match &outcome.facts.job {
                    // A job can end before the call that started it does.
                    Some(JobMark::Started(id)) => _ = self.jobs.entry(id.clone()).or_insert(true),
                    Some(JobMark::Ended(id)) => {
                        self.jobs.insert(id.clone(), false);
                        return;
                    }
                    None => {}
                }
                let file = outcome
                    .facts
                    .file
                    .as_ref()
                    .filter(|_| in_main && line.content.contains_key(part::DIGEST));
                self.worked_in
                    .extend(file.and_then(|it| Path::new(it).parent()).map(Path::to_owned));
            }
            Record::Resumed { .. } => {
                self.jobs.values_mut().for_each(|running| *running = false);
                self.side = None;
            }
            Record::Session(_)
            | Record::Authority { .. }
            | Record::Client(_)
            | Record::Confinement(_)
            | Record::Thread { .. }
            | Record::Changes { .. }
            | Record::Ping(_)
            | Record::Instructions {}
            | Record::Failure { .. }
            | Record::TurnEnd { .. }
            | Record::Other(_) => {}
        }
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
}
