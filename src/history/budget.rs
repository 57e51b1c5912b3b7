//! The limits that a person has set on model requests, and what counts against them.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::discriminant;
use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Line, Record};
use crate::provider::{Completion, ModelInfo, Stop, Usd, dollars, room_for_reply, with_margin};

/// No model that a ceiling matters for writes more in one reply.
const LONGEST_REPLY: u64 = 128_000;
/// The Responses API takes no lower limit.
const SHORTEST_REPLY: u64 = 16;
/// Subagents ask at the same time, so each may use only this part of what is left.
const SUBAGENT_SHARE: f64 = 0.25;

/// One limit, or with `None` its removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "kebab-case")]
pub enum Allowance {
    /// Model requests for one prompt.
    Turns(Option<NonZeroU32>),
    /// No request starts after this.
    Until(Option<Timestamp>),
    Usd(Option<Usd>),
}

impl Allowance {
    pub fn is_like(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other)
    }

    pub fn is_ceiling(&self) -> bool {
        matches!(self, Self::Usd(Some(_)))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Turns(Some(most)) => write!(to, "model requests for one prompt: at most {most}"),
            Self::Turns(None) => write!(to, "model requests for one prompt: as configured"),
            Self::Until(Some(end)) => write!(to, "no model request after {end:.0}"),
            Self::Until(None) => write!(to, "no time limit"),
            Self::Usd(Some(ceiling)) => write!(to, "a ceiling of {ceiling}"),
            Self::Usd(None) => write!(to, "no dollar ceiling"),
        }
    }
}

/// Why a request is not sent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OverBudget {
    #[error("stopped at the limit of {0} model requests; continue, or raise --max-turns")]
    Turns(u32),
    #[error(
        "the time budget ended at {0:.0}; `/budget time 1h` extends it and `/budget time off` removes it"
    )]
    Time(Timestamp),
    #[error(
        "stopped at the dollar ceiling of {ceiling}: {} is spent, and the next request needs about {}; raise it with --max-usd or `/budget usd`",
        dollars(*.spent), dollars(*.next)
    )]
    Usd { ceiling: Usd, spent: f64, next: f64 },
    #[error(
        "the reply was cut off to keep the dollar ceiling of {0}; raise it with --max-usd or `/budget usd`"
    )]
    CutOff(Usd),
    #[error(
        "the dollar ceiling of {ceiling} was passed: {} is spent, since the provider counted more than was asked for or estimated",
        dollars(*.spent)
    )]
    Passed { ceiling: Usd, spent: f64 },
    #[error(
        "a dollar ceiling cannot be kept, because the model {0} has no known price; give its `input` and `output` under [models.{0:?}] in config.toml, or go without a ceiling"
    )]
    Unpriced(String),
}

#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub turns: Option<NonZeroU32>,
    pub until: Option<Timestamp>,
    pub ceiling: Option<Usd>,
    /// At the usage that providers reported.
    pub reported_usd: f64,
    /// For attempts that got no report.
    pub estimated_usd: f64,
    /// What each session that shares the ceiling has spent.
    pub shared: BTreeMap<String, f64>,
    /// By thread. The main conversation's name is empty.
    unanswered: BTreeMap<String, Unanswered>,
}

/// A request that is under way.
#[derive(Clone, Debug)]
struct Unanswered {
    /// If no answer ever comes, this stays counted.
    input_usd: f64,
    /// What is set aside for the reply.
    reserve: Option<Reserve>,
}

/// The longest reply that a request may ask for, and the most that it adds to the input's estimate.
#[derive(Clone, Copy, Debug)]
pub struct Reserve {
    pub tokens: u64,
    usd: f64,
    /// More money would allow a longer reply.
    is_tight: bool,
}

impl Budget {
    pub(super) fn apply(&mut self, line: &Line, model: Option<&ModelInfo>) {
        let thread = line.thread().unwrap_or_default();
        match &line.record {
            Record::Budget { allowance, .. } => match *allowance {
                Allowance::Turns(turns) => self.turns = turns,
                Allowance::Until(until) => self.until = until,
                Allowance::Usd(ceiling) => self.ceiling = ceiling,
            },
            Record::Request { estimated_tokens, .. } => {
                let price = model.and_then(|model| model.price.as_ref());
                let input_usd = price.map_or(0.0, |it| it.uncached(*estimated_tokens, 0));
                self.estimated_usd += self.unanswered.remove(thread).map_or(0.0, |it| it.input_usd);
                let reserve =
                    model.and_then(|it| self.reserve(line.thread(), it, *estimated_tokens).ok()?);
                self.unanswered.insert(thread.into(), Unanswered { input_usd, reserve });
            }
            Record::Resumed { .. } => {
                self.estimated_usd += self.unanswered_usd();
                self.unanswered.clear();
            }
            Record::Shared { session, spent_usd } => {
                _ = self.shared.insert(session.clone(), *spent_usd)
            }
            // A fork is no way to a fresh ceiling.
            Record::Forked(parent) => {
                self.shared.insert(parent.session.clone(), self.own_usd());
                (self.reported_usd, self.estimated_usd, self.unanswered) = Default::default();
            }
            Record::Unreported { cost_usd, .. } => self.estimated_usd += cost_usd.unwrap_or(0.0),
            Record::Reply { cost_usd, .. } => {
                self.reported_usd += cost_usd.unwrap_or(0.0);
                self.unanswered.remove(thread);
            }
            Record::Failure { .. } => drop(self.unanswered.remove(thread)),
            _ => {}
        }
    }

    pub fn allowances(&self) -> [Allowance; 3] {
        [Allowance::Turns(self.turns), Allowance::Until(self.until), Allowance::Usd(self.ceiling)]
    }

    /// What this session's own requests count for, the one under way included.
    pub fn own_usd(&self) -> f64 {
        self.reported_usd + self.estimated_usd + self.unanswered_usd()
    }

    fn unanswered_usd(&self) -> f64 {
        self.unanswered.values().map(|it| it.input_usd).sum()
    }

    /// All that counts against the ceiling.
    pub fn spent_usd(&self) -> f64 {
        self.own_usd() + self.shared.values().sum::<f64>()
    }

    /// Whether the time and the money left allow a request of this size.
    /// The other threads' requests count from when they are recorded.
    pub fn admit(
        &self,
        thread: Option<&str>,
        model: &ModelInfo,
        tokens: u64,
        now: Timestamp,
    ) -> Result<Option<Reserve>, OverBudget> {
        if let Some(end) = self.until.filter(|end| *end <= now) {
            return Err(OverBudget::Time(end));
        }
        self.reserve(thread, model, tokens)
    }

    /// The most tokens that the reply to a thread's request under way may have.
    pub fn reply_limit(&self, thread: Option<&str>) -> Option<u64> {
        Some(self.unanswered.get(thread.unwrap_or_default())?.reserve?.tokens)
    }

    /// If that limit was set by the ceiling, and ended this reply.
    pub fn cut_off(&self, thread: Option<&str>, reply: &Completion) -> Option<OverBudget> {
        let reserve = self.unanswered.get(thread.unwrap_or_default())?.reserve?;
        let is_used_up = reply.usage.is_none_or(|it| it.output_tokens >= reserve.tokens);
        let is_answer = reply.stop == Stop::Length && reply.reply.calls().next().is_none();
        (reserve.is_tight && is_used_up && is_answer).then_some(OverBudget::CutOff(self.ceiling?))
    }

    pub fn require_kept(&self) -> Result<(), OverBudget> {
        let spent = self.spent_usd();
        match self.ceiling {
            Some(ceiling) if spent > ceiling.get() => Err(OverBudget::Passed { ceiling, spent }),
            _ => Ok(()),
        }
    }

    /// `None` if a reply of any length is within the ceiling.
    fn reserve(
        &self,
        thread: Option<&str>,
        model: &ModelInfo,
        tokens: u64,
    ) -> Result<Option<Reserve>, OverBudget> {
        let Some(ceiling) = self.ceiling else { return Ok(None) };
        let price = model.priced()?;
        // Writing the cache costs more than plain input.
        let cost = |output| price.at_most(with_margin(tokens), output);
        // Another attempt at a request takes the place of the one that is unanswered.
        let own = thread.unwrap_or_default();
        let spent = self.spent_usd() - self.unanswered.get(own).map_or(0.0, |it| it.input_usd);
        let others = self.unanswered.iter().filter(|(name, _)| *name != own);
        let left =
            ceiling.get() - spent - others.filter_map(|(_, it)| Some(it.reserve?.usd)).sum::<f64>();
        let next = cost(SHORTEST_REPLY);
        if next > 0.0 && next > left {
            return Err(OverBudget::Usd { ceiling, spent, next });
        }
        let per_token = (cost(LONGEST_REPLY) - cost(0)) / LONGEST_REPLY as f64;
        if per_token == 0.0 {
            return Ok(None);
        }
        let share = if thread.is_some() { SUBAGENT_SHARE } else { 1.0 };
        let affordable = ((left - cost(0)) * share / per_token) as u64;
        // Some servers refuse a limit that would not fit in the window beside the input.
        let fitting = model.context_window.map(|window| room_for_reply(window, tokens));
        let fitting = fitting.unwrap_or(LONGEST_REPLY).min(LONGEST_REPLY);
        let most = affordable.min(fitting).max(SHORTEST_REPLY);
        let usd = cost(most) - price.uncached(tokens, 0);
        Ok(Some(Reserve { tokens: most, usd, is_tight: affordable < fitting }))
    }
}

impl ModelInfo {
    /// The price that a dollar ceiling needs.
    pub fn priced(&self) -> Result<&crate::provider::Price, OverBudget> {
        self.price.as_deref().ok_or_else(|| OverBudget::Unpriced(self.model.clone()))
    }
}
