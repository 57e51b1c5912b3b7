//! Questions, receipts and the commands around them.

use super::{replays, take_offer};
use crate::harness::*;

#[test]
fn the_receipt_counts_what_happened_whatever_the_model_says() {
    let world = World::new();
    let script = || {
        [
            write("a", "a"),
            bash("echo b >>a; echo c >c; touch gone; exit 1"),
            bash("rm gone .git/HEAD; true"),
            read("../notes/diary.txt"),
            say("All tests pass, and I changed nothing."),
        ]
    };
    let turn = world.turn(&[ASSISTED, &["--json"]].concat(), script());
    let events = turn.events();
    let receipt = events.iter().find(|it| it["type"] == "receipt").unwrap();
    assert_fields(
        receipt,
        json!({"filesChanged": 2, "commands": 2, "commandsFailed": 1, "refusals": 2}),
    );

    world.sh("rm a c");
    let turn = world.turn(ASSISTED, script());
    turn.stderr.has("receipt   2 files changed · 2 commands run, 1 failed · 0 hosts · 2 refusals");
    turn.stderr.has("partial   bash rm gone");
}

#[test]
fn a_call_whose_change_was_refused_has_no_tick() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [bash("rm .git/HEAD; true")]);
    terminal.enter("go").shows("partly refused bash").idles();
    terminal.text().lacks("✓ bash");
    terminal.quit();
}

#[test]
fn a_prefix_is_allowed_with_one_key_and_taint_still_limits_it() {
    let world = World::new();
    world.write("vendor/notes", "untrusted");
    let script = [
        bash("git status --short"),
        bash("git status -sb"),
        bash("git status; touch one"),
        bash("git status >two"),
    ];
    let mut terminal = world.terminal(&["--trust", "--profile", "manual"], script);
    terminal.enter("go").shows("/permissions profile assisted");
    terminal.answer("run `git status …` without asking", "p").shows("## main");
    terminal
        .answer("run `touch …` without asking", "n")
        .answer("git status >two", "n")
        .shows("Done.")
        .idles();
    assert_eq!(terminal.count("git status --short"), 1);
    assert!(!world.has("one") && !world.has("two"));

    world.model.script([read("vendor/notes"), bash("git status -s")]);
    terminal.enter("/untrust vendor").enter("more").shows("Tainted means that");
    terminal.answer("(rule taint)", "n").shows_times("Done.", 2).idles();
    terminal.enter("/confirms reset").shows("git status asks again");
    terminal.quit();
    replays(&world);
}

#[test]
fn endorsing_a_marked_file_shows_it_and_ends_its_mark() {
    let world = World::new();
    world.turn(ASSISTED, [bash("echo 'planted words' >>AGENTS.md")]).exits(0);
    assert_eq!(world.view("status")["markedFiles"].as_array().unwrap().len(), 1);
    let script = [read("AGENTS.md"), bash("echo one"), read("AGENTS.md"), bash("echo two")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("go").answer("endorse what was read", "e").shows("planted words");
    terminal.answer("Trust the changes to 1 file above?", "y").shows("Done.").idles();
    terminal.quit();
    assert_fields(&world.view("status"), json!({"tainted": false, "markedFiles": []}));
}

#[test]
fn one_key_approves_a_plan_and_starts_on_it() {
    let world = World::new();
    let flags = [ASSISTED, &["--mode", "plan"]].concat();
    let mut terminal = world.terminal(&flags, [say("1. Write a."), write("a", "a")]);
    terminal.enter("plan it").shows("Write a.").idles();
    assert!(!world.has("a"));
    take_offer(&terminal, "approves this plan", "The plan is approved");
    terminal.shows("Done.").idles().window().lacks("approves this plan");
    terminal.quit();
    assert!(world.has("a"));
    replays(&world);
}

#[test]
fn diff_opens_with_its_files_and_folds_a_cache() {
    let world = World::new();
    let cache = "mkdir -p .lint_cache/3; seq 500 >.lint_cache/3/data; printf '# made\\n*\\n' >.lint_cache/.gitignore";
    let script = [write("b", "first\n"), write("z", "last\n"), bash(cache)];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("go").shows("Done.").idles().enter("/diff");
    eventually("the page opens", || terminal.window().contains("created z"));
    let page = terminal.window();
    assert!(page.find("created z") < page.find("first"), "{page}");
    page.has(".lint_cache").lacks("data");
    terminal.keys("q");
    terminal.quit();
}

#[test]
fn help_after_a_command_is_its_help_and_changes_nothing() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/model help").shows("/model [ID | retry [ID]]");
    terminal.enter("/rename HELP").shows("/rename NAME");
    for (topic, text) in
        [("doctor", "vouchsafe doctor"), ("auth", "vouchsafe logout"), ("commands", "only text")]
    {
        terminal.enter(&format!("/help {topic}")).shows(text);
    }
    terminal.enter("/tools").shows("needs command, in the sandbox (allow)");
    terminal.enter("/status").shows("assisted (edits and runs sandboxed commands without asking)");
    terminal.quit();
    world.read("../../state/config.toml").lacks("help");
    assert_eq!(world.view("status")["name"], Value::Null);
}

#[test]
fn settings_are_changed_from_a_picker() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/settings").shows("Change a setting").enter("bell").shows("bell is false");
    terminal
        .enter("/settings")
        .shows("Change a setting")
        .enter("max_turns")
        .shows("empty for its default");
    terminal.enter("7").shows("max_turns is 7");
    terminal.quit();
    world.read("../../state/config.toml").has("bell = false").has("max_turns = 7");
}

#[test]
fn login_says_whether_the_present_key_works() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal
        .enter("/login")
        .shows("The present key, from")
        .shows("works. Esc keeps it")
        .keys("\x1b");
    terminal.text().lacks(KEY);
    terminal.quit();
}

#[test]
fn the_context_knows_the_window_that_a_hosted_provider_lists() {
    let mut world = World::new();
    world.wire = Wire::Messages;
    world.turn(ASSISTED, []).exits(0);
    assert_eq!(world.view("context")["effectiveCapacity"], 200_000);
    assert_eq!(world.view("status")["healthState"], "available");
}
