//! A decision is durable and signed before its effect starts.

mod audit;
mod bad_input;
mod kills;
