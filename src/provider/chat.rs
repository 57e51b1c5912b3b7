//! Chat Completions, as spoken by OpenAI, OpenRouter, Ollama, llama.cpp, vLLM and their like.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::history::{NO_REPLY, Part, Turn, calls};
use super::preset::{OPENAI, OPENROUTER};
use super::wire::{
    Body, Decoder, Draft, Outgoing, Sink, items, output_tokens, reported_cost, text,
};
use super::{Block, Progress, Stop, ToolCall, Usage};

/// Servers differ on the name, and each wants its own back.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
const DETAILS: &str = "reasoning_details";
/// Where Gemini puts its thought signatures, on a call or on the message.
const EXTRA: &str = "extra_content";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Sent<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Value,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<SentCall<'a>>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'static str, Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn encode(outgoing: &Outgoing<'_>) -> Body {
    let mut messages = Vec::new();
    messages.extend(outgoing.system.map(|content| Sent::System { content }));
    let quirks = outgoing.quirks;
    let always_reasons =
        quirks.reasoning_on_every_reply || outgoing.model.to_lowercase().starts_with("deepseek-");
    for turn in outgoing.turns {
        if quirks.strict_roles
            && matches!((messages.last(), turn), (Some(Sent::Tool { .. }), Turn::User(..)))
        {
            messages.push(assistant(&[Part::Text(NO_REPLY)], always_reasons));
        }
        match turn {
            Turn::User(text, images) if images.is_empty() => {
                messages.push(Sent::User { content: json!(text) })
            }
            Turn::User(text, images) => {
                let images = images
                    .iter()
                    .map(|it| json!({"type": "image_url", "image_url": {"url": it.data_url()}}));
                let content: Value =
                    images.chain([json!({"type": "text", "text": text})]).collect();
                messages.push(Sent::User { content });
            }
            Turn::Assistant(parts) => {
                messages.push(assistant(parts, always_reasons));
                messages.extend(
                    calls(parts)
                        .map(|call| Sent::Tool { tool_call_id: &call.id, content: call.result }),
                );
            }
        }
    }
    let mut body =
        json!({"model": outgoing.model, "stream": true, "stream_options": {"include_usage": true}});
    if !outgoing.tools.is_empty() {
        body["tools"] = outgoing
            .tools
            .iter()
            .map(|tool| json!({"type": "function", "function": tool}))
            .collect();
    }
    let endpoint = outgoing.endpoint;
    let openrouter = *endpoint.preset == OPENROUTER || OPENROUTER.owns(endpoint.host());
    match outgoing.effort() {
        Some(effort) if openrouter => body["reasoning"] = json!({"effort": effort}),
        Some(effort) => body["reasoning_effort"] = json!(effort),
        None => {}
    }
    if let Some(limit) = outgoing.max_output {
        // Other servers would pass over the newer name in silence, and OpenAI's refuse the older.
        let is_newer = quirks.newer_limit_name || OPENAI.owns(endpoint.host());
        body[if is_newer { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
    }
    if openrouter && outgoing.model.starts_with("anthropic/") {
        body["cache_control"] = json!({"type": "ephemeral"});
    }
    Body::new(body, "messages", &messages)
}

fn assistant<'a>(parts: &'a [Part<'a>], always_reasons: bool) -> Sent<'a> {
    let mut content = String::new();
    let mut tool_calls = Vec::new();
    let mut reasoning = BTreeMap::new();
    for part in parts {
        match part {
            Part::Text(text) => content.push_str(text),
            Part::Reasoning { text, opaque } => {
                let own = REASONING_FIELDS.into_iter().find(|field| opaque["field"] == *field);
                reasoning.extend(own.map(|field| (field, json!(text))));
                let kept = |field| Some((field, opaque.get(field)?.clone()));
                reasoning.extend([DETAILS, EXTRA].into_iter().filter_map(kept));
            }
            Part::Call(call) => {
                let function = Function { name: &call.name, arguments: call.arguments };
                tool_calls.push(SentCall { id: &call.id, function, extra_content: call.opaque });
            }
        }
    }
    if always_reasons {
        reasoning.entry("reasoning_content").or_insert(json!(" "));
    }
    Sent::Assistant { content: Some(content).filter(|it| !it.is_empty()), tool_calls, reasoning }
}

#[derive(Default)]
pub(super) struct Stream {
    /// The block that each `index` last wrote to.
    by_index: HashMap<u64, usize>,
    latest_call: Option<usize>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, draft: &mut Draft, progress: Sink<'_>) {
        draft.usage = usage(&event["usage"]).or(draft.usage);
        draft.cost_usd = reported_cost(&event["usage"]).or(draft.cost_usd);
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        self.reasoning(delta, draft, progress);
        self.content(&delta["content"], draft, progress);
        if !text(&delta["refusal"]).is_empty() {
            self.content(&delta["refusal"], draft, progress);
            draft.stop = Some(Stop::Refused);
        }
        for fragment in items(&delta["tool_calls"]) {
            self.call(fragment, &mut draft.blocks);
        }
        draft.end_with(text(&choice["finish_reason"]));
    }
}

impl Stream {
    /// Content is a string, or parts that hold text, thinking or a refusal.
    fn content(&mut self, content: &Value, draft: &mut Draft, progress: Sink<'_>) {
        match content {
            Value::String(piece) if !piece.is_empty() => self.say(piece, draft, progress),
            Value::Array(parts) => parts.iter().for_each(|it| self.content(it, draft, progress)),
            Value::Object(_) if content["type"] == "thinking" => {
                let thinking = &content["thinking"];
                let pieces = items(thinking).iter().map(|part| &part["text"]).chain([thinking]);
                self.think(&pieces.map(text).collect::<String>(), draft, progress);
            }
            Value::Object(_) if content["type"] == "refusal" => {
                self.content(&content["refusal"], draft, progress);
                draft.stop = Some(Stop::Refused);
            }
            Value::Object(_) => self.content(&content["text"], draft, progress),
            _ => {}
        }
    }

    fn say(&mut self, piece: &str, draft: &mut Draft, progress: Sink<'_>) {
        progress(Progress::Text(piece));
        // Text goes before the calls, so that the last block is the call a limit would cut.
        match draft.blocks.iter_mut().find(|block| matches!(block, Block::Text { .. })) {
            Some(Block::Text { text }) => text.push_str(piece),
            _ => {
                let after_reasoning = usize::from(has_reasoning(draft));
                self.insert(draft, after_reasoning, Block::Text { text: piece.to_owned() });
            }
        }
    }

    /// Adds to the reply's one block of reasoning, which comes first.
    fn think(&mut self, piece: &str, draft: &mut Draft, progress: Sink<'_>) {
        if !has_reasoning(draft) {
            let empty = Block::Reasoning { text: String::new(), opaque: Some(json!({})) };
            self.insert(draft, 0, empty);
        }
        if let Some(Block::Reasoning { text, .. }) = draft.blocks.first_mut()
            && !piece.is_empty()
        {
            progress(Progress::Reasoning(piece));
            text.push_str(piece);
        }
    }

    fn insert(&mut self, draft: &mut Draft, position: usize, block: Block) {
        draft.blocks.insert(position, block);
        for call in self.by_index.values_mut().chain(&mut self.latest_call) {
            *call += 1;
        }
    }

    fn reasoning(&mut self, delta: &Value, draft: &mut Draft, progress: Sink<'_>) {
        let field = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty());
        let details = items(&delta[DETAILS]);
        if field.is_none() && details.is_empty() && delta[EXTRA].is_null() {
            return;
        }
        self.think(field.map_or("", |field| text(&delta[field])), draft, progress);
        let Some(Block::Reasoning { opaque: Some(opaque), .. }) = draft.blocks.first_mut() else {
            return;
        };
        if let Some(field) = field {
            opaque["field"] = field.into();
        }
        for detail in details.iter().filter(|detail| detail.is_object()) {
            match &mut opaque[DETAILS] {
                Value::Array(kept) => add_detail(kept, detail),
                absent => *absent = json!([detail]),
            }
        }
        if !delta[EXTRA].is_null() {
            opaque[EXTRA] = delta[EXTRA].clone();
        }
    }

    fn call(&mut self, fragment: &Value, blocks: &mut Vec<Block>) {
        let id = text(&fragment["id"]);
        let name = text(&fragment["function"]["name"]);
        let arguments = match &fragment["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(piece) => piece.clone(),
            whole => whole.to_string(),
        };
        if id.is_empty() && name.is_empty() && arguments.is_empty() && fragment[EXTRA].is_null() {
            return;
        }
        let index = fragment["index"].as_u64();
        let candidate = match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.latest_call,
        };
        let same_id = |block: &Block| matches!(block, Block::Call(call) if call.id == id);
        let candidate = match candidate {
            Some(at) if id.is_empty() || same_id(&blocks[at]) => Some(at),
            // One id on two indexes is two calls, if the second brings its own name.
            None if !name.is_empty() => None,
            _ if id.is_empty() => self.latest_call,
            _ => blocks.iter().rposition(same_id),
        };
        let continued = candidate.filter(|&at| !starts_another(&blocks[at], id, name, &arguments));
        let position = continued.unwrap_or_else(|| {
            let (name, arguments) = Default::default();
            blocks.push(Block::Call(ToolCall {
                id: id.to_owned(),
                name,
                arguments,
                cut_off: false,
                opaque: None,
            }));
            blocks.len() - 1
        });
        self.latest_call = Some(position);
        self.by_index.extend(index.map(|index| (index, position)));
        if let Block::Call(call) = &mut blocks[position] {
            // Some servers repeat the name in every fragment, and a few send it in pieces.
            if call.name != name {
                call.name.push_str(name);
            }
            call.arguments.push_str(&arguments);
            if !fragment[EXTRA].is_null() {
                call.opaque = Some(fragment[EXTRA].clone());
            }
        }
    }
}

fn has_reasoning(draft: &Draft) -> bool {
    matches!(draft.blocks.first(), Some(Block::Reasoning { .. }))
}

/// When neither id nor index tells calls apart, a name after whole arguments does.
fn starts_another(current: &Block, id: &str, name: &str, arguments: &str) -> bool {
    let Block::Call(current) = current else { return true };
    if name.is_empty() {
        return false;
    }
    if name != current.name && !current.arguments.is_empty() {
        return true;
    }
    let only_repeats_itself = !id.is_empty() && arguments.trim().is_empty();
    !only_repeats_itself
        && current.arguments.trim_end().ends_with('}')
        && serde_json::from_str::<IgnoredAny>(&current.arguments).is_ok()
}

/// A signature covers a whole detail, so the pieces it was streamed in are joined again.
fn add_detail(kept: &mut Vec<Value>, piece: &Value) {
    let field = match text(&piece["type"]) {
        "reasoning.text" => Some("text"),
        "reasoning.summary" => Some("summary"),
        _ => None,
    };
    let open = kept.last_mut().filter(|last| {
        last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && text(&last["signature"]).is_empty()
    });
    let (Some(field), Some(last)) = (field, open) else {
        return kept.push(piece.clone());
    };
    for (key, value) in
        piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        match &mut last[key] {
            Value::String(joined) if key == field => joined.push_str(text(value)),
            other => *other = value.clone(),
        }
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    let details = &usage["prompt_tokens_details"];
    let cached = details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
    // No prompt is empty, so zero is a server's placeholder.
    let input_tokens = usage["prompt_tokens"].as_u64().filter(|&count| count > 0)?;
    Some(Usage {
        input_tokens,
        output_tokens: output_tokens(usage, input_tokens, "completion_tokens"),
        cached_input_tokens: cached.unwrap_or(0),
        cache_write_tokens: details["cache_write_tokens"].as_u64().unwrap_or(0),
    })
}
