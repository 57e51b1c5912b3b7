//! A server that misbehaves costs only its own tools.

use super::*;

fn faulty(world: &World, fault: &str) -> Value {
    let seconds = if fault == "hang" { 1 } else { 60 };
    world.told(json!({"args": ["-S", "${HOME}/told/server.py", fault], "timeoutSeconds": seconds}))
}

#[test]
fn each_fault_at_the_start_is_named() {
    let world = World::new();
    for (fault, said) in [
        ("hang", "no answer in 1 s"),
        ("crash", "exited with code 1 | out of cheese"),
        ("line", "a line of over 32 MiB"),
        ("flood", "flood"),
        ("junk", "flood"),
        ("many", "over 100 tools"),
        ("pages", "list of tools is over 4 MiB"),
        ("schema", "inputSchema is not an object"),
    ] {
        world.servers(json!({"told": faulty(&world, fault)}));
        world.vouchsafe(&["mcp", "pin", "told"]).exits(1).stderr.has("is unhealthy").has(said);
    }
    world.servers(json!({"told": {"command": "no-such-program"}}));
    world.vouchsafe(&["mcp", "pin", "told"]).exits(1).stderr.has("no-such-program");
    world.all_replay();
}

#[test]
fn a_fault_in_a_call_withdraws_that_servers_tools_and_taints_nothing() {
    let world = World::new();
    let told_in = |seconds| world.told(json!({ "timeoutSeconds": seconds }));
    world.servers(json!({"told": told_in(60), "good": told_in(60)}));
    ["told", "good"].iter().for_each(|name| drop(world.pin(name)));
    for (fault, said) in [("crash", "out of cheese"), ("flood", "flood"), ("hang", "no answer")] {
        world.servers(
            json!({"told": told_in(if fault == "hang" { 3 } else { 60 }), "good": told_in(60)}),
        );
        let script =
            [told(json!({ "fault": fault })), told(json!({})), call("mcp__good__do", "{}")];
        let turn = world.turn(FULL_ACCESS, script);
        turn.exits(0).stderr.has("MCP server told is unhealthy").has(said);
        turn.results[0].has("gave no answer");
        turn.results[1].has("tried again after the next prompt");
        assert_eq!(turn.results[2], "done");
        assert!(!world.advertised().contains(&"mcp__told__do".to_owned()));
    }
    world.model.heard().lacks("cheese");
    world.all_replay();
}

#[test]
fn a_bad_schema_costs_one_tool_and_odd_names_are_mapped() {
    let world = World::new();
    world.servers(json!({"told": faulty(&world, "mixed")}));
    let server = world.pin("told")["server"].take();
    server["leftOutTools"].to_string().has("bad: its inputSchema has a bad `properties`");
    let ids: Vec<_> =
        server["tools"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let turn = world.turn(ALLOWED, ids.iter().map(|id| call(id, "{}")));
    assert_eq!(turn.exits(0).results, ["done"; 4]);
}

#[test]
fn a_long_result_is_shown_as_a_window() {
    let world = World::with_told(json!({}));
    let long = world.write(world.home.join("told/long.txt"), "A line.\n".repeat(100_000));
    let turn = world.turn(ALLOWED, [told(json!({ "read": long })), told(json!([1]))]);
    assert!(turn.exits(0).results[0].has("Shortened from 800000 bytes").len() < 40_000);
    turn.results[1].has("Bad arguments");
}
