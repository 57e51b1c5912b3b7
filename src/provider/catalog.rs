//! Context windows and list prices, from the table in LiteLLM 1.114.2 as read on [`PRICES_DATED`].

use super::endpoint::{ANTHROPIC, OPENAI};
use super::{ModelInfo, Usage};

pub const PRICES_DATED: &str = "2026-12-25";

/// Dollars per million tokens: input, output, cache read, cache write.
type Rates = [f64; 4];

struct Entry {
    id: &'static str,
    window: u64,
    rates: Rates,
    /// The rates for a whole call whose input is longer than this.
    long: Option<(u64, Rates)>,
}

const fn model(id: &'static str, window: u64, rates: Rates) -> Entry {
    Entry { id, window, rates, long: None }
}

impl Entry {
    const fn above(self, tokens: u64, rates: Rates) -> Self {
        Self { long: Some((tokens, rates)), ..self }
    }
}

#[rustfmt::skip]
const MODELS: &[Entry] = &[
    model("claude-fable-5-2", 1_000_000, [8.0, 40.0, 0.2, 10.0]),
    model("claude-fable-5-1", 1_000_000, [10.0, 50.0, 0.25, 12.5]),
    model("claude-fable-5", 1_000_000, [10.0, 50.0, 1.0, 12.5]),
    model("claude-opus-5-5", 1_000_000, [4.0, 20.0, 0.2, 5.0]),
    model("claude-opus-5", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    model("claude-opus-4-8", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    model("claude-opus-4-7", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    model("claude-opus-4-6", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    model("claude-opus-4-5", 200_000, [5.0, 25.0, 0.5, 6.25]),
    model("claude-sonnet-5-5", 1_000_000, [2.0, 10.0, 0.1, 2.5]),
    model("claude-sonnet-5", 1_000_000, [2.0, 10.0, 0.2, 2.5]),
    model("claude-sonnet-4-6", 1_000_000, [3.0, 15.0, 0.3, 3.75]),
    model("claude-sonnet-4-5", 200_000, [3.0, 15.0, 0.3, 3.75]),
    model("claude-haiku-5-5", 1_000_000, [0.1, 0.5, 0.01, 0.125]).above(100_000, [0.5, 2.5, 0.05, 0.625]),
    model("claude-haiku-4-5", 200_000, [1.0, 5.0, 0.1, 1.25]),
    model("gpt-6.2-astra", 922_000, [8.0, 40.0, 0.4, 10.0]).above(272_000, [16.0, 60.0, 0.8, 20.0]),
    model("gpt-6.2-sol", 922_000, [2.0, 10.0, 0.1, 2.5]).above(272_000, [4.0, 15.0, 0.2, 5.0]),
    model("gpt-6.1-sol", 922_000, [2.0, 10.0, 0.1, 2.5]).above(272_000, [4.0, 15.0, 0.2, 5.0]),
    model("gpt-6.1-terra", 922_000, [1.0, 5.0, 0.05, 1.25]).above(272_000, [2.0, 7.5, 0.1, 2.5]),
    model("gpt-6-astra", 922_000, [10.0, 50.0, 1.0, 12.5]).above(272_000, [20.0, 75.0, 2.0, 25.0]),
    model("gpt-6-sol", 922_000, [2.0, 10.0, 0.2, 2.5]).above(272_000, [4.0, 15.0, 0.4, 5.0]),
    model("gpt-6-luna", 922_000, [0.1, 0.5, 0.01, 0.125]).above(272_000, [0.2, 0.75, 0.02, 0.25]),
    model("gpt-5.6-sol", 922_000, [5.0, 30.0, 0.5, 6.25]).above(272_000, [10.0, 45.0, 1.0, 12.5]),
    model("gpt-5.6-terra", 922_000, [2.0, 12.0, 0.2, 2.5]).above(272_000, [4.0, 18.0, 0.4, 5.0]),
    model("gpt-5.6-luna", 922_000, [0.2, 1.2, 0.02, 0.25]).above(272_000, [0.4, 1.8, 0.04, 0.5]),
    model("gpt-5.5", 1_050_000, [5.0, 30.0, 0.5, 5.0]).above(272_000, [10.0, 45.0, 1.0, 10.0]),
    model("gpt-5.4", 1_050_000, [2.5, 15.0, 0.25, 2.5]).above(272_000, [5.0, 22.5, 0.5, 5.0]),
    model("gpt-5.4-mini", 272_000, [0.75, 4.5, 0.075, 0.75]),
    model("gpt-5.2", 272_000, [1.75, 14.0, 0.175, 1.75]),
    model("gpt-5.1", 272_000, [1.25, 10.0, 0.125, 1.25]),
    model("gpt-5", 272_000, [1.25, 10.0, 0.125, 1.25]),
    model("gpt-5-mini", 272_000, [0.25, 2.0, 0.025, 0.25]),
];

/// Another server may give a vendor's model name to anything, so the table does not speak for it.
fn find(info: &ModelInfo) -> Option<&'static Entry> {
    if info.provider != ANTHROPIC.id && !ANTHROPIC.owns(&info.host) && !OPENAI.owns(&info.host) {
        return None;
    }
    let is_date = |rest: &str| {
        rest.len() > 8
            && rest.starts_with("-20")
            && rest.bytes().all(|b| b == b'-' || b.is_ascii_digit())
    };
    MODELS.iter().find(|entry| {
        info.model.strip_prefix(entry.id).is_some_and(|rest| rest.is_empty() || is_date(rest))
    })
}

pub(super) fn window(info: &ModelInfo) -> Option<u64> {
    find(info).map(|entry| entry.window)
}

/// The list price of one call. Price calls one by one: a long call can have higher rates.
pub fn cost_usd(info: &ModelInfo, usage: &Usage) -> Option<f64> {
    let entry = find(info)?;
    let rates = match entry.long {
        Some((threshold, rates)) if usage.input_tokens > threshold => rates,
        _ => entry.rates,
    };
    let cached = usage.cached_input_tokens.saturating_add(usage.cache_write_tokens);
    let fresh = usage.input_tokens.saturating_sub(cached);
    let tokens = [fresh, usage.output_tokens, usage.cached_input_tokens, usage.cache_write_tokens];
    Some(tokens.iter().zip(rates).map(|(&count, rate)| count as f64 * rate).sum::<f64>() / 1e6)
}
