//! Sessions that outlive the terminal: one process for each user hosts ordinary session actors, and
//! terminals attach to it over a unix socket. `docs/daemon.md` is the manual.
//!
//! In the daemon, `server` takes connections, `roster` opens, parks and pins sessions, and a `room`
//! holds one session's clients. In a terminal, `client` stands in for the actor.

mod attest;
mod catch_up;
mod client;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod hosted;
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
pub(crate) use client::{DaemonClient, Joined, Notice};
pub(crate) use reach::{explain_lock, order, start};
pub(crate) use report::{Clients, Role, Row};
pub(crate) use server::serve;
pub(crate) use wire::{Intent, Joining, Order, Query, SeatStatus};

use vouchsafe_common::sync::lock;

use crate::session::SessionError;

fn refuse(why: impl Into<String>) -> SessionError {
    crate::config::UsageError(why.into()).into()
}
