//! What a person asked for, before it is resolved to an endpoint.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

impl Choice {
    pub fn names_an_endpoint(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }
}

/// How hard a model should think. No model takes every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Effort {
    #[serde(rename = "none")]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an effort level; use none, minimal, low, medium, high, xhigh or max")]
pub struct UnknownEffort(String);

impl Effort {
    pub const ALL: [Self; 7] =
        [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Effort {
    type Err = UnknownEffort;

    fn from_str(text: &str) -> Result<Self, UnknownEffort> {
        let named = |effort: &Self| text.trim().eq_ignore_ascii_case(effort.as_str());
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownEffort(text.to_owned()))
    }
}

impl TryFrom<String> for Effort {
    type Error = UnknownEffort;

    fn try_from(text: String) -> Result<Self, UnknownEffort> {
        text.parse()
    }
}
