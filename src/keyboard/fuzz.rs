//! Stands in for the terminal.

use super::Input;
use super::decode::Decoder;

/// What these bursts of bytes, with a pause after each, come to.
pub(crate) fn decode(bursts: &[&[u8]]) -> Vec<Input> {
    let mut decoder = Decoder::default();
    let at = std::time::Instant::now();
    let take = |burst: &&[u8]| {
        decoder.push(burst);
        decoder.take()
    };
    bursts.iter().flat_map(take).map(|decoded| Input::of(decoded, at)).collect()
}
