//! Anthropic's Messages API.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::catalog::claude_generation;
use super::history::{Call, Part, Turn, calls};
use super::preset::Cloud;
use super::wire::{Body, Decoder, Draft, Outgoing, Sink, text};
use super::{Block, Effort, Progress, ToolCall, Usage};

pub(super) const VERSION: &str = "2023-06-01";
/// The output limit for a model whose own is not known.
pub(super) const ASSUMED_LIMIT: u64 = 8192;
const LEAST_THINKING: u64 = 1024;

#[derive(Serialize)]
struct Sent<'a> {
    role: &'static str,
    content: Vec<Cached<SentBlock<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SentBlock<'a> {
    Text { text: &'a str },
    Image { source: Value },
    Thinking { thinking: &'a str, signature: &'a Value },
    RedactedThinking { data: &'a Value },
    ToolUse { id: &'a str, name: &'a str, input: Option<&'a RawValue> },
    ToolResult { tool_use_id: &'a str, content: &'a str, is_error: bool },
}

/// Something that a cache breakpoint can follow.
#[derive(Serialize)]
struct Cached<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

impl<T> From<T> for Cached<T> {
    fn from(item: T) -> Self {
        Self { item, cache_control: None }
    }
}

pub(super) fn encode(outgoing: &Outgoing<'_>) -> Body {
    let mut messages: Vec<Sent<'_>> = Vec::new();
    let mut add = |role, block| match messages.last_mut() {
        Some(last) if last.role == role => last.content.push(Cached::from(block)),
        _ => messages.push(Sent { role, content: vec![Cached::from(block)] }),
    };
    for turn in outgoing.turns {
        match turn {
            Turn::User(text, images) => {
                for image in images {
                    let source = json!({"type": "base64", "media_type": image.media_type(), "data": image.base64()});
                    add("user", SentBlock::Image { source });
                }
                add("user", SentBlock::Text { text });
            }
            Turn::Assistant(parts) => {
                for part in parts {
                    add("assistant", block(part));
                }
                for &Call { ref id, result: content, is_error, .. } in calls(parts) {
                    add("user", SentBlock::ToolResult { tool_use_id: id, content, is_error });
                }
            }
        }
    }
    // The last breakpoint writes the cache. The one before it sits where the previous request
    // wrote, which the server's own short look backwards misses after a reply with many calls.
    for message in messages.iter_mut().rev().filter(|it| it.role == "user").take(2) {
        mark_breakpoint(&mut message.content);
    }

    let mut body = match outgoing.endpoint.preset.cloud() {
        // The model is in the address.
        Some(Cloud::Vertex) => json!({"anthropic_version": "vertex-2023-10-16", "stream": true}),
        _ => json!({"model": outgoing.model, "stream": true}),
    };
    if let Some(text) = outgoing.system {
        let mut system = [Cached::from(SentBlock::Text { text })];
        mark_breakpoint(&mut system);
        body["system"] = json!(system);
    }
    if !outgoing.tools.is_empty() {
        let tools = outgoing.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        let mut tools: Vec<_> = tools.map(Cached::from).collect();
        mark_breakpoint(&mut tools);
        body["tools"] = json!(tools);
    }
    set_output(&mut body, outgoing);
    Body::new(body, "messages", &messages)
}

fn mark_breakpoint<T>(items: &mut [Cached<T>]) {
    if let Some(last) = items.last_mut() {
        last.cache_control = Some(json!({"type": "ephemeral"}));
    }
}

fn block<'a>(part: &'a Part<'a>) -> SentBlock<'a> {
    match part {
        Part::Text(text) => SentBlock::Text { text },
        Part::Reasoning { text, opaque } => match opaque.get("data") {
            Some(data) => SentBlock::RedactedThinking { data },
            None => SentBlock::Thinking { thinking: text, signature: &opaque["signature"] },
        },
        Part::Call(Call { id, name, arguments, .. }) => {
            SentBlock::ToolUse { id, name, input: serde_json::from_str(arguments).ok() }
        }
    }
}

/// Sets the output limit, which this format requires, and the thinking that counts against it.
fn set_output(body: &mut Value, outgoing: &Outgoing<'_>) {
    let limit = outgoing.max_output.unwrap_or(ASSUMED_LIMIT);
    body["max_tokens"] = limit.into();
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    match (outgoing.effort(), claude_generation(outgoing.model)) {
        // These predate adaptive thinking, and take a budget that must leave room for the answer.
        (Some(effort), Some(generation)) if generation <= (4, 5) => {
            let wanted = match effort {
                Effort::Off | Effort::Minimal | Effort::Low => 2048,
                Effort::Medium => 8192,
                Effort::High => 16_384,
                Effort::XHigh | Effort::Max => 32_768,
            };
            let budget = (limit * 3 / 4).min(wanted);
            if budget >= LEAST_THINKING {
                body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
        }
        (Some(effort), _) => {
            body["thinking"] = adaptive;
            body["output_config"] = json!({"effort": effort});
        }
        // These think unasked, and show nothing of it unless they are told to.
        (None, Some((5.., _))) => body["thinking"] = adaptive,
        (None, _) => {}
    }
}

#[derive(Default)]
pub(super) struct Stream {
    by_index: HashMap<Option<u64>, usize>,
    /// Input neither read from the cache nor written to it, which is how this format counts.
    fresh_tokens: u64,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, draft: &mut Draft, progress: Sink<'_>) {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => {
                let start = &event["content_block"];
                self.by_index.remove(&index);
                if let Some(mut block) = open(start) {
                    extend(&mut block, start, progress);
                    self.by_index.insert(index, draft.blocks.len());
                    draft.blocks.push(block);
                }
            }
            "content_block_delta" => {
                if let Some(&position) = self.by_index.get(&index) {
                    extend(&mut draft.blocks[position], &event["delta"], progress);
                }
            }
            "message_delta" => {
                self.count(&event["usage"], draft);
                draft.end_with(text(&event["delta"]["stop_reason"]));
                let details = &event["delta"]["stop_details"];
                let said = ["category", "explanation"].map(|field| details[field].as_str());
                let said: Vec<_> = said.into_iter().flatten().collect();
                if !said.is_empty() {
                    draft.stop_detail = Some(said.join(": "));
                }
            }
            "message_stop" => draft.terminated = true,
            _ => {}
        }
    }
}

impl Stream {
    /// Counts are totals so far, and an event may carry only some of them.
    fn count(&mut self, report: &Value, draft: &mut Draft) {
        let mut usage = draft.usage.unwrap_or_default();
        for (field, count) in [
            ("input_tokens", &mut self.fresh_tokens),
            ("output_tokens", &mut usage.output_tokens),
            ("cache_read_input_tokens", &mut usage.cached_input_tokens),
            ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
        ] {
            *count = report[field].as_u64().filter(|&total| total > 0).unwrap_or(*count);
        }
        let cached = usage.cached_input_tokens.saturating_add(usage.cache_write_tokens);
        usage.input_tokens = self.fresh_tokens.saturating_add(cached);
        draft.usage = Some(usage).filter(|usage| *usage != Usage::default());
    }
}

/// Kinds of block that are not listed here come only from features that are never requested.
fn open(start: &Value) -> Option<Block> {
    Some(match text(&start["type"]) {
        "text" => Block::Text { text: String::new() },
        "thinking" => Block::Reasoning { text: String::new(), opaque: None },
        "redacted_thinking" => {
            Block::Reasoning { text: String::new(), opaque: Some(json!({"data": start["data"]})) }
        }
        "tool_use" => {
            let whole = start["input"].as_object().is_some_and(|input| !input.is_empty());
            Block::Call(ToolCall {
                id: text(&start["id"]).to_owned(),
                name: text(&start["name"]).to_owned(),
                arguments: if whole { start["input"].to_string() } else { String::new() },
                cut_off: false,
                opaque: None,
            })
        }
        _ => return None,
    })
}

fn extend(block: &mut Block, delta: &Value, progress: Sink<'_>) {
    let piece = |field: &str| Some(text(&delta[field])).filter(|piece| !piece.is_empty());
    match block {
        Block::Text { text } => {
            if let Some(piece) = piece("text") {
                progress(Progress::Text(piece));
                text.push_str(piece);
            }
        }
        Block::Reasoning { text, opaque } => {
            if let Some(piece) = piece("thinking") {
                progress(Progress::Reasoning(piece));
                text.push_str(piece);
            }
            // Thinking that never gets its signature has no opaque part, so it is not sent back.
            if let Some(piece) = piece("signature") {
                match &mut opaque.get_or_insert_default()["signature"] {
                    Value::String(signature) => signature.push_str(piece),
                    absent => *absent = piece.into(),
                }
            }
        }
        Block::Call(call) => call.arguments.extend(piece("partial_json")),
    }
}
