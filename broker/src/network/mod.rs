//! The permits to connect.

pub(crate) mod command;
pub(crate) mod fetch;
pub(crate) mod hosts;
