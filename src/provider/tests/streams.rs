use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const RECORDED: [(&str, &str); 6] = [
    (CHAT, include_str!("fixtures/chat-tool.sse")),
    (MESSAGES, include_str!("fixtures/messages-tool.sse")),
    (CHAT, include_str!("fixtures/chat-tool-truncated.sse")),
    (MESSAGES, include_str!("fixtures/messages-tool-truncated.sse")),
    (CHAT, include_str!("fixtures/chat-text.sse")),
    (MESSAGES, include_str!("fixtures/messages-text.sse")),
];

fn whole(provider: &str, stream: &str) -> Result<Completion, ProviderError> {
    read(provider, [stream.as_bytes()])
}

fn fragment(index: Option<u8>, id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn recorded_calls_are_read_with_their_usage() {
    for (provider, stream) in &RECORDED[..2] {
        let done = whole(provider, stream).unwrap();
        let calls: Vec<_> =
            done.reply.calls().map(|c| (&*c.name, &*c.arguments, c.cut_off)).collect();
        assert_eq!(calls, [("write_file", r#"{"path": "hello.txt" ,"content": "hi"}"#, false)]);
        let usage = done.usage.unwrap();
        assert_eq!((usage.input_tokens, usage.output_tokens), (593, 40));
        assert!(usage.cached_input_tokens > 580);
    }
}

#[test]
fn recorded_truncated_calls_are_cut_off() {
    for (provider, stream) in &RECORDED[2..4] {
        let done = whole(provider, stream).unwrap();
        assert_eq!(done.stop, Stop::Length);
        assert!(done.reply.calls().next().unwrap().cut_off);
    }
}

#[test]
fn a_stream_reads_the_same_split_at_any_byte_with_any_line_ending() {
    let wide = chat_stream(&[json!({"content": "né 日本 🦀"})], "stop");
    for (provider, stream) in RECORDED.into_iter().chain([(CHAT, wide.as_str())]) {
        let expected = whole(provider, stream).unwrap();
        assert!(!expected.reply.blocks.is_empty());
        for ending in ["\n", "\r\n", "\r"] {
            let stream =
                format!("\u{feff}{stream}").replace("\n\n", "\n\n: ping\n\n").replace('\n', ending);
            assert_eq!(read(provider, stream.as_bytes().chunks(1)).unwrap(), expected);
        }
    }
    for at in 0..wide.len() {
        let (head, tail) = wide.as_bytes().split_at(at);
        assert_eq!(read(CHAT, [head, tail]).unwrap().reply.text(), "né 日本 🦀");
    }
}

#[test]
fn a_stream_cut_at_any_byte_before_its_terminator_is_broken() {
    let chat = chat_stream(&[fragment(Some(0), "a", "f", "{}")], "tool_calls");
    for (provider, stream) in [(CHAT, chat.as_str()), RECORDED[3]] {
        let stream = stream.trim_end().as_bytes();
        assert!(read(provider, [stream]).is_ok());
        for at in 0..stream.len() {
            assert!(
                matches!(read(provider, [&stream[..at]]), Err(ProviderError::BrokenStream { .. })),
                "{at}"
            );
        }
    }
}

#[test]
fn calls_stay_apart_whatever_a_server_does_with_index_and_id() {
    for indexes in [[None, None], [Some(0), Some(0)], [Some(0), Some(1)]] {
        for ids in [["a", "b"], ["", ""], ["a", "a"]] {
            for repeats in [false, true] {
                let deltas = [0, 1].map(|n| {
                    let (id, name) = if repeats { (ids[n], "f") } else { ("", "") };
                    [
                        fragment(indexes[n], ids[n], "f", "{\"n\":"),
                        fragment(indexes[n], id, name, &format!("{n}}}")),
                    ]
                });
                let reply = whole(CHAT, &chat_stream(deltas.as_flattened(), "stop")).unwrap().reply;
                let calls: Vec<_> =
                    reply.calls().map(|c| (&*c.name, &*c.arguments, c.cut_off)).collect();
                assert_eq!(
                    calls,
                    [("f", "{\"n\":0}", false), ("f", "{\"n\":1}", false)],
                    "{indexes:?} {ids:?}"
                );
                let ids: Vec<_> = reply.calls().map(|call| &call.id).collect();
                assert!(ids[0] != ids[1] && !ids[0].is_empty() && !ids[1].is_empty());
            }
        }
    }
}

#[test]
fn interleaved_calls_and_text_find_their_places() {
    let deltas = [
        fragment(Some(0), "a", "f", "{"),
        fragment(Some(1), "b", "g", "{\"b\":"),
        json!({"content": "hi", "reasoning": "hm"}),
        fragment(Some(0), "", "", "}"),
        fragment(Some(1), "", "", "1}"),
        fragment(Some(2), "c", "h", ""),
        json!({"tool_calls": [{"function": {"name": "i", "arguments": {"d": 2}}, "id": "d"}]}),
    ];
    let reply = whole(CHAT, &chat_stream(&deltas, "tool_calls")).unwrap().reply;
    let calls: Vec<_> = reply.calls().map(|call| &*call.arguments).collect();
    assert_eq!(calls, ["{}", "{\"b\":1}", "{}", "{\"d\":2}"]);
    assert_eq!(reply.text(), "hi");
}

#[test]
fn only_calls_that_may_be_incomplete_are_cut_off() {
    for (finish, last, expected) in [
        ("length", "{}", [false, true]),
        ("length", "", [false, true]),
        ("tool_calls", "{\"command\":\"ls", [false, true]),
        ("tool_calls", "path=x", [false, false]),
        ("content_filter", "{}", [true, true]),
    ] {
        let deltas = [fragment(Some(0), "a", "f", "{}"), fragment(Some(1), "b", "f", last)];
        let reply = whole(CHAT, &chat_stream(&deltas, finish)).unwrap().reply;
        assert_eq!(
            reply.calls().map(|call| call.cut_off).collect::<Vec<_>>(),
            expected,
            "{finish} {last}"
        );
    }
}

#[test]
fn a_body_that_is_no_stream_says_what_it_is() {
    assert!(matches!(whole(CHAT, "<html>"), Err(ProviderError::WrongAddress { .. })));
    assert!(matches!(
        whole(CHAT, include_str!("fixtures/overflow.json")),
        Err(ProviderError::Overflow { .. })
    ));
    assert!(matches!(
        whole(CHAT, "data: {oops\n\ndata: [DONE]\n\n"),
        Err(ProviderError::BrokenStream { .. })
    ));
}

#[test]
fn lines_replies_and_calls_are_bounded() {
    let too_large = |result| matches!(result, Err(ProviderError::TooLarge { .. }));
    let megabyte = "x".repeat(1 << 20);
    assert!(too_large(read(CHAT, [megabyte.as_bytes(); 9])));
    let event = sse(&[json!({"choices": [{"delta": {"content": megabyte}}]})]);
    assert!(too_large(read(CHAT, [event.as_bytes(); 9])));
    assert!(read(CHAT, [event.as_bytes(), b"data: [DONE]"]).is_ok());
    assert!(too_large(whole(
        CHAT,
        &chat_stream(&vec![fragment(None, "", "f", "{}"); 1025], "stop")
    )));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_value_of_the_wrong_type_never_panics_or_leaves_a_call_without_an_id(
        fields in prop::collection::vec(prop::sample::select(vec![json!(null), json!(0), json!("a"), json!([1]), json!({"type": "reasoning.text"})]), 24)
    ) {
        let deltas: Vec<_> = fields.chunks(6).map(|v| json!({
            "content": v[0], "reasoning_details": [v[1]], "extra_content": v[1],
            "tool_calls": [{"index": v[2], "id": v[3], "function": {"name": v[4], "arguments": v[5]}}, v[0]],
        })).collect();
        let reply = whole(CHAT, &chat_stream(&deltas, "stop")).unwrap().reply;
        prop_assert!(reply.calls().all(|call| !call.id.is_empty()));
    }
}

#[test]
fn only_a_known_reason_is_success_and_no_other_lets_a_call_run() {
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]});
    for (reason, stop) in [
        ("STOP", Stop::Finished),
        ("tool_calls", Stop::Finished),
        ("content_filter: RECITATION", Stop::Refused),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", Stop::Failed),
        ("insufficient_system_resource", Stop::Failed),
        ("model_context_window_exceeded", Stop::WindowFull),
        ("pause_turn", Stop::Paused),
    ] {
        let done = whole(CHAT, &chat_stream(std::slice::from_ref(&call), reason)).unwrap();
        assert_eq!(done.stop, stop);
        assert_eq!(done.reply.calls().next().unwrap().cut_off, stop != Stop::Finished);
    }
}

#[test]
fn a_refusal_gives_its_reason() {
    let details = json!({"category": "cyber", "explanation": "Not\nthis."});
    let delta = json!({"stop_reason": "refusal", "stop_details": details});
    let events =
        [json!({"type": "message_delta", "delta": delta}), json!({"type": "message_stop"})];
    let shortfall = whole(MESSAGES, &sse(&events)).unwrap().shortfall();
    assert_eq!(shortfall.unwrap(), "the provider declined to answer (cyber: Not this.)");
}

#[test]
fn content_in_parts_is_kept() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
    let parts = json!({"content": [thinking, {"type": "text", "text": "Do not "}]});
    let done = whole(CHAT, &chat_stream(&[parts, json!({"content": "deploy."})], "stop")).unwrap();
    assert_eq!(done.reply.text(), "Do not deploy.");
    assert!(matches!(&done.reply.blocks[0], Block::Reasoning { text, .. } if text == "hm"));
}
