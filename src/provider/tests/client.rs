use super::mock::{Mock, Seen, Step, ok, response, serve, unfinished};
use super::*;

/// Only a failing test waits this long.
const GIVE_UP: Duration = Duration::from_secs(60);

fn client(provider: &str, mock: &Mock, model: &str) -> Client {
    let padded = format!(" {KEY}\r\n");
    let mut client = Client::new(
        resolve(provider, &mock.url, model, &[("VOUCHSAFE_API_KEY", &padded)]).unwrap(),
    );
    client.first_wait = Duration::from_millis(1);
    client.silence = GIVE_UP;
    client
}

fn hello() -> String {
    chat_stream(&[json!({"content": "hello"})], "stop")
}

fn partial() -> String {
    sse(&[json!({"choices": [{"delta": {"content": "void"}}]})])
}

fn ask_about(
    client: &Client,
    messages: &[Message],
) -> (Result<Completion, ProviderError>, Vec<String>) {
    let mut log = Vec::new();
    let request = Request::new("", &[], messages);
    let result = client.complete(request, &Cancel::new().unwrap(), &mut |progress| {
        log.push(match progress {
            Progress::Text(text) | Progress::Reasoning(text) => text.to_owned(),
            Progress::Retrying { attempt, of, .. } => format!("{attempt}/{of}"),
            Progress::Warning(_) => "warning".to_owned(),
            Progress::Attempt(_) => return,
        });
    });
    (result, log)
}

fn ask(client: &Client) -> (Result<Completion, ProviderError>, Vec<String>) {
    ask_about(client, &[Message::User("hi".into())])
}

#[test]
fn each_format_sends_the_trimmed_key_and_reports_rate_limits() {
    for (provider, stream, path, key, limit) in [
        (
            CHAT,
            hello(),
            "chat/completions",
            "authorization: Bearer",
            "x-ratelimit-remaining-tokens",
        ),
        (
            MESSAGES,
            include_str!("fixtures/messages-text.sse").into(),
            "messages",
            "x-api-key:",
            "anthropic-ratelimit-tokens-remaining",
        ),
    ] {
        let mock = serve([response(200, &format!("{limit}: 7\r\n"), &stream)]);
        let (done, log) = ask(&client(provider, &mock, "m"));
        let done = done.unwrap();
        assert_eq!(log.concat(), done.reply.text());
        assert_eq!(done.rate_limits["tokens-remaining"], "7");
        let head = mock.requests.recv().unwrap().head;
        assert!(
            head.starts_with(&format!("POST /v1/{path} "))
                && head.contains(&format!("{key} {KEY}\r\n"))
        );
    }
}

#[test]
fn the_connection_is_reused_and_replaced_quietly_once_the_server_closes_it() {
    let chunked = || unfinished(&hello()) + "0\r\n\r\n";
    let mock = serve([Step::Send(chunked()), Step::SendAndClose(chunked()), ok(&hello())]);
    let client = client(CHAT, &mock, "m");
    assert_eq!([ask(&client).1, ask(&client).1], [["hello"]; 2]);
    mock.closed.recv_timeout(GIVE_UP).unwrap();
    assert_eq!(ask(&client).1, ["hello"]);
    assert_eq!(mock.requests.try_iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 0, 1]);
}

#[test]
fn a_reply_is_done_at_its_terminator_though_the_body_stays_open() {
    let mock = serve([Step::SendAndStall(unfinished(&hello()))]);
    assert_eq!(ask(&client(CHAT, &mock, "m")).0.unwrap().reply.text(), "hello");
}

#[test]
fn passing_failures_are_retried_and_leave_nothing_in_the_reply() {
    let overloaded =
        partial() + &sse(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]);
    let mock = serve([
        response(529, "", ""),
        ok(&overloaded),
        Step::SendAndClose(unfinished(&partial())),
        ok(&hello()),
    ]);
    let (done, log) = ask(&client(CHAT, &mock, "m"));
    assert_eq!(done.unwrap().reply.text(), "hello");
    assert_eq!(log, ["2/12", "void", "3/12", "void", "4/5", "hello"]);
}

#[test]
fn retries_end() {
    let mock = serve((0..9).map(|_| response(500, "", "")));
    assert!(matches!(ask(&client(CHAT, &mock, "m")).0, Err(ProviderError::Busy { .. })));
    assert_eq!(mock.requests.try_iter().count(), 5);
}

#[test]
fn lasting_failures_and_redirects_get_one_request() {
    for (status, headers, body, advice) in [
        (429, "", "insufficient_quota", "add to it"),
        (429, "retry-after: 3600\r\n", "", "try again in 3600 s"),
        (503, "x-should-retry: false\r\nrequest-id: req_7\r\n", "", "request id req_7"),
        (401, "", KEY, "check the key in VOUCHSAFE_API_KEY"),
        (400, "", "no", "check --model"),
        (307, "location: /elsewhere\r\n", "", "never followed"),
    ] {
        let mock = serve([response(status, headers, body), ok(&hello())]);
        let error = ask(&client(CHAT, &mock, "m")).0.unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains(KEY), "{error}");
        assert_eq!(mock.requests.try_iter().count(), 1);
    }
}

#[test]
fn an_endless_error_body_is_not_read_to_its_end() {
    let mock =
        serve([Step::SendAndStall(unfinished(&"x".repeat(1 << 17)).replacen("200", "400", 1))]);
    assert!(ask(&client(CHAT, &mock, "m")).0.unwrap_err().to_string().contains("HTTP 400: xxx"));
}

#[test]
fn a_refused_connection_is_tried_twice() {
    // Bound but not listening: the port stays this test's own.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let (result, log) = ask(&Client::new(resolve("", &url, "m", &[]).unwrap()));
    assert!(matches!(result, Err(ProviderError::Unreachable { .. })));
    assert_eq!(log, ["2/2"]);
}

#[test]
fn retry_after_sets_the_wait_and_cancelling_ends_it() {
    let mock = serve([response(429, "retry-after: 100\r\n", ""), ok(&hello())]);
    let cancel = Cancel::new().unwrap();
    let mut waits = Vec::new();
    let request = Request::new("", &[], &[]);
    let result = client(CHAT, &mock, "m").complete(request, &cancel, &mut |progress| {
        if let Progress::Retrying { wait, .. } = progress {
            waits.push(wait.as_secs());
            cancel.cancel();
        }
    });
    assert_eq!((result, waits), (Err(ProviderError::Cancelled), vec![100]));
}

#[test]
fn cancelling_hangs_up_on_the_server() {
    for sent in [String::new(), unfinished(&partial())] {
        let mock = serve([Step::SendAndStall(sent)]);
        let client = client(CHAT, &mock, "m");
        let cancel = Cancel::new().unwrap();
        let request = Request::new("", &[], &[]);
        std::thread::scope(|scope| {
            let call = scope.spawn(|| client.complete(request, &cancel, &mut |_| {}));
            mock.requests.recv_timeout(GIVE_UP).unwrap();
            cancel.cancel();
            assert_eq!(call.join().unwrap(), Err(ProviderError::Cancelled));
        });
        mock.closed.recv_timeout(GIVE_UP).unwrap();
    }
}

#[test]
fn a_silent_stream_times_out() {
    let mock = serve([Step::SendAndStall(unfinished(&partial()))]);
    let mut client = client(CHAT, &mock, "m");
    client.silence = Duration::from_millis(20);
    assert!(matches!(ask(&client).0, Err(ProviderError::Stalled { .. })));
}

#[test]
fn keep_alives_do_not_hold_a_request_open_for_ever() {
    let mock = serve([Step::Repeat(unfinished(": wait\n\ndata: {\"type\": \"ping\"}\n\n"))]);
    let mut client = client(MESSAGES, &mock, "m");
    client.silence = Duration::from_millis(100);
    assert!(matches!(ask(&client).0, Err(ProviderError::Stalled { .. })));
}

#[test]
fn refused_reasoning_is_left_out_for_good_and_later_reasoning_is_kept() {
    let thought = |text| ok(&chat_stream(&[json!({"reasoning_content": text})], "stop"));
    let refusal = response(400, "", "Invalid signature");
    let mock = serve([thought("STALE"), refusal, thought("FRESH"), ok(&hello())]);
    let client = client(CHAT, &mock, "m");
    let mut messages = Vec::new();
    for _ in 0..3 {
        let reply = ask_about(&client, &messages).0.unwrap().reply;
        messages.push(Message::Exchange { reply, results: vec![] });
    }
    let echoed = |seen: Seen| ["STALE", "FRESH"].map(|it| seen.body.contains(it));
    let echoed: Vec<_> = mock.requests.try_iter().map(echoed).collect();
    assert_eq!(echoed, [[false, false], [true, false], [false, false], [false, true]]);
}

#[test]
fn what_a_server_demands_is_learned_from_one_refusal() {
    let call = json!({"id": "toolu_01Other", "function": {"name": "f", "arguments": "{}"}});
    let stream = chat_stream(&[json!({"tool_calls": [call]})], "tool_calls");
    let reply = read(CHAT, [stream.as_bytes()]).unwrap().reply;
    let messages = [Message::Exchange { reply, results: vec![] }, Message::User("go on".into())];
    let input = estimate_tokens(&Request::new("", &[], &messages));
    let cap = std::sync::atomic::AtomicU64::new(50_000);
    for (status, refusal, place, wanted) in [
        (400, "Unexpected role 'user' after role 'tool'", "/messages/3/role", json!("assistant")),
        (500, "conversation roles must alternate", "/messages/3/role", json!("assistant")),
        (
            400,
            "Tool call id must have a length of 9.",
            "/messages/2/tool_call_id",
            json!("call00000"),
        ),
        (
            400,
            "'max_tokens' is too large. The maximum context length is 32768",
            "/max_tokens",
            json!(32_768 - input - input / 4),
        ),
        (400, "Missing `reasoning_content` field", "/messages/1/reasoning_content", json!(" ")),
        (400, "Use 'max_completion_tokens' instead.", "/max_completion_tokens", json!(50_000)),
        (400, "max_tokens is too large: 50000. At most 16384", "/max_tokens", json!(16_384)),
    ] {
        let mock = serve([response(status, "", refusal), ok(&hello()), ok(&hello())]);
        let client = client(CHAT, &mock, "m");
        let request = Request { max_output: Some(&cap), ..Request::new("", &[], &messages) };
        for _ in 0..2 {
            client.complete(request, &Cancel::new().unwrap(), &mut |_| {}).unwrap();
        }
        let bodies = mock.requests.try_iter().map(|it| it.body.parse::<Value>().unwrap());
        let bodies: Vec<_> = bodies.collect();
        let has_it: Vec<_> = bodies.iter().map(|it| it.pointer(place) == Some(&wanted)).collect();
        assert_eq!(has_it, [false, true, true], "{refusal}");
    }
}

#[test]
fn overload_is_ridden_out_for_minutes_and_a_server_can_ask_for_a_retry() {
    for body in ["", "Please try again in 20ms."] {
        let overloaded = error::classify(&offline(CHAT), Some(529), body, None);
        let plan = |failures| {
            retry::plan(&overloaded, failures, Duration::from_millis(500), Duration::ZERO)
        };
        let waited: Duration = (1..).map_while(plan).map(|(wait, _)| wait).sum();
        assert!((240..400).contains(&waited.as_secs()));
    }

    let mock = serve([response(400, "x-should-retry: true\r\n", ""), ok(&hello())]);
    assert_eq!(ask(&client(CHAT, &mock, "m")).1, ["2/5", "hello"]);
}

#[test]
fn a_gateways_variables_are_read_as_the_sdks_read_them() {
    let stream = include_str!("fixtures/messages-text.sse");
    for (variable, header) in
        [("ANTHROPIC_API_KEY", "x-api-key:"), ("ANTHROPIC_AUTH_TOKEN", "authorization: Bearer")]
    {
        let mock = serve([ok(stream)]);
        let env = [("ANTHROPIC_BASE_URL", mock.url.trim_end_matches("/v1")), (variable, KEY)];
        let endpoint = resolve("", "", "", &env).unwrap();
        assert!(endpoint.is_loopback());
        ask(&Client::new(endpoint)).0.unwrap();
        let head = mock.requests.recv().unwrap().head;
        assert!(
            head.starts_with("POST /v1/messages ") && head.contains(&format!("{header} {KEY}"))
        );
    }
    let env = [("OPENAI_BASE_URL", "https://gateway.example/v1"), ("OPENAI_API_KEY", KEY)];
    let host = |url| resolve("openai", url, "", &env).unwrap().host().to_owned();
    assert_eq!(["", "https://other.example/v1"].map(host), ["gateway.example", "other.example"]);
    let chosen = |env: &[_]| resolve("", "", "", env).map(|it| it.host().to_owned());
    let other = ("ANTHROPIC_API_KEY", KEY);
    assert_eq!(chosen(&[other]).unwrap(), "api.anthropic.com");
    assert_eq!(chosen(&[other, env[0], env[1]]).unwrap(), "gateway.example");
    assert!(chosen(&[other, env[0]]).is_err());
    let keyless = resolve("openai", "", "", &env[..1]);
    assert!(matches!(keyless, Err(SetupError::GatewayWithoutKey { .. })));
}

#[test]
fn far_fewer_tokens_than_were_sent_draw_one_warning() {
    let report = |tokens| ok(&(sse(&[json!({"usage": {"prompt_tokens": tokens}})]) + &hello()));
    let mock = serve([9000, 2048, 2048].map(report));
    let client = client(CHAT, &mock, "m");
    let long = [Message::User("word".repeat(10_000))];
    let warned = [(); 3].map(|()| ask_about(&client, &long).1.contains(&"warning".to_owned()));
    assert_eq!(warned, [false, true, false]);
}

#[test]
fn a_window_that_is_not_listed_is_asked_for_once_and_an_overflow_teaches_it() {
    let overflow = response(400, "", include_str!("fixtures/overflow.json"));
    let mock = serve([response(404, "", "{}"), overflow]);
    let client = client(CHAT, &mock, "m");
    assert_eq!([(); 2].map(|()| client.describe().unwrap().context_window), [None, None]);
    assert_eq!(mock.requests.try_iter().count(), 1);
    assert!(matches!(ask(&client).0, Err(ProviderError::Overflow { window: Some(4096), .. })));
    assert_eq!(client.describe().unwrap().context_window, Some(4096));
}

#[test]
fn the_server_is_asked_once_for_its_model_and_real_window() {
    let models = include_str!("fixtures/models.json");
    let mock = serve([ok(models), ok(&hello()), ok(models)]);
    let client = client(CHAT, &mock, "");
    let info = client.describe().unwrap();
    assert_eq!((&*info.model, info.chosen, info.context_window), ("smol", false, Some(4096)));
    assert_eq!(client.describe().unwrap(), info);
    assert_eq!(ask(&client).1, ["hello"]);
    assert!(mock.requests.try_iter().nth(1).unwrap().body.contains(r#""model":"smol""#));
    assert_eq!(client.models().unwrap(), ["smol"]);
}

#[test]
fn ollamas_window_is_known_once_the_model_is_loaded() {
    let loaded = r#"{"models":[{"name":"m:latest","context_length":4096}]}"#;
    let mock = serve([r#"{"data":[{"id":"m:latest"}]}"#, r#"{"models":[]}"#, loaded].map(ok));
    let client = client("ollama", &mock, "m");
    assert_eq!(
        [(); 3].map(|()| client.describe().unwrap().context_window),
        [None, Some(4096), Some(4096)]
    );
    assert!(mock.requests.try_iter().last().unwrap().head.starts_with("GET /api/ps "));
}

/// Proxy variables belong to the whole process, so the test runs itself again with them set.
#[test]
#[expect(clippy::disallowed_methods, reason = "a test")]
fn a_proxy_is_used_except_for_loopback() {
    if let Ok(direct) = std::env::var("PROXY_TEST_URL") {
        for url in [direct.as_str(), "http://model.invalid/v1"] {
            assert_eq!(ask(&Client::new(resolve("", url, "m", &[]).unwrap())).1, ["hello"]);
        }
        return;
    }
    let server = serve([ok(&hello())]);
    let proxy = serve([ok(&hello())]);
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_proxy_is_used_except_for_loopback")
        .env_clear()
        .envs([("PROXY_TEST_URL", &*server.url), ("HTTP_PROXY", proxy.url.trim_end_matches("/v1"))])
        .output()
        .unwrap();
    assert!(child.status.success(), "{child:?}");
    assert_eq!(server.requests.try_iter().count(), 1);
    assert!(proxy.requests.try_recv().unwrap().head.starts_with("POST http://model.invalid/"));
}
