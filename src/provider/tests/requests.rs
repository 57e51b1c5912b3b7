use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::provider::wire::{Outgoing, items, text};

fn encode(endpoint: &Endpoint, messages: &[Message]) -> Value {
    let model = endpoint.model().unwrap();
    let tools = [ToolSpec {
        name: "f".into(),
        description: "d".into(),
        parameters: json!({"type": "object"}),
    }];
    let quirks = &Default::default();
    let turns = history::turns(messages, &endpoint.origin(model), quirks);
    let body = endpoint.preset.format.encode(&Outgoing {
        endpoint,
        model,
        system: Some("s"),
        tools: &tools,
        turns: &turns,
        max_output: catalog::output_limit(model),
        quirks,
    });
    serde_json::from_str(&body.text()).unwrap()
}

fn conversation(provider: &str, stream: &str) -> [Message; 2] {
    let reply = read(provider, [stream.as_bytes()]).unwrap().reply;
    let results = vec![ToolResult { text: "done".into(), is_error: false }];
    [Message::User("go".into()), Message::Exchange { reply, results }]
}

fn assert_stays_with_origin(provider: &str, messages: &[Message]) {
    assert!(encode(&offline(provider), messages).to_string().contains("OPAQUE"));
    let other = if provider == CHAT { MESSAGES } else { CHAT };
    for (provider, port, model) in [(other, 1, "m"), (provider, 2, "m"), (provider, 1, "n")] {
        let endpoint =
            resolve(provider, &format!("http://127.0.0.1:{port}/v1"), model, &[]).unwrap();
        assert!(!encode(&endpoint, messages).to_string().contains("OPAQUE"));
    }
}

#[test]
fn chat_reasoning_and_signatures_return_only_to_their_origin() {
    let encrypted = json!({"type": "reasoning.encrypted", "data": "OPAQUE-1", "index": 1});
    let extra = json!({"google": {"thought_signature": "OPAQUE-2"}});
    let piece = |text, signature: Option<&str>| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let deltas = [
        json!({"reasoning": "OPA", "reasoning_details": [piece("OPA", None)]}),
        json!({"reasoning": "QUE", "reasoning_details": [piece("QUE", None)]}),
        json!({"reasoning_details": [piece("", Some("sig")), encrypted]}),
        json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}, "extra_content": extra}]}),
    ];
    let messages = conversation(CHAT, &chat_stream(&deltas, "tool_calls"));
    let sent = &encode(&offline(CHAT), &messages)["messages"][2];
    assert_eq!(sent["reasoning"], "OPAQUE");
    assert_eq!(sent["reasoning_details"], json!([piece("OPAQUE", Some("sig")), encrypted]));
    assert_eq!(sent["tool_calls"][0]["extra_content"], extra);
    assert_stays_with_origin(CHAT, &messages);
}

#[test]
fn signed_thinking_returns_in_order_and_only_to_its_origin() {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let redacted = json!({"type": "redacted_thinking", "data": "OPAQUE-2"});
    let call = json!({"type": "tool_use", "id": "a", "name": "f", "input": {}});
    let stream = sse(&[
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "hm"})),
        delta(0, json!({"type": "signature_delta", "signature": "OPAQUE-1"})),
        start(1, redacted.clone()),
        start(2, call.clone()),
        start(3, json!({"type": "thinking", "thinking": "never signed"})),
        json!({"type": "message_stop"}),
    ]);
    let messages = conversation(MESSAGES, &stream);
    let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "OPAQUE-1"});
    assert_eq!(
        encode(&offline(MESSAGES), &messages)["messages"][1]["content"],
        json!([thinking, redacted, call])
    );
    assert_stays_with_origin(MESSAGES, &messages);
}

#[test]
fn breakpoints_mark_tools_system_and_the_last_two_user_turns() {
    let [user, exchange] = conversation(MESSAGES, include_str!("fixtures/messages-tool.sse"));
    let body = encode(&offline(MESSAGES), &[user, exchange.clone(), exchange]);
    for place in ["/tools/0", "/system/0", "/messages/2/content/0", "/messages/4/content/0"] {
        assert_eq!(body.pointer(place).unwrap()["cache_control"]["type"], "ephemeral");
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 4);
}

#[test]
fn effort_takes_the_form_that_each_endpoint_expects() {
    for (provider, model, place, expected) in [
        (CHAT, "m", "/reasoning_effort", json!("high")),
        ("openrouter", "m", "/reasoning/effort", json!("high")),
        (MESSAGES, "claude-opus-5-5", "/output_config/effort", json!("high")),
        (MESSAGES, "claude-haiku-4-5", "/thinking/budget_tokens", json!(16_384)),
    ] {
        let [provider, base_url, model] =
            [provider, "http://127.0.0.1:1/v1", model].map(|text| Some(text.to_owned()));
        for effort in [Some(Effort::High), None] {
            let choice = Choice {
                provider: provider.clone(),
                base_url: base_url.clone(),
                model: model.clone(),
                effort,
            };
            let body = encode(&Endpoint::resolve(&choice, &|_| None).unwrap(), &[]);
            assert_eq!(body.pointer(place), effort.map(|_| &expected));
        }
    }
}

fn any_message() -> impl Strategy<Value = Message> {
    let words = || select(vec!["", " \n", "words"]).prop_map(String::from);
    let ids = select(vec!["", "a", "call00001", "functions.f:0"]);
    let arguments = select(vec!["", "{\"a\":1}", "{\"a\":", "[]", "{\"a\":\"\\ud800\"}"]);
    let block = prop_oneof![
        words().prop_map(|text| Block::Text { text }),
        words().prop_map(|text| Block::Reasoning { text, opaque: None }),
        (ids, select(vec!["", "f", "no such.tool"]), arguments).prop_map(
            |(id, name, arguments)| {
                Block::Call(ToolCall {
                    id: id.into(),
                    name: name.into(),
                    arguments: arguments.into(),
                    cut_off: false,
                    opaque: None,
                })
            }
        ),
    ];
    let result = words().prop_map(|text| ToolResult { text, is_error: false });
    let exchange = (prop::collection::vec(block, 0..4), prop::collection::vec(result, 0..4));
    prop_oneof![
        words().prop_map(Message::User),
        exchange.prop_map(|(blocks, results)| Message::Exchange {
            reply: Reply { origin: "elsewhere".into(), blocks },
            results
        }),
    ]
}

/// Both formats as one list of (kind, id), checking each item on the way.
fn outline(body: &Value) -> Vec<(&str, &str)> {
    let plain = |value: &Value| {
        !text(value).is_empty()
            && text(value).chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let filled = |value: &Value| !text(value).trim().is_empty();
    let mut outline = Vec::new();
    let mut previous = "assistant";
    for message in items(&body["messages"]).iter().filter(|message| message["role"] != "system") {
        let role = text(&message["role"]);
        assert!(role != previous || role == "tool");
        previous = role;
        assert!(
            filled(&message["content"])
                || message["content"][0].is_object()
                || message["tool_calls"][0].is_object()
        );
        outline.push(if role == "tool" {
            ("result", text(&message["tool_call_id"]))
        } else {
            ("message", role)
        });
        for call in items(&message["tool_calls"]) {
            let arguments: Value =
                serde_json::from_str(text(&call["function"]["arguments"])).unwrap();
            assert!(
                plain(&call["id"]) && plain(&call["function"]["name"]) && arguments.is_object()
            );
            outline.push(("call", text(&call["id"])));
        }
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "tool_use" => {
                    assert!(
                        plain(&block["id"]) && plain(&block["name"]) && block["input"].is_object()
                    );
                    outline.push(("call", text(&block["id"])));
                }
                "tool_result" => outline.push(("result", text(&block["tool_use_id"]))),
                _ => assert!(filled(&block["text"])),
            }
        }
    }
    assert_ne!(previous, "assistant");
    outline
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_history_makes_a_valid_request(messages in prop::collection::vec(any_message(), 0..7)) {
        for provider in [CHAT, MESSAGES] {
            let body = encode(&offline(provider), &messages);
            let mut seen = HashSet::new();
            let mut waiting = Vec::new();
            for item in outline(&body) {
                match item {
                    ("call", id) => { prop_assert!(seen.insert(id)); waiting.push(id) }
                    ("result", id) => prop_assert_eq!(waiting.remove(0), id),
                    (_, "user") if provider == MESSAGES => {}
                    _ => prop_assert!(waiting.is_empty()),
                }
            }
            prop_assert!(waiting.is_empty());
        }
    }

    #[test]
    fn a_later_request_repeats_the_bytes_of_the_one_before(mut messages in prop::collection::vec(any_message(), 0..6)) {
        let [user, exchange] = conversation(CHAT, &chat_stream(&[json!({"content": "hi"})], "stop"));
        let earlier = messages.clone();
        messages.extend([exchange, user]);
        for (provider, field) in [(CHAT, "messages"), (MESSAGES, "messages"), (RESPONSES, "input")] {
            let bytes = |messages| encode(&offline(provider), messages)[field].to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
            prop_assert!(bytes(&messages).starts_with(bytes(&earlier).strip_suffix(']').unwrap()));
        }
    }
}

#[test]
fn claude_gets_its_own_limit_and_shows_the_thinking_that_it_does_unasked() {
    for (model, limit, display) in [
        ("claude-sonnet-5-5", 128_000, json!("summarized")),
        ("us.anthropic.claude-opus-5-v1:0", 128_000, json!("summarized")),
        ("claude-opus-4-6", 128_000, Value::Null),
        ("claude-haiku-4-5@20251001", 64_000, Value::Null),
        ("claude-opus-4-20250514", 32_000, Value::Null),
        ("other", 8192, Value::Null),
    ] {
        let body = encode(&resolve(MESSAGES, "http://127.0.0.1:1/v1", model, &[]).unwrap(), &[]);
        assert_eq!((&body["max_tokens"], &body["thinking"]["display"]), (&json!(limit), &display));
    }
}
