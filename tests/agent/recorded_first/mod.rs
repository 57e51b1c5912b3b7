//! A decision is durable and signed before its effect starts.

pub mod audit;
mod bad_input;
mod kills;
