//! All that is parsed on the way to a credential.

use bstr::ByteSlice;
use vouchsafe_policy::UsageRule;

use crate::network::desk::signing::examine;
use crate::network::desk::ssh::{Remote, Session};

pub fn credentials(input: &[u8]) {
    crate::egress::fuzz::check_parsers(input);
    if examine(input).is_some() {
        assert!(input.starts_with(b"tree ") || input.starts_with(b"object "));
    }
    let Ok(text) = input.to_str() else { return };
    crate::setup::fuzz::check(text);
    if let Ok(rule) = text.parse::<UsageRule>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
    // Neither shell on the way is given anything to expand.
    let _ = Remote::parse(text);
    let (destination, command) = text.split_once('\n').unwrap_or_default();
    if Session::parse(destination, None, command).is_ok() {
        assert!(!destination.starts_with('-') && command.matches('\'').count() == 2);
        assert!(!format!("{destination}{command}").contains(['$', '`', ';', '\\', '\n', '"']));
    }
}

#[test]
fn the_seeds_pass() {
    let seeds =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/credentials"));
    let replayed =
        seeds.unwrap().map(|seed| credentials(&std::fs::read(seed.unwrap().path()).unwrap()));
    assert!(replayed.count() > 0);
}
