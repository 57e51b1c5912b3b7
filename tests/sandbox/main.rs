//! Real commands, run through a real holder. Every secret is made up and every listener is ours.

#![allow(clippy::disallowed_methods, reason = "tests set up files and processes")]

mod everyday;
mod files;
mod harness;
mod isolation;
mod landlock;
mod lifecycle;
mod network;
mod tiers;
mod workspace;
