//! Subagents: threads of one session.

mod bounds;
mod definitions;
mod history;
mod terminal;

use crate::harness::*;

/// A call that delegates `task`, whose subagent then gives these replies.
pub fn delegate(
    world: &World,
    agent: &str,
    task: &str,
    replies: impl IntoIterator<Item = Reply>,
) -> Reply {
    world.model.script_task(task, replies);
    call("delegate", json!({ "agent": agent, "task": task }))
}

/// One of the user's own definitions.
pub fn define(world: &World, name: &str, fields: &str) {
    let text = format!("---\ndescription: It is {name}.\n{fields}\n---\nBe {name}.\n");
    world.write(world.state.join(format!("agents/{name}.md")), text);
}

#[track_caller]
pub fn last_request(world: &World, task: &str) -> Request {
    world.model.requests().into_iter().rfind(|it| it.is_for(task)).unwrap()
}

fn tools(request: &Request) -> Vec<String> {
    let tools = request.json()["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|it| it["function"]["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn replays(world: &World) {
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn a_subagent_has_its_own_context_and_only_its_report_comes_back() {
    for wire in Wire::ALL {
        let mut world = World::new();
        world.wire = wire;
        world.write("AGENTS.md", "Use tabs.\n");
        let task = delegate(&world, "Explorer", "TASK-A", [read("README.md"), say("REPORT-A")]);
        let turn = world.turn(ASSISTED, [task, say("ANSWER")]);
        assert_eq!(turn.exits(0).stdout, "ANSWER\n");
        turn.stderr.has("[explorer-1] done      read_file README.md");
        turn.results[0].has("REPORT-A");
        last_request(&world, "TASK-A")
            .body
            .has("A project.")
            .has("Use tabs.")
            .lacks("Do the task.");
        world.model.requests().last().unwrap().body.lacks("A project.");
        replays(&world);
    }
}

#[test]
fn delegations_run_together_and_their_commands_take_turns() {
    let world = World::new();
    // Each waits for what only the other can do, so one after the other they would fail.
    let meets = |mine: &str, other: &str| {
        let wait = bash(&format!("sleep 0.2; test -e {other} && touch met-{mine}"));
        [vec![bash(&format!("sleep 0.3; touch {mine}"))], vec![wait; 6]].concat()
    };
    let one = delegate(&world, "general", "TASK-A", meets("a", "b"));
    let two = delegate(&world, "general", "TASK-B", meets("b", "a"));
    world.turn(ASSISTED, [Reply::together([one, two])]).exits(0);
    assert!(world.has("met-a") && world.has("met-b"));
    world.model.heard().lacks("still running");
    replays(&world);
}

#[test]
fn one_that_fails_costs_only_its_own_call() {
    let world = World::new();
    let refusal = Reply::Raw(400, json!({"error": {"message": "NO GOOD"}}).to_string());
    let calls = [
        delegate(&world, "explorer", "TASK-A", [refusal]),
        delegate(&world, "explorer", "TASK-B", [say("REPORT-B")]),
        delegate(&world, "nobody", "TASK-C", []),
        call("delegate", json!({"agent": "general", "task": " "})),
        call("delegate", json!({"agent": "general", "task": "x".repeat(70_000)})),
    ];
    let turn = world.turn(ASSISTED, [Reply::together(calls)]);
    turn.exits(0).results[0].has("did not finish").has("NO GOOD");
    turn.results[1].has("REPORT-B");
    turn.results[2].has("There is no agent `nobody`. There are: explorer, general.");
    turn.results[3].has("needs some text");
    turn.results[4].has("64 KiB at most");
    replays(&world);
}

#[test]
fn a_context_that_overflows_is_compacted_and_the_main_one_is_left_alone() {
    let world = World::new();
    world.write("big", "OLD WORDS\n".repeat(600));
    let message = "This model's maximum context length is 8000 tokens.";
    let error = json!({"error": {"code": "context_length_exceeded", "message": message}});
    let script =
        [read("big"), read("README.md"), Reply::Raw(400, error.to_string()), say("REPORT")];
    let task = delegate(&world, "explorer", "TASK-A", script);
    let turn = world.turn(ASSISTED, [vec![task], vec![say("THE GIST"); 4]].concat());
    turn.exits(0).results[0].has("REPORT");
    last_request(&world, "TASK-A").body.has("THE GIST").lacks("OLD WORDS");
    turn.stderr.has("[explorer-1] context   summarised");
    replays(&world);
}

#[test]
fn what_one_thread_has_read_does_not_let_another_overwrite_it() {
    let world = World::new();
    let script = [read("README.md"), write("README.md", "theirs"), read("README.md")];
    let task = delegate(&world, "general", "TASK-A", script);
    let turn = world.turn(ASSISTED, [read("README.md"), task, write("README.md", "stale")]);
    turn.exits(0).results[2].has("changed");
    assert_eq!(world.read("README.md"), "theirs");
}

#[test]
fn instructions_that_a_subagent_comes_upon_reach_it_and_lose_no_result() {
    let world = World::new();
    world.write("sub/AGENTS.md", "NESTED RULE\n");
    world.write("sub/file", "x");
    let task = delegate(&world, "explorer", "TASK-A", [read("sub/file"), say("REPORT-A")]);
    world.turn(ASSISTED, [task]).exits(0).results[0].has("REPORT-A");
    last_request(&world, "TASK-A").body.has("NESTED RULE");
    replays(&world);
}

#[test]
fn a_delegation_costs_the_main_conversation_no_instructions() {
    let world = World::new();
    world.write("sub/AGENTS.md", "NESTED RULE\n");
    world.write("sub/file", "x");
    let calls = [read("sub/file"), delegate(&world, "explorer", "TASK-A", [])];
    world.turn(ASSISTED, [Reply::together(calls)]).exits(0);
    world.model.requests().last().unwrap().body.has("NESTED RULE");
}

#[test]
fn one_that_waits_for_a_job_holds_up_no_other() {
    let world = World::new();
    let wait = call("job", json!({"id": "j1", "wait_s": 60}));
    let job = background("until test -e go; do sleep 0.05; done; echo RELEASED");
    let one = delegate(&world, "general", "TASK-A", [wait]);
    let two = delegate(&world, "general", "TASK-B", [bash("sleep 0.5"), write("go", "")]);
    world.turn(ASSISTED, [job, Reply::together([one, two])]).exits(0);
    last_request(&world, "TASK-A").results()[0].has("RELEASED");
    replays(&world);
}
