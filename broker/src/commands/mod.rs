//! The permits to run a command, and what goes on around one. Start with `run`.

pub mod change_notes;
pub(crate) mod failure;
pub(crate) mod free_space;
pub(crate) mod homes;
pub(crate) mod jobs;
pub(crate) mod mask_notes;
mod own_setup;
pub(crate) mod own_shell;
pub(crate) mod probe;
pub(crate) mod reference;
pub(crate) mod run;
pub(crate) mod setting;
pub(crate) mod strays;
pub(crate) mod unconfined;
pub(crate) mod view;
pub(crate) mod watch;
pub(crate) mod writes;
