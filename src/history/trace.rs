//! What `/trace` records of one model request. It holds no header, address or text.

use serde::{Deserialize, Serialize};

use crate::provider::{Stop, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capture {
    Shape,
    /// The bodies too.
    Content,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub operation: String,
    pub provider: String,
    pub model: String,
    /// What follows the base URL.
    pub path: String,
    pub body_bytes: usize,
    /// The names of the body's members.
    pub fields: Vec<String>,
    pub system_bytes: usize,
    pub tools: usize,
    pub messages: usize,
    pub attempts: Vec<TracedAttempt>,
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
}

/// Its times are counted from when it was sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TracedAttempt {
    pub status: Option<u16>,
    pub headers_ms: Option<u64>,
    pub first_text_ms: Option<u64>,
    pub duration_ms: u64,
    /// The kind of failure, in our own words.
    pub failure: Option<String>,
    pub retry_after_ms: Option<u64>,
}
