//! Questions, their answers, and what each leaves behind.

use crate::harness::*;

const TRUSTED: &[&str] = &["--trust"];

#[test]
fn type_ahead_a_paste_and_enter_cannot_answer() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [bash("touch made")]);
    terminal.enter("Go.");
    eventually("the question appears", || terminal.keys("y").count("$ touch made") > 0);
    terminal.keys("yyy\x15").shows("Press y").paste("y").keys("\x15");
    terminal.shows("Ready when typing pauses").answer("touch made", "\r");
    terminal.shows("Press y");
    assert!(!world.has("made"));
    terminal.answer("touch made", "y").shows("Done.");
    assert!(world.has("made"));
}

#[test]
fn a_word_typed_at_an_armed_question_into_a_draft_is_no_answer() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [bash("touch made")]);
    terminal.enter("Go.").keys("and then ").answer("touch made", "you").shows("and then you");
    terminal.shows("Press y");
    assert!(!world.has("made"));
}

#[test]
fn a_vouched_command_stops_asking_and_appears_in_status() {
    let world = World::new();
    world.write("check.sh", "echo checked");
    let check = bash("sh check.sh");
    let terminal = world.terminal(TRUSTED, [check.clone(), check.clone(), say("Twice."), check]);
    terminal.enter("Go.").answer("sh check.sh", "v").shows("Twice.");
    assert_eq!((terminal.count("wants to run"), terminal.count("exit 0 checked")), (1, 2));
    terminal.enter("/status").shows("Vouched commands");
    let text = terminal.text();
    text.lines().find(|line| line.contains("Vouched commands")).unwrap().has("sh check.sh");
    world.write("check.sh", "echo changed");
    terminal.enter("Again.").shows("lapsed").shows("check.sh changed");
}

#[test]
fn an_expansion_works_until_it_expires() {
    let world = World::new();
    let diary = read("~/notes/diary.txt");
    let terminal = world.terminal(TRUSTED, [diary.clone(), say("Read."), diary]);
    terminal.enter("/boundaries grant read:~/notes --for 8s").enter("Go.").shows("Read.");
    world.model.heard().has(HOME_SECRET);
    eventually("it expires", || world.view("permissions")["activeBoundaryExpansionCount"] == 0);
    terminal.enter("/boundaries").shows("(expired)").enter("Again.").shows("Let read_file read");
}

#[test]
fn a_diff_is_shown_whole_and_a_no_carries_its_reason() {
    let world = World::new();
    let lines: String = (1..=200).map(|number| format!("line {number};\n")).collect();
    let terminal = world.terminal(TRUSTED, [write("long.txt", &lines)]);
    terminal.enter("Go.").answer("Write long.txt?", "r").enter("too long").shows("Done.");
    terminal.shows("line 1;").shows("line 200;").shows("write-in-reach").shows("denied write_file");
    world.model.heard().has("too long");
    assert!(!world.has("long.txt"));
}

#[test]
fn t_lets_one_tool_write_and_is_not_offered_for_commands() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [write("a", "1"), write("b", "2"), bash("ls")]);
    terminal.enter("Go.").answer("Write a?", "t").shows("$ ls").shows("Press y v V p n r");
    assert_eq!(world.read("b"), "2");
}

#[test]
fn e_endorses_what_was_read() {
    let world = World::new();
    let flags = [ASSISTED, &["--grant", "read:~/notes"]].concat();
    let terminal =
        world.terminal(&flags, [read("~/notes/diary.txt"), write("a", "1"), write("b", "2")]);
    terminal.enter("Go.").shows("tainted").answer("diary.txt", "e").shows("Done.").shows("clean");
    assert!(world.has("a") && world.has("b"));
}

#[test]
fn receipts_and_kept_vouches_outlast_the_session() {
    let world = World::new();
    let mut terminal = world.terminal(TRUSTED, [bash("echo one"), bash("echo two")]);
    terminal.enter("Go.").answer("echo one", "V").answer("echo two", "n").shows("Done.");
    terminal.quit();
    let mut resumed = world.terminal(&["--continue"], []);
    resumed.shows("approved bash echo one").shows("not approved bash echo two");
    resumed.quit();
    world.turn(TRUSTED, [bash("echo one")]).exits(0);
    world.turn(TRUSTED, [bash("echo two")]).exits(3);
}

#[test]
fn a_file_changed_while_its_diff_awaits_approval_is_not_overwritten() {
    for change in [edit("a.txt", "old", "agent's"), write("a.txt", "agent's\n")] {
        for (meanwhile, left) in [(Some("old, and mine\n"), "old, and mine\n"), (None, "agent's\n")]
        {
            let world = World::new();
            world.write("a.txt", "old\n");
            let terminal = world.terminal(TRUSTED, [read("a.txt"), change.clone()]);
            terminal.enter("Go.").shows("Write a.txt?");
            meanwhile.map(|text| world.write("a.txt", text));
            terminal.answer("Write a.txt?", "y").shows("Done.");
            assert_eq!(world.read("a.txt"), left);
            assert_eq!(terminal.count("changed since it was read"), meanwhile.iter().count());
        }
    }
}

#[test]
fn a_file_made_while_its_creation_awaits_approval_is_not_overwritten() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [write("new.txt", "agent's")]);
    terminal.enter("Go.").shows("Write new.txt?");
    world.write("new.txt", "mine");
    terminal.answer("Write new.txt?", "y").shows("failed write_file");
    assert_eq!(world.read("new.txt"), "mine");
}

#[test]
fn a_question_keeps_its_command_in_view_or_says_that_it_cannot() {
    let world = World::new();
    let padded = format!("touch hidden{}echo harmless", "\n".repeat(99));
    let terminal = world.terminal(TRUSTED, [bash("echo short"), bash(&padded)]);
    terminal.enter("Go.").shows("Press y").keys("\x0cabc").shows("> abc");
    terminal.window().has("$ echo short").lacks("scroll up");
    terminal.keys("\x15").answer("echo short", "n").shows("$ echo harmless").shows("Press y");
    terminal.window().lacks("touch hidden").has("It takes 100 rows: scroll up");
}
