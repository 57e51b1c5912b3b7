//! A command gives what it gives outside, or is refused with the cause.

mod encodings;
mod everyday;
mod git;
