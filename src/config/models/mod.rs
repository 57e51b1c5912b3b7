//! What a person can say about models: which one, where it is served and what it costs.

mod choice;
pub mod definition;
pub mod preset;
pub mod price;

pub use choice::{Choice, Effort};
