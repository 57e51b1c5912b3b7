//! Reading the words that follow a command.

use jiff::SignedDuration;
use vouchsafe_broker::{Lifetime, now};
use vouchsafe_policy::Invalid;

/// The first word in lower case, and the rest as it was written.
pub fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_lowercase(), rest.trim())
}

pub fn on_off(word: &str) -> Option<bool> {
    ["off", "on"].iter().position(|known| known.eq_ignore_ascii_case(word)).map(|index| index == 1)
}

pub fn keep_flag(words: &str) -> (&str, Lifetime) {
    let last = words.strip_suffix("--keep").filter(|rest| rest.is_empty() || rest.ends_with(' '));
    match last.or_else(|| words.strip_prefix("--keep ")) {
        Some(rest) => (rest.trim(), Lifetime::Workspace),
        None => (words.trim(), Lifetime::Session),
    }
}

pub fn expiry(span: &str) -> Result<i64, Invalid> {
    Ok(now() + duration(span)?.as_millis() as i64)
}

pub fn duration(span: &str) -> Result<SignedDuration, Invalid> {
    let span_of = |text: &str| {
        text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()
    };
    let duration = span_of(&span.to_lowercase())
        .filter(|it| it.is_positive() && *it <= SignedDuration::from_hours(24 * 366));
    duration.ok_or_else(|| {
        Invalid(format!("`{span}` is not a time such as 90s, 30m, 4h or 7d, up to a year"))
    })
}
