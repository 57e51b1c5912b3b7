//! The built program, driven from outside by a scripted model. Every secret is made up and every
//! listener is ours.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests set up files and processes"
)]

pub mod harness;

mod audit;
mod authority;
mod bad_input;
mod bans;
mod budget;
mod ceiling;
mod changes;
mod check;
mod compaction;
mod connecting;
mod containment;
mod context;
mod daemon;
mod denials;
mod effort;
mod encodings;
mod everyday;
mod files;
mod gate;
mod git;
mod hooks;
mod images;
mod jobs;
mod keep_warm;
mod kills;
mod labels;
mod leaks;
mod manual;
mod marks;
mod mcp;
mod network;
mod outside;
mod planting;
mod plugins;
mod policy;
mod prefix;
mod presets;
mod quarantine;
mod release;
mod resume;
mod rewind;
mod run;
mod secrets;
mod serve;
mod sessions;
mod setup;
mod side;
mod skills;
mod stalls;
mod subagents;
mod suite;
mod terminal;
mod tools;
mod turn;
mod usage;
mod views;
mod vouches;
