//! A session's records as `session/update`s. A live turn and a replay share them.

use crate::history::ASK_TOOL;
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;
use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{
    ContentChunk, Cost, CurrentModeUpdate, SessionId, SessionNotification, SessionUpdate, ToolCall,
    ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, UsageUpdate,
};
use serde_json::json;
use vouchsafe_broker::EXTENSION_TOOL;
use vouchsafe_common::text::{Inert, push_to_tail};
use vouchsafe_policy::{Change, Ground};

use super::cards::{self, fenced, hunks, verbatim};
use super::wire;
use crate::cli::progress;
use crate::history::{Line, Outcome, Record, State, Status, call_operation, part};
use crate::provider::Reply;
use crate::session::Live;
use crate::views::Item;

/// Each update of a running command replaces the last, so only the end of its output is sent.
const LIVE_OUTPUT: usize = 4 << 10;
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Updates {
    pub session: SessionId,
    ground: Ground,
    /// The calls that the editor knows of and that have not ended, by operation.
    open: BTreeMap<String, Open>,
}

struct Open {
    title: String,
    output: String,
    shown_at: Option<Instant>,
}

impl Updates {
    pub fn new(session: &str, ground: &Ground) -> Self {
        Self { session: SessionId::new(session), ground: ground.clone(), open: BTreeMap::new() }
    }

    fn send(&self, update: SessionUpdate) {
        let params = SessionNotification::new(self.session.clone(), update);
        wire::send(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
    }

    fn say(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            let text = Inert::block(&text.replace("\r\n", "\n")).to_string();
            self.send(kind(ContentChunk::new(text.into())));
        }
    }

    /// vouchsafe's own words, which can quote a file's name or a server.
    pub fn notice(&self, text: &str) {
        let text = format!("\n\n{}\n\n", fenced(&format!("vouchsafe: {text}")));
        self.say(SessionUpdate::AgentMessageChunk, &text);
    }

    pub fn announce(&mut self, call: ToolCall) {
        let operation = call.tool_call_id.0.to_string();
        if let Entry::Vacant(place) = self.open.entry(operation) {
            let open = Open { title: call.title.clone(), output: String::new(), shown_at: None };
            place.insert(open);
            self.send(SessionUpdate::ToolCall(call));
        }
    }

    fn change(&self, operation: &str, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(operation.to_owned(), fields)));
    }

    /// Its title comes back, if a question took its place.
    pub fn finish(
        &mut self,
        operation: &str,
        status: ToolCallStatus,
        mut fields: ToolCallUpdateFields,
    ) {
        if let Some(open) = self.open.remove(operation) {
            fields.title.get_or_insert(open.title);
            self.change(operation, fields.status(status));
        }
    }

    /// No call is left spinning.
    pub fn end_turn(&mut self) {
        while let Some(operation) = self.open.keys().next().cloned() {
            self.finish(&operation, ToolCallStatus::Failed, ToolCallUpdateFields::new());
        }
    }

    pub fn replay(&mut self, lines: &[Line]) {
        for line in lines {
            match Item::of(line) {
                Some(Item::Prompt { text }) => self.say(SessionUpdate::UserMessageChunk, &text),
                Some(Item::Reply { text, reasoning, .. }) => {
                    self.say(SessionUpdate::AgentThoughtChunk, &reasoning);
                    self.say(SessionUpdate::AgentMessageChunk, &text);
                }
                Some(Item::TurnEnd { error: Some(why), .. }) => self.notice(&why),
                _ => {}
            }
            // The response gives the mode as it is now.
            if !matches!(line.record, Record::Authority { .. }) {
                self.record(line);
            }
        }
        self.end_turn();
    }

    pub fn live(&mut self, live: Live) {
        match live {
            Live::Text { text } => self.say(SessionUpdate::AgentMessageChunk, &text),
            Live::Reasoning { text } => self.say(SessionUpdate::AgentThoughtChunk, &text),
            Live::Output { operation_id, text } => {
                let Some(Open { output, shown_at, .. }) = self.open.get_mut(&operation_id) else {
                    return;
                };
                push_to_tail(output, &text, LIVE_OUTPUT);
                if shown_at.is_none_or(|at| at.elapsed() >= LIVE_INTERVAL) {
                    *shown_at = Some(Instant::now());
                    let content = vec![verbatim(output)];
                    self.change(&operation_id, ToolCallUpdateFields::new().content(content));
                }
            }
            other => progress::of_live(&other).iter().for_each(|it| self.notice(it)),
        }
    }

    pub fn usage(&self, state: &State) {
        let window = state.model.as_ref().and_then(|it| it.context_window);
        if let Some((used, size)) = state.context.tokens.zip(window) {
            let cost = state.cost_usd().map(|amount| Cost::new(amount, "USD"));
            self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(used, size).cost(cost)));
        }
    }

    pub fn record(&mut self, line: &Line) {
        match &line.record {
            Record::Reply { operation, calls: tools, .. } => {
                let Some(reply) = line.json::<Reply>(part::REPLY) else { return };
                for (index, (call, tool)) in reply.calls().zip(tools).enumerate() {
                    let operation = call_operation(operation, index);
                    self.announce(cards::proposed(operation, tool, call, &self.ground));
                }
            }
            Record::Decision(ruling) if ruling.within().is_some() => {
                let summary = line.text(part::SUMMARY).unwrap_or_default();
                let mut status = ToolCallStatus::Completed;
                if !ruling.permits() {
                    let title = format!("Denied by rule {}: {summary}", ruling.decision.rule);
                    let title = cards::title(&ruling.operation, &title);
                    self.announce(ToolCall::new(ruling.operation.clone(), title));
                    status = ToolCallStatus::Failed;
                }
                self.finish(&ruling.operation, status, ToolCallUpdateFields::new());
            }
            Record::Decision(ruling) if ruling.permits() => {
                let Some(open) = self.open.get(&ruling.operation) else { return };
                let running = ToolCallUpdateFields::new().status(ToolCallStatus::InProgress);
                self.change(&ruling.operation, running.title(open.title.clone()));
            }
            Record::Outcome(outcome) => {
                self.outcome(outcome, line);
                // An editor folds a call's result away.
                if outcome.tool == ASK_TOOL && outcome.status == Status::Done {
                    let question = line.text(part::TEXT).unwrap_or_default();
                    self.say(SessionUpdate::AgentMessageChunk, &question);
                }
            }
            Record::Authority { change: Change::Mode(mode), .. } => {
                self.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode.name())));
            }
            Record::TurnEnd { .. } | Record::Resumed { .. } => self.end_turn(),
            Record::Compaction(_) | Record::Rewind(_) => {
                if let Some(Item::Context { summary, .. }) = Item::of(line) {
                    self.notice(&summary);
                }
            }
            _ => {}
        }
    }

    fn outcome(&mut self, outcome: &Outcome, line: &Line) {
        let Outcome { operation, tool, status, facts, .. } = outcome;
        // A hook that had nothing against a call would double its cards.
        if tool == EXTENSION_TOOL && *status == Status::Done && !self.open.contains_key(operation) {
            return;
        }
        let summary = line.text(part::SUMMARY).unwrap_or_default();
        let title = cards::title(operation, &format!("{tool} {summary}"));
        self.announce(ToolCall::new(operation.clone(), title.clone()).kind(cards::kind(tool)));
        let content = match (&facts.file, line.text(part::DIFF)) {
            (Some(file), Some(diff)) if !diff.is_empty() => hunks(Path::new(file), &diff),
            _ => line.text(part::TEXT).iter().map(|text| verbatim(text)).collect(),
        };
        let location = facts.file.as_ref().map(|file| vec![ToolCallLocation::new(file)]);
        let mut fields = ToolCallUpdateFields::new().content(content).locations(location);
        // The protocol has one word for every way of not being done.
        fields.title = match status {
            Status::Denied => Some(format!("Denied: {title}")),
            Status::Cancelled => Some(format!("Cancelled: {title}")),
            Status::Done | Status::Failed | Status::Invalid => None,
        };
        let done = *status == Status::Done;
        let status = if done { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        self.finish(operation, status, fields);
    }
}
