//! The rows of `audit export`: activity across sessions, with the files, hosts and cost of each.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Head, PublicKey, Store};
use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_common::text::{Inert, inert_json};
use vouchsafe_policy::Action;

use crate::history::{Header, Line, Record, Resolution, part};
use crate::views::{Activity, Row, Stored, token};

const COLUMNS: [&str; 23] = [
    "machine", "sessionId", "user", "workspace", "sequence", "timestamp", "eventId",
    "promptRoundId", "operationId", "operationClass", "status", "safeSummary", "detail",
    "approval", "decidedBy", "rule", "paths", "filesChanged", "hosts", "costUsd",
    "authorityRevision", "evidenceRef", "completeness",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub classes: Vec<String>,
    /// A relative one starts at each session's workspace.
    pub path: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub filter: Filter,
    pub sessions: Vec<Section>,
    /// What failed verification, or was missing.
    pub problems: Vec<String>,
}

#[derive(Debug)]
pub struct Section {
    pub id: String,
    pub header: Option<Header>,
    pub key: PublicKey,
    pub head: Option<Head>,
    pub verified: bool,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub machine: String,
    pub session_id: String,
    pub user: String,
    pub workspace: String,
    #[serde(flatten)]
    pub row: Row,
    #[serde(flatten)]
    pub more: More,
}

/// What an operation's records say beyond its row.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct More {
    /// The whole command or path, which `safeSummary` may cut.
    pub detail: Option<String>,
    /// `yes`, `no`, `unanswered` or `withdrawn`, if it was a question.
    pub approval: Option<&'static str>,
    pub paths: BTreeSet<String>,
    pub files_changed: BTreeSet<String>,
    /// Changed files that the journal counts but does not name, or no longer.
    pub files_unnamed: usize,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub replied: bool,
}

impl Report {
    /// `machine` is its name on a roster. Without one, the name that the session recorded is used.
    pub fn add(
        &mut self,
        store: &Store,
        id: &str,
        machine: Option<&str>,
    ) -> Result<(), JournalError> {
        let stored = Stored::read_parts(store, id, |entry, name| {
            entry.kind == "prompt" || [part::SUMMARY, part::VOUCH, part::CHANGES].contains(&name)
        })?;
        let lines = || stored.entries.iter().filter_map(|(_, line)| line.as_ref());
        let header = lines().next().and_then(|line| match &line.record {
            Record::Session(header) => Some((**header).clone()),
            _ => None,
        });
        let mut operations = HashMap::new();
        lines().for_each(|line| gather(&mut operations, line));
        let of = |field: fn(&Header) -> &str| header.as_ref().map_or("", field).to_owned();
        let events = Activity::of(&stored, 0).records.into_iter().map(|row| Event {
            machine: machine.map_or_else(|| of(|it| &it.host), str::to_owned),
            session_id: id.to_owned(),
            user: of(|it| &it.user),
            workspace: of(|it| it.ground.workspace.as_str()),
            more: operations.remove(row.operation_id.as_str()).unwrap_or_default(),
            row,
        });
        let events: Vec<_> = events.filter(|it| self.filter.passes(it)).collect();
        self.problems.extend(stored.damage.first().map(|damage| format!("{id}: {damage}")));
        if !events.is_empty() {
            let id = id.into();
            let key = store.public_key()?;
            let verified = stored.damage.is_empty();
            self.sessions.push(Section { id, header, key, head: stored.head, verified, events });
        }
        Ok(())
    }

    /// Whether [`Self::add`] would give this session a row. None is kept.
    pub fn chooses(&mut self, store: &Store, id: &str) -> Result<bool, JournalError> {
        // A sound session has a row for its first record.
        if self.filter == Filter::default() && store.verify(id)?.damage.is_none() {
            return Ok(true);
        }
        let before = self.sessions.len();
        self.add(store, id, None)?;
        Ok(!self.sessions.split_off(before).is_empty())
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.sessions.iter().flat_map(|it| &it.events)
    }

    pub fn write_jsonl(&self, to: &mut dyn Write) -> io::Result<()> {
        self.events().try_for_each(|it| writeln!(to, "{}", inert_json(&serde_json::to_string(it)?)))
    }

    pub fn write_csv(&self, to: &mut dyn Write) -> io::Result<()> {
        write!(to, "{}\r\n", COLUMNS.join(","))?;
        self.events().try_for_each(|event| {
            let fields = serde_json::to_value(event)?;
            let quoted = |name| format!("\"{}\"", cell(&fields[name]).replace('"', "\"\""));
            write!(to, "{}\r\n", COLUMNS.map(quoted).join(","))
        })
    }
}

fn gather<'a>(operations: &mut HashMap<&'a str, More>, line: &'a Line) {
    match &line.record {
        Record::Reply { operation, cost_usd, .. } => {
            let more = operations.entry(operation).or_default();
            more.cost_usd = *cost_usd;
            more.replied = true;
        }
        Record::Decision(ruling) => {
            let more = operations.entry(&ruling.operation).or_default();
            more.detail = line.text(part::SUMMARY);
            let approval = ruling.answer.as_ref().map(|answer| match answer {
                Resolution::Yes(_) => "yes",
                Resolution::No(_) => "no",
                Resolution::Unanswered => "unanswered",
                Resolution::Withdrawn => "withdrawn",
            });
            more.approval = approval.or(more.approval);
            if let Action::Read(file) | Action::Write(file) = &ruling.request.action {
                more.paths.insert(file.path.to_string());
            }
        }
        Record::Outcome(outcome) => {
            let more = operations.entry(&outcome.operation).or_default();
            if let Some(account) = line.json::<Aftermath>(part::CHANGES) {
                more.add_changes(&account);
            } else if let Some(command) = &outcome.facts.command {
                more.files_unnamed = command.files_changed.saturating_sub(more.files_changed.len());
            } else if ["write_file", "edit_file"].contains(&outcome.tool.as_str()) {
                more.files_changed.extend(outcome.facts.file.clone());
            }
        }
        Record::Changes { operation, files_changed, .. } => {
            let more = operations.entry(operation).or_default();
            match line.json(part::CHANGES) {
                Some(account) => more.add_changes(&account),
                None => more.files_unnamed += files_changed,
            }
        }
        _ => {}
    }
}

impl More {
    fn add_changes(&mut self, account: &Aftermath) {
        let files = account.all_changes().filter(|it| it.effect().is_some());
        self.files_changed.extend(files.map(|it| it.path.display().to_string()));
        self.files_unnamed += account.unlisted();
    }
}

impl Filter {
    fn passes(&self, Event { row, more, workspace, .. }: &Event) -> bool {
        let beneath = |root: &PathBuf| {
            let root = Path::new(workspace).join(root);
            more.paths.iter().chain(&more.files_changed).any(|it| Path::new(it).starts_with(&root))
        };
        self.since.is_none_or(|since| row.timestamp >= since)
            && self.until.is_none_or(|until| row.timestamp < until)
            && (self.classes.is_empty() || self.classes.contains(&token(&row.operation_class)))
            && (more.files_unnamed > 0 || self.path.as_ref().is_none_or(beneath))
    }
}

/// A spreadsheet runs a cell that starts like a formula, and some split cells at a semicolon.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" | ")
        }
        other => return other.to_string(),
    };
    let is_formula = |it: &str| {
        it.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let text = Inert::line(&text).to_string().replace('\t', " ");
    let parts = text.split(';').map(|it| if is_formula(it) { format!("'{it}") } else { it.into() });
    parts.collect::<Vec<_>>().join(";")
}
