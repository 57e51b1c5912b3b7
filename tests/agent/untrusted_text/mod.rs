//! Untrusted text does not steer trusted things.

mod commits;
mod labels;
pub mod marks;
pub mod quarantine;
