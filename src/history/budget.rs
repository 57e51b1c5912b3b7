//! The limits that a person has set on model requests, and what counts against them.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::discriminant;
use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Line, Record};
use crate::provider::{ModelInfo, Usd, dollars};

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
    /// The input of each thread's request that has had no answer. If none ever comes, it stays
    /// counted. The main conversation's name is empty.
    unanswered_usd: BTreeMap<String, f64>,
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
                let input = price.map_or(0.0, |it| it.uncached(*estimated_tokens, 0));
                self.estimated_usd +=
                    self.unanswered_usd.insert(thread.into(), input).unwrap_or(0.0);
            }
            Record::Resumed { .. } => {
                self.estimated_usd += std::mem::take(&mut self.unanswered_usd).values().sum::<f64>()
            }
            Record::Shared { session, spent_usd } => {
                _ = self.shared.insert(session.clone(), *spent_usd)
            }
            // A fork is no way to a fresh ceiling.
            Record::Forked(parent) => {
                self.shared.insert(parent.session.clone(), self.own_usd());
                (self.reported_usd, self.estimated_usd, self.unanswered_usd) = Default::default();
            }
            Record::Unreported { cost_usd, .. } => self.estimated_usd += cost_usd.unwrap_or(0.0),
            Record::Reply { cost_usd, .. } => {
                self.reported_usd += cost_usd.unwrap_or(0.0);
                self.unanswered_usd.remove(thread);
            }
            Record::Failure { .. } => _ = self.unanswered_usd.remove(thread),
            _ => {}
        }
    }

    pub fn allowances(&self) -> [Allowance; 3] {
        [Allowance::Turns(self.turns), Allowance::Until(self.until), Allowance::Usd(self.ceiling)]
    }

    /// What this session's own requests count for, the one under way included.
    pub fn own_usd(&self) -> f64 {
        self.reported_usd + self.estimated_usd + self.unanswered_usd.values().sum::<f64>()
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
    ) -> Result<(), OverBudget> {
        if let Some(end) = self.until.filter(|end| *end <= now) {
            return Err(OverBudget::Time(end));
        }
        let Some(ceiling) = self.ceiling else { return Ok(()) };
        let next = model.priced()?.uncached(tokens, 1);
        // Another attempt at a request takes the place of the one that is unanswered.
        let spent =
            self.spent_usd() - self.unanswered_usd.get(thread.unwrap_or_default()).unwrap_or(&0.0);
        if next > 0.0 && spent + next > ceiling.get() {
            return Err(OverBudget::Usd { ceiling, spent, next });
        }
        Ok(())
    }
}

impl ModelInfo {
    /// The price that a dollar ceiling needs.
    pub fn priced(&self) -> Result<&crate::provider::Price, OverBudget> {
        self.price.as_deref().ok_or_else(|| OverBudget::Unpriced(self.model.clone()))
    }
}
