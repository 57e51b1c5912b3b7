//! `/tools` and `vouchsafe tools`.

use crate::harness::*;

fn state_of(world: &World, id: &str) -> Value {
    let view = world.view("tools");
    let tools = view["tools"].as_array().unwrap();
    tools.iter().find(|tool| tool["id"] == id).unwrap()["state"].clone()
}

#[test]
fn the_working_tools_are_exactly_those_that_the_model_is_given() {
    let world = World::new();
    let view = world.view("tools");
    assert_fields(
        &view["tools"][0],
        json!({"id": "read_file", "category": "read", "modality": "text", "state": "working"}),
    );
    assert_eq!(state_of(&world, "job"), "working");
    assert_eq!(state_of(&world, "reveal"), "unconfigured");
    assert!(!world.state.join("sessions").exists(), "a view makes no session");

    world.turn(&[], []).exits(0);
    let request = world.model.requests()[0].json();
    let given = request["tools"].as_array().unwrap().iter().map(|it| &it["function"]["name"]);
    let working = view["tools"].as_array().unwrap().iter().filter(|it| it["state"] == "working");
    assert_eq!(Vec::from_iter(given), Vec::from_iter(working.map(|it| &it["id"])));
}

#[test]
fn a_disabled_tool_is_not_advertised_or_run_until_it_is_enabled_and_resume_keeps_that() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/tools disable BASH").shows("bash: disabled.");
    terminal.quit();
    assert_eq!(state_of(&world, "bash"), "disabled");
    let turn = world.turn(&["--continue"], [bash("touch made")]);
    turn.results[0].has("The person ran /tools disable bash.");
    world.model.requests()[0].json()["tools"].to_string().lacks(r#""name":"bash""#);
    assert!(!world.has("made"));

    let mut terminal = world.terminal(&["--continue"], [bash("touch made"), say("Over.")]);
    terminal.enter("/tools enable bash").shows("bash: working.");
    terminal.enter("Go.").shows("Over.");
    terminal.quit();
    assert!(world.has("made"));
    world.vouchsafe(&["activity"]).stdout.has("tool bash  (keystroke /tools)");
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn each_action_says_what_it_found() {
    let world = World::new();
    world.write(world.state.join("policy.toml"), "deny = ['net']");
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("/tools search zebra").shows("No tool matches.");
    terminal.enter("/tools search url").shows("fetch network text working");
    terminal.enter("/tools inspect grep").shows("glob (string, optional)");
    terminal.enter("/tools inspect nope").shows("There is no tool nope.");
    terminal.enter("/tools enable").shows("Usage: /tools");
    terminal.enter("/tools diagnose").shows("Rule `net` of the user policy denies");
    terminal.shows("skill: unconfigured. There is no skill.");
    terminal.enter("/tools retest bash").shows("bash passed: a command ran").idles();
    terminal.enter("/tools retest grep").shows("grep passed").idles();
    terminal.enter("/tools retest reveal").shows("reveal failed its test: It needs").idles();
    terminal.enter("/tools browse list_dir").shows("List one directory");
    terminal.keys("\r").shows("Id list_dir");
    terminal.quit();
    assert_eq!(world.view("status")["tainted"], false);
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn disabling_holds_for_a_reply_that_is_under_way_and_for_a_side_conversation() {
    let world = World::new();
    let wait = bash("touch waiting; until [ -e go ]; do sleep 0.05; done");
    let script = [
        Reply::together([wait, read("README.md")]),
        say("Main over."),
        read("README.md"),
        say("Side over."),
    ];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("Go.");
    eventually("the command waits", || world.has("waiting"));
    terminal.enter("/tools disable read_file").shows("read_file: disabled.");
    world.write("go", "");
    terminal.shows("Main over.").idles();
    terminal.enter("/side look").shows("Side over.").idles();
    terminal.quit();
    let last = world.model.requests().pop().unwrap();
    last.results().last().unwrap().has("The person ran /tools disable read_file.");
    last.json()["tools"].to_string().has(r#""name":"grep""#).lacks(r#""name":"read_file""#);
    world.model.heard().lacks("A project.");
}
