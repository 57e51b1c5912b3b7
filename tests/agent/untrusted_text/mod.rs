//! Untrusted text does not steer trusted things.

mod labels;
pub mod marks;
pub mod quarantine;
