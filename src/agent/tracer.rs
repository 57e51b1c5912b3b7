//! Follows one request for `/trace`.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::de::IgnoredAny;
use serde_json::json;
use vouchsafe_broker::JournalError;

use crate::history::{Capture, Log, Record, State, Trace, TracedAttempt, part};
use crate::provider::{Attempt, Completion, Progress, ProviderError, Request};

pub(super) struct Tracer {
    capture: Capture,
    trace: Trace,
    sent: Instant,
    body: String,
    errors: Vec<String>,
}

impl Tracer {
    /// `None` unless a person asked for this request to be traced.
    pub fn start(state: &State, request: &Request<'_>) -> Option<Self> {
        let capture = state.trace_next?;
        let model = state.model.as_ref()?;
        let trace = Trace {
            operation: state.last_request.clone()?.0,
            provider: model.provider.clone(),
            model: model.model.clone(),
            system_bytes: request.system.len(),
            tools: request.tools.len(),
            messages: request.messages.len(),
            ..Trace::default()
        };
        Some(Self { capture, trace, sent: Instant::now(), body: String::new(), errors: Vec::new() })
    }

    pub fn see(&mut self, event: Progress<'_>) {
        if let Progress::Attempt(Attempt::Sending { path, body }) = event {
            let fields: BTreeMap<String, IgnoredAny> =
                serde_json::from_str(body).unwrap_or_default();
            self.trace.fields = fields.into_keys().collect();
            self.trace.path = path.to_owned();
            self.trace.body_bytes = body.len();
            self.trace.attempts.push(TracedAttempt::default());
            self.body = body.to_owned();
            self.sent = Instant::now();
        }
        let now = self.sent.elapsed().as_millis() as u64;
        let Some(attempt) = self.trace.attempts.last_mut() else { return };
        match event {
            Progress::Attempt(Attempt::Status(status)) => {
                attempt.status = Some(status);
                attempt.headers_ms = Some(now);
            }
            Progress::Attempt(Attempt::Failed(error)) => {
                attempt.failure = Some(kind(error).to_owned());
                attempt.duration_ms = now;
                self.errors.push(error.to_string());
            }
            Progress::Text(text) | Progress::Reasoning(text) if !text.is_empty() => {
                attempt.first_text_ms.get_or_insert(now);
            }
            Progress::Retrying { wait, .. } => {
                attempt.retry_after_ms = Some(wait.as_millis() as u64)
            }
            _ => {}
        }
    }

    /// The reply is kept whole and not as its stream, whose pieces could part a secret and so hide
    /// it from masking.
    pub fn finish(mut self, got: Option<&Completion>, log: &mut Log) -> Result<(), JournalError> {
        if let Some(got) = got {
            self.trace.stop = Some(got.stop);
            self.trace.usage = got.usage;
            let now = self.sent.elapsed().as_millis() as u64;
            self.trace.attempts.last_mut().into_iter().for_each(|it| it.duration_ms = now);
        }
        let reply = got.map(|got| &got.reply.blocks);
        let response = json!({"errors": self.errors, "reply": reply}).to_string();
        let bodies = [(part::REQUEST, self.body.as_bytes()), (part::RESPONSE, response.as_bytes())];
        let content: &[_] = if self.capture == Capture::Content { &bodies } else { &[] };
        log.append(Record::Trace(Box::new(self.trace)), content)
    }
}

fn kind(error: &ProviderError) -> &'static str {
    match error {
        ProviderError::Cancelled => "cancelled",
        ProviderError::Overflow { .. } => "overflow",
        ProviderError::Auth { .. } => "auth",
        ProviderError::Quota { .. } => "quota",
        ProviderError::Busy { .. } => "busy",
        ProviderError::Unreachable { .. } => "unreachable",
        ProviderError::BrokenStream { .. } => "broken-stream",
        ProviderError::Stalled { .. } => "stalled",
        ProviderError::Rejected { .. } => "rejected",
        _ => "other",
    }
}
