//! The report's rows as JSON lines, and as a spreadsheet.

use std::io::{self, Write};

use serde_json::Value;
use vouchsafe_common::text::{Inert, inert_json};

use super::Report;

const COLUMNS: [&str; 27] = [
    "machine", "sessionId", "user", "workspace", "sequence", "timestamp", "eventId",
    "promptRoundId", "operationId", "operationClass", "status", "safeSummary", "detail",
    "approval", "decidedBy", "rule", "paths", "filesChanged", "hosts", "costUsd",
    "authorityRevision", "evidenceRef", "completeness", "commits", "access", "sentTo",
    "mayBeSentTo",
];

impl Report {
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
