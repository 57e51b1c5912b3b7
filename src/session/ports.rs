//! Tells the person when a job starts to listen, so that its port can be offered.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::actor::Actor;
use super::{Event, Live};
use crate::history::Logged;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Ports {
    told: BTreeSet<u16>,
    looked_at: Option<Instant>,
}

impl Actor {
    /// Gives the time until the next look. With no job, and no work that could start one, nothing
    /// wakes the session.
    pub(super) fn look_for_ports(&self, ports: &mut Ports, is_working: bool) -> Option<Duration> {
        if !self.broker.is_attended() {
            return None;
        }
        if let Some(left) = ports.looked_at.and_then(|at| BETWEEN_LOOKS.checked_sub(at.elapsed())) {
            return Some(left);
        }
        if !self.broker.log().state().jobs.values().any(|is_running| *is_running) {
            *ports = Ports::default();
            return is_working.then_some(BETWEEN_LOOKS);
        }
        ports.looked_at = Some(Instant::now());
        if let Some(listening) = self.broker.ports_of_jobs() {
            for &port in listening.difference(&ports.told) {
                (self.sink)(Event::Live(Live::Listening { port }));
            }
            ports.told = listening;
        }
        Some(BETWEEN_LOOKS)
    }
}
