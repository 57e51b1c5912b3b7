//! Anthropic's Messages API.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::history::{Part, Turn, calls};
use super::wire::{Decoder, Draft, Outgoing, Sink, text};
use super::{Block, Effort, Progress, Stop, ToolCall, Usage};

pub(super) const VERSION: &str = "2023-06-01";

pub(super) fn encode(outgoing: &Outgoing<'_>) -> Value {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut add = |role, block| match messages.last_mut() {
        Some((last, blocks)) if *last == role => blocks.push(block),
        _ => messages.push((role, vec![block])),
    };
    for turn in outgoing.turns {
        match turn {
            Turn::User(text, images) => {
                for image in images {
                    let source = json!({"type": "base64", "media_type": image.media_type(), "data": image.base64()});
                    add("user", json!({"type": "image", "source": source}));
                }
                add("user", json!({"type": "text", "text": text}));
            }
            Turn::Assistant(parts) => {
                for part in parts {
                    add("assistant", block(part));
                }
                for call in calls(parts) {
                    let mut result = json!({"type": "tool_result", "tool_use_id": call.id, "content": call.result});
                    result["is_error"] = call.is_error.into();
                    add("user", result);
                }
            }
        }
    }
    // The last breakpoint writes the cache. The one before it sits where the previous request
    // wrote, which the server's own short look backwards misses after a reply with many calls.
    for (_, blocks) in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        mark_breakpoint(blocks);
    }

    let mut body = json!({"model": outgoing.model, "stream": true});
    if let Some(system) = outgoing.system {
        let mut system = vec![json!({"type": "text", "text": system})];
        mark_breakpoint(&mut system);
        body["system"] = system.into();
    }
    if !outgoing.tools.is_empty() {
        let tools = outgoing.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        let mut tools: Vec<_> = tools.collect();
        mark_breakpoint(&mut tools);
        body["tools"] = tools.into();
    }
    set_output(&mut body, outgoing);
    let messages = messages.into_iter().map(|(role, blocks)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    });
    body["messages"] = messages.collect();
    body
}

fn mark_breakpoint(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn block(part: &Part<'_>) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Reasoning { text, opaque } => match opaque.get("data") {
            Some(data) => json!({"type": "redacted_thinking", "data": data}),
            None => json!({"type": "thinking", "thinking": text, "signature": opaque["signature"]}),
        },
        Part::Call(call) => {
            let mut block = json!({"type": "tool_use", "id": call.id, "name": call.name});
            block["input"] = serde_json::from_str(call.arguments).unwrap_or_else(|_| json!({}));
            block
        }
    }
}

/// Sets the output limit, which this format requires, and the thinking that counts against it.
fn set_output(body: &mut Value, outgoing: &Outgoing<'_>) {
    let (model, effort) = (outgoing.model, outgoing.effort());
    let claude = model.contains("claude");
    body["max_tokens"] = json!(match effort {
        _ if !claude => 8192,
        Some(effort) if effort >= Effort::High => 64_000,
        _ => 32_000,
    });
    let Some(effort) = effort else { return };
    // The 4.5 generation predates adaptive thinking and takes a budget.
    if claude && model.contains("-4-5") {
        let budget = match effort {
            Effort::Off | Effort::Minimal | Effort::Low => 2048,
            Effort::Medium => 8192,
            Effort::High => 16_384,
            Effort::XHigh | Effort::Max => 32_768,
        };
        body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    } else {
        body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        body["output_config"] = json!({"effort": effort});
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
                match text(&event["delta"]["stop_reason"]) {
                    "max_tokens" | "model_context_window_exceeded" | "pause_turn" => {
                        draft.stop = Some(Stop::Length)
                    }
                    "refusal" | "schema_enforcement_failed" => draft.stop = Some(Stop::Refused),
                    _ => {}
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
