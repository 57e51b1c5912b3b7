//! The `vouchsafe` program: a coding agent whose every action is brokered, confined and signed.
//!
//! This library exists for the program's own tests and fuzz targets, and is not an API to build
//! on. The stable interfaces are the command line, its JSON and the journal format.
//! `docs/architecture.md` is the map.

pub mod cli;
pub mod commands;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod inside;
pub mod keyboard;
pub mod provider;
pub mod tui;

mod agent;
mod config;
mod daemon;
mod diagnosis;
mod extensions;
mod history;
mod mcp_client;
mod outbox;
mod session;
mod tools;
mod undo;
mod views;

/// Names this build in the journal.
const BUILD: &str = concat!("vouchsafe ", env!("CARGO_PKG_VERSION"));
