//! Folds records into rows.

mod lone;
mod threads;

use std::collections::HashMap;

use jiff::Timestamp;
use vouchsafe_broker::journal::{Authenticity, Entry};
use vouchsafe_common::text::{Inert, clip, count, token};
use vouchsafe_policy::{Action, Host};

use self::lone::Lone;
use super::{Class, Completeness, Row};
use crate::history::{Line, Record, State, call_operation, part};
use crate::views::Stored;
use crate::views::transcript::decider;

const MAX_SUMMARY: usize = 160;

pub(super) fn rows(stored: &Stored, is_partial: bool) -> Vec<Row> {
    let mut fold = Fold {
        stored,
        rows: Vec::new(),
        open: HashMap::new(),
        connections: HashMap::new(),
        processes: Vec::new(),
        state: None,
        round: 0,
        prompt: "round0".to_owned(),
        is_partial,
    };
    stored.entries.iter().for_each(|(entry, line)| fold.add(entry, line.as_ref()));
    fold.finish()
}

struct Fold<'a> {
    stored: &'a Stored,
    rows: Vec<Row>,
    /// The row of each operation.
    open: HashMap<String, usize>,
    /// The hosts that each running call was allowed, with the operation of each decision.
    connections: HashMap<String, Vec<(String, Host)>>,
    /// The extensions' programs that were let start since the session was last opened.
    processes: Vec<String>,
    state: Option<State>,
    round: u64,
    /// The operation of the latest prompt.
    prompt: String,
    /// The first records were not read, so rounds cannot be counted, nor authority folded.
    is_partial: bool,
}

impl Fold<'_> {
    fn add(&mut self, entry: &Entry, line: Option<&Line>) {
        let own = format!("seq{}", entry.seq);
        let Some(line) = line else {
            let row = self.row(entry, &own, Class::Evidence, "unreadable");
            row.safe_summary = "a record that cannot be read".to_owned();
            row.completeness = row.completeness.max(Completeness::Unavailable);
            return;
        };
        if let Record::Session(header) = &line.record {
            self.state.get_or_insert_with(|| State::new(&self.stored.id, header));
        }
        match &line.record {
            Record::Resumed { .. } | Record::Forked(_) => self.processes.clear(),
            Record::Decision(it) if matches!(it.request.action, Action::ExtensionProcess(_)) => {
                self.processes.push(it.operation.clone())
            }
            _ => {}
        }
        let erased =
            entry.content.keys().any(|name| name == part::SUMMARY || entry.kind == "prompt")
                && line.content.is_empty();
        let text = |name| text_of(line, name);
        let is_partial = self.is_partial;
        let (row, summary) = match &line.record {
            Record::Thread { thread, step } => self.step(entry, line, thread, step),
            Record::Retried {} => {
                (self.row(entry, &format!("round{}", self.round), Class::Prompt, "unknown"), None)
            }
            Record::Unreported { operation, .. } => {
                (self.row(entry, operation, Class::Remote, "unknown"), None)
            }
            Record::Prompt {} => {
                self.round += 1;
                let round = if self.is_partial { own } else { format!("round{}", self.round) };
                self.prompt.clone_from(&round);
                (self.row(entry, &round, Class::Prompt, "unknown"), Some(text(part::TEXT)))
            }
            Record::TurnEnd { end } => {
                let round = if self.is_partial && self.round == 0 { &own } else { &self.prompt };
                (self.row(entry, &round.clone(), Class::Prompt, &token(end)), None)
            }
            Record::Request { operation, model, estimated_tokens, references, .. } => {
                let only: String = references.iter().map(|it| format!(" [{it}]")).collect();
                let summary = format!("about {estimated_tokens} tokens to {model}{only}");
                (self.row(entry, operation, Class::Remote, "unknown"), Some(summary))
            }
            Record::Failure { operation, cancelled } => {
                let status = if *cancelled { "cancelled" } else { "failed" };
                (self.row(entry, operation, Class::Remote, status), None)
            }
            Record::Reply { operation, calls, .. } => {
                for (index, tool) in calls.iter().enumerate() {
                    let call = call_operation(operation, index);
                    self.row(entry, &call, Class::Effect, "not-run").safe_summary = safe(tool);
                }
                (self.row(entry, operation, Class::Remote, "done"), None)
            }
            Record::Decision(ruling) => {
                // An allowed call stays unknown unless its outcome follows.
                let is_write = matches!(ruling.request.action, Action::Write(_));
                let is_signature =
                    matches!(&ruling.request.action, Action::Credential(it) if it.host.is_none());
                let status = match ruling.permits() {
                    true if is_signature || is_write && ruling.within().is_some() => "allowed",
                    true => "unknown",
                    false => "denied",
                };
                let revision = self.revision();
                if let (Some(call), Some(host), true) =
                    (ruling.within(), ruling.request.action.host(), ruling.permits())
                {
                    let connection = (ruling.operation.clone(), host.clone());
                    self.connections.entry(call.to_owned()).or_default().push(connection);
                }
                let class = if ruling.within().is_some() && !is_write {
                    Class::Remote
                } else {
                    Class::Effect
                };
                let row = self.row(entry, &ruling.operation, class, status);
                row.sequence = entry.seq;
                row.timestamp = entry.time;
                row.authority_revision = revision;
                row.decided_by = Some(decider(ruling));
                row.rule = Some(ruling.decision.rule.to_string());
                // The chain itself has a file's path.
                let what = match (line.text(part::SUMMARY), &ruling.request.action) {
                    (None, Action::Read(file) | Action::Write(file)) => file.path.to_string(),
                    _ => text(part::SUMMARY),
                };
                (row, Some(format!("{} {what}", ruling.request.tool)))
            }
            Record::Outcome(outcome) => {
                let hosts = &outcome.facts.hosts;
                for (id, host) in self.connections.remove(&outcome.operation).unwrap_or_default() {
                    let status = if hosts.contains(&host) { "done" } else { "failed" };
                    self.row(entry, &id, Class::Remote, status);
                }
                let row =
                    self.row(entry, &outcome.operation, Class::Effect, &token(&outcome.status));
                if row.rule.is_none() {
                    row.sequence = entry.seq;
                    row.timestamp = entry.time;
                }
                let summary = format!("{} {}", outcome.tool, text(part::SUMMARY));
                let unconfined = outcome.facts.command.as_ref().is_some_and(|it| it.unconfined);
                let summary = if unconfined { format!("[unconfined] {summary}") } else { summary };
                let sealed = if outcome.facts.quarantined { "[quarantined] " } else { "" };
                let summary = format!("{sealed}{summary}");
                row.hosts = hosts.iter().cloned().collect();
                let withheld = outcome.facts.command.as_ref().map_or(0, |it| it.withheld);
                let note = format!("[{} withheld] ", count(withheld, "change"));
                (row, Some(if withheld > 0 { note + &summary } else { summary }))
            }
            _ => {
                let Some(Lone { class, status, by, summary }) = Lone::of(entry, line) else {
                    return;
                };
                let row = self.row(entry, &own, class, &status);
                row.decided_by = by.map(ToString::to_string);
                (row, Some(summary))
            }
        };
        if let Some(summary) = summary {
            let agent = row.agent.iter().map(|id| format!("[{id}] "));
            row.safe_summary = safe(&(String::from_iter(agent) + &summary));
        }
        let goes_on = ["turn-end", "reply", "failure", "outcome"].contains(&&*entry.kind);
        let began_unread = is_partial && goes_on && !row.evidence_ref.contains(',');
        if began_unread {
            row.safe_summary.insert_str(0, "(began in the unread part) ");
        }
        if erased || began_unread {
            row.completeness = row.completeness.max(Completeness::Unavailable);
        }
        self.state.iter_mut().for_each(|state| state.apply(line));
    }

    fn revision(&self) -> u64 {
        self.state.as_ref().map_or(0, |state| state.authority.revision)
    }

    /// The operation's row, made if need be, with this entry added to its evidence.
    fn row(&mut self, entry: &Entry, operation: &str, class: Class, status: &str) -> &mut Row {
        let index = *self.open.entry(operation.to_owned()).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(self.blank(entry.seq, entry.time, operation, class));
        } else {
            self.rows[index].evidence_ref += &format!(",{}", entry.seq);
        }
        let damage = self.stored.damage.iter().find(|damage| damage.seq == entry.seq);
        let row = &mut self.rows[index];
        row.status = safe(status);
        row.recovery = row.recovery.or(damage.map(|damage| damage.recovery()));
        row.completeness = row.completeness.max(match entry.authenticity {
            Authenticity::Verified => Completeness::Complete,
            Authenticity::Unauthenticated => Completeness::NotAuthoritative,
            Authenticity::Corrupt => Completeness::Corrupt,
        });
        row
    }

    fn blank(&self, sequence: u64, timestamp: Timestamp, operation: &str, class: Class) -> Row {
        Row {
            sequence,
            event_id: format!("{}:{operation}", self.stored.id),
            prompt_round_id: (self.round > 0 && !self.is_partial)
                .then(|| format!("round{}", self.round)),
            operation_id: operation.to_owned(),
            agent: crate::history::thread_of(operation).map(str::to_owned),
            operation_class: class,
            status: String::new(),
            safe_summary: String::new(),
            authority_revision: self.revision(),
            evidence_ref: format!("journal:{sequence}"),
            timestamp,
            completeness: Completeness::Complete,
            decided_by: None,
            rule: None,
            hosts: Vec::new(),
            recovery: None,
        }
    }

    /// Damage that no record stands for, such as a cut tail, gets a row of its own.
    fn finish(mut self) -> Vec<Row> {
        // One with no outcome is running only if some process still has the session.
        for operation in self.processes.iter().filter(|_| self.stored.open) {
            let row = &mut self.rows[self.open[operation]];
            if row.status == "unknown" {
                "running".clone_into(&mut row.status);
            }
        }
        let inherited = self.stored.inherited();
        self.rows.retain(|row| {
            row.completeness >= Completeness::NotAuthoritative || !inherited.contains(&row.sequence)
        });
        let entries = &self.stored.entries;
        let time = entries.last().map_or(Timestamp::UNIX_EPOCH, |(entry, _)| entry.time);
        for damage in &self.stored.damage {
            let stands_for =
                |it: &Entry| it.seq == damage.seq && it.authenticity == Authenticity::Corrupt;
            if !entries.iter().any(|(it, _)| stands_for(it)) {
                let operation = format!("damage{}", damage.seq);
                self.rows.push(Row {
                    status: "damaged".to_owned(),
                    safe_summary: damage.to_string(),
                    completeness: Completeness::Corrupt,
                    recovery: Some(damage.recovery()),
                    ..self.blank(damage.seq, time, &operation, Class::Evidence)
                });
            }
        }
        self.rows.sort_by_key(|row| row.sequence);
        self.rows
    }
}

fn text_of(line: &Line, name: &str) -> String {
    line.text(name).unwrap_or_else(|| "(content unavailable)".to_owned())
}

fn safe(text: &str) -> String {
    Inert::line(&clip(text, MAX_SUMMARY)).to_string()
}
