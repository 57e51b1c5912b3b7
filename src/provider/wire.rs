//! What the wire formats share: the choice between them, and reading a stream into a reply.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::error::classify;
use super::history::Turn;
pub(super) use super::preset::Format;
use super::quirks::Quirks;
use super::sse::{Event, Events};
use super::{
    Block, Completion, Effort, Endpoint, Progress, ProviderError, Reply, Stop, ToolSpec, Usage,
    Usd, anthropic, chat, responses,
};

const STREAM_BYTES: usize = 128 << 20;
const REPLY_BYTES: usize = 8 << 20;
const REPLY_BLOCKS: usize = 1024;
pub(super) const ERROR_BYTES: usize = 64 << 10;

/// A request, repaired and addressed.
pub(super) struct Outgoing<'a> {
    pub endpoint: &'a Endpoint,
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub tools: &'a [ToolSpec],
    pub turns: &'a [Turn<'a>],
    pub max_output: Option<u64>,
    pub quirks: &'a Quirks,
}

impl Outgoing<'_> {
    pub fn effort(&self) -> Option<Effort> {
        self.endpoint.effort_for(self.model).unwrap_or_default()
    }
}

/// A request's JSON. The conversation is written straight from borrowed text, since a tree of values
/// for it would cost more with each call of a long turn.
#[derive(Serialize)]
pub(super) struct Body {
    #[serde(flatten)]
    pub fields: Value,
    #[serde(flatten)]
    conversation: BTreeMap<&'static str, Box<RawValue>>,
}

impl Body {
    pub fn new(fields: Value, name: &'static str, conversation: &[impl Serialize]) -> Self {
        let written = to_raw_value(conversation).expect("every key in it is a string");
        Self { fields, conversation: [(name, written)].into() }
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("its fields are an object")
    }
}

impl Format {
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Messages => "messages",
            Self::Responses => "responses",
        }
    }

    pub(super) fn encode(self, outgoing: &Outgoing<'_>) -> Body {
        match self {
            Self::Chat => chat::encode(outgoing),
            Self::Messages => anthropic::encode(outgoing),
            Self::Responses => responses::encode(outgoing),
        }
    }

    fn decoder(self) -> Box<dyn Decoder> {
        match self {
            Self::Chat => Box::<chat::Stream>::default(),
            Self::Messages => Box::<anthropic::Stream>::default(),
            Self::Responses => Box::<responses::Stream>::default(),
        }
    }
}

pub(super) type Sink<'a> = &'a mut dyn FnMut(Progress<'_>);

pub(super) trait Decoder {
    fn event(&mut self, event: &Value, draft: &mut Draft, progress: Sink<'_>);
}

#[derive(Default)]
pub(super) struct Draft {
    pub blocks: Vec<Block>,
    pub stop: Option<Stop>,
    pub stop_detail: Option<String>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    /// The event that ends the stream has come.
    pub terminated: bool,
}

impl Draft {
    /// Takes the reason that a server gives for the end of a reply. Gateways pass on their vendors'
    /// words, so one list serves every format. Only a word that is known to mean success does.
    pub fn end_with(&mut self, reason: &str) {
        const FILTERS: [&str; 8] = [
            "content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited",
            "guardrail", "sensitive",
        ];
        let stop = match reason.to_lowercase().as_str() {
            "" | "stop" | "end_turn" | "stop_sequence" | "complete" | "eos" | "eos_token"
            | "tool_calls" | "tool_call" | "tool_use" | "function_call" => return,
            "length" | "model_length" | "max_tokens" | "max_output_tokens" => Stop::Length,
            "model_context_window_exceeded" => Stop::WindowFull,
            "pause_turn" => Stop::Paused,
            other if FILTERS.iter().any(|word| other.contains(word)) => Stop::Refused,
            _ => Stop::Failed,
        };
        if matches!(stop, Stop::Refused | Stop::Failed) {
            self.stop_detail = Some(reason.to_owned());
        }
        if !matches!(self.stop, Some(Stop::Refused | Stop::Failed)) {
            self.stop = Some(stop);
        }
    }
}

/// Some servers count thinking only in the total, and bill it as output.
pub(super) fn output_tokens(usage: &Value, input: u64, field: &str) -> u64 {
    let rest = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input);
    usage[field].as_u64().unwrap_or(0).max(rest)
}

/// OpenRouter's charge, with the vendor's own where the account brings its key.
pub(super) fn reported_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| Some(Usd::try_from(value.as_f64()?).ok()?.get());
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"]);
    Some(dollars(&usage["cost"])? + upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Reads one response body, in pieces of any size.
pub(super) struct Reader<'a> {
    endpoint: &'a Endpoint,
    events: Events,
    decoder: Box<dyn Decoder>,
    draft: Draft,
    received: usize,
    events_read: usize,
    /// The start of the body, kept until it proves to be an event stream.
    preamble: Option<Vec<u8>>,
}

impl<'a> Reader<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Self {
        Self {
            endpoint,
            events: Events::default(),
            decoder: endpoint.preset.format.decoder(),
            draft: Draft::default(),
            received: 0,
            events_read: 0,
            preamble: Some(Vec::new()),
        }
    }

    pub fn is_done(&self) -> bool {
        self.draft.terminated
    }

    /// Not counting those that only keep the connection alive.
    pub fn events_read(&self) -> usize {
        self.events_read
    }

    pub fn feed(&mut self, mut bytes: &[u8], progress: Sink<'_>) -> Result<(), ProviderError> {
        self.received += bytes.len();
        if self.received > STREAM_BYTES {
            return Err(ProviderError::TooLarge { limit: "128 MiB in one stream" });
        }
        if let Some(preamble) = &mut self.preamble {
            preamble.extend(bytes.iter().take(ERROR_BYTES - preamble.len()));
        }
        while !self.is_done()
            && let Some(event) = self.events.next(&mut bytes)?
        {
            self.preamble = None;
            self.event(&event, progress)?;
        }
        Ok(())
    }

    fn event(&mut self, event: &Event, progress: Sink<'_>) -> Result<(), ProviderError> {
        if self.endpoint.preset.format == Format::Chat && event.data.trim() == "[DONE]" {
            self.draft.terminated = true;
            return Ok(());
        }
        let json = serde_json::from_str::<Value>(&event.data);
        if let Some(error) = json.as_ref().ok().and_then(responses::failure) {
            return Err(classify(self.endpoint, None, &error, None));
        }
        if event.name == "error" || json.as_ref().is_ok_and(is_error) {
            return Err(classify(self.endpoint, None, &event.data, None));
        }
        // Skipping it could drop a piece from the middle of a command or a file.
        let json = json.map_err(|_| broken("an event was not valid JSON"))?;
        self.events_read += usize::from(!["ping", "keepalive"].contains(&text(&json["type"])));
        self.decoder.event(&json, &mut self.draft, progress);

        let sizes = self.draft.blocks.iter().map(|block| match block {
            Block::Text { text } | Block::Reasoning { text, .. } => text.len(),
            Block::Call(call) => call.id.len() + call.name.len() + call.arguments.len(),
        });
        if sizes.len() > REPLY_BLOCKS || sizes.sum::<usize>() > REPLY_BYTES {
            return Err(ProviderError::TooLarge { limit: "8 MiB or 1,024 parts in one reply" });
        }
        Ok(())
    }

    pub fn finish(mut self, origin: &str, progress: Sink<'_>) -> Result<Completion, ProviderError> {
        // Some servers leave out the blank line after their last event.
        self.feed(b"\n\n", progress)?;
        if let Some(preamble) = &self.preamble {
            return Err(self.not_a_stream(String::from_utf8_lossy(preamble).trim()));
        }
        if !self.is_done() {
            return Err(broken("the stream ended before its last event"));
        }
        let Draft { mut blocks, stop, stop_detail, usage, cost_usd, .. } = self.draft;
        let stop_detail = stop_detail.map(|detail| self.endpoint.quote(&detail));
        let stop = stop.unwrap_or(Stop::Finished);
        blocks.retain(|block| !matches!(block, Block::Text { text } if text.is_empty()));
        settle_calls(&mut blocks, stop);
        let reply = Reply { origin: origin.to_owned(), blocks };
        Ok(Completion { reply, stop, stop_detail, usage, cost_usd, rate_limits: BTreeMap::new() })
    }

    fn not_a_stream(&self, body: &str) -> ProviderError {
        if serde_json::from_str(body).is_ok_and(|json| is_error(&json)) {
            classify(self.endpoint, None, body, None)
        } else if body.starts_with(['{', '[', '<']) {
            ProviderError::WrongAddress { detail: "the answer was not an event stream".to_owned() }
        } else {
            broken("the stream held no events")
        }
    }
}

fn is_error(event: &Value) -> bool {
    let choice = &event["choices"][0];
    let marks = [&event["object"], &event["type"], &choice["finish_reason"]];
    !event["error"].is_null() || marks.iter().any(|mark| *mark == "error")
}

fn broken(detail: &str) -> ProviderError {
    ProviderError::BrokenStream { detail: detail.to_owned() }
}

/// Gives each call an id of its own, and marks those that must not run.
fn settle_calls(blocks: &mut [Block], stop: Stop) {
    let count = blocks.len();
    let mut ids = HashSet::new();
    for (position, block) in blocks.iter_mut().enumerate() {
        let Block::Call(call) = block else { continue };
        while call.id.is_empty() || !ids.insert(call.id.clone()) {
            // Nine letters and digits is the one shape that every server takes.
            call.id = format!("{:09x}", RandomState::new().hash_one(position) >> 28);
        }
        if stop == Stop::Finished && call.arguments.trim().is_empty() {
            "{}".clone_into(&mut call.arguments);
        }
        // Servers both report a cut-off call as finished and close its JSON to look whole, so
        // either sign is enough.
        let unclosed =
            serde_json::from_str::<IgnoredAny>(&call.arguments).is_err_and(|error| error.is_eof());
        call.cut_off |= match stop {
            Stop::Finished => unclosed,
            Stop::Length | Stop::WindowFull | Stop::Paused => unclosed || position + 1 == count,
            Stop::Refused | Stop::Failed => true,
        };
    }
}
