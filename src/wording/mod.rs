//! Words about what the broker has decided or done. Nothing here decides, records or has an effect.

pub mod changes;
pub mod decision;
pub mod symptoms;
pub mod window;
