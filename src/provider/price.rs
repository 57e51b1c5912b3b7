//! What a request costs.

use std::ops::AddAssign;

use super::{Price, Usage};

/// A computed cost, in enough digits that a small one does not read as nothing.
pub fn dollars(amount: f64) -> String {
    let sign = if amount < 0.0 { "-" } else { "" };
    let size = amount.abs();
    let digits = if size > 0.0 && size < 1e-4 { 1 - size.log10().floor() as isize } else { 4 };
    format!("{sign}${size:.*}", digits.clamp(4, 12) as usize)
}

impl Price {
    /// Of one request. Price them one by one, since a long one can have higher rates.
    pub fn of(&self, usage: &Usage) -> f64 {
        let long = self.long.filter(|long| usage.input_tokens > long.above);
        let rates = long.map_or(self.per_million, |long| long.per_million);
        let cached = usage.cached_input_tokens.saturating_add(usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens.saturating_sub(cached), rates.input),
            (usage.output_tokens, rates.output),
            (usage.cached_input_tokens, rates.cache_read),
            (usage.cache_write_tokens, rates.cache_write),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.get()).sum::<f64>() / 1e6
    }

    /// What a request costs if the cache works against it.
    pub fn at_most(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        let written = Usage {
            input_tokens,
            output_tokens,
            cached_input_tokens: 0,
            cache_write_tokens: input_tokens,
        };
        self.of(&written).max(self.uncached(input_tokens, output_tokens))
    }

    /// What a request would have cost with no cache.
    pub fn uncached(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        self.of(&Usage { input_tokens, output_tokens, ..Usage::default() })
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        for (total, more) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cached_input_tokens, more.cached_input_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
        ] {
            *total = total.saturating_add(more);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_amount_never_reads_as_nothing() {
        assert_eq!([0.0, 0.000_012, -1.5].map(dollars), ["$0.0000", "$0.000012", "-$1.5000"]);
    }
}
