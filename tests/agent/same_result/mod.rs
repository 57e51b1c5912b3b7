//! A command gives what it gives outside, or is refused with the cause.

mod credentials;
mod encodings;
mod everyday;
mod git;
mod own_setup;
