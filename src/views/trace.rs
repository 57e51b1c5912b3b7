//! `/trace status` and `trace export`.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Entry, Store};
use vouchsafe_common::text::count;

use super::{Stored, row, token, yes_no};
use crate::history::{Capture, Record, Trace, TracedAttempt, part};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traces {
    session_id: String,
    /// What will be captured of the next request.
    next: Option<Capture>,
    traces: Vec<Captured>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Captured {
    captured_at: Timestamp,
    #[serde(flatten)]
    trace: Trace,
    has_content: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response: Option<Value>,
}

impl Traces {
    pub fn of(store: &Store, id: &str, shown: Capture) -> Result<Self, JournalError> {
        let wanted = |entry: &Entry, _: &str| shown == Capture::Content && entry.kind == "trace";
        let stored = Stored::read_parts(store, id, wanted)?;
        let next = stored.state()?.trace_next;
        let traces = stored.lines().filter_map(|(entry, line)| {
            let Record::Trace(trace) = &line.record else { return None };
            Some(Captured {
                captured_at: entry.time,
                trace: (**trace).clone(),
                has_content: !entry.content.is_empty(),
                request: line.json(part::REQUEST),
                response: line.json(part::RESPONSE),
            })
        });
        Ok(Self { session_id: id.to_owned(), next, traces: traces.collect() })
    }
}

impl fmt::Display for Traces {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let next = self.next.map(|it| format!("will be traced ({})", token(&it)));
        row(to, "Next request", [next.unwrap_or_else(|| "will not be traced".to_owned())])?;
        row(to, "Captured", [self.traces.len()])?;
        let Some(Captured { captured_at, trace, has_content, .. }) = self.traces.last() else {
            return Ok(());
        };
        let Trace { operation, provider, model, path, body_bytes, system_bytes, .. } = trace;
        row(to, "Latest", [format!("{operation} to {model} of {provider}, {captured_at:.0}")])?;
        let tools = count(trace.tools, "tool");
        let messages = count(trace.messages, "message");
        let shape = [
            format!("POST {path}, {body_bytes} bytes: {}", trace.fields.join(", ")),
            format!("{system_bytes} bytes of instructions, {tools}, {messages}"),
        ];
        row(to, "Shape", shape)?;
        row(to, "Attempts", trace.attempts.iter().map(in_words))?;
        row(to, "Stop", trace.stop.as_ref().map(token))?;
        let tokens =
            trace.usage.map(|it| format!("{} in, {} out", it.input_tokens, it.output_tokens));
        row(to, "Tokens", [tokens.unwrap_or_else(|| "unknown".to_owned())])?;
        row(to, "Bodies kept", [yes_no(*has_content)])
    }
}

fn in_words(attempt: &TracedAttempt) -> String {
    let head = attempt.status.zip(attempt.headers_ms);
    let end = attempt.failure.as_deref().unwrap_or("done");
    let parts = [
        head.map(|(status, ms)| format!("HTTP {status} at {ms} ms")),
        attempt.first_text_ms.map(|ms| format!("first text at {ms} ms")),
        Some(format!("{end} at {} ms", attempt.duration_ms)),
        attempt.retry_after_ms.map(|ms| format!("retried after {ms} ms")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
