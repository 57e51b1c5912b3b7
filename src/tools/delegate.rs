//! Hands a task to a subagent, and waits for its report.

use serde::Deserialize;
use vouchsafe_broker::{Broker, JournalError};
use vouchsafe_common::text::clip;

use super::parameters::Kind;
use super::{Call, Category, Definition, Entry, Means, Order, Outcome, Refusal, Tool, parse};
use crate::history::{AgentFacts, Logged};

const MAX_TASK: usize = 64 << 10;

const TOOL: Definition = Definition {
    name: "delegate",
    description: "Give a large, separate task to an agent and get its report. Several in one \
        reply run together. Agents:",
    parameters: &[
        ("agent", Kind::Text, "Its name"),
        ("task", Kind::Text, "All that it needs: it cannot see this conversation"),
    ],
    category: Category::Delegation,
    order: Order::Concurrent,
    parse: parse::<Delegate>,
};

/// Runs a subagent's thread, which has been started, to its end.
pub trait Delegator {
    /// Its report: `Ok` if it finished.
    fn work(&self, thread: &str) -> Result<Result<String, String>, JournalError>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delegate {
    agent: String,
    task: String,
}

pub fn entry(broker: &Broker) -> Entry {
    let mut entry = TOOL.entry();
    for agent in broker.log().state().agents() {
        if let Some(text) = agent.text {
            entry.spec.description += &format!("\n- {}: {}", agent.facts.name, text.description);
        }
    }
    entry
}

impl Tool for Delegate {
    fn summary(&self) -> String {
        format!("{}: {}", clip(&self.agent, 64), self.task.trim().lines().next().unwrap_or(""))
    }

    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome {
        if self.task.trim().is_empty() || self.task.len() > MAX_TASK {
            let most = MAX_TASK >> 10;
            return Err(Refusal::Invalid(format!(
                "A task needs some text, and {most} KiB at most."
            )));
        }
        let agent = find(call.broker(), self.agent.trim())?;
        let permit = call.delegate(agent.clone())?;
        // Trust may have ended while a question was open.
        if let Some(why) = call.broker().log().state().withdrawn(&agent) {
            return Err(Refusal::denied(format!("Not started: {why}.")));
        }
        permit.run(&self.task, |thread| means.delegator.work(thread))
    }
}

fn find(broker: &Broker, name: &str) -> Result<AgentFacts, Refusal> {
    let mut agents = broker.log().state().agents();
    agents.retain(|it| it.text.is_some());
    let found = agents.iter().find(|it| it.facts.name.eq_ignore_ascii_case(name));
    found.map(|agent| agent.facts.clone()).ok_or_else(|| {
        let known: Vec<_> = agents.iter().map(|it| it.facts.name.as_str()).collect();
        let name = clip(name, 64);
        Refusal::Invalid(format!("There is no agent `{name}`. There are: {}.", known.join(", ")))
    })
}
