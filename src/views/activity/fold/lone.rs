//! The records that are an operation by themselves.

use vouchsafe_broker::journal::Entry;
use vouchsafe_broker::journal::kind::ERASED;
use vouchsafe_common::text::{count, token};
use vouchsafe_policy::Change;

use super::Class::{self, Authority, Boundary, Capability, Context, Evidence, Health};
use super::text_of;
use crate::history::{Header, Line, Record, Rewind, Who, part};
use crate::provider::dollars;
use crate::views::status::confinement;
use crate::views::transcript::{context_change, describe};

pub(super) struct Lone<'a> {
    pub class: Class,
    pub status: String,
    pub by: Option<&'a Who>,
    pub summary: String,
}

impl<'a> Lone<'a> {
    /// `None` for a record that shares its row with others.
    pub fn of(entry: &Entry, line: &'a Line) -> Option<Self> {
        let said = || text_of(line, part::SUMMARY);
        let (class, status, summary) = match &line.record {
            Record::Session(header) => {
                let Header { build, user, ground, side_of, .. } = &**header;
                let beside = String::from_iter(side_of.iter().map(|it| format!("beside {it}: ")));
                (Evidence, "started", format!("{beside}{build} by {user} in {}", ground.workspace))
            }
            Record::Resumed { build } => (Evidence, "resumed", build.clone()),
            Record::Collector { host, .. } => {
                (Evidence, "set", format!("content goes to the collector at {host}"))
            }
            Record::Named {} => (Context, "named", said()),
            Record::Client(client) => (Evidence, "connected", format!("{client} {}", said())),
            Record::Forked(parent) => {
                let id = &parent.session;
                let seq = parent.head.seq;
                (Evidence, "forked", format!("from {id}, whose activity shows records 1 to {seq}"))
            }
            Record::Exported { path, .. } => (Evidence, "exported", path.to_string()),
            Record::Memory { change, note, .. } => {
                (Context, &*token(change), format!("note {note}: {}", said()))
            }
            Record::Plugin(fact) => {
                (Authority, &*token(&fact.change), format!("{fact} From {}", said()))
            }
            Record::Other(kind) if kind == ERASED => {
                let body = entry.body::<serde_json::Value>().unwrap_or_default();
                let by = body["by"].as_str().map(|it| format!(" by the {it}")).unwrap_or_default();
                (
                    Evidence,
                    ERASED,
                    format!("content{by}: {}", body["reason"].as_str().unwrap_or_default()),
                )
            }
            Record::Other(kind) => (Evidence, &**kind, entry.body.to_string()),
            Record::Authority { change, .. } => {
                let boundary = matches!(change, Change::Expand(_) | Change::AddDirectory(_));
                (if boundary { Boundary } else { Authority }, "applied", describe(change, line))
            }
            Record::Confinement(found) => {
                let status = if found.verified { "verified" } else { "unverified" };
                (Health, status, format!("sandbox {}", confinement(found)[0]))
            }
            Record::Ping(it) => {
                (Health, &*token(&it.state), format!("ping {} in {} ms", it.provider, it.millis))
            }
            Record::Model(it) => (Context, "set", format!("model {} of {}", it.model, it.provider)),
            Record::Budget { allowance, .. } => {
                (Authority, "applied", format!("budget: {allowance}"))
            }
            Record::KeepWarm { warming, .. } => {
                let cap = warming.map(|it| format!("for at most {} s after a turn", it.cap_s));
                (
                    Context,
                    "set",
                    format!("keep the cache warm: {}", cap.as_deref().unwrap_or("off")),
                )
            }
            Record::Cooled { why } => (Context, "stopped", format!("keep-warm: {why}")),
            Record::Tool { enabled, .. } => {
                let status = if *enabled { "enabled" } else { "disabled" };
                (Capability, status, format!("tool {}", said()))
            }
            Record::Shared { session, spent_usd } => {
                (Evidence, "counted", format!("{} spent in {session}", dollars(*spent_usd)))
            }
            Record::Side { session, open } => {
                let status = if *open { "opened" } else { "closed" };
                (Context, status, format!("side conversation {session}"))
            }
            Record::Agents { agents } => {
                let names: Vec<_> = agents.iter().map(|it| it.name.as_str()).collect();
                (Context, "set", format!("agents {}", names.join(", ")))
            }
            Record::Unplugged { plugins } => {
                (Context, "set", format!("agents of {} withdrawn", count(plugins.len(), "plugin")))
            }
            Record::TraceNext { capture, .. } => {
                (Evidence, "set", format!("trace the next request ({})", token(capture)))
            }
            Record::Changes { operation, files_changed, withheld } => {
                let files = count(*files_changed, "file");
                let refused = match withheld {
                    0 => String::new(),
                    _ => format!("; {} refused", count(*withheld, "change")),
                };
                (Evidence, "recorded", format!("{operation} changed {files}{refused}"))
            }
            Record::Trace(trace) => (Evidence, "captured", format!("trace of {}", trace.operation)),
            Record::Instructions {} => (Context, "set", "instructions and tools".to_owned()),
            Record::Attachment { label, image, .. } => {
                let image = image.map(|it| format!(", {it}")).unwrap_or_default();
                (Context, "attached", format!("{} ({}{image})", label.origin, label.trust()))
            }
            Record::Compaction(_) | Record::Pin { .. } | Record::Rewind(_) => {
                (Context, "applied", context_change(&line.record)?.1)
            }
            Record::Prompt {} | Record::Retried {} | Record::TurnEnd { .. } => return None,
            Record::Request { .. } | Record::Reply { .. } | Record::Failure { .. } => return None,
            Record::Unreported { .. } | Record::Thread { .. } => return None,
            Record::Decision(_) | Record::Outcome(_) => return None,
        };
        Some(Self { class, status: status.to_owned(), by: author(&line.record), summary })
    }
}

fn author(record: &Record) -> Option<&Who> {
    match record {
        Record::Plugin(fact) => Some(&fact.by),
        Record::Authority { by, .. }
        | Record::Budget { by, .. }
        | Record::Exported { by, .. }
        | Record::KeepWarm { by, .. }
        | Record::Memory { by, .. }
        | Record::Pin { by, .. }
        | Record::Rewind(Rewind { by, .. })
        | Record::Tool { by, .. }
        | Record::TraceNext { by, .. } => Some(by),
        _ => None,
    }
}
