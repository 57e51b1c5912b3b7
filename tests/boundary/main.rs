//! The boundary round the trusted crates, as the compiler, Cargo and clippy's bans hold it.

#![allow(clippy::disallowed_methods, reason = "tests read the sources and run Cargo")]

mod crates;
mod modules;

/// Each program is written as the code outside the core would write it. Its `.stderr` holds the
/// compiler's message, so one that fails for another reason fails this test.
/// `TRYBUILD=overwrite` rewrites those files.
#[test]
fn code_outside_the_broker_cannot_forge_authority() {
    trybuild::TestCases::new().compile_fail("tests/boundary/refused/*.rs");
}
