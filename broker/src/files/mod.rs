//! The permits to read and write files.

pub(crate) mod changes;
pub(crate) mod definition_text;
pub(crate) mod definitions;
mod fidelity;
pub(crate) mod folder;
pub(crate) mod inspection;
pub(crate) mod new_file;
pub(crate) mod read_write;
pub mod restore;
pub(crate) mod search;
