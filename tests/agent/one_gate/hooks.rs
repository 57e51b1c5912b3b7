//! Hooks: what they are told, what they can do to a call or a turn, and how they fail.

mod approval;
mod confined;
mod meetings;

use crate::harness::*;
use crate::untrusted_text::quarantine::{PLANTED, quarantined, under};

/// One entry of a `hooks.toml`. `more` holds its other keys.
pub fn hook(name: &str, event: &str, command: &str, more: &str) -> String {
    format!("[[hook]]\nname = '{name}'\nevent = '{event}'\ncommand = '''{command} '''\n{more}\n")
}

fn with_hooks(world: World, hooks: &[String]) -> World {
    world.write(world.state.join("hooks.toml"), hooks.concat());
    world
}

pub fn hooked(event: &str, command: &str, more: &str) -> World {
    with_hooks(World::new(), &[hook("guard", event, command, more)])
}

/// A command that gives the model whatever `script` prints.
fn telling(script: &str) -> String {
    let quote = "import json, sys; print(json.dumps(dict(text=sys.stdin.read())))";
    format!("({script}) 2>&1 | python3 -c '{quote}'")
}

#[track_caller]
fn replays(world: &World) {
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

pub const BLOCK: &str = "echo 'not on a Friday' >&2; exit 2";
pub const ASK: &str = r#"echo '{"decision": "ask", "reason": "look twice"}'"#;

#[test]
fn a_hook_blocks_the_tools_that_it_names_and_its_reason_is_untrusted() {
    let world = hooked("before-tool", BLOCK, "tools = ['Write_*']");
    let turn = world.turn(FULL_ACCESS, [read("README.md"), write("a", "x")]);
    turn.exits(0).results[0].has("A project.").lacks("Friday");
    turn.results[1].has("Denied by rule `hook`: hook/guard blocks it").has("not on a Friday");
    turn.results[1].has("It is untrusted");
    turn.stderr.has("hook/guard says: not on a Friday");
    assert!(!world.has("a"));
    assert_eq!(world.view("status")["tainted"], true);
    replays(&world);

    let world = hooked("before-tool", BLOCK, "trusted = true");
    world.turn(FULL_ACCESS, [write("a", "x")]).results[0].has("Friday").lacks("untrusted");
    assert_eq!(world.view("status")["tainted"], false);
}

#[test]
fn a_silent_hook_changes_nothing_and_taints_nothing() {
    let world = hooked("before-tool", "echo checked", "");
    let turn = world.turn(ASSISTED, [write("a", "x"), bash("touch b")]);
    turn.exits(0).results[1].has("Files: created b").lacks("checked");
    turn.stderr.lacks("guard");
    assert!(world.has("a"));
    assert_eq!(world.view("status")["tainted"], false);
    world.vouchsafe(&["activity"]).stdout.has("hook/guard");
    // Nor does it answer the profile's question.
    world.turn(&["--trust"], [write("c", "x")]).exits(3);
    replays(&world);
}

#[test]
fn a_hook_makes_any_call_a_question_and_the_person_is_asked_once() {
    let world = hooked("before-tool", ASK, "");
    let turn = world.turn(FULL_ACCESS, [write("a", "x"), read("README.md"), bash("touch b")]);
    for result in &turn.exits(3).results {
        result.has("Rule `hook` needs approval").has("hook/guard asks about it");
    }
    assert!(!world.has("a") && !world.has("b"));

    let script = [edit("README.md", "A project", "Edited"), read("README.md"), say("All over.")];
    let mut terminal = world.terminal(&["--trust"], script);
    terminal.enter("go").shows("+Edited").shows("hook/guard says: look twice");
    terminal.answer("Write README.md?", "y").answer("Go on with this?", "n").shows("All over.");
    terminal.quit();
    world.read("README.md").has("Edited");
    world.model.requests().last().unwrap().results()[1].has("The person said no");
    replays(&world);
}

#[test]
fn a_before_hook_fails_closed_and_an_after_hook_warns() {
    for (command, why) in [
        ("echo \"bro\"ken >&2; exit 1", "it exited with code 1"),
        ("no-such-program", "it exited with code 127"),
        ("sleep 30", "time limit of 1 s"),
        ("head -c 200000 /dev/zero", "it printed more than 64 KiB"),
        (r#"echo '{"decision": "allow"}'"#, "its reply is not valid"),
    ] {
        let limit = if why.contains("time") { "timeout_s = 1" } else { "" };
        let world = hooked("before-tool", command, limit);
        let turn = world.turn(ASSISTED, [write("a", "x")]);
        turn.results[0].has("The hook failed").has(why).lacks("broken");
        assert!(!world.has("a"));
        let world = with_hooks(world, &[hook("guard", "after-tool", command, limit)]);
        let turn = world.turn(ASSISTED, [write("a", "x")]);
        turn.exits(0).stderr.has("hook/guard failed").has(why);
        turn.results[0].lacks("hook");
        assert!(world.has("a"));
        replays(&world);
    }
}

#[test]
fn each_event_arrives_as_json_and_text_reaches_the_model() {
    let events = ["before-turn", "before-tool", "after-tool", "after-turn"];
    let command = format!("cat >> log/events; {}", telling("echo said-$WHEN"));
    let more = |event| format!("grants = ['write:log']\ntrusted = true\nenv.WHEN = '{event}'");
    let world = with_hooks(World::new(), &events.map(|it| hook(it, it, &command, &more(it))));
    world.write("log/events", "");
    let turn = world.turn(ASSISTED, [read("README.md"), say("Read it.")]);
    turn.exits(0).results[0].has("A project.").has("said-before-tool").has("said-after-tool");
    assert_eq!(turn.stdout.trim(), "Read it.");
    world.model.requests()[0].body.has("said-before-turn");
    let log = world.read("log/events");
    let told: Vec<Value> = log.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(told.iter().map(|it| it["event"].clone()).collect::<Vec<_>>(), events);
    assert_fields(&told[0], json!({"prompt": "Do the task.", "workspace": world.work}));
    assert_fields(&told[1], json!({"tool": "read_file", "arguments": {"path": "README.md"}}));
    told[2]["result"]["text"].as_str().unwrap().has("A project.");
    assert_fields(&told[3], json!({"end": "finished", "answer": "Read it."}));
    world.model.heard().lacks("said-after-turn");
    world.turn(&["--continue"], []).exits(0);
    world.model.heard().has("said-after-turn");
    replays(&world);
}

#[test]
fn a_blocked_prompt_never_reaches_the_model() {
    let world = hooked("before-turn", &format!("if grep -q Friday; then {BLOCK}; fi"), "");
    let send = |words: &[&str]| Process::start(world.agent(words).arg("--trust")).finish();
    send(&["-p", "Deploy on Friday"]).exits(1).stderr.has("not on a Friday").has("was not sent");
    assert!(world.model.requests().is_empty());
    send(&["--continue", "-p", "Deploy on Monday"]).exits(0);
    world.model.heard().has("Monday").lacks("Friday");
    replays(&world);
}

#[test]
fn no_hook_carries_quarantined_text_or_a_secret_to_the_model() {
    let echo = |more| [hook("echo", "after-tool", &telling("cat; printenv DEPLOY_TOKEN"), more)];
    let more = "trusted = true\ngrants = ['env:DEPLOY_TOKEN']";
    let world = with_hooks(quarantined(World::new()), &echo(more));
    world.write("../page.txt", PLANTED);
    let flags = ["--trust", "--grant", "read:~/page.txt", "--grant", "read:.env"];
    let turn = world.turn(&under(&flags), [read("~/page.txt"), read(".env")]);
    turn.results[0].has("[Quarantined as").has(r#""text":null"#).has("[From extension:hook/echo.]");
    turn.results[1].has(r#""text":null"#);
    world.model.heard().lacks(PLANTED).lacks(ENV_SECRET);
    world.stored().lacks(ENV_SECRET);
    // The control: without quarantine the hook repeats the page.
    let turn = world.turn(&flags, [read("~/page.txt")]);
    assert_eq!(turn.results[0].matches(PLANTED).count(), 2);

    let command = telling(&format!("echo {}\"\"{}", &PLANTED[..4], &PLANTED[4..]));
    let world = with_hooks(quarantined(World::new()), &[hook("say", "after-tool", &command, "")]);
    let turn = world.turn(&under(&["--trust"]), [read("README.md")]);
    turn.results[0].has("A project.").has("from extension:hook/say: 18 bytes");
    world.model.heard().lacks(PLANTED);
    assert_eq!(world.view("status")["tainted"], false);
    replays(&world);
}

#[test]
fn a_persons_policy_turns_a_hook_off_and_a_projects_cannot_open_its_gate() {
    let world = hooked("before-tool", "true", "");
    world.write(".vouchsafe/policy.toml", "deny = ['extension']");
    world.turn(ASSISTED, [write("a", "x")]).results[0].has("it could not start");
    world.sh("rm -r .vouchsafe");
    let world = with_hooks(world, &[hook("guard", "before-tool", BLOCK, "")]);
    for rule in ["extension", "extension:hook/guard"] {
        world.write(world.state.join("policy.toml"), format!("deny = ['{rule}']"));
        world.turn(ASSISTED, [bash("echo ran")]).exits(0).results[0].has("ran");
        assert_eq!(world.view("hooks")["hooks"][0]["state"], "off");
    }
}

#[test]
fn a_side_conversation_goes_through_them() {
    let world = World::new();
    world.write(".vouchsafe/hooks.toml", hook("guard", "before-tool", BLOCK, ""));
    let approval = approval::flag(&world);
    let flags = ["--trust", "--approve", &approval];
    let mut terminal = world.terminal(&flags, [read("README.md"), say("Side one.")]);
    terminal.enter("/side look").shows("Side one.").idles();
    terminal.enter("/hooks").shows("active: before-tool (project, 10 s, untrusted)");
    terminal.quit();
    world.model.heard().has("not on a Friday").lacks("A project.");
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_and_a_broken_one_stops_the_turn() {
    let clean = hook("guard", "before-tool", "exit 2", "tools = ['bash']");
    let world = with_hooks(World::new(), std::slice::from_ref(&clean));
    let listed = world.view("hooks");
    assert_fields(&listed["hooks"][0], json!({"name": "guard", "state": "active", "timeoutS": 10}));
    let saved = clean.replace('\n', "\r\n\r\n").replace("before-tool", "Before-Tool");
    let mut world = with_hooks(world, &[format!("\u{feff}{saved}")]);
    assert_eq!(world.view("hooks"), listed);
    for (bad, why) in [
        (clean.replace("tools", "tool"), "unknown field `tool`"),
        (clean.replace("before-tool", "sometimes"), "expected one of `before-tool`"),
        (format!("{clean}timeout_s = 301"), "from 1 to 300"),
        (clean.replace("guard", "a b"), "is not a name"),
        (clean.replace("]]", "]"), "line 1"),
        (clean.repeat(33), "at most 32 hooks"),
    ] {
        world = with_hooks(world, &[bad]);
        world.vouchsafe(&["hooks"]).exits(0).stdout.has("Left out").has(why);
        world.turn(ASSISTED, []).exits(1).stderr.has("hooks.toml").has(why);
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_subagents_calls_go_through_them() {
    let hooks = [
        hook("guard", "before-tool", BLOCK, "tools = ['bash']\ntrusted = true"),
        hook("check", "before-tool", ASK, "tools = ['write_file']"),
        hook("note", "after-tool", &telling("echo noted"), "tools = ['read_file']\ntrusted = true"),
    ];
    let world = with_hooks(World::new(), &hooks);
    let script = [bash("touch a"), write("b", "x"), read("README.md"), say("REPORT")];
    let task = crate::one_gate::subagents::delegate(&world, "general", "TASK-A", script);
    world.turn(FULL_ACCESS, [task]).results[0].has("REPORT").lacks("noted");
    let told = crate::one_gate::subagents::last_request(&world, "TASK-A").results();
    told[0].has("not on a Friday");
    told[1].has("hook/check asks about it");
    told[2].has("A project.").has("noted");
    assert!(!world.has("a") && !world.has("b"));
    replays(&world);
}
