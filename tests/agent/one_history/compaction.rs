//! Compaction, pins and `/chain`.

use crate::harness::*;

/// With no model named, the server is asked for one, and gives a window of 200,000 tokens.
fn turn(world: &World, flags: &[&str], prompt: &str, script: impl Into<Vec<Reply>>) -> Output {
    world.model.script(script.into());
    let mut command = world.command(&world.program);
    command.args(["--base-url", &world.model.url()]).args(flags).args(["-p", prompt]);
    world.finish(Process::start(&mut command))
}

fn raw(delta: Value, reason: &str, tokens: u64) -> Reply {
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": 0});
    let event = json!({"choices": [{"delta": delta, "finish_reason": reason}], "usage": usage});
    Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"))
}

fn filling(text: &str, tokens: u64) -> Reply {
    raw(json!({ "content": text }), "stop", tokens)
}

fn overflow(window: u64) -> Reply {
    let message = format!("This model's maximum context length is {window} tokens.");
    Reply::Raw(400, json!({"error": {"message": message}}).to_string())
}

fn is_summary(request: &Request) -> bool {
    request.body.contains("<conversation>")
}

fn last(world: &World) -> Request {
    world.model.requests().pop().unwrap()
}

fn messages(request: &Request) -> Vec<Value> {
    request.json()["messages"].as_array().unwrap().clone()
}

#[test]
fn a_turn_with_too_few_requests_for_a_summary_spends_none_on_one() {
    let world = World::new();
    turn(&world, &[], "One", [say("First.")]).exits(0);
    turn(&world, &["--continue"], "Two", [filling("Second.", 170_000)]).exits(0);
    turn(&world, &["--continue", "--max-turns", "1"], "Three", [filling("Third.", 170_000)])
        .exits(0);
    assert!(!world.model.requests().iter().any(is_summary));
    turn(&world, &["--continue", "--max-turns", "9"], "Four", []).exits(0);
    assert!(world.model.requests().iter().any(is_summary));
}

#[test]
fn a_file_is_followed_to_a_provider_that_gets_only_a_summary_of_it() {
    let mut world = World::new();
    turn(&world, ASSISTED, "One", [read("README.md"), say("First.")]).exits(0);
    turn(&world, &["--continue"], "Two", [filling("Second.", 170_000)]).exits(0);
    turn(&world, &["--continue"], "Three", [say("THE GIST")]).exits(0);
    let _first = std::mem::replace(&mut world.model, Model::start());
    turn(&world, &["--continue"], "Four", []).exits(0);
    world.model.heard().has("THE GIST").lacks("A project.");
    let rows = world.vouchsafe(&["audit", "export", "--all", "--json", "--path=README.md"]);
    rows.exits(0).stderr.has("went to").has(&world.model.host());
}

#[test]
fn compact_shrinks_the_request_and_not_the_record_and_resume_agrees() {
    let world = World::new();
    world.write("AGENTS.md", "Indent with tabs.\n");
    let script = [read("README.md"), say("First answer."), say("Second answer."), say("THE GIST")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("/compact").shows("Nothing was summarised: there is no turn").idles();
    terminal.enter("First question").shows("First answer.").idles();
    terminal.enter("Second question").shows("Second answer.").idles();
    terminal.enter("/compact the parser").shows("summarised turn 1").idles();
    let asked = last(&world);
    assert_eq!(asked.json().get("tools"), None);
    asked.body.has("First question").has("read_file").has("A project.").has("on: the parser");
    asked.body.lacks("Second question").lacks("Indent with tabs");

    terminal.enter("Third question").shows("Done.").idles();
    let live = last(&world);
    live.body.has("THE GIST").has("Indent with tabs").has("Second answer.");
    live.body.lacks("First question").lacks("A project.").lacks("untrusted text");
    terminal.enter("/chain").shows("Covers turn 1").shows("Trigger manual");
    terminal.enter("/transcript").shows("First answer.").shows("THE GIST").keys("q");
    terminal.quit();
    world.turn(&["--continue"], []).exits(0);
    assert!(messages(&last(&world)).starts_with(&messages(&live)));

    world.stored().has("First question");
    world.vouchsafe(&["audit", "verify"]).exits(0);
    let context = world.view("context");
    assert_fields(&context["contributors"][2], json!({"role": "summary", "trust": "trusted"}));
    assert_eq!(context["omissions"][0]["reason"], "summarised");
    assert_eq!(context["cachedPrefixChange"], "summary");
    world.vouchsafe(&["activity"]).stdout.has("to scripted [journal:").has("summarised turn 1");
    let counted = world.model.requests().len() * 20_000;
    world.view("status").to_string().has(&format!("\"inputTokens\":{counted}"));
}

#[test]
fn at_four_fifths_of_the_window_it_compacts_by_itself_even_mid_turn() {
    let world = World::new();
    turn(&world, ASSISTED, "Oldest", [filling("One.", 159_000)]).exits(0);
    let function = json!({"name": "read_file", "arguments": r#"{"path":"README.md"}"#});
    let call = json!({"tool_calls": [{"index": 0, "id": "c1", "function": function}]});
    let script = [raw(call, "tool_calls", 160_000), say("THE GIST"), say("The answer.")];
    let output = turn(&world, &["--continue"], "Newest", script);
    assert_eq!(output.exits(0).stdout, "The answer.\n");
    output.stderr.has("summarised turn 1").has("threshold");
    let kinds: Vec<_> = world.model.requests().iter().map(is_summary).collect();
    assert_eq!(kinds, [false, false, true, false]);
    last(&world).body.has("THE GIST").has("Newest").lacks("Oldest");
    assert_eq!(output.results, ["1\tA project.\n"]);
}

#[test]
fn a_large_result_is_not_summarised_before_the_model_has_read_it() {
    let world = World::new();
    for name in ["one", "two", "three"] {
        world.write(name, format!("The text of {name}.\n").repeat(450));
    }
    let script =
        [read("one"), read("two"), read("three"), overflow(8_000), say("GIST"), say("GIST")];
    let output = turn(&world, ASSISTED, "Read", script);
    assert_eq!(output.exits(0).results.len(), 1);
    assert!(output.results[0].has("The text of three.").len() / 4 > 8_000 / 5);
}

#[test]
fn an_overflow_is_summarised_in_batches_that_fit_and_keep_each_call_with_its_result() {
    let world = World::new();
    let reads = (0..12).map(|n| {
        world.write(format!("f{n}.txt"), format!("inside-{n}.\n{}", "some words\n".repeat(300)));
        read(&format!("f{n}.txt"))
    });
    turn(&world, ASSISTED, "Read", reads.collect::<Vec<_>>()).exits(0);
    let script: Vec<_> = [overflow(8_000)].into_iter().chain(vec![say("THE GIST"); 20]).collect();
    turn(&world, &["--continue"], "Next", script).exits(0);
    let batches: Vec<_> = world.model.requests().into_iter().filter(is_summary).collect();
    assert!(batches.len() >= 3 && batches.iter().all(|it| it.body.len() < 8_000 * 3));
    batches[1].body.has("THE GIST");
    for n in 0..12 {
        let with =
            |text: String| -> Vec<_> { batches.iter().map(|it| it.body.contains(&text)).collect() };
        assert!(with(format!("f{n}.txt")).contains(&true));
        assert_eq!(with(format!("f{n}.txt")), with(format!("inside-{n}.")));
    }
    assert!(last(&world).body.len() < 8_000);
    let summary = &world.view("chain")["summaries"][0];
    assert_fields(summary, json!({"trigger": "overflow", "turns": [[1, 1]]}));
    assert_eq!(summary["requests"].as_array().unwrap().len(), batches.len());
}

#[test]
fn an_overflow_that_persists_ends_the_turn_after_three_retries_at_most() {
    let world = World::new();
    let script = [vec![read("README.md"); 30], vec![[overflow(9_000), say("GIST")]; 9].concat()];
    turn(&world, ASSISTED, "Read", script.concat()).exits(1).stderr.has("does not fit");
    let tries = world.model.requests()[30..].iter().filter(|it| !is_summary(it)).count();
    assert!((3..=4).contains(&tries), "{tries}");
    let chain = world.view("chain");
    assert_eq!(chain["summaries"][1]["earlierSummaries"], json!([chain["summaries"][0]["itemId"]]));
    assert_eq!(chain["summaries"][0]["state"], "summarised");
}

#[test]
fn a_prompt_that_cannot_fit_by_itself_costs_no_summary() {
    let world = World::new();
    turn(&world, ASSISTED, "Oldest", []).exits(0);
    let output = turn(&world, &["--continue"], &"word ".repeat(20_000), [overflow(8_000)]);
    output.exits(1).stderr.has("does not fit");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_summary_that_fails_says_why_and_changes_nothing() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [say("First answer.")]);
    terminal.enter("First question").shows("First answer.").idles();
    let before = world.view("context")["manifestId"].clone();
    for (reply, why) in [
        (say(" \n"), "the summary was empty"),
        (raw(json!({"content": "Half"}), "length", 9), "the summary was cut off"),
        (read("README.md"), "called a tool instead"),
        (Reply::Raw(400, "{}".into()), "the provider rejected the request"),
    ] {
        world.model.script([reply]);
        terminal.enter("/compact").shows(why).idles();
    }
    world.model.script([say("Half").stalled()]);
    terminal.enter("/compact");
    eventually("it is asked", || world.model.requests().len() == 6);
    terminal.keys("\x1b").shows("it was interrupted. The conversation is as it was.");
    assert_eq!(world.view("context")["manifestId"], before);
    terminal.idles().enter("/compact").shows("summarised turn 1");
    assert_ne!(world.view("context")["manifestId"], before);
    terminal.quit();
}

#[test]
fn a_turn_goes_on_whole_when_an_automatic_summary_fails() {
    let world = World::new();
    turn(&world, ASSISTED, "Oldest", [filling("One.", 170_000)]).exits(0);
    let output = turn(&world, &["--continue"], "Newest", [say(""), say("The answer.")]);
    output.exits(0).stderr.has("the summary was empty");
    last(&world).body.has("Oldest").has("Newest");
}

#[test]
fn an_automatic_summary_counts_towards_the_turns_limit_and_one_asked_for_does_not() {
    let world = World::new();
    turn(&world, ASSISTED, "Oldest", [filling("One.", 170_000)]).exits(0);
    let limited = ["--continue", "--max-turns", "3"];
    let script = [say("GIST"), read("README.md"), read("README.md")];
    turn(&world, &limited, "Newest", script).exits(1).stderr.has("limit of 3");
    assert!(is_summary(&world.model.requests()[1]));
    let mut terminal = world.terminal(&limited, [say("GIST")]);
    terminal.enter("/compact").shows("summarised turn 2");
    terminal.quit();
}

#[test]
fn a_pinned_turn_is_never_summarised() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [say("One."), say("Two."), say("Three.")]);
    terminal.enter("/context pin").shows("There is no turn in the context to pin.");
    for (prompt, answer) in [("Keep me", "One."), ("Drop me", "Two."), ("Latest", "Three.")] {
        terminal.enter(prompt).shows(answer).idles();
    }
    terminal.enter("/context pin x").shows("Usage: /context");
    terminal.enter("/context PIN 1").shows("pinned turn 1");
    terminal.enter("/compact").shows("summarised turn 2").idles();
    last(&world).body.has("Drop me").lacks("Keep me");
    terminal.enter("/context pin 2").shows("Turn 2 is not in the context.");
    terminal.quit();
    assert_fields(&world.view("context"), json!({"pinnedTurnCount": 1, "pinnedTurns": [1]}));

    let mut terminal = world.terminal(&["--continue"], [say("Four.")]);
    terminal.enter("More").shows("Four.").idles();
    last(&world).body.has("Keep me").has("One.").lacks("Drop me");
    terminal.enter("/context unpin").shows("unpinned turn 1");
    terminal.enter("/compact").shows("summarised turns 1").idles();
    last(&world).body.has("Keep me");
    terminal.quit();
}

#[test]
fn taint_outlives_the_text_and_quarantined_text_never_reaches_the_summariser() {
    for quarantine in [false, true] {
        let world = World::new();
        let mut policy = "untrusted_sources = [\"vendor\"]\n".to_owned();
        if quarantine {
            policy.insert_str(0, "untrusted = \"quarantine\"\n");
        }
        world.write(world.state.join("policy.toml"), policy);
        world.write("vendor/note.txt", "A STRANGER'S WORDS\n");
        let script =
            [read("vendor/note.txt"), bash("cat vendor/note.txt"), filling("Ok.", 170_000)];
        drop(turn(&world, ASSISTED, "Read", script));
        let output = turn(&world, &["--continue"], "Write", [say("GIST"), write("new.txt", "x")]);
        output.exits(if quarantine { 0 } else { 3 });
        assert_eq!(world.has("new.txt"), quarantine);
        let asked = world.model.requests().into_iter().find(is_summary).unwrap();
        assert_eq!(asked.body.contains("STRANGER"), !quarantine);
        assert_eq!(last(&world).body.contains("It draws on untrusted text"), !quarantine);
        let trust = if quarantine { "trusted" } else { "untrusted" };
        assert_eq!(world.view("chain")["summaries"][0]["trust"], trust);
        assert_eq!(world.view("context")["contributors"][2]["trust"], trust);
    }
}

#[test]
fn a_commands_row_names_its_untrusted_sources_and_the_columns_line_up() {
    let world = World::new();
    let policy = "untrusted = \"quarantine\"\nuntrusted_sources = [\"vendor\"]\n";
    world.write(world.state.join("policy.toml"), policy);
    world.write("vendor/note.txt", "Words.\n");
    turn(&world, ASSISTED, "Run", [bash("cat vendor/note.txt")]).exits(0);
    let sources = &world.view("context")["contributors"][4]["untrustedSources"];
    sources[0].as_str().unwrap().has("vendor");
    let text = world.vouchsafe(&["context"]).stdout;
    text.lines().find(|it| it.contains("quarantined untrusted")).unwrap().has("vendor");
    let columns: Vec<_> = text.lines().filter_map(|it| it.find(" tok ")).collect();
    assert!(columns.len() > 4 && columns.iter().all(|it| *it == columns[0]), "{text}");
}

#[test]
fn a_session_goes_on_when_its_summary_is_refused_too() {
    let world = World::new();
    turn(&world, &[], "Never touch main", [say(&"A long answer. ".repeat(5_000))]).exits(0);
    let refusal = Reply::Raw(400, json!({"error": {"message": "not allowed"}}).to_string());
    let second = turn(&world, &["--continue"], "Two", [overflow(16_000), refusal]);
    second.exits(0).stderr.has("cut short instead");
    assert!(last(&world).body.has("Never touch main").len() < 40_000);
}

#[test]
fn thinking_from_before_a_compaction_is_never_sent_again_and_later_thinking_is() {
    let world = World::new();
    let thinking = |signature: &str| {
        let details = json!([{"type": "reasoning.text", "text": "hm", "signature": signature}]);
        raw(json!({"content": "Thought.", "reasoning_details": details}), "stop", 100)
    };
    let ask = |flags: &[&str], script: Vec<Reply>| {
        world.model.script(script);
        let mut command = world.command(&world.program);
        command.args(["--base-url", &world.model.url(), "--model", "claude-x", "-p", "Go"]);
        Process::start(command.args(flags)).finish().exits(0);
        ["OLD", "NEW"].map(|signature| last(&world).body.contains(signature))
    };
    ask(&[], vec![say(&"A long answer. ".repeat(5_000))]);
    ask(&["--continue"], vec![thinking("OLD")]);
    assert_eq!(ask(&["--continue"], vec![]), [true, false]);
    let summaries = [overflow(100_000), say("Summary."), say("Summary."), say("Summary.")];
    ask(&["--continue"], summaries.into());
    assert_eq!(last(&world).body.matches("Thought.").count(), 1);
    ask(&["--continue"], vec![thinking("NEW")]);
    assert_eq!(ask(&["--continue"], vec![]), [false, true]);
}
