//! The terminal interface, on a pseudo-terminal.

mod approvals;
mod arming;
mod commands;
mod display;
mod first_run;
mod origin;
