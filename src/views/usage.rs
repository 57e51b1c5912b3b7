//! `usage`: the tokens of each model request, and where each figure came from.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;

use super::{Stored, row, token};
use crate::history::{Measurement, Record};
use crate::provider::{self, ModelInfo};

const MAX_SHOWN: usize = 20;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    session_id: String,
    #[serde(flatten)]
    pub(super) tokens: provider::Usage,
    pub(super) calls: usize,
    pub(super) measurement: Measurement,
    pub(super) observations: Vec<Observation>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Observation {
    pub operation_id: String,
    model_id: String,
    pub source: Measurement,
    observed_at: Timestamp,
    #[serde(flatten)]
    pub tokens: provider::Usage,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub model: ModelInfo,
}

impl Usage {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        stored.state()?;
        let calls = stored.own().filter(|(entry, _)| entry.kind == "request").count();
        let observations = observe(stored);
        let mut tokens = provider::Usage::default();
        observations.iter().for_each(|it| tokens += it.tokens);
        let sources = observations.iter().map(|it| it.source);
        let measurement =
            sources.reduce(|one, next| if one == next { one } else { Measurement::Mixed });
        let session_id = stored.id.clone();
        let measurement = measurement.unwrap_or_default();
        Ok(Self { session_id, tokens, calls, measurement, observations })
    }
}

fn observe(stored: &Stored) -> Vec<Observation> {
    use Measurement::{Estimated, ProviderReported, Unknown};
    let mut all = Vec::<Observation>::new();
    let mut model = None;
    let mut unanswered = BTreeMap::new();
    for (entry, line) in stored.lines() {
        if let Record::Model(info) = &line.record {
            model = Some(info);
        }
        let Some(model) = model else { continue };
        let observation = |operation: &String, source, tokens, cost_usd| Observation {
            operation_id: operation.clone(),
            model_id: model.model.clone(),
            source,
            observed_at: entry.time,
            tokens,
            cost_usd,
            model: model.clone(),
        };
        match &line.record {
            Record::Request { operation, estimated_tokens, .. } => {
                let input = provider::Usage { input_tokens: *estimated_tokens, ..<_>::default() };
                let sent = observation(operation, Estimated, input, model.cost_usd(&input));
                all.extend(unanswered.insert(line.thread(), sent));
            }
            Record::Unreported { operation, usage, cost_usd } => {
                all.push(observation(operation, Estimated, *usage, *cost_usd));
            }
            Record::Reply { operation, usage, cost_usd, .. } => {
                unanswered.remove(&line.thread());
                all.extend(match usage {
                    Some(usage) => {
                        Some(observation(operation, ProviderReported, *usage, *cost_usd))
                    }
                    None if all.iter().rev().any(|it| it.operation_id == *operation) => None,
                    None => Some(observation(operation, Unknown, <_>::default(), None)),
                });
            }
            Record::Failure { .. } => _ = unanswered.remove(&line.thread()),
            Record::Forked(_) => (all, unanswered) = Default::default(),
            _ => {}
        }
    }
    all.extend(unanswered.into_values());
    all
}

impl fmt::Display for Usage {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Session", [&self.session_id])?;
        row(to, "Input tokens", [self.tokens.input_tokens])?;
        row(to, "Output tokens", [self.tokens.output_tokens])?;
        row(to, "Cached input tokens", [self.tokens.cached_input_tokens])?;
        row(to, "Cache write tokens", [self.tokens.cache_write_tokens])?;
        row(to, "Calls", [self.calls])?;
        row(to, "Measurement", [token(&self.measurement)])?;
        let hidden = self.observations.len().saturating_sub(MAX_SHOWN);
        let earlier = (hidden > 0).then(|| format!("{hidden} earlier, which `usage --json` lists"));
        let shown = self.observations[hidden..].iter().map(|it| {
            let Observation { operation_id, model_id, observed_at, tokens, .. } = it;
            format!(
                "{operation_id} {model_id} {} {observed_at:.0}: {} in, {} out, cost {}",
                token(&it.source),
                tokens.input_tokens,
                tokens.output_tokens,
                super::cost::or_unknown(it.cost_usd),
            )
        });
        row(to, "Observations", earlier.into_iter().chain(shown))
    }
}
