//! What git's settings and index mean for a workspace, read without running git.

mod config;
mod global;
mod references;
mod tracked;

pub use global::{Global, environment};
pub use references::{Reference, references};
pub use tracked::Tracked;
