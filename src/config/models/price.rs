//! Amounts of money, what a model charges, and what a person says about a model in `config.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// Keeps every sum and product finite, so that it can be written as JSON.
const MOST_USD: f64 = 1e9;

/// From zero to a billion dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Usd(f64);

impl Eq for Usd {}

#[derive(Debug, thiserror::Error)]
#[error("an amount is a number of dollars from 0 to a billion, such as 5 or 0.50")]
pub struct BadAmount;

impl Usd {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Usd {
    type Error = BadAmount;

    fn try_from(amount: f64) -> Result<Self, BadAmount> {
        let sound = amount.is_sign_positive() && amount <= MOST_USD;
        sound.then_some(Self(amount)).ok_or(BadAmount)
    }
}

impl FromStr for Usd {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let text = text.trim();
        text.strip_prefix('$').unwrap_or(text).parse::<f64>().map_err(|_| BadAmount)?.try_into()
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.to_string() {
            exact if exact.split_once('.').is_some_and(|(_, cents)| cents.len() > 2) => {
                write!(to, "${exact}")
            }
            _ => write!(to, "${:.2}", self.0),
        }
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
    pub cache_read: Usd,
    pub cache_write: Usd,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub per_million: Rates,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long: Option<LongInput>,
    pub source: String,
    pub dated: Option<Date>,
}

/// The rates for the whole of a request whose input has more tokens than `above`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LongInput {
    pub above: u64,
    pub per_million: Rates,
}

/// The `[models."ID"]` tables.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Overrides(BTreeMap<String, Override>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Override {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub price: Option<Price>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    context_window: Option<NonZeroU64>,
    max_output_tokens: Option<NonZeroU64>,
    input: Option<Usd>,
    output: Option<Usd>,
    cache_read: Option<Usd>,
    cache_write: Option<Usd>,
    dated: Option<toml::Value>,
}

impl Overrides {
    pub fn get(&self, model: &str) -> Option<&Override> {
        let any_case = || self.0.iter().find(|(id, _)| id.eq_ignore_ascii_case(model));
        self.0.get(model).or_else(|| any_case().map(|(_, it)| it))
    }
}

impl TryFrom<Written> for Override {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written {
            context_window,
            max_output_tokens,
            input,
            output,
            cache_read,
            cache_write,
            dated,
        } = written;
        let date = |value| match value {
            toml::Value::String(text) => text.parse().ok(),
            toml::Value::Datetime(time) => time.to_string().parse().ok(),
            _ => None,
        };
        let dated = dated.map(|it| date(it).ok_or("`dated` is a date such as 2026-12-25"));
        let dated = dated.transpose()?;
        let rates = match (input, output) {
            (Some(input), Some(output)) => Some(Rates {
                input,
                output,
                cache_read: cache_read.unwrap_or(input),
                cache_write: cache_write.unwrap_or(input),
            }),
            (None, None) if cache_read.or(cache_write).is_none() => None,
            _ => {
                return Err(
                    "a price needs both `input` and `output`, in dollars per million tokens",
                );
            }
        };
        let price =
            |per_million| Price { per_million, long: None, source: "config.toml".into(), dated };
        Ok(Self {
            window: context_window.map(Into::into),
            max_output: max_output_tokens.map(Into::into),
            price: rates.map(price),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_shows_its_cents_and_is_never_rounded() {
        assert_eq!([5.0, 0.5, 0.001].map(|it| Usd(it).to_string()), ["$5.00", "$0.50", "$0.001"]);
    }
}
