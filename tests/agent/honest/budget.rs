//! Prices, and the limits that hold before a request is sent.

use crate::harness::*;

/// Each scripted reply reports 20,000 tokens in and 10 out, so it costs $0.21.
pub const PRICED: &str = "[models.scripted]\ninput = 10\noutput = 1000\ndated = 2026-01-02\n";

pub fn configured(config: &str) -> World {
    let world = World::new();
    world.write(world.state.join("config.toml"), config);
    world
}

/// A whole Chat reply that asks for a call, and ends with these members in place of its usage.
pub fn reporting(usage: Value) -> Reply {
    let call = json!({"id": "c", "function": {"name": "list_dir", "arguments": r#"{"path":"."}"#}});
    let delta = json!({"content": "x".repeat(4_000), "tool_calls": [call]});
    let event = json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage});
    Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"))
}

#[test]
fn a_ceiling_stops_the_next_request_and_survives_resume() {
    let world = configured(PRICED);
    let turn = world.turn(&["--max-usd", "0.40"], vec![list("."); 5]);
    turn.exits(1).stderr.has("ceiling of $0.40: $0.4200 is spent");
    assert_eq!(world.model.requests().len(), 2);

    world.turn(&["--continue"], []).exits(1).stderr.has("ceiling of $0.40");
    assert_eq!(world.model.requests().len(), 2);
    world.turn(&["--continue", "--max-usd", "1"], []).exits(0);
    assert_eq!(world.model.requests().len(), 3);
    world.vouchsafe(&["activity"]).stdout.has("budget: a ceiling of $1.00  (flag --max-usd)");
}

#[test]
fn a_request_whose_input_alone_passes_the_ceiling_is_not_sent() {
    let world = configured(PRICED);
    world.turn(&["--max-usd", "0.001"], []).exits(1).stderr.has("ceiling of $0.001");
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_ceiling_on_an_unpriced_model_exits_2() {
    let world = World::new();
    world.turn(&["--max-usd", "5"], []).exits(2).stderr.has(r#"[models."scripted"]"#);
    assert!(world.model.requests().is_empty());

    let world = configured(PRICED);
    world.turn(&["--max-usd", "5"], []).exits(0);
    world.write(world.state.join("config.toml"), "");
    world.turn(&["--continue"], []).exits(2).stderr.has("no known price");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn bad_amounts_are_refused() {
    let world = configured(PRICED);
    for amount in ["-1", "NaN", "inf", "1e400", "five", ""] {
        world.turn(&["--max-usd", amount], []).exits(2).stderr.has("a number of dollars");
    }
    for (table, why) in [
        ("input = -1\noutput = 1", "a number of dollars"),
        ("input = nan\noutput = 1", "a number of dollars"),
        ("input = 1", "both `input` and `output`"),
        ("inptu = 1", "unknown field"),
    ] {
        world.write(world.state.join("config.toml"), format!("[models.scripted]\n{table}\n"));
        world.turn(&[], []).exits(2).stderr.has(why);
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_reply_without_usage_is_not_free() {
    for usage in [Value::Null, json!({"prompt_tokens": 0, "completion_tokens": 0})] {
        let world = configured(PRICED);
        let turn = world.turn(&["--max-usd", "1.5"], vec![reporting(usage); 5]);
        turn.exits(1).stderr.has("ceiling of $1.50");
        assert_eq!(world.model.requests().len(), 2);
        assert_eq!(world.view("status")["costUsd"], Value::Null);
    }
}

#[test]
fn an_attempt_that_broke_off_counts_before_the_next_but_a_refused_one_does_not() {
    let (world, flags) = (configured(PRICED), ["--max-usd", "0.5"]);
    let turn = world.turn(&flags, [say(&"x".repeat(4_000)).broken()]);
    turn.exits(1).stderr.has("ceiling of $0.50");
    assert_eq!(world.model.requests().len(), 1);

    world.turn(&flags, [Reply::Raw(503, "{}".into())]).exits(0);
    assert_eq!(world.view("status")["costUsd"], 0.21);
}

#[test]
fn a_request_that_a_kill_cut_off_stays_counted() {
    let world = configured("[models.scripted]\ninput = 1000\noutput = 0\n");
    let mut turn = world.headless(&[], [say("Half").stalled()]).spawn().unwrap();
    eventually("the request arrives", || world.model.requests().len() == 1);
    turn.kill().and_then(|()| turn.wait()).unwrap();
    let refused = world.turn(&["--continue", "--max-usd", "0"], []);
    refused.exits(1).stderr.has("is spent").lacks("$0.0000 is spent");
}

#[test]
fn a_processors_request_is_held_to_the_ceiling() {
    let world = configured(PRICED);
    world.write(world.state.join("policy.toml"), "untrusted = \"quarantine\"\n");
    let process = call("process", json!({"instruction": "Sum up.", "references": ["op1.1"]}));
    let script = [read("README.md"), Reply::together(vec![process; 3])];
    world.turn(&["--max-usd", "0.5"], script).exits(1).stderr.has("Not run: stopped at the dollar");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_summary_is_counted_and_held_to_the_ceiling() {
    let world = configured(PRICED);
    let long = || say(&"A long answer. ".repeat(50));
    let script = [long(), say("A summary."), long()];
    let mut terminal = world.terminal(&["--trust", "--max-usd", "0.6", "--max-turns", "1"], script);
    terminal.enter("one").shows("$0.21").idles();
    terminal.enter("/compact").shows("$0.42").idles();
    terminal.enter("two").shows("$0.63").idles();
    terminal.enter("/compact").shows("Nothing was summarised: stopped at the dollar ceiling");
    terminal.quit();
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn the_configuration_sets_a_window_in_any_letter_case() {
    let world = configured("\u{feff}[models.SCRIPTED]\r\ncontext_window = 50000\r\n");
    world.turn(&[], []).exits(0);
    assert_eq!(world.view("context")["effectiveCapacity"], 50_000);
    assert_eq!(world.view("status")["costUsd"], Value::Null);
}

#[test]
fn typed_limits_hold_and_outlast_clear() {
    let world = configured(PRICED);
    let mut terminal = world.terminal(&["--trust"], vec![list("."); 3]);
    terminal.enter("/budget usd -3").shows("a number of dollars");
    terminal.enter("/budget 0").shows("Usage: /budget");
    terminal.enter("/budget 2").shows("at most 2");
    terminal.enter("go").shows("limit of 2 model requests").idles();
    terminal.enter("/budget usd 9").shows("a ceiling of $9.00");
    terminal.enter("/budget").shows("$0.4200 spent of $9.00");
    terminal.enter("/model other").shows("the model other has no known price");
    terminal.enter("/budget time 1ms").shows("no model request after");
    terminal.enter("again").shows("the time budget ended").idles();
    assert_eq!(world.model.requests().len(), 2);

    terminal.enter("/clear").shows("A new session.");
    terminal.enter("/budget status").shows("$0.0000 spent of $9.00");
    terminal.enter("/budget time off").shows("no time limit");
    terminal.enter("once more").shows("Done.");
    terminal.quit();
}

#[test]
fn a_reply_is_limited_to_what_is_left_in_every_format() {
    let mut world = configured("[models.scripted]\ninput = 1\noutput = 25\n");
    for (wire, field) in
        Wire::ALL.into_iter().zip(["max_tokens", "max_tokens", "max_output_tokens"])
    {
        world.wire = wire;
        let limit = |flags: &[&str]| {
            world.turn(flags, []).exits(0);
            world.model.requests().pop().unwrap().json()[field].as_u64()
        };
        assert!((3_800..3_950).contains(&limit(&["--max-usd", "0.10"]).unwrap()));
        assert_eq!(limit(&[]), (wire == Wire::Messages).then_some(8192));
    }
    world.write(world.state.join("config.toml"), "[models.scripted]\nmax_output_tokens = 777\n");
    world.turn(&[], []).exits(0);
    assert_eq!(world.model.requests().pop().unwrap().json()["max_output_tokens"], 777);
}

#[test]
fn a_reply_that_the_ceiling_cut_off_or_that_passed_it_is_no_success() {
    let world = configured(PRICED);
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 99});
    let choice = json!({"delta": {"content": "Half"}, "finish_reason": "length"});
    let event = json!({"choices": [choice], "usage": usage});
    let cut = Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"));
    world.turn(&["--max-usd", "0.1"], [cut]).exits(1).stderr.has("cut off to keep the dollar");
    world.turn(&["--max-usd", "0.1"], []).exits(1).stderr.has("was passed: $0.2100");
}

#[test]
fn unlisted_thinking_is_billed_and_a_reported_charge_outranks_the_price() {
    for (usage, cost) in [
        (json!({"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1990}), 1.0),
        (json!({"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0.25}), 0.25),
    ] {
        let world = configured(PRICED);
        world.turn(&["--max-turns", "1"], [reporting(usage)]).exits(1);
        assert_eq!(world.view("status")["costUsd"], cost);
    }
}
