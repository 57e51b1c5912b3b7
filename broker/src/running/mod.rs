//! The state of what is running. The broker holds it, and none of it knows the broker.

pub(crate) mod commands;
pub(crate) mod control;
pub(crate) mod homes;
pub(crate) mod job;
pub(crate) mod limit;
pub(crate) mod loopback;
pub(crate) mod resident;
pub(crate) mod suspicion;
pub(crate) mod tether;
pub(crate) mod toolchains;
