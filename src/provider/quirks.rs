//! What one server demands beyond its wire format, as learned from its refusals.

use std::collections::HashSet;

use super::history::fingerprint;
use super::{Message, ProviderError};

const LIMIT_NAMES: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// No model's own limit is lower, so a smaller number in a refusal is something else.
const LEAST_LIMIT: u64 = 1024;
const BLAMES_REASONING: [&str; 8] = [
    "signature", "`thinking`", "redacted_thinking", "reasoning_content", "reasoning_details",
    "'reasoning'", "encrypted_content", "encrypted content",
];

#[derive(Clone, Default)]
pub(super) struct Quirks {
    /// Some accounts may reason, but not read summaries of it.
    pub no_summaries: bool,
    /// DeepSeek wants `reasoning_content` on every assistant message.
    pub reasoning_on_every_reply: bool,
    /// The chat template wants a reply between a tool's result and a user's message.
    pub strict_roles: bool,
    /// The chat template takes only nine letters and digits as the id of a call.
    pub short_call_ids: bool,
    /// It knows the output limit only as `max_completion_tokens`.
    pub newer_limit_name: bool,
    /// The most output that it lets a request ask for.
    pub output_limit: Option<u64>,
    /// Replies whose reasoning it takes no longer, as after a change of account.
    pub stale: HashSet<u64>,
}

pub(super) fn names_output_limit(detail: &str) -> bool {
    LIMIT_NAMES.iter().any(|name| detail.contains(name))
}

impl Quirks {
    /// Whether the refusal shows a way to send the request differently.
    pub fn learn(&mut self, error: &ProviderError, limit: Option<u64>, sent: &[Message]) -> bool {
        let (detail, is_rejection) = match error {
            ProviderError::Rejected { detail } => (detail, true),
            // llama.cpp reports what a template refuses as a failure of its own.
            ProviderError::Busy { detail, .. } => (detail, false),
            _ => return false,
        };
        let detail = detail.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
        let turn_on = |quirk: &mut bool| !std::mem::replace(quirk, true);
        if says(&["after role 'tool'", "roles must alternate"]) {
            turn_on(&mut self.strict_roles)
        } else if says(&["call id"]) && says(&["length of 9", "length 9"]) {
            turn_on(&mut self.short_call_ids)
        } else if !is_rejection {
            false
        } else if says(&["reasoning summar"]) {
            turn_on(&mut self.no_summaries)
        } else if says(&["reasoning_content"]) && says(&["missing", "must be passed"]) {
            turn_on(&mut self.reasoning_on_every_reply)
        } else if says(&["use 'max_completion_tokens'"]) {
            turn_on(&mut self.newer_limit_name)
        } else if let Some(limit) = limit.filter(|_| names_output_limit(&detail)) {
            let numbers = detail.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u64>);
            let named = numbers.filter(|number| (LEAST_LIMIT..limit).contains(number)).max();
            self.output_limit = named.or(self.output_limit);
            named.is_some()
        } else if says(&BLAMES_REASONING) {
            let before = self.stale.len();
            self.stale.extend(sent.iter().filter_map(|message| match message {
                Message::Exchange { reply, .. } => fingerprint(reply),
                Message::User(_) | Message::Image(_) => None,
            }));
            self.stale.len() > before
        } else {
            false
        }
    }
}
