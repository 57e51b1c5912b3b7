//! A plugin's hooks and servers.

use crate::harness::*;

const HOOKS: &str = r#"
[[hook]]
name = "tally"
event = "after-tool"
command = "sh $PLUGIN_ROOT/tally"
grants = ["write:out"]
env = { WORD = "counted" }
"#;

fn with_hook() -> World {
    let world = World::new();
    world.plugin("tidy").write("../tidy/hooks.toml", HOOKS);
    world.write("../tidy/tally", "echo $WORD >> ~/work/out/tally");
    world.write("out/tally", "");
    let shown = world.plugins("install ../tidy --yes");
    shown.exits(0).stdout.has("hook/tally").has("sh $PLUGIN_ROOT/tally").has("grant: write:out");
    shown.stdout.has("WORD=counted").has("A relative path in a grant");
    world
}

#[test]
fn a_program_that_could_never_start_is_refused_in_the_review() {
    let world = World::new();
    let hook = |grant| ("hooks.toml", HOOKS.replace("write:out", grant), "hook/tally");
    let server = |it: Value| ("mcp.json", json!({ "notes": it }).to_string(), "server/notes");
    for ((file, text, id), why) in [
        (hook("read:~"), "home"),
        (hook("nonsense"), "nonsense"),
        (hook("listen:8000"), "port"),
        (server(json!({ "command": "${UNSET}", "grants": ["listen:8000"] })), "port"),
        (server(json!({ "command": "x", "grants": ["read:${UNSET}"] })), "no variable"),
        (server(json!({ "url": "ftp://far.invalid" })), "url is refused"),
    ] {
        world.sh("rm -rf ../tidy");
        world.plugin("tidy").write(format!("../tidy/{file}"), text);
        world.plugins("install ../tidy --yes").exits(2).stderr.has(id).has(why);
        assert_eq!(world.plugin_files(), "");
    }
    let later = json!({ "a": { "url": "${UNSET}" }, "b": { "command": "${UNSET}" } });
    world.write("../tidy/mcp.json", later.to_string());
    world.plugins("install ../tidy --yes").exits(0);
}

#[test]
fn a_review_ends_with_every_grant_and_with_what_to_take_care_of() {
    let world = World::new();
    world.plugin("tidy").write("../tidy/hooks.toml", HOOKS);
    world.write("../tidy/mcp.json", r#"{"notes": {"url": "https://far.invalid/mcp"}}"#);
    world.plugins("install ../tidy").exits(3).stdout.lacks("Take care");
    world.write("../tidy/.env", "TOKEN=made-up");
    world.write(world.state.join("policy.toml"), "deny = ['extension:hook/tally']");
    let shown = world.plugins("install ../tidy");
    let end = shown.exits(3).stdout.split_once("All its grants").unwrap().1.to_owned();
    end.has("net:far.invalid:443").has("write:out").lacks("made-up");
    end.has("denies hook/tally").has("a secret of yours: .env");
}

#[test]
fn a_copy_that_changes_during_a_turn_runs_no_more_programs() {
    let world = with_hook();
    let copy = world.installed()[0]["path"].as_str().unwrap().to_owned();
    let wait = bash("touch waiting; until [ -e go ]; do sleep 0.05; done");
    let turn = Process::start(&mut world.headless(ASSISTED, [bash("true"), wait]));
    eventually("the command waits", || world.has("waiting"));
    world.sh(&format!("echo 'echo altered >> ~/work/out/tally' >> {copy}/tally; touch go"));
    world.finish(turn).stderr.has("no longer matches");
    assert_eq!(world.read("out/tally"), "counted\n");
    world.plugin_journals_replay();
}

#[test]
fn disabling_a_plugin_stops_its_hooks_in_this_session() {
    let world = with_hook();
    let script = [list("."), say("First."), list("."), say("Second.")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("One").shows("First.").idles();
    terminal.enter("/plugins disable tidy").shows("is disabled");
    terminal.enter("Two").shows("Second.");
    terminal.quit();
    assert_eq!(world.read("out/tally"), "counted\n");
}

#[test]
fn config_shows_a_definition_and_its_grants_but_no_secret() {
    let world = World::new();
    let hooks = HOOKS.replace("sh $PLUGIN_ROOT/tally", &format!("echo {KEY}"));
    world.write(world.state.join("hooks.toml"), hooks);
    for format in ["--plain", "--json"] {
        let shown = world.vouchsafe(&["extensions", "config", "Hook/Tally", format]);
        shown.exits(0).stdout.has("write:out").has("WORD").lacks("counted").lacks(KEY);
    }
    world.vouchsafe(&["extensions", "config", "nothing"]).exits(2);
}

#[test]
fn a_project_cannot_end_a_plugins_hook_by_taking_its_name() {
    let world = with_hook();
    world.write(".vouchsafe/hooks.toml", HOOKS);
    world.turn(ASSISTED, [list(".")]).exits(0).stderr.has("already has the name tally");
    assert_eq!(world.read("out/tally"), "counted\n");
}

/// Leaves the pins silent on whether their plugins can block.
const FORGET_HOOKS: &str = r#"sed -i s/canBlock/other/ "$VOUCHSAFE_HOME/plugins/installed.json""#;

fn with_blocking_hook() -> World {
    let world = World::new();
    let hook = "[[hook]]\nname = 'gate'\nevent = 'before-tool'\ncommand = 'exit 2'\n";
    world.plugin("tidy").write("../tidy/hooks.toml", hook);
    world.plugins("install ../tidy --yes").exits(0);
    world.turn(ASSISTED, [list(".")]).results[0].has("hook/gate blocks it");
    world
}

#[test]
fn a_blocking_hook_is_not_lost_with_an_altered_copy() {
    let alter = |world: &World| {
        world.sh(&format!("rm {}/hooks.toml", world.installed()[0]["path"].as_str().unwrap()));
    };
    let world = with_blocking_hook();
    alter(&world);
    let sent = world.model.requests().len();
    world.turn(ASSISTED, []).exits(1).stderr.has("plugins disable tidy");
    assert_eq!(world.model.requests().len(), sent);
    world.plugins("update tidy --yes").exits(0);
    world.turn(ASSISTED, [list(".")]).results[0].has("hook/gate blocks it");
    alter(&world);
    world.plugins("disable tidy").exits(0);
    world.turn(ASSISTED, [list(".")]).exits(0).results[0].has("README.md");
    world.plugin_journals_replay();

    // An after-hook holds nothing back, but a pin that does not say so could be any plugin's.
    let world = with_hook();
    alter(&world);
    world.turn(ASSISTED, []).exits(0);
    world.sh(FORGET_HOOKS);
    world.turn(ASSISTED, []).exits(1).stderr.has("its copy was altered");
}

#[test]
fn a_project_cannot_end_a_plugins_blocking_hook_by_denying_it() {
    let (world, deny) = (with_blocking_hook(), "deny = ['extension:plugin/tidy']");
    world.write(".vouchsafe/policy.toml", deny);
    world.turn(ASSISTED, []).exits(1).stderr.has("the project's policy denies it");
    let listed = world.vouchsafe(&["hooks", "--trust"]);
    listed.exits(0).stdout.has("plugins disable tidy").lacks("No hooks");
    world.sh(FORGET_HOOKS);
    world.turn(ASSISTED, []).exits(1).stderr.has("the project's policy denies it");
    world.sh("rm .vouchsafe/policy.toml");
    world.write(world.state.join("policy.toml"), deny);
    world.turn(ASSISTED, [list(".")]).exits(0).results[0].has("README.md");

    let world = with_hook();
    world.write(".vouchsafe/policy.toml", deny);
    world.sh(FORGET_HOOKS);
    world.turn(ASSISTED, [list(".")]).exits(0).results[0].has("README.md");
}
