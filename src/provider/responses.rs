//! OpenAI's Responses API, used statelessly: the server keeps nothing and each request is whole.

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::effort::may_reason;
use super::history::{Call, Part, Turn, calls};
use super::wire::{
    Body, Decoder, Draft, Outgoing, Sink, items, output_tokens, reported_cost, text,
};
use super::{Block, Progress, Stop, ToolCall, Usage};

const PARAGRAPH: &str = "\n\n";

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Sent<'a> {
    Message {
        role: &'static str,
        content: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a Value>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

pub(super) fn encode(outgoing: &Outgoing<'_>) -> Body {
    let mut input = Vec::new();
    for turn in outgoing.turns {
        match turn {
            Turn::User(text, images) if !images.is_empty() => {
                let images = images.iter().map(|it| json!({"type": "input_image", "image_url": it.data_url(), "detail": "auto"}));
                let content: Value =
                    images.chain([json!({"type": "input_text", "text": text})]).collect();
                input.push(Sent::Message { role: "user", content, phase: None });
            }
            Turn::User(text, _) => {
                input.push(Sent::Message { role: "user", content: json!(text), phase: None })
            }
            Turn::Assistant(parts) => assistant(parts, &mut input),
        }
    }
    let mut body = json!({"model": outgoing.model, "stream": true, "store": false});
    if may_reason(outgoing.model) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body["prompt_cache_key"] = cache_key(outgoing.turns).into();
    if let Some(system) = outgoing.system {
        body["instructions"] = system.into();
    }
    if !outgoing.tools.is_empty() {
        // Strict is the default here, and would make every optional argument required.
        let tools = outgoing.tools.iter().map(|tool| {
            let mut tool = json!(tool);
            (tool["type"], tool["strict"]) = ("function".into(), false.into());
            tool
        });
        body["tools"] = tools.collect();
    }
    if let Some(effort) = outgoing.effort() {
        body["reasoning"] = json!({"effort": effort});
        if !outgoing.quirks.no_summaries {
            body["reasoning"]["summary"] = "auto".into();
        }
    }
    if let Some(limit) = outgoing.max_output {
        body["max_output_tokens"] = limit.into();
    }
    Body::new(body, "input", &input)
}

/// Comes from how the conversation opens, so it outlasts a resume and says nothing that the
/// request does not.
fn cache_key(turns: &[Turn<'_>]) -> String {
    let opening = match turns.first() {
        Some(Turn::User(text, _)) => text.as_bytes(),
        _ => &[],
    };
    hex::encode(&Sha256::digest(opening)[..16])
}

/// Messages and calls go without their item ids, which name things that the server has not stored.
fn assistant<'a>(parts: &'a [Part<'a>], input: &mut Vec<Sent<'a>>) {
    let mut phase = None;
    for part in parts {
        match part {
            Part::Reasoning { opaque, .. } if opaque["type"] == "reasoning" => {
                input.push(Sent::Reasoning(opaque))
            }
            Part::Reasoning { opaque, .. } => phase = opaque.get("phase"),
            Part::Text(text) => input.push(Sent::Message {
                role: "assistant",
                content: json!(text),
                phase: phase.take(),
            }),
            Part::Call(Call { id, name, arguments, .. }) => {
                input.push(Sent::FunctionCall { call_id: id, name, arguments })
            }
        }
    }
    let output =
        |call: &'a Call| Sent::FunctionCallOutput { call_id: &call.id, output: call.result };
    input.extend(calls(parts).map(output));
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    Call,
}

impl Kind {
    /// Other kinds of item come only from features that are never requested.
    fn of(item: &Value) -> Option<Self> {
        match text(&item["type"]) {
            "message" => Some(Self::Message),
            "reasoning" => Some(Self::Reasoning),
            "function_call" => Some(Self::Call),
            _ => None,
        }
    }
}

/// An output item, and what later events may know it by.
struct Item {
    kind: Kind,
    id: String,
    call_id: String,
    index: Option<u64>,
    /// Its block. A message has one more just before it, whose opaque part is its phase.
    position: usize,
    done: bool,
}

#[derive(Default)]
pub(super) struct Stream {
    items: Vec<Item>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, draft: &mut Draft, progress: Sink<'_>) {
        let item = &event["item"];
        let index = event["output_index"].as_u64();
        let name = text(&event["type"]).trim_start_matches("response.");
        let (kind, piece) = match name {
            "output_item.added" => {
                if let Some(kind) = Kind::of(item) {
                    self.open(kind, item, index, draft);
                }
                return;
            }
            "output_item.done" => return self.close(item, index, draft, progress),
            "completed" | "incomplete" => {
                return self.end(name, &event["response"], draft, progress);
            }
            "output_text.delta" => (Kind::Message, text(&event["delta"])),
            "refusal.delta" => {
                draft.stop = Some(Stop::Refused);
                (Kind::Message, text(&event["delta"]))
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                (Kind::Reasoning, text(&event["delta"]))
            }
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                (Kind::Reasoning, PARAGRAPH)
            }
            "function_call_arguments.delta" => (Kind::Call, text(&event["delta"])),
            _ => return,
        };
        let id = text(&event["item_id"]);
        let known = self.closest(kind, id, "", index).last().copied();
        let at = known.unwrap_or_else(|| self.open(kind, &json!({"id": id}), index, draft));
        extend(&mut draft.blocks[self.items[at].position], piece, progress);
    }
}

impl Stream {
    /// The open items that fit best. Servers leave out indexes, repeat them, and change ids midway.
    fn closest(&self, kind: Kind, id: &str, call_id: &str, index: Option<u64>) -> Vec<usize> {
        let fit = |item: &Item| {
            let another =
                !call_id.is_empty() && !item.call_id.is_empty() && call_id != item.call_id;
            let named = [(id, &item.id), (id, &item.call_id), (call_id, &item.call_id)];
            let named = named.iter().any(|(said, own)| !said.is_empty() && said == own);
            (item.kind == kind && !item.done && !another).then_some((named, item.index == index))
        };
        let best = self.items.iter().filter_map(fit).max();
        (0..self.items.len()).filter(|&at| best.is_some() && fit(&self.items[at]) == best).collect()
    }

    fn open(&mut self, kind: Kind, item: &Value, index: Option<u64>, draft: &mut Draft) -> usize {
        let id = text(&item["id"]).to_owned();
        let call_id = text(&item["call_id"]).to_owned();
        let blocks = &mut draft.blocks;
        match kind {
            Kind::Message => blocks.extend([
                Block::Reasoning { text: String::new(), opaque: phase(item) },
                Block::Text { text: String::new() },
            ]),
            // Until the item is done, its encrypted content may be partial.
            Kind::Reasoning => blocks.push(Block::Reasoning { text: String::new(), opaque: None }),
            Kind::Call => blocks.push(Block::Call(ToolCall {
                id: call_id.clone(),
                name: text(&item["name"]).to_owned(),
                arguments: arguments(item),
                cut_off: false,
                opaque: None,
            })),
        }
        self.items.push(Item { kind, id, call_id, index, position: blocks.len() - 1, done: false });
        self.items.len() - 1
    }

    /// The finished item outranks the pieces that it was streamed in.
    fn close(&mut self, item: &Value, index: Option<u64>, draft: &mut Draft, progress: Sink<'_>) {
        let Some(kind) = Kind::of(item) else { return };
        let known = self.closest(kind, text(&item["id"]), text(&item["call_id"]), index);
        let at = known.first().copied().unwrap_or_else(|| self.open(kind, item, index, draft));
        self.items[at].done = true;
        let position = self.items[at].position;
        let content = items(&item["content"]);
        let words = |parts: &[Value], between: &str| {
            let texts = parts.iter().map(|it| text(it.get("refusal").unwrap_or(&it["text"])));
            texts.collect::<Vec<_>>().join(between)
        };
        let replace = |old: &mut String, new: String| {
            if !new.is_empty() {
                *old = new;
            }
        };
        match &mut draft.blocks[position] {
            Block::Text { text: said } => {
                let whole = words(content, "");
                if said.is_empty() {
                    progress(Progress::Text(&whole));
                }
                replace(said, whole);
                if content.iter().any(|part| part["type"] == "refusal") {
                    draft.stop = Some(Stop::Refused);
                }
                if let opaque @ Some(_) = phase(item) {
                    draft.blocks[position - 1] = Block::Reasoning { text: String::new(), opaque };
                }
            }
            Block::Reasoning { text: thought, opaque } => {
                replace(thought, words(&[items(&item["summary"]), content].concat(), PARAGRAPH));
                // With neither, it is only the name of something that the server has not stored.
                let whole = !text(&item["encrypted_content"]).is_empty() || !content.is_empty();
                let fields = item.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
                *opaque =
                    whole.then(|| fields.map(|(name, it)| (name.clone(), it.clone())).collect());
            }
            Block::Call(call) => {
                replace(&mut call.id, text(&item["call_id"]).to_owned());
                replace(&mut call.name, text(&item["name"]).to_owned());
                replace(&mut call.arguments, arguments(item));
                call.cut_off = item["status"] == "incomplete";
            }
        }
    }

    fn end(&mut self, name: &str, response: &Value, draft: &mut Draft, progress: Sink<'_>) {
        // Some gateways give an item only here. Taking one that was streamed could run it twice.
        let streamed: Vec<_> = self.items.iter().map(|item| item.kind).collect();
        let unseen = |item: &&Value| Kind::of(item).is_some_and(|kind| !streamed.contains(&kind));
        for item in items(&response["output"]).iter().filter(unseen) {
            self.close(item, None, draft, progress);
        }
        draft.end_with(text(&response["incomplete_details"]["reason"]));
        if name == "incomplete" || response["status"] == "incomplete" {
            draft.stop.get_or_insert(Stop::Length);
            for item in self.items.iter().filter(|item| !item.done) {
                if let Block::Call(call) = &mut draft.blocks[item.position] {
                    call.cut_off = true;
                }
            }
        }
        let void =
            |it: &Block| matches!(it, Block::Reasoning { text, opaque: None } if text.is_empty());
        draft.blocks.retain(|block| !void(block));
        draft.usage = usage(&response["usage"]);
        draft.cost_usd = reported_cost(&response["usage"]);
        draft.terminated = true;
    }
}

fn phase(item: &Value) -> Option<Value> {
    item["phase"].as_str().map(|phase| json!({"phase": phase}))
}

fn arguments(item: &Value) -> String {
    match &item["arguments"] {
        Value::Null => String::new(),
        Value::String(written) => written.clone(),
        whole => whole.to_string(),
    }
}

fn extend(block: &mut Block, piece: &str, progress: Sink<'_>) {
    match block {
        Block::Text { text } => {
            progress(Progress::Text(piece));
            text.push_str(piece);
        }
        Block::Reasoning { text, .. } => {
            progress(Progress::Reasoning(piece));
            text.push_str(piece);
        }
        Block::Call(call) => call.arguments.push_str(piece),
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    let details = &usage["input_tokens_details"];
    let input_tokens = usage["input_tokens"].as_u64().filter(|&count| count > 0)?;
    Some(Usage {
        input_tokens,
        output_tokens: output_tokens(usage, input_tokens, "output_tokens"),
        cached_input_tokens: details["cached_tokens"].as_u64().unwrap_or(0),
        cache_write_tokens: details["cache_write_tokens"].as_u64().unwrap_or(0),
    })
}

/// The error in a failed response, without the rest, which repeats the request's own words.
pub(super) fn failure(event: &Value) -> Option<String> {
    let response = &event["response"];
    let failed = event["type"] == "response.failed"
        || ["failed", "cancelled"].contains(&text(&response["status"]));
    failed.then(|| match &response["error"] {
        Value::Null => "the response failed".to_owned(),
        error => json!({"error": error}).to_string(),
    })
}
