//! How long a head may wait for its witness.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Invalid, Layer, Policy};

const UNITS: [(char, u64); 4] = [('s', 1), ('m', 60), ('h', 3_600), ('d', 86_400)];

/// A whole number and its unit, as in `72h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grace {
    count: u32,
    unit: (char, u64),
}

impl Grace {
    pub fn duration(self) -> Duration {
        Duration::from_secs(u64::from(self.count) * self.unit.1)
    }
}

impl FromStr for Grace {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let read = |unit: (char, u64)| {
            Some(Self { count: lower.strip_suffix(unit.0)?.trim_end().parse().ok()?, unit })
        };
        UNITS.into_iter().find_map(read).ok_or_else(|| {
            Invalid(format!("`{text}` is not a period: give a number and s, m, h or d, as in 72h"))
        })
    }
}

impl fmt::Display for Grace {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{}{}", self.count, self.unit.0)
    }
}

crate::serde_as_text!(Grace);

impl Policy {
    /// The shortest grace that any layer gives, with that layer.
    pub fn required_witness(&self) -> Option<(&Layer, Grace)> {
        let set = self.layers.iter().rev().filter_map(|it| Some((it, it.require_witness?)));
        set.min_by_key(|(_, grace)| grace.duration())
    }
}
