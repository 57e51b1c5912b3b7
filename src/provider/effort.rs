//! Which levels of effort each model takes.

use std::fmt;

use super::Effort::{self, High, Low, Max, Medium, Minimal, Off, XHigh};
use super::Endpoint;
use super::catalog::is_release_of;
use super::wire::Format;

/// From the table in LiteLLM 1.114.2, with dots written as dashes. The Claude 4.5 models take a
/// token budget, which any level can be turned into.
#[rustfmt::skip]
const MODELS: &[(&[Effort], &[&str])] = &[
    (&[Low, Medium, High, XHigh, Max], &[
        "claude-fable-5", "claude-fable-5-1", "claude-fable-5-2", "claude-haiku-5-5",
        "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5", "claude-opus-5-5",
        "claude-sonnet-5", "claude-sonnet-5-5",
        "claude-haiku-4-5", "claude-opus-4-5", "claude-sonnet-4-5",
        "gpt-6-astra", "gpt-6-1-sol", "gpt-6-2-astra", "gpt-6-2-sol",
    ]),
    (&[Low, Medium, High, Max], &["claude-opus-4-6", "claude-sonnet-4-6"]),
    (&[Off, Low, Medium, High, XHigh, Max], &["gpt-6-luna", "gpt-6-sol", "gpt-6-1-terra"]),
    (&[Off, Low, Medium, High, XHigh], &[
        "gpt-5-2", "gpt-5-3-codex", "gpt-5-4", "gpt-5-4-mini", "gpt-5-4-nano", "gpt-5-5",
        "gpt-5-6", "gpt-5-6-luna", "gpt-5-6-sol", "gpt-5-6-terra",
    ]),
    (&[Medium, High, XHigh], &["gpt-5-2-pro", "gpt-5-4-pro", "gpt-5-5-pro"]),
    (&[Off, Low, Medium, High], &["gpt-5-1"]),
    (&[Minimal, Low, Medium, High], &["gpt-5", "gpt-5-mini", "gpt-5-nano"]),
    (&[Low, Medium, High], &["o1", "o3", "o3-mini", "o4-mini"]),
    (&[High], &["gpt-5-pro"]),
    (&[], &[
        "gpt-3-5-turbo", "gpt-4", "gpt-4-turbo", "gpt-4-1", "gpt-4-1-mini", "gpt-4-1-nano",
        "gpt-4o", "gpt-4o-mini",
    ]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Efforts {
    pub levels: Vec<Effort>,
    /// Otherwise the levels are all that the wire format can say, and the server has the last word.
    pub known: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{model} does not take the effort {effort}; it takes {supported}")]
pub struct UnsupportedEffort {
    model: String,
    effort: Effort,
    supported: Efforts,
}

impl fmt::Display for Efforts {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.levels.iter().map(|level| level.as_str()).collect();
        to.write_str(&if names.is_empty() { "no level".to_owned() } else { names.join(", ") })
    }
}

/// Gateways put the vendor before the name.
fn listed(model: &str) -> Option<&'static [Effort]> {
    let name = model.rsplit('/').next()?.to_lowercase().replace('.', "-");
    let is = |id: &&str| is_release_of(&name, id);
    MODELS.iter().find(|(_, ids)| ids.iter().any(is)).map(|(levels, _)| *levels)
}

pub(super) fn may_reason(model: &str) -> bool {
    listed(model).is_none_or(|levels| !levels.is_empty())
}

impl Endpoint {
    pub fn efforts(&self, model: &str) -> Efforts {
        let listed = listed(model);
        let least = if self.preset.format == Format::Messages { Low } else { Off };
        let levels = listed.unwrap_or(&Effort::ALL).iter().copied().filter(|it| *it >= least);
        Efforts { levels: levels.collect(), known: listed.is_some() }
    }

    /// The level that was asked for, if this model takes it.
    pub fn effort_for(&self, model: &str) -> Result<Option<Effort>, UnsupportedEffort> {
        self.effort().map(|effort| self.admit_effort(model, effort)).transpose()
    }

    pub fn admit_effort(&self, model: &str, effort: Effort) -> Result<Effort, UnsupportedEffort> {
        let supported = self.efforts(model);
        if supported.levels.contains(&effort) {
            return Ok(effort);
        }
        let model = if model.is_empty() { "the model" } else { model }.to_owned();
        Err(UnsupportedEffort { model, effort, supported })
    }

    /// A level named at launch must fit. A stored one may be meant for another model, so it is
    /// only left out.
    pub fn admit_effort_flag(&self, flag: Option<Effort>) -> Result<(), UnsupportedEffort> {
        let model = self.model().unwrap_or_default();
        flag.map_or(Ok(()), |effort| self.admit_effort(model, effort).map(drop))
    }
}
