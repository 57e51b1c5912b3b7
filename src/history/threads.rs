//! A subagent is a thread of the session: its own context, under the one authority and budget.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Agent, AgentFacts, AgentText, Compaction, ContextSize, Label, Line, Record, TurnEnd, Who,
    is_aside, part, thread_of,
};
use crate::provider::Usage;

/// What happens to a thread, other than its requests and calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Step {
    /// Its text is the task. The label is that of the agent's instructions.
    Started {
        call: String,
        agent: AgentFacts,
        label: Label,
    },
    /// Its system prompt and tool list from here on.
    Briefed,
    Steered {
        by: Who,
    },
    /// What a person has said since its last request enters its context.
    Heard,
    Compacted(Compaction),
    Ended {
        end: TurnEnd,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Threads {
    /// The definitions that were fixed, if there were any.
    pub defined: Option<Vec<Agent>>,
    /// The plugins whose agents are withdrawn.
    pub unplugged: BTreeSet<String>,
    /// Oldest first.
    pub all: Vec<Thread>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub agent: AgentFacts,
    /// The first line of its task.
    pub task: Option<String>,
    pub running: bool,
    /// `None` too if vouchsafe stopped before it ended.
    pub end: Option<TurnEnd>,
    pub requests: u32,
    pub calls: usize,
    pub usage: Usage,
    /// `None` if a part of it is not known.
    pub cost_usd: Option<f64>,
    pub context: ContextSize,
    /// The operation of its latest request, and the estimated tokens.
    pub last_request: Option<(String, u64)>,
    /// Its latest call.
    pub doing: Option<String>,
    /// All that a person has told it, and how much of that it has heard.
    pub steering: Vec<String>,
    pub heard: usize,
    pub worked_in: BTreeSet<PathBuf>,
}

impl Line {
    /// The subagent whose record this is.
    pub fn thread(&self) -> Option<&str> {
        thread_of(match &self.record {
            Record::Thread { thread, .. } => return Some(thread),
            Record::Request { operation, .. }
            | Record::Reply { operation, .. }
            | Record::Unreported { operation, .. }
            | Record::Failure { operation, .. } => operation,
            Record::Decision(ruling) => &ruling.operation,
            Record::Outcome(outcome) => &outcome.operation,
            _ => return None,
        })
    }

    /// A step as the record that does the same in the main conversation.
    pub fn as_main(&self) -> Option<Self> {
        let Record::Thread { step, .. } = &self.record else { return None };
        let record = match &**step {
            Step::Started { .. } | Step::Heard => Record::Prompt {},
            Step::Briefed => Record::Instructions {},
            Step::Compacted(made) => Record::Compaction(Box::new(made.clone())),
            Step::Ended { end } => Record::TurnEnd { end: *end },
            Step::Steered { .. } => return None,
        };
        Some(Self { record, ..self.clone() })
    }
}

impl Step {
    pub fn of(self, thread: &str) -> Record {
        Record::Thread { thread: thread.to_owned(), step: Box::new(self) }
    }
}

impl Threads {
    pub fn get(&self, id: &str) -> Option<&Thread> {
        self.all.iter().rfind(|it| it.id == id)
    }

    pub fn running(&self) -> impl Iterator<Item = &Thread> {
        self.all.iter().filter(|it| it.running)
    }

    pub(super) fn apply(&mut self, line: &Line) {
        match &line.record {
            Record::Agents { agents } => {
                let mut texts = line.json::<Vec<AgentText>>(part::AGENTS).into_iter().flatten();
                let whole = |facts: &AgentFacts| Agent { facts: facts.clone(), text: texts.next() };
                self.defined.get_or_insert(agents.iter().map(whole).collect());
            }
            Record::Unplugged { plugins } => self.unplugged.clone_from(plugins),
            Record::Resumed { .. } | Record::Forked(_) => {
                self.all.iter_mut().for_each(|it| it.running = false);
            }
            Record::Thread { thread, step } if let Step::Started { agent, .. } = &**step => {
                self.all.push(Thread::new(thread, agent, line.text(part::SUMMARY)));
            }
            _ => {
                let id = line.thread();
                let thread = id.and_then(|id| self.all.iter_mut().rfind(|it| it.id == id));
                thread.into_iter().for_each(|it| it.apply(line));
            }
        }
    }
}

impl Thread {
    fn new(id: &str, agent: &AgentFacts, task: Option<String>) -> Self {
        Self {
            id: id.to_owned(),
            agent: agent.clone(),
            task,
            running: true,
            end: None,
            requests: 0,
            calls: 0,
            usage: Usage::default(),
            cost_usd: Some(0.0),
            context: ContextSize::default(),
            last_request: None,
            doing: None,
            steering: Vec::new(),
            heard: 0,
            worked_in: BTreeSet::new(),
        }
    }

    pub fn unheard(&self) -> &[String] {
        &self.steering[self.heard..]
    }

    fn apply(&mut self, line: &Line) {
        self.context.apply(line.as_main().as_ref().unwrap_or(line));
        match &line.record {
            Record::Request { operation, estimated_tokens, .. } => {
                self.requests += 1;
                self.last_request = Some((operation.clone(), *estimated_tokens));
            }
            Record::Reply { operation, calls, usage, cost_usd, .. } => {
                self.calls += calls.len();
                self.spend(usage.unwrap_or_default(), *cost_usd);
                if !is_aside(operation) {
                    self.worked_in.clear();
                }
            }
            Record::Unreported { usage, cost_usd, .. } => self.spend(*usage, *cost_usd),
            Record::Decision(ruling) if ruling.within().is_none() => {
                let summary = line.text(part::SUMMARY).unwrap_or_default();
                self.doing = Some(vouchsafe_common::text::clip(
                    &format!("{} {summary}", ruling.request.tool),
                    200,
                ));
            }
            Record::Outcome(outcome) => {
                if let Some(file) = &outcome.facts.file
                    && line.content.contains_key(part::DIGEST)
                {
                    self.worked_in.extend(Path::new(file).parent().map(Path::to_owned));
                }
            }
            Record::Thread { step, .. } => match **step {
                Step::Steered { .. } => {
                    self.steering.push(line.text(part::TEXT).unwrap_or_default())
                }
                Step::Heard => self.heard = self.steering.len(),
                Step::Ended { end } => {
                    self.running = false;
                    self.end = Some(end);
                }
                Step::Started { .. } | Step::Briefed | Step::Compacted(_) => {}
            },
            _ => {}
        }
    }

    fn spend(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.usage += usage;
        self.cost_usd = self.cost_usd.zip(cost_usd).map(|(so_far, more)| so_far + more);
    }
}
