//! Turns any conversation into one that every provider accepts.
//!
//! Each repair depends only on what came before it, so a longer conversation repeats the shorter
//! one's bytes and the provider's prompt cache holds.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::json::is_object;
use super::quirks::Quirks;
use super::{Block, Image, Message, Reply, ToolCall, ToolResult};

pub(super) const NO_REPLY: &str = "(no reply)";
const NO_RESULT: &str = "No result was recorded for this call. Whether it ran is unknown.";

pub(super) enum Turn<'a> {
    /// Never blank, and never next to another: many chat templates insist that roles alternate.
    User(Cow<'a, str>, Vec<&'a Image>),
    /// Always has some text or a call.
    Assistant(Vec<Part<'a>>),
}

pub(super) enum Part<'a> {
    Text(&'a str),
    /// Present only when the request goes to the origin of the reply.
    Reasoning {
        text: &'a str,
        opaque: &'a Value,
    },
    Call(Call<'a>),
}

pub(super) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always a JSON object.
    pub arguments: &'a str,
    pub opaque: Option<&'a Value>,
    pub result: &'a str,
    pub is_error: bool,
}

pub(super) fn calls<'a>(parts: &'a [Part<'a>]) -> impl Iterator<Item = &'a Call<'a>> {
    parts.iter().filter_map(|part| match part {
        Part::Call(call) => Some(call),
        _ => None,
    })
}

/// Tells a reply by its signatures and the like, if it has any.
pub(super) fn fingerprint(reply: &Reply) -> Option<u64> {
    let opaque = reply.blocks.iter().filter_map(|block| match block {
        Block::Reasoning { text, opaque } => Some((text, opaque.as_ref()?)),
        Block::Call(call) => Some((&call.id, call.opaque.as_ref()?)),
        Block::Text { .. } => None,
    });
    let opaque: Vec<_> = opaque.collect();
    (!opaque.is_empty()).then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(opaque))
}

/// Opaque fields are kept only for replies that came from `origin`, and are not stale.
pub(super) fn turns<'a>(messages: &'a [Message], origin: &str, quirks: &Quirks) -> Vec<Turn<'a>> {
    let is_stale = |reply| {
        !quirks.stale.is_empty() && fingerprint(reply).is_some_and(|it| quirks.stale.contains(&it))
    };
    let mut turns = Vec::with_capacity(messages.len());
    let mut ids = HashSet::with_capacity(messages.len());
    for message in messages {
        match message {
            Message::User(text) => say(&mut turns, or(text, "(empty message)").into(), None),
            Message::Image(image) => say(&mut turns, image.caption().into(), Some(image)),
            Message::Exchange { reply, results } => {
                prompt_if_needed(&mut turns);
                let own = origin == reply.origin && !is_stale(reply);
                turns.push(Turn::Assistant(parts(reply, results, own, quirks, &mut ids)));
            }
        }
    }
    prompt_if_needed(&mut turns);
    turns
}

fn say<'a>(turns: &mut Vec<Turn<'a>>, text: Cow<'a, str>, image: Option<&'a Image>) {
    match turns.last_mut() {
        Some(Turn::User(earlier, images)) => {
            earlier.to_mut().extend(["\n\n", &text]);
            images.extend(image);
        }
        _ => turns.push(Turn::User(text, Vec::from_iter(image))),
    }
}

/// A model speaks only after a user's message or a tool's result.
fn prompt_if_needed(turns: &mut Vec<Turn<'_>>) {
    match turns.last() {
        Some(Turn::User(..)) => {}
        Some(Turn::Assistant(parts)) if calls(parts).next().is_some() => {}
        _ => say(turns, "Continue.".into(), None),
    }
}

fn parts<'a>(
    reply: &'a Reply,
    results: &'a [ToolResult],
    own: bool,
    quirks: &Quirks,
    ids: &mut HashSet<Cow<'a, str>>,
) -> Vec<Part<'a>> {
    let mut results = results.iter();
    let mut parts = Vec::with_capacity(reply.blocks.len());
    for block in &reply.blocks {
        match block {
            Block::Text { text } if !text.trim().is_empty() => parts.push(Part::Text(text)),
            Block::Reasoning { text, opaque: Some(opaque) } if own => {
                parts.push(Part::Reasoning { text, opaque })
            }
            Block::Call(call) => {
                parts.push(Part::Call(answered(call, results.next(), own, quirks, ids)))
            }
            _ => {}
        }
    }
    // Providers refuse a message that is empty or that ends in reasoning.
    if matches!(parts.last(), None | Some(Part::Reasoning { .. })) {
        parts.push(Part::Text(NO_REPLY));
    }
    parts
}

fn answered<'a>(
    call: &'a ToolCall,
    result: Option<&'a ToolResult>,
    own: bool,
    quirks: &Quirks,
    ids: &mut HashSet<Cow<'a, str>>,
) -> Call<'a> {
    // A server accepts its own ids, however odd, and some models depend on their shape.
    let portable = match quirks.short_call_ids {
        true => call.id.len() == 9 && call.id.chars().all(|c| c.is_ascii_alphanumeric()),
        false => call.id.len() <= 40 && call.id.chars().all(is_plain),
    };
    let mut id = Cow::from(if own || portable { call.id.as_str() } else { "" });
    let mut serial = ids.len();
    while id.is_empty() || !ids.insert(id.clone()) {
        id = format!("call{serial:05}").into();
        serial += 1;
    }
    let mut name = Cow::from(or(&call.name, "unnamed"));
    if name.len() > 64 || !name.chars().all(is_plain) {
        name = name.chars().take(64).map(|c| if is_plain(c) { c } else { '_' }).collect();
    }
    Call {
        id,
        name,
        arguments: if is_object(&call.arguments) { &call.arguments } else { "{}" },
        opaque: call.opaque.as_ref().filter(|_| own),
        result: result.map_or(NO_RESULT, |result| or(&result.text, "(no output)")),
        is_error: result.is_none_or(|result| result.is_error),
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn or<'a>(text: &'a str, if_blank: &'a str) -> &'a str {
    if text.trim().is_empty() { if_blank } else { text }
}
