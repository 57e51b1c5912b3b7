//! `/telemetry`, and the report of `audit flush`.

use std::fmt;

use serde::Serialize;
use vouchsafe_common::text::{count, row};

use super::Outbox;
use super::route::{Backlog, DeliveryStatus, Target};

#[derive(Debug, Serialize)]
pub struct Health {
    /// Whether nothing waits.
    pub delivered: bool,
    destinations: Vec<Destination>,
}

#[derive(Debug, Serialize)]
struct Destination {
    kind: &'static str,
    address: String,
    sends: &'static str,
    #[serde(flatten)]
    status: DeliveryStatus,
    backlog: Backlog,
}

impl Health {
    pub fn of(outbox: &Outbox) -> Self {
        let each = outbox.routes.iter().map(|route| Destination {
            kind: route.target.kind(),
            address: route.target.address(),
            sends: match &route.target {
                Target::Witness(_) => "heads",
                Target::Collector(it) if it.content => "heads, records and content",
                Target::Collector(_) => "heads and records",
            },
            status: route.status(),
            backlog: route.backlog(),
        });
        let destinations: Vec<_> = each.collect();
        Self { delivered: destinations.iter().all(|it| it.backlog.sessions == 0), destinations }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = match (self.destinations.is_empty(), self.delivered) {
            (true, _) => "Nothing is sent anywhere: config.toml has no [witness] or [telemetry].",
            (false, true) => "Nothing is waiting to be sent.",
            (false, false) => "Some records are waiting to be sent.",
        };
        writeln!(to, "{said}")?;
        for Destination { kind, address, sends, status, backlog } in &self.destinations {
            writeln!(to)?;
            row(to, "Destination", [format!("{kind} {address}")])?;
            row(to, "Sends", [sends])?;
            row(to, "Last success", status.last_success.map(|time| format!("{time:.0}")))?;
            let records = count(backlog.records as usize, "record");
            let sessions = count(backlog.sessions, "session");
            let waiting = |since| format!("{records} in {sessions}, since {since:.0}");
            row(to, "Backlog", backlog.oldest.map(waiting))?;
            let error = status.last_error.iter();
            row(to, "Last error", error.map(|it| format!("{:.0} {}", it.time, it.message)))?;
            if !backlog.damaged.is_empty() {
                row(to, "No head to send", &backlog.damaged)?;
            }
        }
        Ok(())
    }
}
