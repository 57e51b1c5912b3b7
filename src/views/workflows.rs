//! `workflows`: the delegations so far.

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_common::text::{clip, count};

use super::{Stored, row, token};
use crate::history::{Record, Thread};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflows {
    session_id: String,
    delegations: Vec<Delegation>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Delegation {
    id: String,
    agent: String,
    /// `None` once it is erased.
    task: Option<String>,
    state: String,
    requests: u32,
    calls: usize,
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
    /// From its first record to its latest.
    duration_ms: i64,
    steered: usize,
}

impl Workflows {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let mut times = HashMap::<_, (Timestamp, Timestamp)>::new();
        for (entry, line) in stored.own() {
            let Some((line, id)) = line.as_ref().and_then(|it| Some((it, it.thread()?))) else {
                continue;
            };
            // A job can outlast the thread that started it.
            if matches!(line.record, Record::Thread { .. } | Record::Request { .. }) {
                times.entry(id).or_insert((entry.time, entry.time)).1 = entry.time;
            }
        }
        let delegation = |it: Thread| {
            let (first, last) = times.get(it.id.as_str())?;
            // A thread with no end is running only if some process still has the session.
            let unended = if it.running && stored.open { "running" } else { "unknown" };
            Some(Delegation {
                agent: it.agent.name,
                task: it.task.map(|task| clip(&task, 200)),
                state: it.end.map_or(unended.to_owned(), |end| token(&end)),
                requests: it.requests,
                calls: it.calls,
                input_tokens: it.usage.input_tokens,
                output_tokens: it.usage.output_tokens,
                cost_usd: it.cost_usd,
                duration_ms: last.as_millisecond() - first.as_millisecond(),
                steered: it.steering.len(),
                id: it.id,
            })
        };
        let delegations = stored.state()?.threads.all.into_iter().filter_map(delegation).collect();
        Ok(Self { session_id: stored.id.clone(), delegations })
    }
}

impl fmt::Display for Workflows {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Session", [&self.session_id])?;
        row(to, "Delegations", [self.delegations.len()])?;
        for it in &self.delegations {
            let task = it.task.as_deref().unwrap_or("(content unavailable)");
            let requests = count(it.requests as usize, "request");
            let calls = count(it.calls, "call");
            let seconds = it.duration_ms as f64 / 1000.0;
            let steered = count(it.steered, "time");
            let cost = super::cost::or_unknown(it.cost_usd);
            let lines = [
                format!("{}: {task}", it.agent),
                format!("{}, {seconds:.1} s, {requests}, {calls}, steered {steered}", it.state),
                format!("{} tokens in, {} out, cost {cost}", it.input_tokens, it.output_tokens),
            ];
            row(to, &it.id, lines)?;
        }
        Ok(())
    }
}
