//! The daemon takes a frame only when it is whole, and takes no byte beyond it.
#![no_main]

use libfuzzer_sys::fuzz_target;
use vouchsafe::daemon::decode_any;

fuzz_target!(|bytes: &[u8]| {
    let framed = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    for input in [bytes, &framed] {
        if let Some(used) = decode_any(input) {
            assert_eq!(decode_any(&input[..used]), Some(used));
            assert_eq!(decode_any(&input[..used - 1]), None);
        }
    }
});
