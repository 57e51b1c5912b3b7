use super::mock::{Mock, Step, ok, response, serve, unfinished};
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
    let request = Request { system: "", tools: &[], messages };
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
    assert_eq!(log, ["2/5", "void", "3/5", "void", "4/5", "hello"]);
}

#[test]
fn retries_end() {
    let mock = serve((0..9).map(|_| response(503, "", "")));
    assert!(matches!(ask(&client(CHAT, &mock, "m")).0, Err(ProviderError::Busy { .. })));
    assert_eq!(mock.requests.try_iter().count(), 5);
}

#[test]
fn lasting_failures_and_redirects_get_one_request() {
    for (status, headers, body, advice) in [
        (429, "", "insufficient_quota", "add to it"),
        (429, "retry-after: 3600\r\n", "", "try again in 3600 s"),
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
    let request = Request { system: "", tools: &[], messages: &[] };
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
        let request = Request { system: "", tools: &[], messages: &[] };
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
fn a_refused_signature_is_left_out_of_one_more_try() {
    let thought = chat_stream(&[json!({"reasoning_content": "OPAQUE"})], "stop");
    let mock = serve([ok(&thought), response(400, "", "Invalid signature"), ok(&hello())]);
    let client = client(CHAT, &mock, "m");
    let reply = ask(&client).0.unwrap().reply;
    assert!(ask_about(&client, &[Message::Exchange { reply, results: vec![] }]).0.is_ok());
    let echoed: Vec<_> =
        mock.requests.try_iter().map(|seen| seen.body.contains("OPAQUE")).collect();
    assert_eq!(echoed, [false, true, false]);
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
