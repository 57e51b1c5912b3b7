//! The views of tokens and money, traces, and `/model retry`.

use crate::harness::*;
use crate::honest::budget::{PRICED, configured, reporting};

fn near(value: &Value, expected: f64) -> bool {
    value.as_f64().is_some_and(|it| (it - expected).abs() < 1e-9)
}

#[test]
fn usage_says_where_each_figure_came_from() {
    let world = World::new();
    world.turn(&[], [list(".")]).exits(0);
    let usage = world.view("usage");
    let totals = json!({"inputTokens": 40_000, "outputTokens": 20, "cachedInputTokens": 0});
    assert_fields(&usage, totals);
    assert_fields(&usage, json!({"calls": 2, "measurement": "provider-reported"}));
    let second = json!({"operationId": "op2", "modelId": "scripted", "costUsd": null});
    assert_fields(&usage["observations"][1], second);
    usage["observations"][1]["observedAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    world.turn(&["--continue"], [reporting(Value::Null)]).exits(0);
    let usage = world.view("usage");
    assert_fields(&usage, json!({"calls": 4, "measurement": "mixed"}));
    assert_fields(&usage["observations"][2], json!({"operationId": "op3", "source": "estimated"}));

    world.turn(&[], []).exits(0);
    let earlier = world.vouchsafe(&["usage", "--session", usage["sessionId"].as_str().unwrap()]);
    earlier.exits(0).stdout.has("mixed").has("op3 scripted estimated");
}

#[test]
fn an_unpriced_cost_is_unknown_in_every_view() {
    let world = World::new();
    for (script, code) in [(vec![], 0), (vec![Reply::Raw(401, "{}".into())], 1)] {
        world.turn(&[], script).exits(code);
        for view in ["status", "cost", "stats"] {
            assert_eq!(world.view(view)["costUsd"], Value::Null, "{view}");
            world.vouchsafe(&[view]).stdout.has("unknown").lacks("$0");
        }
    }
    assert_eq!(world.view("stats")["cacheHitPercent"], "percentage unavailable");
}

#[test]
fn cost_names_the_source_and_date_of_each_price() {
    let mut world = configured(PRICED);
    world.wire = Wire::Messages;
    world.turn(&[], []).exits(0);
    let url = world.model.url();
    let listed = ["--provider", "anthropic", "--base-url", &url, "--model", "claude-sonnet-5-5"];
    world.vouchsafe(&[&listed[..], &["--continue", "-p", "Again."]].concat()).exits(0);
    let cost = world.view("cost");
    assert!(near(&cost["costUsd"], 0.21 + 0.0401), "{cost:#}");
    assert!(near(&cost["models"][1]["costUsd"], 0.0401), "{cost:#}");
    let text = world.vouchsafe(&["cost"]).stdout;
    text.has("from config.toml, dated 2026-01-02").has("from LiteLLM 1.114.2, dated 2026-12-25");
}

#[test]
fn stats_count_what_the_cache_saved() {
    let world = configured(&format!("{PRICED}cache_read = 1\n"));
    let cached = json!({"cached_tokens": 10_000});
    let usage =
        json!({"prompt_tokens": 20_000, "completion_tokens": 10, "prompt_tokens_details": cached});
    world.turn(&[], [reporting(usage)]).exits(0);
    let stats = world.view("stats");
    assert_fields(&stats, json!({"turns": 1, "cacheReadTokens": 10_000, "cacheHitPercent": 25}));
    assert!(near(&stats["savingsUsd"], 0.09) && near(&stats["costUsd"], 0.33), "{stats:#}");
}

#[test]
fn a_fork_has_its_own_usage_and_its_parents_ceiling() {
    let world = configured(PRICED);
    let mut terminal = world.terminal(&["--trust", "--max-usd", "0.21"], [say("First.")]);
    terminal.enter("one").shows("First.").idles();
    terminal.enter("/usage").shows("Input tokens 20000").enter("/stats").shows("Cost $0.2100");
    terminal.enter("/fork").shows("You are in the fork");
    terminal.enter("/cost").shows("Shared spending $0.2100");
    terminal.enter("two").shows("stopped at the dollar ceiling");
    terminal.quit();
    assert_fields(&world.view("usage"), json!({"calls": 0, "inputTokens": 0}));
}

#[test]
fn a_trace_holds_bodies_only_when_asked_twice_and_never_the_key() {
    let world = World::new();
    let busy = Reply::Raw(503, json!({"error": format!("server-words {KEY}")}).to_string());
    let script = [busy.clone(), say("Alpha."), say("Beta."), busy, say(&format!("Gamma {KEY}"))];
    let mut terminal = world.terminal(&["--trust"], script);
    terminal.enter("/trace next").shows("without its bodies");
    terminal.enter("private-words").shows("Alpha.").idles();
    terminal.enter("untraced").shows("Beta.").idles();
    terminal.enter("/trace status").shows("HTTP 503").shows("will not be traced");
    let export = |flags: &[&str]| world.vouchsafe(&[&["trace", "export"], flags].concat());
    let first = export(&["--include-content"]);
    first.exits(0).stdout.lacks("private-words").lacks("server-words").lacks("Alpha");
    let traces = first.json()["traces"].clone();
    assert_eq!(traces.as_array().unwrap().len(), 1);
    let bytes = world.model.requests()[0].body.len();
    assert_fields(&traces[0], json!({"path": "chat/completions", "bodyBytes": bytes}));
    assert_fields(&traces[0]["attempts"][0], json!({"status": 503, "failure": "busy"}));
    assert_fields(&traces[0]["attempts"][1], json!({"status": 200, "failure": null}));

    terminal.enter("/trace next content").shows("with its bodies");
    terminal.enter("third").shows("Gamma");
    terminal.quit();
    export(&[]).stdout.lacks("private-words").lacks("Gamma");
    let whole = export(&["--include-content"]);
    whole.stdout.has("server-words").has("Gamma").lacks(KEY).lacks("Bearer");
    let sent = world.model.requests().pop().unwrap();
    sent.head.has(KEY);
    assert_eq!(whole.json()["traces"][1]["request"], sent.json());
    world.stored().lacks(KEY);
}

#[test]
fn a_retry_that_fails_keeps_the_answer() {
    let world = World::new();
    let mut terminal =
        world.terminal(ASSISTED, [say("Only answer."), Reply::Raw(400, "{}".into())]);
    terminal.enter("Go.").shows("Only answer.").idles();
    terminal.enter("/model retry").shows("rejected the request").idles();
    terminal.enter("Go on.").shows("Done.");
    terminal.quit();
    world.turn(&["--continue"], []).exits(0);
    let kept = world.model.requests().into_iter().map(|it| it.body.contains("Only answer."));
    assert_eq!(kept.collect::<Vec<_>>(), [false, false, true, true]);
}

#[test]
fn retry_keeps_finished_effects_and_sets_the_answer_aside() {
    let world = World::new();
    let refused = Reply::Raw(400, "{}".into());
    let script = [bash("echo ran >> log"), refused, say("Poor answer."), say("Better answer.")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("/model retry").shows("no prompt to send again").idles();
    terminal.enter("only-prompt").shows("rejected the request").idles();
    terminal.enter("/model retry").shows("Poor answer.").idles();
    terminal.enter("/model retry other").shows("Better answer.");
    terminal.quit();
    assert_eq!(world.read("log"), "ran\n");
    let requests = world.model.requests();
    assert_eq!(requests[2].body, requests[1].body);
    assert_eq!(requests[3].json()["messages"], requests[1].json()["messages"]);
    assert_eq!(requests[3].json()["model"], "other");

    world.turn(&["--continue"], []).exits(0);
    let resumed = world.model.requests().pop().unwrap().body;
    resumed.has("Better answer.").lacks("Poor answer.");
    assert_eq!(resumed.matches("only-prompt").count(), 1);
    world.vouchsafe(&["context"]).exits(0);
}
