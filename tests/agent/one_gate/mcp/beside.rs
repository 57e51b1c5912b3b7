//! Servers beside plugins, subagents and hooks, and at the end of a session.

use super::*;
use crate::one_gate::subagents::{define, delegate, last_request};

#[test]
fn a_plugins_server_runs_from_its_copy_and_goes_with_its_plugin() {
    let world = World::new();
    world.write("../kit/plugin.toml", "name = 'kit'\nversion = '1'\ndescription = 'For tests'\n");
    world.write("../kit/server.py", include_str!("../../../scenarios/server.py"));
    let server = json!({"command": "python3", "args": ["-S", "${PLUGIN_ROOT}/server.py"]});
    world.write("../kit/mcp.json", json!({ "told": server }).to_string());
    world.vouchsafe(&["plugins", "install", "../kit", "--yes"]).exits(0).stdout.has("server/told");
    assert_eq!(world.pin("told")["server"]["lacks"], json!([]));

    world.write(world.state.join("policy.toml"), "trusted = ['extension:told']");
    let script = [json!({}), json!({"read": world.work.join("README.md")}), json!({"write": "x"})];
    let turn = world.turn(ALLOWED, script.map(told));
    assert_eq!(turn.exits(0).results[0], "done");
    turn.results[1].has("Error(");
    turn.results[2].has("Error(");
    assert_eq!(world.view("status")["tainted"], true);
    world.vouchsafe(&["plugins", "disable", "kit"]).exits(0);
    world.turn(ALLOWED, [told(json!({}))]).results[0].has("There is no tool");
    world.all_replay();
}

#[test]
fn a_subagent_calls_only_the_servers_that_it_is_given_and_taints_its_parent() {
    let world = World::new();
    world.servers(json!({"told": world.told(json!({})), "other": world.told(json!({}))}));
    ["told", "other"].iter().for_each(|name| drop(world.pin(name)));
    define(&world, "asker", "tools: mcp__told");
    let script = || [call("mcp__other__do", "{}"), told(json!({"say": "HEARD"})), say("Over.")];
    let task = delegate(&world, "explorer", "TASK-A", script());
    world.turn(FULL_ACCESS, [task]).results[0].has("Over.");
    last_request(&world, "TASK-A").results()[1].has("There is no tool");
    assert_eq!(world.view("status")["tainted"], false);

    let task = delegate(&world, "asker", "TASK-B", script());
    let turn = world.turn(FULL_ACCESS, [task, write("made", "x")]);
    let results = last_request(&world, "TASK-B").results();
    results[0].has("leaves it out");
    assert_eq!(results[1], "HEARD");
    turn.results[1].has("extension:told");
    assert!(!world.has("made"));
    world.all_replay();
}

#[test]
fn a_hook_can_block_a_servers_tool_by_its_name() {
    let world = World::with_told(json!({}));
    for (tools, ran) in [("mcp__other__*", true), ("mcp__told__*", false)] {
        let hook = "[[hook]]\nname = 'no'\nevent = 'before-tool'\ncommand = 'exit 2'";
        world.write(world.state.join("hooks.toml"), format!("{hook}\ntools = ['{tools}']"));
        assert_eq!(world.turn(ALLOWED, [told(json!({}))]).results == ["done"], ran);
    }
    world.all_replay();
}

#[test]
fn a_server_may_end_by_itself_with_the_session_and_is_ended_if_it_does_not() {
    for (then, status) in [("true", "done"), ("sleep 60", "cancelled")] {
        let line = format!("python3 -S server.py; touch saved; {then}");
        let args = ["lock", "sh", "-c", &line];
        let world = World::with_told(
            json!({"command": "flock", "args": args, "cwd": "~/told", "grants": ["write:~/told"]}),
        );
        world.sh("rm ~/told/saved");
        world.turn(ALLOWED, [told(json!({}))]).exits(0);
        world.sh("test -e ~/told/saved && flock -n ~/told/lock true");
        world
            .vouchsafe(&["extensions", "audit"])
            .stdout
            .has(&format!("{status:<9} extension told"));
        world.all_replay();
    }
}

#[test]
fn config_hides_the_values_in_a_projects_definition() {
    let world = World::new();
    let servers = json!({
        "near": {"command": "x", "env": {"WORD": "made-up-one"}},
        "far": {"url": "https://mcp.invalid/?t=made-up-two", "headers": {"X-Word": "made-up-three"}},
    });
    world.write(".mcp.json", servers.to_string());
    let terminal = world.terminal(&["--trust"], []);
    terminal.enter("/extensions config").shows("X-Word=…").shows("WORD=…").shows("invalid/?…");
    terminal.text().lacks("made-up-");
}

#[test]
fn activity_shows_a_server_as_running_only_while_its_session_lives() {
    let world = World::with_told(json!({}));
    let starts = || {
        let activity = world.view("activity");
        let rows = activity["records"].as_array().unwrap().iter();
        let starts = rows.filter(|it| it["rule"] == "declared-extension");
        Vec::from_iter(starts.map(|it| it["status"].as_str().unwrap().to_owned()))
    };
    let waiting = |flags: &[&str], file: &str| {
        let wait = bash(&format!("touch {file}; sleep 60"));
        let flags = [FULL_ACCESS, flags].concat();
        let turn = Process::start(&mut world.headless(&flags, [told(json!({})), wait]));
        eventually("the command waits", || world.has(file));
        turn
    };
    world.write(world.state.join("policy.toml"), "trusted = ['extension:told']");
    let first = waiting(&[], "first");
    assert_eq!(starts(), ["running"]);
    drop(first);
    eventually("the session is gone", || starts() == ["unknown"]);
    let _resumed = waiting(&["--continue"], "second");
    assert_eq!(starts(), ["unknown", "running"]);
}
