use reqwest::header::HeaderMap;

use super::*;

fn classify(status: u16, body: &str) -> ProviderError {
    error::classify(&offline(CHAT), Some(status), body, None)
}

#[test]
fn overflow_is_recognised_in_each_wording_with_its_window() {
    for (status, body, expected) in [
        (400, include_str!("fixtures/overflow.json"), Some(4096)),
        (
            400,
            r#"{"error":{"message":"prompt is too long: 210000 tokens \u003e 200000 maximum"}}"#,
            Some(200_000),
        ),
        (
            400,
            r#"{"message":"This model's maximum context length is 32,768 tokens."}"#,
            Some(32_768),
        ),
        (
            400,
            "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
            Some(200_000),
        ),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            Some(8),
        ),
        (400, r#"{"error":{"code":"context_length_exceeded","message":"no"}}"#, None),
        (500, r#"{"error":"Context size has been exceeded."}"#, None),
        (413, "", None),
    ] {
        let error = classify(status, body);
        assert!(
            matches!(error, ProviderError::Overflow { window, .. } if window == expected),
            "{error:?}"
        );
    }
}

#[test]
fn spent_quota_is_told_from_a_rate_limit() {
    assert!(matches!(
        classify(429, r#"{"error":{"code":"insufficient_quota"}}"#),
        ProviderError::Quota { .. }
    ));
    assert!(matches!(classify(400, "Your credit balance is too low"), ProviderError::Quota { .. }));
    assert!(matches!(classify(402, ""), ProviderError::Quota { .. }));
    assert!(matches!(
        classify(429, "Too many tokens; reduce the context size"),
        ProviderError::Busy { .. }
    ));
}

#[test]
fn an_echoed_key_is_removed_however_it_is_written() {
    let escaped = KEY.replace('-', "\\u002d");
    for body in [
        format!("bad {KEY}"),
        format!(r#"{{"error":"bad {escaped}"}}"#),
        format!(r#"{{"odd":["{escaped}"]}}"#),
        format!("{}{KEY}", "x".repeat(490)),
    ] {
        let error = classify(401, &body);
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("[key]") && !shown.contains(&KEY[..7]), "{shown}");
    }
}

#[test]
fn a_servers_words_are_one_short_line() {
    let shown = classify(400, &"é\x1b[2J\n".repeat(9999)).to_string();
    assert!(shown.len() < 700 && !shown.contains(char::is_control));
}

#[test]
fn retry_after_is_read_as_seconds_milliseconds_or_a_date() {
    let now = "2026-01-01T00:00:00Z".parse().unwrap();
    for (name, value, millis) in [
        ("retry-after", "2", Some(2000)),
        ("retry-after-ms", "250", Some(250)),
        ("retry-after", "Thu, 01 Jan 2026 00:00:09 GMT", Some(9000)),
        ("retry-after", "Wed, 31 Dec 2025 00:00:00 GMT", Some(0)),
        ("retry-after", "-1", None),
        ("retry-after", "NaN", None),
    ] {
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        assert_eq!(http::retry_after(&headers, now), millis.map(Duration::from_millis), "{value}");
    }
}

#[test]
fn a_delay_is_read_from_a_body_or_an_event() {
    for (body, millis) in [
        ("Rate limit reached. Please try again in 1.5s. Visit", 1_500),
        ("Please try again in 6m0s.", 360_000),
        ("Please retry after 20 seconds.", 20_000),
        (r#"{"error": {"code": 429, "details": [{"retryDelay": "37s"}]}}"#, 37_000),
    ] {
        for status in [Some(429), None] {
            let error = error::classify(&offline(CHAT), status, body, None);
            let wanted = Some(Duration::from_millis(millis));
            assert!(
                matches!(error, ProviderError::Busy { retry_after, .. } if retry_after == wanted)
            );
        }
    }
}

#[test]
fn dashscopes_and_kimis_overflows_name_their_window() {
    for body in ["Range of input length should be [1, 16000]", "exceeded model token limit: 16000"]
    {
        assert!(matches!(
            classify(400, body),
            ProviderError::Overflow { window: Some(16_000), .. }
        ));
    }
}
