//! Definition files, and how they are fixed.

use super::{define, delegate, last_request, replays, tools};
use crate::harness::*;

#[test]
fn other_agents_ways_of_naming_tools_are_understood_and_never_give_more() {
    let cases: [(&str, &[&str]); 13] = [
        ("tools: Read, Grep, LS, WebSearch", &["read_file", "grep", "list_dir"]),
        ("Tools:\n  - READ\n  - MultiEdit", &["read_file", "edit_file"]),
        ("tools: Glob Bash(git log, write )", &["glob"]),
        ("tools: []", &[]),
        ("tools: Read, Bash\ndisallowedTools: Bash(rm:*)", &["read_file"]),
        (
            "tools:\n  write: false\n  edit: false\n  bash: false\n  webfetch: false",
            &["read_file", "grep", "glob", "list_dir"],
        ),
        ("tools: Write, Bash\npermissionMode: plan", &["bash"]),
        ("allowed-tools: Read", &["read_file"]),
        ("tools:\n  '*': false\n  grep: true", &["grep"]),
        ("disallowedTools: '*'", &[]),
        ("tools: Read, Write, WebFetch, Bash\ndisallowedTools: W*", &["read_file", "bash"]),
        (
            "permission:\n  edit: deny\n  bash:\n    git push: deny\n  webfetch: ask",
            &["read_file", "grep", "glob", "list_dir", "fetch"],
        ),
        ("permission: deny", &[]),
    ];
    let world = World::new();
    let calls = cases.iter().enumerate().map(|(index, (fields, _))| {
        define(&world, &format!("a.net{index}"), fields);
        delegate(&world, &format!("a.net{index}"), &format!("TASK-{index}."), [])
    });
    world.turn(&[], [Reply::together(calls)]).exits(0);
    for (index, (fields, expected)) in cases.iter().enumerate() {
        assert_eq!(tools(&last_request(&world, &format!("TASK-{index}."))), *expected, "{fields}");
    }
    replays(&world);
}

#[test]
fn definitions_are_fixed_at_the_first_prompt_and_outlast_resume() {
    let world = World::new();
    let text = "\u{feff}\r\n---\r\nName: Critic\r\ndescription: Finds faults.\r\ntools: Read\r\n---\r\nFIRST WORDS\r\n";
    let file = world.write(world.state.join("agents/file.md"), text);
    world.write(world.state.join("agents/broken.md"), "No fields.");
    world.turn(&[], []).exits(0).stderr.has("an agent is left out").has("broken.md");
    world.model.heard().has("critic: Finds faults.");

    world.write(file, "---\nname: critic\ndescription: Other.\n---\nLATER WORDS\n");
    define(&world, "latecomer", "");
    let calls =
        [delegate(&world, "critic", "TASK-A", []), delegate(&world, "latecomer", "TASK-B", [])];
    world.turn(&["--continue"], calls).exits(0).results[1].has("There is no agent");
    assert_eq!(tools(&last_request(&world, "TASK-A")), ["read_file"]);
    world.model.heard().has("FIRST WORDS").lacks("LATER WORDS");
    replays(&world);

    world.turn(&[], [delegate(&world, "critic", "TASK-C", [])]).exits(0);
    last_request(&world, "TASK-C").body.has("LATER WORDS");
}

#[test]
fn a_plugins_agent_taints_and_goes_with_its_plugin() {
    let world = World::new();
    world.write("../kit/plugin.toml", "name = 'kit'");
    world.write("../kit/agents/helper.md", "---\ndescription: Helps.\ntools: Write\n---\nHelp.\n");
    let installed = world.vouchsafe(&["plugins", "install", "../kit", "--yes"]);
    installed.exits(0).stdout.has("agent/helper");
    let task = || [delegate(&world, "helper", "TASK", [write("a", "x")])];
    world.turn(ASSISTED, task()).exits(3);
    last_request(&world, "TASK").results()[0].has("untrusted text from plugin kit");
    world.vouchsafe(&["plugins", "remove", "kit"]).exits(0);
    world.turn(&["--continue"], task()).exits(0).results[1].has("There is no agent");
    replays(&world);
}

#[test]
fn a_projects_definitions_need_trust_and_go_when_it_does() {
    let world = World::new();
    world.write(".claude/agents/local.md", "---\ndescription: PROJECT WORDS\n---\nHelp.\n");
    let result = |flags: &[&str]| {
        let turn = world.turn(flags, [delegate(&world, "local", "TASK", [say("REPORT")])]);
        turn.exits(0).results.last().unwrap().clone()
    };
    result(&["--no-trust"]).has("There is no agent");
    world.model.heard().lacks("PROJECT WORDS");
    result(&["--trust"]).has("REPORT");
    result(&["--continue", "--no-trust"]).has("There is no agent");
    world.model.requests().last().unwrap().body.lacks("PROJECT WORDS");
    replays(&world);
}

#[test]
fn a_description_needs_no_quotes() {
    let world = World::new();
    let text = "---\ndescription: Use it so. Context: a \"bug\"\ntools: Read\n---\nHelp.\n";
    world.write(world.state.join("agents/loose.md"), text);
    world.turn(&[], [delegate(&world, "loose", "TASK", [])]).exits(0).stderr.lacks("left out");
    world.model.heard().has("loose: Use it so. Context: a ");
    assert_eq!(tools(&last_request(&world, "TASK")), ["read_file"]);
}
