//! `/fork` and `--fork`.

use super::{converse, erase, last_request, latest, listed};
use crate::harness::*;

#[test]
fn a_fork_pins_its_parent_and_then_needs_nothing_of_it() {
    let world = World::new();
    world.turn(ASSISTED, [write("made", "x"), say("Shared past.")]).exits(0);
    let (parent, before) = (latest(&world), world.view("status"));
    let child = converse(&world, &["--continue", "--fork"], "Only the child");
    let pin = json!({"session": parent, "head": before["journalHead"]});
    let journal = world.read(world.session().join("journal.jsonl"));
    let header: Value = serde_json::from_str(journal.lines().next().unwrap()).unwrap();
    assert_eq!(header["body"]["forkedFrom"], pin);
    assert_fields(&world.view("status"), json!({"forkedFrom": pin, "turns": 2}));
    assert_eq!(listed(&world, &[])[0]["forkedFrom"], *parent);

    converse(&world, &["--resume", &parent], "Only the parent");
    last_request(&world).has("Shared past.").lacks("Only the child");
    world.sh(&format!("rm -r {:?}", world.session()));
    converse(&world, &["--resume", &child], "More");
    last_request(&world).has("Shared past.").has("Only the child").lacks("Only the parent");
    for view in [&["audit", "verify"][..], &["context"], &["permissions"], &["activity"]] {
        world.vouchsafe(view).exits(0);
    }
    world.turn(&["--fork"], []).exits(2).stderr.has("--continue");
}

#[test]
fn the_parents_effects_and_tokens_are_not_the_forks() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, [write("made.txt", "x")]);
    terminal.enter("/rename first").enter("Go.").shows("Done.").idles();
    world.vouchsafe(&["activity"]).exits(0).stdout.has("made.txt");
    assert_ne!(world.view("status")["tokens"]["inputTokens"], 0);
    terminal.enter("/fork").shows("You are in the fork").shows("Forked from");
    world.vouchsafe(&["activity"]).exits(0).stdout.has("forked").lacks("made.txt");
    let status = world.view("status");
    assert_eq!((&status["tokens"]["inputTokens"], &status["name"]), (&json!(0), &Value::Null));
    terminal.enter("/undo").shows("nothing to undo").idles();
    assert!(world.has("made.txt"));
    terminal.enter("/resume first").shows("Resumed").enter("/undo").shows("Removed made.txt");
}

#[test]
fn a_fork_keeps_taint_and_grants_and_drops_full_access() {
    let world = World::new();
    let mut tainting = world.headless(&[ASSISTED, &["--grant", "write:a"]].concat(), []);
    Process::start_with_input(&mut tainting, "From a pipe.").finish().exits(0);
    world.turn(&["--continue", "--fork"], [write("a", "x"), write("b", "x")]).exits(3);
    assert!(world.has("a") && !world.has("b"));

    world.turn(ASSISTED, []).exits(0);
    world.turn(&["--continue", "--fork"], [write("b", "x")]).exits(0);
    let terminal = world.terminal(FULL_ACCESS, []);
    assert_eq!(world.view("status")["fullAccess"], true);
    terminal.enter("/fork").shows("You are in the fork");
    assert_eq!(world.view("status")["fullAccess"], false);
}

#[test]
fn a_fork_of_a_fork_keeps_each_records_number_and_nothing_that_was_erased() {
    let world = World::new();
    let first = converse(&world, &[], "Forget this");
    erase(&world, &first);
    converse(&world, &["--continue"], "Keep this");
    converse(&world, &["--continue", "--fork"], "And this");
    let kinds = || {
        let journal = world.read(world.session().join("journal.jsonl"));
        let kind = |line| serde_json::from_str::<Value>(line).unwrap()["kind"].to_string();
        journal.lines().map(kind).collect::<Vec<_>>()
    };
    let parents = kinds();
    world.sh(&format!("printf '{{\"seq\":' >> {:?}", world.session().join("journal.jsonl")));
    converse(&world, &["--continue", "--fork"], "Last");
    assert!(kinds().starts_with(&parents));
    last_request(&world).has("was erased").has("Keep this").has("And this").lacks("Forget this");
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn summaries_pins_and_rewinds_hold_across_a_fork() {
    let world = World::new();
    let script = ["Answer one.", "Answer two.", "Answer three.", "THE GIST"].map(say);
    let terminal = world.terminal(ASSISTED, script);
    terminal.enter("/memory add Use tabs.").enter("Prompt one").shows("Answer one.").idles();
    terminal.enter("/context pin").shows("pinned turn 1");
    for number in ["two", "three"] {
        terminal.enter(&format!("Prompt {number}")).shows(&format!("Answer {number}.")).idles();
    }
    terminal.enter("/compact").shows("summarised turn 2").idles();
    terminal.enter("/fork").shows("You are in the fork").enter("Next").shows("Done.").idles();
    last_request(&world).has("THE GIST").has("Answer one.").has("Use tabs.").lacks("Answer two.");
    assert_eq!(world.view("context")["pinnedTurnCount"], 1);
    terminal.enter("/rewind 3").shows("Rewind what?").keys("\r").shows("to before turn 3").idles();
    converse(&world, &["--continue", "--fork"], "After");
    last_request(&world).has("Answer two.").has("Use tabs.").lacks("GIST").lacks("three");
}
