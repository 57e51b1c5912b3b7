//! Context windows and list prices, from the table in [`SOURCE`] as read on [`DATED`].

use jiff::civil::{Date, date};

use super::preset::VENDORS;
use super::{ModelInfo, cloud};
use crate::config::models::price::{self, LongInput, Price, Usd};

const SOURCE: &str = "LiteLLM 1.114.2";
const DATED: Date = date(2026, 12, 25);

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
    model("gpt-5.6", 922_000, [5.0, 30.0, 0.5, 6.25]).above(272_000, [10.0, 45.0, 1.0, 12.5]),
    model("gpt-5.5-pro", 1_050_000, [30.0, 180.0, 30.0, 30.0]).above(272_000, [60.0, 270.0, 60.0, 60.0]),
    model("gpt-5.4-pro", 1_050_000, [30.0, 180.0, 30.0, 30.0]).above(272_000, [60.0, 270.0, 60.0, 60.0]),
    model("gpt-5.4-nano", 272_000, [0.2, 1.25, 0.02, 0.2]),
    model("gpt-5.3-codex", 272_000, [1.75, 14.0, 0.175, 1.75]),
    model("gpt-5.2-pro", 272_000, [21.0, 168.0, 21.0, 21.0]),
    model("gpt-4.1", 1_047_576, [2.0, 8.0, 0.5, 2.0]),
    model("gpt-4.1-mini", 1_047_576, [0.4, 1.6, 0.1, 0.4]),
    model("gpt-4o", 128_000, [2.5, 10.0, 1.25, 2.5]),
    model("gpt-4o-mini", 128_000, [0.15, 0.6, 0.075, 0.15]),
    model("gemini-4-carbon", 1_048_576, [4.0, 20.0, 0.2, 4.0]),
    model("gemini-4-neon", 1_048_576, [3.0, 15.0, 0.15, 3.0]),
    model("gemini-4-hydrogen", 1_048_576, [1.5, 7.5, 0.075, 1.5]),
    model("gemini-flash-latest", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    model("gemini-3.8-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    model("gemini-3.7-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    model("gemini-3.6-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    model("gemini-3.5-flash", 1_048_576, [1.5, 9.0, 0.15, 1.5]),
    model("gemini-3.5-flash-lite", 1_048_576, [0.3, 2.5, 0.03, 0.3]),
    model("gemini-3.1-pro-preview", 1_048_576, [2.0, 12.0, 0.2, 2.0]).above(200_000, [4.0, 18.0, 0.4, 4.0]),
    model("gemini-3.1-flash-lite", 1_048_576, [0.25, 1.5, 0.025, 0.25]),
    model("gemini-3-flash-preview", 1_048_576, [0.5, 3.0, 0.05, 0.5]),
    model("gemini-2.5-flash-lite", 1_048_576, [0.1, 0.4, 0.01, 0.1]),
];

/// Another server may give a vendor's model name to anything, so the table does not speak for it.
fn find(info: &ModelInfo) -> Option<&'static Entry> {
    let is_vendor = VENDORS.iter().any(|it| info.provider == it.id || it.owns(&info.host));
    if !is_vendor && cloud::surcharge(&info.host).is_none() {
        return None;
    }
    // OpenRouter charges list prices. It puts the vendor first, and writes versions with a dot.
    let name = match info.model.split_once('/') {
        Some(("anthropic", name)) => name.replace('.', "-"),
        Some(("openai" | "google", name)) => name.to_owned(),
        // Bedrock puts the vendor first too, and Vertex AI puts the release after an `@`.
        _ => {
            let name = info.model.strip_prefix("anthropic.").unwrap_or(&info.model);
            name.split_once('@').map_or(name, |(name, _)| name).to_owned()
        }
    };
    MODELS.iter().find(|entry| is_release_of(&name, entry.id))
}

/// `(4, 5)` for `claude-sonnet-4-5-20250929`, however a gateway or a cloud dresses the name.
pub(super) fn claude_generation(model: &str) -> Option<(u8, u8)> {
    let words = model.split_once("claude-")?.1.split(['-', '.', '@', ':']);
    let mut numbers = words.map(|word| word.parse().ok()).skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// The most tokens in one reply. If this is too many, the server's refusal teaches its own.
pub(super) fn output_limit(model: &str) -> Option<u64> {
    const FAMILIES: [(&str, u64); 4] =
        [("gpt-4o", 16_384), ("gpt-4.1", 32_768), ("gemini-", 65_536), ("claude-", 32_000)];
    match claude_generation(model) {
        Some((4, 6..) | (5.., _)) => Some(128_000),
        Some((4, 5)) => Some(64_000),
        _ => FAMILIES.iter().find(|(family, _)| model.contains(family)).map(|(_, limit)| *limit),
    }
}

/// Whether `name` is `id`, with or without the date that vendors put after it.
pub(super) fn is_release_of(name: &str, id: &str) -> bool {
    let is_date = |rest: &str| {
        rest.len() > 8
            && rest.starts_with("-20")
            && rest.bytes().all(|b| b == b'-' || b.is_ascii_digit())
    };
    name.strip_prefix(id).is_some_and(|rest| rest.is_empty() || is_date(rest))
}

pub(super) fn window(info: &ModelInfo) -> Option<u64> {
    find(info).map(|entry| entry.window)
}

pub(super) fn price(info: &ModelInfo) -> Option<Price> {
    let surcharge = cloud::surcharge(&info.host).unwrap_or(1.0);
    let rates = |rates: Rates| {
        let [input, output, cache_read, cache_write] =
            rates.map(|it| Usd::try_from(it * surcharge).expect("the table holds real prices"));
        price::Rates { input, output, cache_read, cache_write }
    };
    find(info).map(|entry| Price {
        per_million: rates(entry.rates),
        long: entry.long.map(|(above, long)| LongInput { above, per_million: rates(long) }),
        source: SOURCE.to_owned(),
        dated: Some(DATED),
    })
}
