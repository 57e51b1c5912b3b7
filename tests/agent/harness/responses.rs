//! The scripted model's side of the Responses API. It refuses what the real one would.

use serde_json::{Value, json};

use super::reply::{Call, INPUT_TOKENS, OUTPUT_TOKENS, halves};

pub(super) fn stream(text: &str, calls: &[Call], serial: usize) -> (String, String) {
    let event = |kind: &str, mut data: Value| {
        data["type"] = format!("response.{kind}").into();
        format!("event: response.{kind}\ndata: {data}\n\n")
    };
    let id = format!("rs_{serial}");
    let thought =
        json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": sealed(&id) });
    let mut items = vec![(thought, "", "", "")];
    if !text.is_empty() {
        let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
        let id = format!("msg_{serial}");
        let said = json!({ "type": "message", "id": id, "role": "assistant", "content": content });
        items.push((said, "content", "output_text.delta", text));
    }
    for (index, Call { name, arguments }) in calls.iter().enumerate() {
        let item = json!({
            "type": "function_call", "id": format!("fc_{serial}_{index}"),
            "call_id": format!("call_{serial}_{index}"), "name": name, "arguments": arguments,
        });
        items.push((item, "arguments", "function_call_arguments.delta", arguments));
    }
    let mut body = event("created", json!({ "response": { "status": "in_progress" } }));
    for (index, (item, streamed, delta, content)) in items.iter().enumerate() {
        let mut start = item.clone();
        start.as_object_mut().unwrap().remove(*streamed);
        body += &event("output_item.added", json!({ "output_index": index, "item": start }));
        for half in halves(content) {
            let piece = json!({ "output_index": index, "item_id": item["id"], "delta": half });
            body += &event(delta, piece);
        }
        body += &event("output_item.done", json!({ "output_index": index, "item": item }));
    }
    let output: Vec<_> = items.iter().map(|it| &it.0).collect();
    let usage = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS });
    let response = json!({ "status": "completed", "output": output, "usage": usage });
    (body, event("completed", json!({ "response": response })))
}

fn sealed(id: &str) -> String {
    format!("sealed/{id}==")
}

/// Says what is wrong with a request.
pub(super) fn check(body: &Value) -> Result<(), String> {
    let optional =
        ["max_output_tokens", "instructions", "tools", "reasoning", "include", "prompt_cache_key"];
    fields(body, &["model", "input", "stream", "store"], &optional)?;
    ensure(body["store"] == false && body["stream"] == true, "it must stream and store nothing")?;
    for tool in body["tools"].as_array().into_iter().flatten() {
        fields(tool, &["type", "name", "parameters", "strict"], &["description"])?;
    }
    let input = body["input"].as_array().ok_or("input is no list")?;
    let (mut called, mut waiting) = (Vec::new(), Vec::new());
    for (at, item) in input.iter().enumerate() {
        let id = &item["call_id"];
        match item["type"].as_str().unwrap_or_default() {
            "message" if item["role"] == "user" => {
                fields(item, &["type", "role", "content"], &[])?;
                ensure(waiting.is_empty(), "a call has no output")?;
                for part in item["content"].as_array().into_iter().flatten() {
                    match part["type"].as_str() {
                        Some("input_text") => fields(part, &["type", "text"], &[])?,
                        Some("input_image") => fields(part, &["type", "image_url", "detail"], &[])?,
                        _ => return Err(format!("unknown content {part}")),
                    }
                }
            }
            "message" => fields(item, &["type", "role", "content"], &["phase"])?,
            "reasoning" => {
                fields(item, &["type", "id", "summary", "encrypted_content"], &[])?;
                let intact = item["encrypted_content"] == sealed(item["id"].as_str().unwrap());
                ensure(intact, "a sealed item was altered")?;
                let next = input.get(at + 1).unwrap_or(&Value::Null);
                let led = next["role"] == "assistant" || next["type"] == "function_call";
                ensure(led, "a sealed item leads to nothing")?;
            }
            "function_call" => {
                fields(item, &["type", "call_id", "name", "arguments"], &[])?;
                ensure(item["arguments"].is_string() && !called.contains(&id), "a bad call")?;
                called.push(id);
                waiting.push(id);
            }
            "function_call_output" => {
                fields(item, &["type", "call_id", "output"], &[])?;
                ensure(waiting.contains(&id), "an output has no call")?;
                waiting.retain(|it| *it != id);
            }
            _ => return Err(format!("unknown item {item}")),
        }
    }
    ensure(waiting.is_empty(), "a call has no output")
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn fields(value: &Value, required: &[&str], optional: &[&str]) -> Result<(), String> {
    let known = |name: &String| required.contains(&&**name) || optional.contains(&&**name);
    let fits = value.as_object().is_some_and(|it| it.keys().all(known));
    let whole = required.iter().all(|name| !value[name].is_null());
    ensure(fits && whole, &format!("expected the fields {required:?}"))
}

#[test]
fn the_check_refuses_a_call_without_its_output_and_a_stored_request() {
    let call = json!({ "type": "function_call", "call_id": "a", "name": "f", "arguments": "{}" });
    let output = json!({ "type": "function_call_output", "call_id": "a", "output": "" });
    let body =
        |input, store| json!({ "model": "m", "stream": true, "store": store, "input": input });
    assert_eq!(check(&body(json!([call, output]), false)), Ok(()));
    assert!(check(&body(json!([call, output]), true)).is_err());
    assert!(check(&body(json!([call]), false)).is_err());
    assert!(check(&body(json!([output]), false)).is_err());
}
