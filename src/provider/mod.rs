//! Model providers.

mod message;

pub use message::*;
