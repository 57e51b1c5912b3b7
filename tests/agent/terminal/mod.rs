//! The terminal interface, on a pseudo-terminal.

mod approvals;
mod commands;
mod display;
mod first_run;
mod origin;
