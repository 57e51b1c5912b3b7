//! Drops colour codes from a command's output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Only whole sequences that colour text or clear a line go. A terminal's parser would also swallow
/// whatever follows a stray escape, and output must not be lost in silence.
///
/// Call this before secrets are masked, since a code can lie in the middle of one.
pub fn without_colour(output: &[u8]) -> Cow<'_, [u8]> {
    static CODES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*[mK]|\x1b\(B").expect("the pattern is valid"));
    // Most output has none, and then the pattern is never compiled.
    if output.contains(&0x1b) { CODES.replace_all(output, b"") } else { output.into() }
}
