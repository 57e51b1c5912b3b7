//! The daemon takes a frame only when it is whole, and takes no byte beyond it. Each input is read
//! as it is, and as the body of a frame.

use serde::de::DeserializeOwned;

use super::attest::Claim;
use super::frame::{MAX_FRAME, MAX_HELLO, decode};
use super::wire::{Hello, Opening, Up};

fn read_as<T: DeserializeOwned>(input: &[u8], most: usize) {
    let used = |bytes| decode::<T>(bytes, most).ok().flatten().map(|(_, used)| used);
    if let Some(length) = used(input) {
        assert_eq!((used(&input[..length]), used(&input[..length - 1])), (Some(length), None));
    }
}

pub fn check(input: &[u8]) {
    for input in [input, &[&(input.len() as u32).to_be_bytes(), input].concat()] {
        read_as::<Hello>(input, MAX_HELLO);
        read_as::<Opening>(input, MAX_FRAME);
        read_as::<Up<Claim>>(input, MAX_FRAME);
    }
}
