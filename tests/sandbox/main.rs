//! Real commands, run through a real holder. Every secret is made up and every listener is ours.

mod everyday;
mod files;
mod harness;
mod isolation;
mod lifecycle;
