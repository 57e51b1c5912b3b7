//! What the slash commands do.

use crate::harness::*;

#[test]
fn mode_profile_and_rules_change_what_is_allowed() {
    let world = World::new();
    let terminal = world.terminal(
        &["--trust"],
        [write("a", "1"), say("One."), bash("touch b"), say("Two."), read("README.md")],
    );
    terminal.enter("/mode plan").enter("Go.").shows("One.").shows("denied write_file");
    terminal.keys("\x1b[Z").shows("mode build").enter("/allow-code on").enter("Go.").shows("Two.");
    assert!(!world.has("a") && world.has("b"));
    terminal.enter("/perm profile assisted").enter("/permissions deny read").enter("Go.");
    terminal.shows("denied read_file").window().has("assisted");
}

#[test]
fn trust_decides_whether_instructions_are_loaded() {
    let world = World::new();
    world.write("CLAUDE.md", "\u{feff}Root rule.\r\n");
    world.write("sub/AGENTS.md", "Nested rule.");
    world.write("sub/code.txt", "code");
    let terminal = world.terminal(&[], [say("One."), read("sub/code.txt")]);
    terminal.answer("Do you trust", "n").enter("Go.").shows("One.");
    world.model.heard().lacks("Root rule.");
    terminal.enter("/trust .").enter("Go.").shows("Done.");
    world.model.requests()[1].body.has("Root rule.").lacks("Nested rule.");
    world.model.requests()[2].body.has("Nested rule.");
    terminal.enter("/untrust sub").enter("/trust").shows_times("work/sub", 2);
}

#[test]
fn a_remembered_trust_answer_is_not_asked_again() {
    let world = World::new();
    let mut terminal = world.terminal(&[], []);
    terminal.answer("Do you trust", "Y");
    terminal.quit();
    let terminal = world.terminal(&[], []);
    terminal.shows("kept").idles().text().lacks("Do you trust");
}

#[test]
fn clear_drops_the_conversation_and_its_grants() {
    let world = World::new();
    let terminal = world.terminal(&["--trust"], []);
    terminal.enter("/rename first").enter("/vouch ls").enter("/add-dir ~/notes");
    terminal.enter("Old prompt.").shows("Done.").idles();
    let first = world.view("status");
    assert_eq!(
        (&first["name"], first["vouchedCommands"].as_array().unwrap().len()),
        (&json!("first"), 1)
    );
    terminal.enter("/clear").shows("A new session.").enter("New prompt.");
    eventually("the model is asked", || world.model.requests().len() == 2);
    world.model.requests()[1].body.has("New prompt.").lacks("Old prompt.");
    assert_fields(&world.view("status"), json!({"vouchedCommands": [], "addedDirectories": []}));
}

#[test]
fn activity_is_filtered_and_opens_a_records_evidence() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, [read("README.md"), bash("echo $((6*7))-out")]);
    terminal.enter("Go.").shows("Done.").enter("/activity").shows("q closes").shows("read_file");
    terminal.enter("/bash");
    eventually("it is filtered", || !terminal.window().contains("read_file"));
    terminal.keys("\r").shows("Evidence for").keys("G").shows("42-out");
    terminal.keys("qq").idles();
}

#[test]
fn a_view_changes_nothing() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("Go.").shows("Done.").idles();
    let journal = || world.read(world.session().join("journal.jsonl"));
    let before = journal();
    for (command, sign) in [
        ("/status", "Journal head"),
        ("/permissions", "write within reach"),
        ("/config", "Settings file"),
        ("/settings show_reasoning", "show_reasoning not set"),
        ("/keybinds", "Ctrl-R"),
        ("/help", "/allow-code"),
        ("/help approvals", "A paste never answers"),
    ] {
        terminal.enter(command).shows(sign);
    }
    terminal.enter("/transcript").shows("q closes").keys("q").idles();
    terminal.enter("/help find endorses").shows("q closes").shows("/trust conversation");
    assert_eq!(journal(), before);
}

#[test]
fn the_model_and_the_theme_persist() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("/model").shows("scripted in use").keys("\x1b").idles();
    terminal.enter("/model other").enter("/theme").shows("preview").enter("light");
    terminal.enter("Go.").shows("Done.");
    assert_eq!(world.model.requests()[0].json()["model"], "other");
    world.vouchsafe(&["-p", "Go."]).exits(0);
    assert_eq!(world.model.requests()[1].json()["model"], "other");
    world.read(world.state.join("config.toml")).has(r#"theme = "light""#);
}

#[test]
fn a_bad_argument_says_why_and_changes_nothing() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("/permissions").shows("Revision");
    let before = world.view("permissions");
    for (command, why) in [
        ("/add-dir ~/nowhere", "nowhere"),
        ("/add-dir .", "already"),
        ("/add-dir ~", "home"),
        ("/mode fast", "plan"),
        ("/boundaries grant read:~/notes --for soon", "not a time"),
        ("/vouch revoke v99", "v99"),
        ("/status now", "Usage: /status"),
        ("/theme mauve", "dark"),
    ] {
        let errors = || terminal.text().matches("\n! ").count();
        let so_far = errors();
        terminal.enter(command);
        eventually(command, || errors() > so_far);
        terminal.text().rsplit("\n! ").next().unwrap().has(why);
    }
    assert_eq!(world.view("permissions"), before);
}

#[test]
fn init_asks_the_model_for_instructions() {
    let world = World::new();
    world.terminal(ASSISTED, []).enter("/init").shows("Done.");
    world.model.heard().has("write an AGENTS.md").lacks("/init");
}

#[test]
fn a_shell_line_runs_unconfined_and_is_journalled() {
    let world = World::new();
    let mut terminal = world.terminal(&["--no-trust"], []);
    terminal.enter("!cat ~/notes/diary.txt").answer("outside the sandbox?", "y").shows(HOME_SECRET);
    terminal.idles().enter("What was it?").shows("Done.");
    terminal.quit();
    world.model.heard().has(HOME_SECRET);
    world.vouchsafe(&["activity"]).exits(0).stdout.has("shell cat ~/notes/diary.txt");
}

#[test]
fn help_lines_its_groups_up() {
    let world = World::new();
    let text = world.terminal(ASSISTED, []).enter("/help").shows("Topics:").text();
    let column = |summary| text.lines().find_map(|line| line.find(summary)).unwrap();
    assert_eq!(column("Browse what happened"), column("Name this session"));
}

#[test]
fn a_wrong_setting_gets_a_plain_error() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("/settings colour").shows("There is no setting colour");
    terminal.enter("/settings bell maybe").shows("expected true or false");
    terminal.enter("/settings max_turns 0").shows("expected a whole number from 1");
}

#[test]
fn allow_code_off_outweighs_a_policy_file_and_never_lifts_a_denial() {
    let world = World::new();
    world.write(world.state.join("policy.toml"), "allow = [\"command\"]\n");
    let script = [bash("touch a"), say("One."), bash("touch b"), say("Two."), bash("touch c")];
    let terminal = world.terminal(&["--trust"], script);
    terminal.enter("Go.").shows("One.").idles();
    terminal.enter("/allow-code off").enter("Go.").answer("touch b", "n").shows("Two.").idles();
    terminal.enter("/permissions deny command").enter("/allow-code off").enter("/allow-code on");
    terminal.enter("Go.").shows("denied bash touch c").shows_times("Commands are denied", 2);
    assert!(world.has("a") && !world.has("b") && !world.has("c"));
}
