//! Nothing that a command leaves behind runs with more rights than it had.

mod homes;
mod host_programs;
mod reused_path;
mod tool_settings;

use crate::harness::*;
