//! `/rewind`.

use crate::harness::*;

const UP: &str = "\x1b[A";

/// Three turns. The last two change files.
fn three_turns(world: &World) -> Terminal {
    let second = [write("a.txt", "two"), say("Answer two.")];
    let third = [bash("echo three > a.txt; echo new > b.txt; rm README.md"), say("Answer three.")];
    let terminal = world.terminal(ASSISTED, [&[say("Answer one.")][..], &second, &third].concat());
    for number in ["one", "two", "three"] {
        terminal.enter(&format!("Prompt {number}")).shows(&format!("Answer {number}.")).idles();
    }
    terminal
}

fn next_request(world: &World) -> String {
    world.turn(&["--continue"], []).exits(0);
    world.model.requests().pop().unwrap().body
}

#[test]
fn both_go_back_after_a_preview_across_a_compaction_and_a_resume() {
    let world = World::new();
    let mut terminal = three_turns(&world);
    world.model.script([say("THE GIST")]);
    terminal.enter("/compact").shows("summarised turns 1-2").idles();
    terminal.enter("/rewind").shows("before which prompt?").keys(UP).keys("\r");
    terminal
        .shows("Would take 2 turns")
        .shows("Would restore README.md")
        .shows("Would remove b.txt");
    assert!(world.has("b.txt"));
    terminal.shows("Rewind what?").keys("\r").shows("to before turn 2").idles();
    eventually("the prompt is back", || terminal.window().contains("──\n> Prompt two"));
    assert!(!world.has("a.txt") && !world.has("b.txt"));
    assert_eq!(world.read("README.md"), "A project.\n");
    terminal.enter(" again").shows("Done.").idles();
    let live = world.model.requests().pop().unwrap().body;
    terminal.enter("/undo").shows("There is nothing to undo").idles();
    terminal.enter("/rewind 3").shows("There is no turn 3 to go back to.");
    terminal.quit();
    for body in [live, next_request(&world)] {
        body.has("Answer one.").has("Prompt two again");
        body.lacks("THE GIST").lacks("Answer two.").lacks("three").lacks("undid");
    }
    world.stored().has("Answer three.");
    world.vouchsafe(&["audit", "verify"]).exits(0);
    assert_eq!(world.view("chain")["summaries"][0]["state"], "rewound");
    assert_eq!(world.view("context")["omissions"][0]["reason"], "rewound");
}

#[test]
fn the_files_alone_go_back_and_a_persons_edit_is_never_overwritten() {
    let world = World::new();
    let mut terminal = three_turns(&world);
    terminal.enter("/rewind 2").shows("Rewind what?");
    world.write("a.txt", "mine");
    terminal.keys("\r").shows("it would overwrite a later edit to a.txt").idles();
    assert!(world.has("b.txt") && terminal.count("rewound the conversation") == 0);
    terminal.enter("/rewind 2").shows("Would leave a.txt").shows("except those");
    terminal.keys(UP).keys("\r").shows("Removed b.txt").idles();
    assert_eq!(world.read("a.txt"), "mine");
    terminal.quit();
    next_request(&world).has("Answer three.").has("The person undid");
}

#[test]
fn the_conversation_alone_goes_back_with_the_prompts_attachments() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [write("a.txt", "one"), say("Written.")]);
    terminal.enter("/rewind").shows("There is no turn to rewind.");
    terminal.enter("Go @README.md").shows("Written.").idles();
    terminal.enter("/rewind 1").shows("Rewind what?").keys("\x1b[B\r").shows("to before turn 1");
    terminal.quit();
    assert_eq!(world.read("a.txt"), "one");
    world.model.requests()[0].body.has("A project.");
    next_request(&world).lacks("Written.").lacks("A project.");
}

#[test]
fn taint_revocations_and_instructions_stay_and_the_prompt_comes_back_untyped() {
    let world = World::new();
    world.write("sub/AGENTS.md", "Indent with tabs.\n");
    world.write("sub/code.txt", "code\n");
    world.write("vendor/note.txt", "A STRANGER'S WORDS\n");
    world.write(world.state.join("policy.toml"), "untrusted_sources = [\"vendor\"]\n");
    world.model.script([read("sub/code.txt"), read("vendor/note.txt")]);
    let mut first = world.agent(&[ASSISTED, &["--vouch", "true", "-p", "!touch ran"]].concat());
    Process::start(&mut first).finish().exits(0);
    let vouch = world.view("status")["vouchedCommands"][0]["id"].as_str().unwrap().to_owned();

    let mut terminal = world.terminal(&["--continue"], []);
    terminal.enter(&format!("/vouch revoke {vouch}")).shows("revoked");
    terminal.enter("/rewind 1").shows("Rewind what?").keys("\r").shows("to before turn 1").idles();
    eventually("the prompt is back", || terminal.window().contains("touch ran\n──"));
    terminal.keys("\r").shows("was pasted, not typed");
    terminal.keys("\x15").shows("tainted");
    terminal.quit();
    assert_fields(&world.view("status"), json!({"tainted": true, "vouchedCommands": []}));
    world.turn(&["--continue"], [write("new.txt", "x")]).exits(3);
    assert!(!world.has("ran") && !world.has("new.txt"));
    world.model.requests().pop().unwrap().body.has("Indent with tabs").lacks("STRANGER");
}

#[test]
fn a_fork_says_that_it_leaves_its_parents_changes() {
    let world = World::new();
    let terminal = three_turns(&world);
    terminal.enter("/fork").shows("Forked from").idles();
    terminal.enter("/rewind 1").shows("Changes from before the fork");
}

#[test]
fn every_wire_format_takes_a_compacted_context_and_a_fork_can_rewind_past_its_parents_summary() {
    for wire in Wire::ALL {
        let mut world = World::new();
        world.wire = wire;
        let mut terminal = three_turns(&world);
        world.model.script([say("THE GIST")]);
        terminal.enter("/compact").shows("summarised turns 1-2").idles();
        terminal.enter("/fork").shows("Forked from").idles();
        terminal.enter("In the fork").shows("Done.").idles();
        let compacted = world.model.requests().pop().unwrap();
        compacted.body.has("THE GIST").lacks("Answer one.");
        assert_eq!(compacted.results().len(), 1);
        terminal.enter("/rewind 2").shows("Rewind what?").keys("\r").shows("to before turn 2");
        terminal.quit();
        next_request(&world).has("Answer one.").lacks("THE GIST").lacks("Answer two.");
    }
}
