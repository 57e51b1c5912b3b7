//! `/keepwarm`, against a provider whose cache lasts one second.

use std::time::Duration;

use crate::harness::*;
use crate::honest::budget::configured;

/// Of 20,000 tokens, a cached read costs $0.06 and a rewrite $0.20 more: three pings pay.
const PRICED: &str = "cache_lifetime_s = 1\n[models.scripted]\n\
    input = 10\noutput = 0\ncache_read = 3\ncache_write = 13\n";
const STOPPED: &str = "Keep-warm has stopped: ";

fn reading(cached: u64, delta: Value) -> Reply {
    let usage = json!({
        "prompt_tokens": 20_000, "completion_tokens": 1,
        "prompt_tokens_details": {"cached_tokens": cached},
    });
    let event = json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage});
    Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"))
}

fn hits() -> impl Iterator<Item = Reply> {
    std::iter::repeat_n(reading(20_000, json!({"content": "ping-reply"})), 20)
}

fn warmed(world: &World, how: &str, pings: impl IntoIterator<Item = Reply>) -> Terminal {
    let terminal = world.terminal(ASSISTED, [say("First.")].into_iter().chain(pings));
    terminal.enter(&format!("/keepwarm {how}")).shows("waiting for a turn");
    terminal.enter("Hello.").shows("First.");
    terminal
}

#[test]
fn it_is_off_by_default_and_after_a_resume() {
    let world = configured(PRICED);
    let mut terminal = world.terminal(ASSISTED, [say("First.")]);
    terminal.enter("Hello.").shows("First.").idles();
    std::thread::sleep(Duration::from_millis(1200));
    assert_eq!(world.model.requests().len(), 1);
    terminal.enter("/keepwarm auto").shows(STOPPED);
    terminal.quit();

    let terminal = world.terminal(&["--continue"], []);
    terminal.enter("/keepwarm").shows("Keep warm off");
    terminal.enter("/keepwarm soon").shows("`soon` is not a time");
}

#[test]
fn pings_repeat_the_prefix_stay_out_of_the_context_and_stop_before_they_cost_more_than_a_rewrite() {
    let world = configured(PRICED);
    let mut terminal = warmed(&world, "6h", hits());
    terminal.shows(&format!("{STOPPED}more pings would cost more")).text().lacks("ping-reply");
    let requests: Vec<_> = world.model.requests().iter().map(Request::json).collect();
    assert_eq!(requests.len(), 4);
    let messages = |request: &Value| request["messages"].as_array().unwrap().clone();
    for ping in &requests[1..] {
        assert_eq!(ping["tools"], requests[0]["tools"]);
        assert!(messages(ping).starts_with(&messages(&requests[0])));
    }

    terminal.enter("/keepwarm off").shows("3 pings, $0.1800");
    world.model.script([say("Second.")]);
    terminal.enter("Again.").shows("Second.");
    world.model.requests()[4].body.lacks("ping-reply").lacks("automatic message");
    terminal.enter("/stats").shows("Keep-warm pings 3").shows("Keep-warm cost $0.1800");
    terminal.quit();
    assert_fields(&world.view("stats"), json!({"keepWarmPings": 3, "turns": 2}));
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn pings_stop_at_the_time_cap() {
    let world = configured(PRICED);
    warmed(&world, "1s", hits()).shows(&format!("{STOPPED}the time cap"));
    assert!(world.model.requests().len() <= 2);
}

#[test]
fn pings_stop_when_the_next_request_would_differ() {
    let world = configured(&PRICED.replace("cache_read = 3", "cache_read = 0.1"));
    let terminal = warmed(&world, "auto", hits());
    eventually("a ping is sent", || world.model.requests().len() > 1);
    terminal.enter("/tools disable fetch").shows(&format!("{STOPPED}the next request will not"));
}

#[test]
fn a_ping_runs_no_call_and_one_that_misses_the_cache_is_the_last() {
    let world = configured(PRICED);
    let arguments = json!({"path": "made", "content": "x"}).to_string();
    let call = json!({"id": "c", "function": {"name": "write_file", "arguments": arguments}});
    let terminal = warmed(&world, "auto", [reading(0, json!({"tool_calls": [call]}))]);
    terminal.shows(&format!("{STOPPED}the provider did not read its cache"));
    assert_eq!((world.model.requests().len(), world.has("made")), (2, false));
}

#[test]
fn nothing_is_sent_for_a_model_with_no_price_or_past_the_ceiling() {
    let world = configured("cache_lifetime_s = 1\n");
    warmed(&world, "auto", []).shows(&format!("{STOPPED}the model has no known price"));
    assert_eq!(world.model.requests().len(), 1);

    let world = configured(PRICED);
    let terminal = world.terminal(&["--trust", "--max-usd", "0.2"], [say("First.")]);
    terminal.enter("/keepwarm auto").shows("waiting for a turn");
    terminal.enter("Hello.").shows("the budget did not allow it");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_ping_that_hangs_gives_way_to_a_prompt() {
    let world = configured(PRICED);
    let terminal = warmed(&world, "auto", [say("Hm").stalled(), say("Second.")]);
    eventually("a ping is sent", || world.model.requests().len() == 2);
    terminal.enter("Again.").shows("Second.");
}
