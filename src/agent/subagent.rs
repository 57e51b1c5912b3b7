//! A subagent's turn: the same loop, on a context of its own.

use vouchsafe_broker::{JournalError, now};
use vouchsafe_policy::{AgentLimits, Request, Verdict, decide};

use super::{Halt, Live, Metered, Turn};
use crate::history::{Log, Logged, Record, State, Step, Thread, TurnEnd, part};
use crate::provider::{Message, ProviderError};
use crate::tools::{Category, Delegator, Entry, ToolState};

const STEERING: &str = "[The person is watching you, and says this.]";

impl Delegator for Turn<'_> {
    fn work(&self, thread: &str) -> Result<Result<String, String>, JournalError> {
        let model = &Metered { thread: Some(thread), ..*self.model };
        let live = &|event| match event {
            // Its operation names the thread already.
            Live::Output { .. } => (self.live)(event),
            _ => (self.live)(Live::Agent { agent: thread.to_owned(), event: Box::new(event) }),
        };
        Turn { model, live, ..*self }.see_through(thread)
    }
}

impl<'a> Turn<'a> {
    /// `None` in the main conversation.
    pub(super) fn thread(&self) -> Option<&'a str> {
        self.model.thread
    }

    pub(super) fn own<'s>(&self, state: &'s State) -> Option<&'s Thread> {
        state.threads.get(self.thread()?)
    }

    pub(super) fn limits(&self) -> Option<AgentLimits> {
        self.own(self.broker.log().state()).map(|it| it.agent.limits.clone())
    }

    /// The operation of the next request, which `name` makes from its number.
    pub(super) fn next_request(&self, state: &State, name: fn(u64) -> String) -> String {
        match self.own(state) {
            Some(own) => crate::history::within_thread(&own.id, &name(u64::from(own.requests) + 1)),
            None => name(state.totals.requests + 1),
        }
    }

    /// A change to the context, as this thread records it.
    pub(super) fn attributed(&self, record: Record) -> Record {
        match (self.thread(), record) {
            (Some(thread), Record::Instructions {}) => Step::Briefed.of(thread),
            (Some(thread), Record::Compaction(made)) => Step::Compacted(*made).of(thread),
            (_, record) => record,
        }
    }

    /// Before each request: whether a subagent may go on, and what the person has told it.
    pub(super) fn attend(&self) -> Result<(), Halt> {
        let mut log = self.broker.log();
        let state = log.state();
        let Some(own) = self.own(state) else { return Ok(()) };
        if let Some(why) = state.withdrawn(&own.agent) {
            return Err(Halt::Recalled(why.to_owned()));
        }
        let again = decide(&state.authority, &Request::new(now(), "delegate", own.agent.action()));
        if again.verdict == Verdict::Deny {
            return Err(Halt::Recalled(format!("rule `{}` now denies it", again.rule)));
        }
        if own.unheard().is_empty() {
            return Ok(());
        }
        // Words that no request would carry must not count as heard.
        self.may_request(state)?;
        let record = Step::Heard.of(&own.id);
        let text = own.unheard().join("\n\n");
        Ok(log.append(record, &[(part::TEXT, format!("{STEERING}\n{text}").as_bytes())])?)
    }

    /// Called with the log locked until the request is recorded, so that threads cannot each take
    /// the last one. That one is kept for the main conversation, to say how things stand.
    pub(super) fn may_request(&self, state: &State) -> Result<(), Halt> {
        let Some(own) = self.own(state) else { return Ok(()) };
        let shared = self.most_requests(&state.budget);
        Err(Halt::Recalled(match own.agent.max_requests {
            Some(most) if own.requests >= most => {
                format!("its definition allows {most} model requests")
            }
            _ if state.round_requests + 1 >= shared => {
                format!("the {shared} model requests for this prompt are used up")
            }
            _ => return Ok(()),
        }))
    }

    fn see_through(&self, id: &str) -> Result<Result<String, String>, JournalError> {
        let (halt, mut log) = loop {
            let halt = self.converse().err();
            // Locked until the end is recorded, so that no steering falls between.
            let log = self.broker.log();
            if halt.is_some() || self.own(log.state()).is_none_or(|it| it.unheard().is_empty()) {
                break (halt, log);
            }
        };
        let (end, why) = match halt {
            Some(Halt::Journal(error)) => return Err(error),
            Some(Halt::Provider(ProviderError::Cancelled)) => (TurnEnd::Interrupted, None),
            Some(halt) => (TurnEnd::Failed, Some(halt.to_string())),
            None => (TurnEnd::Finished, None),
        };
        let report = report(&log, id, end, why.as_deref());
        let content: Vec<_> = why.iter().map(|why| (part::TEXT, why.as_bytes())).collect();
        log.append(Step::Ended { end }.of(id), &content)?;
        Ok(if end == TurnEnd::Finished { Ok(report) } else { Err(report) })
    }
}

/// Our own words come first, and the subagent's last, so that it cannot speak for the person.
fn report(log: &Log, id: &str, end: TurnEnd, why: Option<&str>) -> String {
    let mut text = match (end, why) {
        (_, Some(why)) => format!("[{id} did not finish: {why}. What it changed stays.]\n"),
        (TurnEnd::Interrupted, _) => format!("[{id} was interrupted. What it changed stays.]\n"),
        _ => String::new(),
    };
    if let Some(thread) = log.state().threads.get(id) {
        for (index, said) in thread.steering.iter().enumerate() {
            let late = if index < thread.heard { "" } else { ", too late for it to hear" };
            text += &format!("[The person told {id}{late}: {said}]\n");
        }
    }
    // Steering can come as it writes its report, and its answer to that does not replace it.
    let mut reports = String::new();
    let mut latest = String::new();
    for message in log.context(Some(id)).messages.iter() {
        let Message::Exchange { reply, results } = message else { continue };
        latest = format!("{}\n\n", reply.text().trim());
        if results.is_empty() {
            reports += &std::mem::take(&mut latest);
        }
    }
    match (reports + &latest).trim() {
        "" => format!("{text}[It wrote no report.]"),
        said => format!("{text}[All that follows is what {id} wrote.]\n{said}"),
    }
}

/// Whether the model is told of the tool. The broker denies the others, if they are called anyway.
pub(super) fn is_advertised(limits: &AgentLimits, entry: &Entry) -> bool {
    let changes = matches!(entry.category, Category::Write | Category::Mcp)
        || ["job", "write_reference"].contains(&entry.recorded);
    // A server's tools are listed by their own names, or by the server's.
    let of_server = |it: &String| {
        let rest = entry.spec.name.to_ascii_lowercase();
        let rest = rest.strip_prefix(it.as_str());
        it.starts_with("mcp__") && rest.is_some_and(|it| it.is_empty() || it.starts_with("__"))
    };
    let named = |tools: &std::collections::BTreeSet<String>| {
        tools.iter().any(of_server) || !tools.iter().any(|it| it.starts_with("mcp__"))
    };
    entry.category != Category::Delegation
        && limits.lists(entry.recorded)
        && !(changes && limits.read_only)
        && (entry.category != Category::Mcp || limits.tools.as_ref().is_none_or(named))
}

/// Turns off the tools whose calls the broker could not tell from those that it has.
pub(super) fn narrow(limits: &AgentLimits, entry: Entry) -> Entry {
    let undecided = entry.category == Category::Mcp || ["job", "process"].contains(&entry.recorded);
    let barred = undecided && !is_advertised(limits, &entry);
    entry.unless(barred, ToolState::Disabled, "Your definition leaves it out.")
}
