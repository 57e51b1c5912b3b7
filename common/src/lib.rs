//! What the other crates of vouchsafe share. Nothing here decides or records anything.

#![forbid(unsafe_code)]

pub mod cancel;
pub mod disk;
pub mod env;
pub mod frames;
pub mod own_files;
pub mod own_opens;
pub mod paths;
pub mod sync;
pub mod target;
pub mod text;
