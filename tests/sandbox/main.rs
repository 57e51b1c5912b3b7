//! Real commands, run through a real holder. Every secret is made up and every listener is ours.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests set up files and processes"
)]

mod everyday;
mod files;
mod harness;
mod isolation;
mod landlock;
mod lifecycle;
mod network;
mod tiers;
mod workspace;
