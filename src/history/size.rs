//! How large the model's context is, from the records' bodies and sizes alone, so that the footer
//! and the views agree without reading any content.

use serde::{Deserialize, Serialize};

use super::{Line, Record, call_of, is_aside};
use crate::provider::tokens_in;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ContextSize {
    /// `None` before the first request.
    pub tokens: Option<u64>,
    pub measurement: Measurement,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measurement {
    ProviderReported,
    Estimated,
    /// The provider's last count, and an estimate of what came after it.
    Mixed,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Band {
    Green,
    Amber,
    Orange,
    Red,
}

impl Band {
    pub fn of(percent: u64) -> Self {
        match percent {
            ..70 => Self::Green,
            70..85 => Self::Amber,
            85..95 => Self::Orange,
            95.. => Self::Red,
        }
    }
}

impl ContextSize {
    pub(super) fn apply(&mut self, line: &Line) {
        use Measurement::{Estimated, Mixed, ProviderReported, Unknown};
        match &line.record {
            Record::Request { operation, .. } | Record::Reply { operation, .. }
                if is_aside(operation) => {}
            Record::Request { estimated_tokens, .. } => {
                if matches!(self.measurement, Unknown | Estimated) {
                    *self = Self { tokens: Some(*estimated_tokens), measurement: Estimated };
                }
            }
            Record::Reply { usage: Some(usage), .. } => {
                let tokens = Some(usage.input_tokens.saturating_add(usage.output_tokens));
                *self = Self { tokens, measurement: ProviderReported };
            }
            Record::Compaction(made) => {
                *self = Self { tokens: Some(made.tokens_after), measurement: Estimated };
            }
            Record::Rewind(rewind) => {
                *self = Self { tokens: Some(rewind.estimated_tokens), measurement: Estimated };
            }
            Record::Outcome(outcome) if call_of(&outcome.operation).is_none() => {}
            Record::Reply { .. }
            | Record::Prompt {}
            | Record::Attachment { .. }
            | Record::Outcome(_) => {
                let more = match &line.record {
                    Record::Attachment { image: Some(image), .. } => image.tokens(),
                    _ => tokens_in(line.text_bytes),
                };
                self.tokens = self.tokens.map(|it| it.saturating_add(more));
                if self.measurement == ProviderReported {
                    self.measurement = Mixed;
                }
            }
            _ => {}
        }
    }
}
