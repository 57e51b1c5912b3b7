//! A definition that was copied from another agent has no grants, and is told which it needs.

use super::*;

#[test]
fn a_path_that_it_cannot_see_is_named_with_its_grant() {
    let world = World::new();
    world.servers(json!({"told": world.told(json!({"grants": []}))}));
    let grant = format!("read:{}", world.home.join("told").display());
    let failed = world.vouchsafe(&["mcp", "pin", "told"]);
    failed.exits(1).stderr.has(&format!("Adding {grant} to")).has("mcp.json");
    world.servers(json!({"told": world.told(json!({"grants": [grant]}))}));
    assert_eq!(world.pin("told")["server"]["lacks"], json!([]));

    world.write("node_modules/a/bin/main.js", "");
    let args = ["node_modules/a/bin/main.js", ".", "/etc/passwd", "no/such", "${HOME}"];
    world.servers(json!({"a": {"command": "node", "args": args}}));
    let lacks = world.server_status(&[])["items"][0]["lacks"].take();
    lacks.to_string().has("read:. to").has("read:node_modules to");
    assert_eq!(lacks.as_array().unwrap().len(), 2, "{lacks}");
}

#[test]
fn a_host_that_it_was_refused_is_named_while_it_runs_and_after_any_fault() {
    let world = World::with_told(json!({}));
    // It is refused by its name, before any lookup.
    let fetch = || told(json!({"fetch": "http://refused.invalid/"}));
    let grant = "Adding net:refused.invalid:80 to its grants";
    world.turn(ALLOWED, [told(json!({}))]).exits(0).stderr.lacks("MCP server told");
    world.turn(ALLOWED, [fetch()]).stderr.has("told is running. No connection").has(grant);
    let turn = world.turn(ALLOWED, [fetch(), told(json!({"fault": "flood"}))]);
    turn.stderr.lines().find(|it| it.contains("told is unhealthy")).unwrap().to_owned().has(grant);
    world.all_replay();
}
