use super::*;

fn event(name: &str, mut fields: Value) -> Value {
    fields["type"] = format!("response.{name}").into();
    fields
}

fn done(item: &Value) -> Value {
    event("output_item.done", json!({"item": item}))
}

fn call(id: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "call_id": id, "name": "f", "arguments": arguments})
}

fn completed(events: &[Value]) -> Completion {
    let stream = sse(events) + &sse(&[event("completed", json!({}))]);
    read(RESPONSES, [stream.as_bytes()]).unwrap()
}

fn calls(completion: &Completion) -> Vec<(&str, bool)> {
    completion.reply.calls().map(|call| (&*call.arguments, call.cut_off)).collect()
}

#[test]
fn recorded_streams_are_read_at_any_split_and_the_truncated_call_is_cut_off() {
    let recorded = |stream: &str| {
        let whole = read(RESPONSES, [stream.as_bytes()]).unwrap();
        assert_eq!(read(RESPONSES, stream.as_bytes().chunks(1)).unwrap(), whole);
        let early = &stream.as_bytes()[..stream.find("event: response.completed").unwrap()];
        assert!(matches!(read(RESPONSES, [early]), Err(ProviderError::BrokenStream { .. })));
        whole
    };
    let tool = recorded(include_str!("fixtures/responses-tool.sse"));
    assert_eq!(calls(&tool), [(r#"{"path": "hello.txt" ,"content": "hi"}"#, false)]);
    let usage = tool.usage.unwrap();
    assert_eq!(
        (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens),
        (593, 592, 40)
    );
    let cut = recorded(include_str!("fixtures/responses-tool-truncated.sse"));
    assert_eq!(calls(&cut), [(r#"{"path": "hello"#, true)]);
    let text = recorded(include_str!("fixtures/responses-text.sse"));
    assert!(matches!(&text.reply.blocks[..], [Block::Text { .. }]));
}

#[test]
fn calls_stay_apart_whatever_a_server_does_with_index_and_id() {
    for indexes in [[None, None], [Some(0), Some(0)], [Some(0), Some(1)]] {
        for ids in [["a", "b"], ["", ""], ["a", "a"]] {
            for closes in [false, true] {
                let arguments = ["{\"n\":0}", "{\"n\":1}"];
                let mut events = Vec::new();
                for n in 0..2 {
                    let at = json!({
                        "output_index": indexes[n], "item": call(ids[n], ""),
                        "item_id": ids[n], "delta": arguments[n],
                    });
                    events.push(event("output_item.added", at.clone()));
                    events.push(event("function_call_arguments.delta", at));
                }
                events.extend((0..2).filter(|_| closes).map(|n| done(&call(ids[n], arguments[n]))));
                let got = completed(&events);
                assert_eq!(calls(&got), arguments.map(|it| (it, false)), "{indexes:?} {ids:?}");
                let ids: Vec<_> = got.reply.calls().map(|call| &call.id).collect();
                assert!(ids[0] != ids[1] && !ids[0].is_empty() && !ids[1].is_empty());
            }
        }
    }
}

#[test]
fn the_last_event_supplies_calls_that_were_not_streamed_and_repeats_none() {
    let end = event("completed", json!({"response": {"output": [call("renamed", "{}")]}}));
    assert_eq!(calls(&completed(std::slice::from_ref(&end))), [("{}", false)]);
    assert_eq!(calls(&completed(&[done(&call("a", "{}")), end])), [("{}", false)]);
}

#[test]
fn an_incomplete_response_or_item_never_runs() {
    let both = [done(&call("a", "{}")), done(&call("b", "{}"))];
    for (reason, stop, first) in
        [("max_output_tokens", Stop::Length, false), ("content_filter", Stop::Refused, true)]
    {
        let end = json!({"response": {"incomplete_details": {"reason": reason}}});
        let got = completed(&[&both[..], &[event("incomplete", end)]].concat());
        assert_eq!((got.stop, calls(&got)), (stop, vec![("{}", first), ("{}", true)]));
    }
    let mut item = call("a", "{}");
    item["status"] = "incomplete".into();
    assert_eq!(calls(&completed(&[done(&item)])), [("{}", true)]);
}

#[test]
fn errors_that_arrive_as_events_are_told_apart() {
    let forms = |code: &str| {
        let error = json!({"code": code, "message": "no"});
        let failed = json!({"response": {"instructions": "usage limit", "error": error}});
        [event("failed", failed), json!({"type": "error", "code": code, "message": "no"})]
            .map(|it| read(RESPONSES, [sse(&[it]).as_bytes()]).unwrap_err())
    };
    let detail = || "no".to_owned();
    for (code, expected) in [
        (
            "server_error",
            ProviderError::Busy { retry: Retry::Briefly, retry_after: None, detail: detail() },
        ),
        (
            "rate_limit_exceeded",
            ProviderError::Busy { retry: Retry::Patiently, retry_after: None, detail: detail() },
        ),
        ("insufficient_quota", ProviderError::Quota { detail: detail() }),
        ("context_length_exceeded", ProviderError::Overflow { window: None, detail: detail() }),
        ("invalid_prompt", ProviderError::Rejected { detail: detail() }),
    ] {
        assert_eq!(forms(code), [expected.clone(), expected]);
    }
}

#[test]
fn reasoning_and_phase_return_exactly_and_only_to_their_origin() {
    let thought = json!({
        "type": "reasoning", "id": "rs_1", "encrypted_content": "SEALED", "later": [1],
        "summary": [{"type": "summary_text", "text": "hm"}],
    });
    let partial = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SEA"});
    let stored = json!({"type": "reasoning", "id": "rs_2", "summary": []});
    let said = json!({
        "type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "hi"}],
    });
    let added = event("output_item.added", json!({"item": partial}));
    let events = [added, done(&thought), done(&stored), done(&said), done(&call("a", "{}"))];
    let reply = completed(&events).reply;
    let origin = reply.origin.clone();
    let messages = [Message::User("go".into()), Message::Exchange { reply, results: vec![] }];
    let body = |messages: &[Message], origin: &str| {
        let endpoint = &offline(RESPONSES);
        let turns = &history::turns(messages, origin, &Default::default());
        let outgoing = wire::Outgoing {
            endpoint,
            model: "m",
            system: None,
            tools: &[],
            turns,
            max_output: None,
            quirks: &Default::default(),
        };
        json!(wire::Format::Responses.encode(&outgoing))
    };
    let own = body(&messages, &origin);
    assert_eq!((&own["input"][1], &own["input"][2]["phase"]), (&thought, &said["phase"]));
    assert_eq!(own["input"][3], call("a", "{}"));
    assert_eq!(own["input"][4]["type"], "function_call_output");
    let other = body(&messages, "elsewhere").to_string();
    assert!(!other.contains("SEALED") && !other.contains("commentary"));

    assert_eq!(own["prompt_cache_key"], body(&messages[..1], &origin)["prompt_cache_key"]);
    assert_ne!(own["prompt_cache_key"], body(&[], &origin)["prompt_cache_key"]);
}
