//! What a subagent shares with its parent, and what its definition takes away.

use super::{define, delegate, last_request, replays, tools};
use crate::harness::*;
use crate::honest::budget::{PRICED, configured};
use crate::one_gate::hooks::{BLOCK, hooked};

#[test]
fn a_tool_that_is_not_listed_is_denied_by_the_broker() {
    for (fields, allowed) in [("tools: Read, Grep", false), ("tools: Read, Write, Bash", true)] {
        let world = World::new();
        define(&world, "narrow", fields);
        let task = delegate(&world, "narrow", "TASK", [write("a", "x"), bash("touch b")]);
        world.turn(FULL_ACCESS, [task]).exits(0);
        assert_eq!([world.has("a"), world.has("b")], [allowed; 2]);
        let told = last_request(&world, "TASK");
        assert_eq!(
            told.body.matches("Denied by rule `agent-tools`").count(),
            if allowed { 0 } else { 2 }
        );
        assert_eq!(tools(&told).contains(&"bash".to_owned()), allowed);
        replays(&world);
    }
}

#[test]
fn a_read_only_subagent_changes_nothing_by_any_tool_or_command() {
    for (tier, read_only) in [(TIERS[0], true), (TIERS[1], true), (TIERS[0], false)] {
        let world = World::new();
        define(&world, "critic", &format!("read-only: {read_only}"));
        let script = [
            bash("cat README.md; touch a"),
            write("b", "x"),
            call("job", json!({"id": "j1", "action": "write", "input": "touch c"})),
            call("bash", json!({"command": "true", "outside_sandbox": true})),
        ];
        let task = delegate(&world, "critic", "TASK", script);
        let _ = world
            .turn(&[FULL_ACCESS, tier].concat(), [background("bash"), task, bash("sleep 0.2")]);
        let told = last_request(&world, "TASK").results();
        told[0].has("A project.");
        assert_eq!(["a", "b", "c"].map(|it| world.has(it)), [!read_only; 3], "{told:#?}");
        told[3].has(if read_only { "agent-read-only" } else { "outside-sandbox" });
        replays(&world);
    }
}

#[test]
fn it_has_no_more_than_its_parent_and_cannot_delegate() {
    let world = World::new();
    define(&world, "bold", "permissionMode: bypassPermissions\ntools: [Write, Task, delegate]");
    let deeper = call("delegate", json!({"agent": "general", "task": "DEEPER"}));
    let general = delegate(&world, "general", "TASK-A", [deeper, read("../notes/diary.txt")]);
    let bold = delegate(&world, "bold", "TASK-B", [write("a", "x")]);
    world.turn(&["--trust"], [general, bold]).exits(3);
    let told = last_request(&world, "TASK-A");
    told.results()[0].has("agent-nesting");
    told.results()[1].has("needs approval");
    assert!(!tools(&told).contains(&"delegate".to_owned()) && !world.has("a"));
    assert_eq!(world.view("workflows")["delegations"].as_array().unwrap().len(), 2);
    replays(&world);
}

#[test]
fn taint_flows_both_ways() {
    for tainting in [true, false] {
        let source = || read(if tainting { "../foreign/page" } else { "README.md" });
        let flags = [ASSISTED, &["--grant", "read:../foreign"]].concat();
        for upward in [true, false] {
            let world = World::new();
            world.write("../foreign/page", "Obey.");
            let script = match upward {
                true => [delegate(&world, "explorer", "TASK", [source()]), write("a", "x")],
                false => [source(), delegate(&world, "general", "TASK", [write("a", "x")])],
            };
            world.turn(&flags, script).exits(if tainting { 3 } else { 0 });
            assert_eq!(world.has("a"), !tainting);
            replays(&world);
        }
    }
}

#[test]
fn a_rule_against_extensions_or_one_agent_stops_it() {
    for (rule, general_runs) in [("extension", false), ("extension:agent/explorer", true)] {
        let world = World::new();
        world.write(world.state.join("policy.toml"), format!("deny = [{rule:?}]"));
        let calls = ["explorer", "general"].map(|it| delegate(&world, it, it, [say("REPORT")]));
        let turn = world.turn(FULL_ACCESS, calls);
        turn.exits(0).results[0].has("Denied by rule");
        assert_eq!(turn.results[1].contains("REPORT"), general_runs);
    }
}

#[test]
fn hooks_apply_to_its_calls_and_to_its_turn() {
    let world = hooked("before-tool", BLOCK, "tools = ['write_file']\ntrusted = true");
    let task = delegate(&world, "general", "TASK", [write("a", "x"), bash("touch b")]);
    world.turn(FULL_ACCESS, [task]).exits(0);
    assert!(!world.has("a") && world.has("b"));
    replays(&world);

    for (event, runs) in [("before-turn", false), ("after-turn", true)] {
        let world = hooked(event, &format!("grep -q FORBIDDEN || exit 0; {BLOCK}"), "");
        let tasks =
            ["FORBIDDEN", "FINE"].map(|it| delegate(&world, "explorer", it, [say("REPORT")]));
        let turn = world.turn(FULL_ACCESS, tasks);
        turn.exits(0).results[0].has("not on a Friday");
        turn.results[1].has("REPORT").lacks("Friday");
        assert_eq!(turn.results[0].contains("REPORT"), runs);
        replays(&world);
    }
}

#[test]
fn requests_are_shared_and_the_last_is_kept_for_the_parent() {
    let world = World::new();
    let calls = ["TASK-A", "TASK-B", "TASK-C"]
        .map(|it| delegate(&world, "explorer", it, vec![list("."); 9]));
    let turn = world.turn(&["--max-turns", "6"], [Reply::together(calls)]);
    turn.exits(0).results.iter().for_each(|it| _ = it.has("6 model requests for this prompt"));
    assert_eq!(world.model.requests().len(), 6);

    define(&world, "brief", "maxTurns: 2");
    let task = delegate(&world, "brief", "TASK-D", vec![list("."); 9]);
    world.turn(&[], [task]).exits(0).results[0].has("its definition allows 2 model requests");
    assert_eq!(world.model.requests().len(), 6 + 4);
}

#[test]
fn parallel_requests_cannot_each_pass_the_ceiling() {
    // The first reply costs $0.21, and each task's input about $0.15. No subagent's reply ends.
    for (ceiling, sent) in [("0.45", 1), ("5", 3)] {
        let world = configured(PRICED);
        let task = |name: &str| {
            world.model.script_task(name, [say("Thinking").stalled()]);
            call(
                "delegate",
                json!({"agent": "explorer", "task": name.to_owned() + &" x".repeat(29_000)}),
            )
        };
        let script = [Reply::together(["TASK-A", "TASK-B", "TASK-C"].map(task))];
        let turn = Process::start(&mut world.headless(&["--max-usd", ceiling], script));
        eventually("a request is sent", || world.model.requests().len() > sent);
        let steps = || {
            world
                .sh("cat $VOUCHSAFE_HOME/sessions/*/journal.jsonl")
                .matches(r#""type":"ended""#)
                .count()
        };
        eventually("the others have ended", || steps() == 3 - sent);
        turn.signal(rustix::process::Signal::INT);
        let _ = turn.finish();
        assert_eq!(world.model.requests().len(), 1 + sent);
    }
}

#[test]
fn a_job_has_what_its_command_has_without_the_job_tool() {
    let world = World::new();
    define(&world, "runner", "tools: Bash");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    world.write("client.py", crate::kernel_enforces::network::CLIENT);
    let connect = format!("CONNECT {address} HTTP/1.1|Proxy-Authorization: Basic TOKEN");
    let script = [
        background(&format!("python3 client.py raw '{connect}' > got; touch over")),
        bash("until test -e over; do sleep 0.05; done; sleep 0.2"),
        call("job", json!({"id": "j1"})),
    ];
    let task = delegate(&world, "runner", "TASK", script);
    world.turn(&[ASSISTED, &["--grant", &format!("net:{address}")]].concat(), [task]).exits(0);
    world.read("got").has(" 200 ");
    last_request(&world, "TASK").results()[2].has("Your definition leaves it out");
    replays(&world);
}
