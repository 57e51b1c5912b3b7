//! Words about what the broker has decided or done. Nothing here decides, records or has an effect.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod changes;
pub mod decision;
pub mod failure;
mod symptoms;
pub mod undo;
pub mod window;
