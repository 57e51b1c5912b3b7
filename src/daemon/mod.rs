//! Sessions that outlive the terminal: one process for each user hosts ordinary session actors, and
//! terminals attach to it over a unix socket. `docs/daemon.md` is the manual.
//!
//! In the daemon, `server` takes connections, `roster` opens, parks and pins sessions, and a `room`
//! holds one session's clients. In a terminal, `link` stands in for the actor.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "owns the daemon's process, socket and files"
)]

mod attest;
mod catch_up;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod hosted;
mod link;
mod outlet;
mod peer;
mod pins;
mod reach;
mod report;
mod room;
mod roster;
mod server;
mod socket;
mod turns;
mod wire;

pub(crate) use attest::Name;
pub(crate) use link::{Joined, Link, Notice};
pub(crate) use reach::{explain_lock, order, start};
pub(crate) use report::{Clients, Role, Row};
pub(crate) use server::serve;
pub(crate) use wire::{Intent, Joining, Order, Query, Standing};

use vouchsafe_common::sync::lock;

use crate::session::SessionError;

fn refuse(why: impl Into<String>) -> SessionError {
    crate::config::UsageError(why.into()).into()
}
