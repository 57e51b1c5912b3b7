//! `cost`, which says what was spent and at whose prices, and `stats`, the session's receipt.

use std::fmt;

use jiff::SignedDuration;
use serde::Serialize;
use vouchsafe_broker::JournalError;

use super::status::Percent;
use super::{Stored, Usage, row, token};
use crate::history::{Measurement, Record, is_warming};
use crate::provider::{ModelInfo, Price, Rates, Usd, dollars};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    session_id: String,
    cost_usd: Option<f64>,
    /// For requests that the provider reported no usage for.
    estimated_usd: Option<f64>,
    /// What the sessions that share the ceiling spent on models that have a price.
    shared_usd: Option<f64>,
    ceiling: Option<Ceiling>,
    models: Vec<Spending>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Ceiling {
    limit_usd: Usd,
    spent_usd: f64,
}

/// On one model at one price.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Spending {
    model_id: String,
    cost_usd: Option<f64>,
    price: Option<Box<Price>>,
}

impl Cost {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let state = stored.state()?;
        let observations = Usage::of(stored)?.observations;
        let mut models: Vec<Spending> = Vec::new();
        let spent = observations.iter().map(|it| (&it.model, it.cost_usd));
        let in_use = state.model.iter().map(|it| (it, Some(0.0)));
        for (ModelInfo { model, price, .. }, cost_usd) in spent.chain(in_use) {
            match models.iter_mut().find(|it| it.model_id == *model && it.price == *price) {
                Some(known) => known.cost_usd = known.cost_usd.zip(cost_usd).map(|(a, b)| a + b),
                None => {
                    let cost_usd = cost_usd.filter(|usd| price.is_some() || *usd > 0.0);
                    models.push(Spending {
                        model_id: model.clone(),
                        cost_usd,
                        price: price.clone(),
                    });
                }
            }
        }
        let estimated = observations.iter().filter(|it| it.source == Measurement::Estimated);
        let budget = &state.budget;
        Ok(Self {
            session_id: stored.id.clone(),
            cost_usd: state.cost_usd(),
            estimated_usd: estimated.filter_map(|it| it.cost_usd).reduce(|a, b| a + b),
            shared_usd: budget.shared.values().copied().reduce(|a, b| a + b).filter(|it| *it > 0.0),
            ceiling: budget
                .ceiling
                .map(|it| Ceiling { limit_usd: it, spent_usd: budget.spent_usd() }),
            models,
        })
    }
}

pub(super) fn or_unknown(usd: Option<f64>) -> String {
    usd.map_or_else(|| "unknown".to_owned(), dollars)
}

impl fmt::Display for Cost {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Session", [&self.session_id])?;
        row(to, "Cost", [or_unknown(self.cost_usd)])?;
        row(to, "Estimated", self.estimated_usd.map(dollars))?;
        row(to, "Shared spending", self.shared_usd.map(dollars))?;
        let ceiling = |it: &Ceiling| {
            let floor = if self.cost_usd.is_none() { "at least " } else { "" };
            format!("{floor}{} spent of {}", dollars(it.spent_usd), it.limit_usd)
        };
        row(to, "Ceiling", self.ceiling.as_ref().map(ceiling))?;
        for Spending { model_id, cost_usd, price } in &self.models {
            let unpriced = || vec![format!("no price; give one under [models.{model_id:?}]")];
            let price = price.as_deref().map_or_else(unpriced, in_words);
            let heading = format!("{model_id}: {}", or_unknown(*cost_usd));
            row(to, "Model", [heading].into_iter().chain(price))?;
        }
        Ok(())
    }
}

fn in_words(price: &Price) -> Vec<String> {
    let rates = |Rates { input, output, cache_read, cache_write }| {
        format!("{input} in, {output} out, {cache_read} cache read, {cache_write} cache write")
    };
    let dated = price.dated.map_or("undated".to_owned(), |date| format!("dated {date}"));
    let mut lines = vec![format!("per million tokens: {}", rates(price.per_million))];
    lines.extend(price.long.map(|it| format!("above {} in: {}", it.above, rates(it.per_million))));
    lines.push(format!("from {}, {dated}", price.source));
    lines
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    session_id: String,
    /// From the first record to the last.
    duration_ms: i64,
    /// Within turns.
    working_ms: i64,
    turns: usize,
    calls: usize,
    input_tokens: u64,
    output_tokens: u64,
    measurement: Measurement,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    cache_hit_percent: Percent,
    /// Negative while writing the cache has cost more than reading it has saved.
    savings_usd: Option<f64>,
    keep_warm_pings: usize,
    /// A part of the cost.
    keep_warm_usd: Option<f64>,
    cost_usd: Option<f64>,
}

impl Stats {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let state = stored.state()?;
        let usage = Usage::of(stored)?;
        let mut working_ms = 0;
        let mut started = None;
        for (entry, line) in stored.own() {
            let now = entry.time.as_millisecond();
            match line.as_ref().map(|line| &line.record) {
                Some(Record::Prompt {} | Record::Retried {}) => started = Some(now),
                Some(Record::TurnEnd { .. }) => working_ms += now - started.take().unwrap_or(now),
                _ => {}
            }
        }
        let times = || stored.own().map(|(entry, _)| entry.time.as_millisecond());
        let saved = usage.observations.iter().map(|it| {
            let price = it.model.price.as_ref()?;
            let tokens = it.tokens;
            // With no cache there would have been no ping.
            let needed = if is_warming(&it.operation_id) { Default::default() } else { tokens };
            Some(price.uncached(needed.input_tokens, needed.output_tokens) - price.of(&tokens))
        });
        let mut pings = usage.observations.iter().filter(|it| is_warming(&it.operation_id));
        // An estimate says nothing of the cache.
        let reported = state.totals.usage;
        let cost_usd = state.cost_usd();
        let hits = reported.cached_input_tokens.saturating_mul(100);
        Ok(Self {
            session_id: stored.id.clone(),
            duration_ms: times().max().zip(times().min()).map_or(0, |(last, first)| last - first),
            working_ms,
            turns: stored.own().filter(|(entry, _)| entry.kind == "prompt").count(),
            calls: usage.calls,
            input_tokens: usage.tokens.input_tokens,
            output_tokens: usage.tokens.output_tokens,
            measurement: usage.measurement,
            cache_read_tokens: reported.cached_input_tokens,
            cache_write_tokens: reported.cache_write_tokens,
            cache_hit_percent: Percent(hits.checked_div(reported.input_tokens)),
            savings_usd: cost_usd.and_then(|_| saved.sum()),
            keep_warm_pings: pings.clone().count(),
            keep_warm_usd: cost_usd
                .and_then(|_| pings.try_fold(0.0, |sum, it| Some(sum + it.cost_usd?))),
            cost_usd,
        })
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |ms: i64| {
            let shown = if ms < 1_000 { ms } else { ms / 1_000 * 1_000 };
            [format!("{:#}", SignedDuration::from_millis(shown))]
        };
        row(to, "Session", [&self.session_id])?;
        row(to, "Duration", span(self.duration_ms))?;
        row(to, "Working", span(self.working_ms))?;
        row(to, "Turns", [self.turns])?;
        row(to, "Calls", [self.calls])?;
        row(to, "Input tokens", [self.input_tokens])?;
        row(to, "Output tokens", [self.output_tokens])?;
        row(to, "Measurement", [token(&self.measurement)])?;
        row(to, "Cache reads", [self.cache_read_tokens])?;
        row(to, "Cache writes", [self.cache_write_tokens])?;
        row(to, "Cache hit rate", [self.cache_hit_percent])?;
        row(to, "Savings", [or_unknown(self.savings_usd)])?;
        row(to, "Keep-warm pings", [self.keep_warm_pings])?;
        row(to, "Keep-warm cost", [or_unknown(self.keep_warm_usd)])?;
        row(to, "Cost", [or_unknown(self.cost_usd)])
    }
}
