//! The permits to run an extension's program, and to call it.

pub(crate) mod approval;
pub(crate) mod peer;
pub(crate) mod process;
pub(crate) mod run;
pub(crate) mod tool_lists;
