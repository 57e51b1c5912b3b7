//! `extensions`: every kind in one list, their definitions, and what the journal says of them.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use vouchsafe_broker::Origin;
use vouchsafe_broker::redact::{Audience, Masker};
use vouchsafe_common::text::{clip, count};
use vouchsafe_policy::{Capability, Change, Subject};

use super::{Activity, Row, Stored, left_out, row};
use crate::config::UsageError;
use crate::extensions::inventory::{self, Item};
use crate::extensions::{Loaded, Problem, Report};
use crate::history::Record;

#[derive(Serialize)]
pub struct ExtensionStatus {
    extensions: Vec<ExtensionRow>,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct ExtensionRow {
    id: String,
    origin: Origin,
    state: String,
}

#[derive(Serialize)]
pub struct ExtensionConfig {
    extensions: Vec<Item>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionAudit {
    session_id: String,
    /// Oldest first.
    records: Vec<Row>,
    truncated_count: usize,
    /// In the whole journal, as a damaged record could have been about anything.
    corrupt_count: usize,
}

impl ExtensionStatus {
    pub fn of(report: &Report) -> Self {
        let Loaded { items, problems } = inventory::of(report);
        let row = |Item { id, origin, state, .. }| ExtensionRow {
            id,
            origin,
            state: state.unwrap_or_default(),
        };
        Self { extensions: items.into_iter().map(row).collect(), problems }
    }
}

impl ExtensionConfig {
    /// `wanted` is an id, a name alone or empty for all. A plugin comes with what it supplies.
    pub fn of(report: &Report, wanted: &str, masker: &Masker) -> Result<Self, UsageError> {
        let mut extensions = inventory::of(report).items;
        let wanted = wanted.to_lowercase();
        let fits = |id: &str| id == wanted || id.split_once('/').is_some_and(|it| it.1 == wanted);
        extensions.retain(|it| match &it.origin {
            Origin::Plugin(name) if fits(&format!("plugin/{name}")) => true,
            _ => wanted.is_empty() || fits(&it.id),
        });
        if extensions.is_empty() && !wanted.is_empty() {
            let wanted = clip(&wanted, 80);
            return Err(UsageError(format!("There is no {wanted}. `extensions` lists the ids.")));
        }
        extensions.iter_mut().for_each(Item::hide_values);
        for field in extensions.iter_mut().flat_map(|it| &mut it.definition) {
            field.value = masker.mask_text(std::mem::take(&mut field.value), Audience::Record);
        }
        Ok(Self { extensions })
    }
}

impl ExtensionAudit {
    pub const USUAL: usize = 20;

    /// A `limit` of 0 shows every row.
    pub fn of(stored: &Stored, limit: usize) -> Self {
        let mut calls = HashSet::new();
        let mut operations = HashSet::new();
        let mut allowed = HashSet::new();
        for line in stored.entries.iter().filter_map(|(_, line)| line.as_ref()) {
            let own = || format!("seq{}", line.seq);
            // A subagent's start and end share a row. Its model's requests are left to `activity`.
            if let Record::Thread { thread, .. } = &line.record {
                operations.extend([thread.clone(), own()]);
            }
            operations.extend(match &line.record {
                Record::Decision(it) if it.request.action.capability() == Capability::Extension => {
                    calls.insert(it.operation.as_str());
                    Some(it.operation.clone())
                }
                Record::Decision(it) if it.within().is_some_and(|call| calls.contains(call)) => {
                    Some(it.operation.clone())
                }
                Record::Decision(it) if line.thread().is_some() => Some(it.operation.clone()),
                Record::Authority { change, .. } if concerns_extensions(change, &mut allowed) => {
                    Some(own())
                }
                Record::Plugin(_) | Record::Agents { .. } | Record::Unplugged { .. } => Some(own()),
                _ => None,
            });
        }
        let Activity { session_id, mut records, corrupt_count, .. } = Activity::of(stored, 0);
        records.retain(|row| operations.contains(&row.operation_id));
        let truncated_count = if limit == 0 { 0 } else { records.len().saturating_sub(limit) };
        records.drain(..truncated_count);
        Self { session_id, records, truncated_count, corrupt_count }
    }
}

/// `allowed` follows the extensions whose calls are all allowed, since `Confirm` can name a tool too.
fn concerns_extensions<'a>(change: &'a Change, allowed: &mut HashSet<&'a String>) -> bool {
    match change {
        Change::Rule { capability: Capability::Extension, .. } | Change::Approve(_) => true,
        Change::Trust(rule) => matches!(rule.subject, Subject::Extension(_)),
        Change::AllowExtension(name) => {
            allowed.insert(name);
            true
        }
        Change::Confirm(name) => allowed.remove(name),
        _ => false,
    }
}

const NONE: &str = "No server, skill, hook, agent or plugin is configured.";

impl fmt::Display for ExtensionStatus {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.extensions.is_empty() {
            writeln!(to, "{NONE}")?;
        }
        for ExtensionRow { id, origin, state } in &self.extensions {
            row(to, id, [format!("{state} ({origin})")])?;
        }
        left_out(to, &self.problems)
    }
}

impl fmt::Display for ExtensionConfig {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.extensions.is_empty() {
            writeln!(to, "{NONE}")?;
        }
        self.extensions.iter().try_for_each(|Item { id, origin, state, definition }| {
            let first = format!("{} ({origin})", state.as_deref().unwrap_or_default());
            row(to, id, [first].into_iter().chain(definition.iter().map(ToString::to_string)))
        })
    }
}

impl fmt::Display for ExtensionAudit {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session_id, records, truncated_count, corrupt_count } = self;
        writeln!(to, "Session {session_id}")?;
        records.iter().try_for_each(|it| write!(to, "{it}"))?;
        let shown = count(records.len(), "record");
        writeln!(
            to,
            "{shown} about extensions, {truncated_count} truncated, {corrupt_count} corrupt"
        )
    }
}
