//! What git's files mean, with no I/O. The guard on the tree and the `landlock` tier both go by it.

pub mod config;
pub mod inert;

/// The parts of a git directory that a command writes directly. They hold only data.
pub const SHARED: &[&str] = &["objects", "refs", "logs", "lfs", "reftable", "rr-cache"];
