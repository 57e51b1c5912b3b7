//! The files in `fixtures/` were recorded from llama.cpp.

mod client;
mod clouds;
mod endpoint;
mod errors;
mod mock;
mod requests;
mod responses;
mod streams;

use serde_json::{Value, json};

use super::*;

const KEY: &str = "made-up-key-0123456789";

fn resolve(
    provider: &str,
    url: &str,
    model: &str,
    env: &[(&str, &str)],
) -> Result<Endpoint, SetupError> {
    let [provider, base_url, model] = [provider, url, model].map(|text| Some(text.to_owned()));
    let lookup =
        |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    Endpoint::resolve(&Choice { provider, base_url, model, effort: None }, &lookup)
}

/// For tests that never connect.
fn offline(provider: &str) -> Endpoint {
    resolve(provider, "http://127.0.0.1:1/v1", "m", &[("VOUCHSAFE_API_KEY", KEY)]).unwrap()
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn chat_stream(deltas: &[Value], finish: &str) -> String {
    let mut events: Vec<_> =
        deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": finish}]}));
    sse(&events) + "data: [DONE]\n\n"
}

fn read<'a>(
    provider: &str,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Completion, ProviderError> {
    let endpoint = offline(provider);
    let mut reader = wire::Reader::new(&endpoint);
    for piece in pieces {
        reader.feed(piece, &mut |_| {})?;
    }
    reader.finish(&endpoint.origin("m"), &mut |_| {})
}

const CHAT: &str = "openai-compatible";
const RESPONSES: &str = "openai";
const MESSAGES: &str = "anthropic";
