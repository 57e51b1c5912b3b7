//! vouchsafe: a coding agent whose every action is brokered, confined and signed.

pub mod cancel;
pub mod provider;
pub mod sandbox;
pub mod workspace;
