//! Whether the provider's prompt cache is being kept warm, and whether one more ping would pay.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Record, is_aside, is_warming};
use crate::provider::{ModelInfo, Usage};

/// A timer can fire late, and a provider's lifetime is a lower bound.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Warming {
    /// How long after a turn's last request the pings end.
    pub cap_s: u64,
    /// How long the provider keeps a prefix that is not read.
    pub lifetime_s: u64,
}

impl Warming {
    pub fn interval(self) -> Duration {
        Duration::from_secs(self.lifetime_s) * 4 / 5
    }
}

/// Why the pings have stopped until the next turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cooled {
    NotWorthIt,
    TimeCap,
    RequestDiffers,
    Unpriced,
    Expired,
    NotRead,
    Failed,
}

impl fmt::Display for Cooled {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::NotWorthIt => "more pings would cost more than the rewrite that they avoid",
            Self::TimeCap => "the time cap is reached",
            Self::RequestDiffers => "the next request will not start as the last one did",
            Self::Unpriced => "the model has no known price or usage to weigh the pings by",
            Self::Expired => "the cache has run out already",
            Self::NotRead => "the provider did not read its cache for the last ping",
            Self::Failed => "a ping failed, or the budget did not allow it",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Warmth {
    pub warming: Option<Warming>,
    /// Since the conversation's latest reply, if it has had one since it was opened.
    pub idle: Option<Idle>,
}

#[derive(Clone, Debug, Default)]
pub struct Idle {
    pub pings: u32,
    pub spent_usd: f64,
    pub cooled: Option<Cooled>,
    /// What the conversation's latest request read.
    prefix_tokens: Option<u64>,
    last_ping_usd: Option<f64>,
    /// What the records since then have against another ping.
    obstacle: Option<Cooled>,
}

impl Warmth {
    pub(super) fn apply(&mut self, record: &Record) {
        match (record, &mut self.idle) {
            // Nobody asked the new process to spend.
            (Record::Resumed { .. }, _) => *self = Self::default(),
            (Record::KeepWarm { warming, .. }, idle) => {
                self.warming = *warming;
                idle.iter_mut().for_each(|idle| idle.cooled = None);
            }
            (Record::Reply { operation, usage, .. }, idle) if !is_aside(operation) => {
                *idle =
                    Some(Idle { prefix_tokens: usage.map(|it| it.input_tokens), ..<_>::default() });
            }
            (Record::Reply { operation, usage, cost_usd, .. }, Some(idle))
                if is_warming(operation) =>
            {
                idle.pings += 1;
                idle.last_ping_usd = *cost_usd;
                idle.spent_usd += cost_usd.unwrap_or(0.0);
                if usage.is_none_or(|it| it.cached_input_tokens == 0) {
                    idle.obstacle = Some(Cooled::NotRead);
                }
            }
            (Record::Unreported { operation, cost_usd, .. }, Some(idle))
                if is_warming(operation) =>
            {
                idle.spent_usd += cost_usd.unwrap_or(0.0);
            }
            (Record::Cooled { why }, Some(idle)) => idle.cooled = Some(*why),
            (Record::Compaction(_) | Record::Rewind(_) | Record::Model(_), Some(idle)) => {
                idle.obstacle = Some(Cooled::RequestDiffers);
            }
            _ => {}
        }
    }

    /// What is in force, while pings are still to come.
    pub fn active(&self) -> Option<(Warming, &Idle)> {
        self.warming.zip(self.idle.as_ref().filter(|idle| idle.cooled.is_none()))
    }
}

impl Idle {
    /// What a cold cache would add to the next request.
    pub fn rewrite_usd(&self, model: &ModelInfo) -> Option<f64> {
        let input_tokens = self.prefix_tokens?;
        let none = Usage::default();
        let plain = Usage { input_tokens, ..none };
        let written = model.cost_usd(&Usage { cache_write_tokens: input_tokens, ..plain })?;
        Some(written.max(model.cost_usd(&plain)?) - self.read_usd(model)?)
    }

    fn read_usd(&self, model: &ModelInfo) -> Option<f64> {
        let input_tokens = self.prefix_tokens?;
        model.cost_usd(&Usage { input_tokens, cached_input_tokens: input_tokens, ..<_>::default() })
    }

    /// Whether to ping, `idle` after the conversation's last request and `cold` after any.
    pub fn admit(
        &self,
        warming: Warming,
        model: &ModelInfo,
        idle: Duration,
        cold: Duration,
    ) -> Result<(), Cooled> {
        self.obstacle.map_or(Ok(()), Err)?;
        let (rewrite, read) =
            self.rewrite_usd(model).zip(self.read_usd(model)).ok_or(Cooled::Unpriced)?;
        if idle >= Duration::from_secs(warming.cap_s) {
            Err(Cooled::TimeCap)
        } else if cold > Duration::from_secs(warming.lifetime_s) + GRACE {
            Err(Cooled::Expired)
        } else if self.spent_usd + self.last_ping_usd.unwrap_or(read) >= rewrite {
            Err(Cooled::NotWorthIt)
        } else {
            Ok(())
        }
    }
}
