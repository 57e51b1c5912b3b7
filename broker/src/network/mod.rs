//! The permits to connect, and to use a credential.

pub(crate) mod command;
pub(crate) mod desk;
pub(crate) mod fetch;
pub(crate) mod hosts;
mod lending;
mod vault;
