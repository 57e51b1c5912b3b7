//! The rules of vouchsafe as pure functions: no I/O, no clock, no `unsafe`.

#![forbid(unsafe_code)]

mod sensitive;

pub use sensitive::{Protected, is_secret, protection};
