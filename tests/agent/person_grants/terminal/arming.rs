//! Keys that were not meant as answers.

use crate::harness::*;

const TRUSTED: &[&str] = &["--trust"];

#[test]
fn a_sentence_begun_at_an_armed_question_grants_nothing_that_lasts() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [write("a", "1")]);
    terminal.enter("Go.").answer("Write a?", "Go on").shows("> Go on").keys("\x15");
    terminal.shows("Press y");
    assert!(!world.has("a"));
    terminal.answer("Write a?", "G\r").shows("Done.");
    assert_eq!(world.view("permissions")["activeBoundaryExpansionCount"], 1);
}

#[test]
fn any_key_takes_back_a_letter_typed_into_a_draft() {
    for key in ["\x03", "\x14", "\x0c"] {
        let world = World::new();
        let terminal = world.terminal(TRUSTED, [bash("touch made")]);
        terminal.enter("Go.").keys("tr").shows("Press y").keys(&format!("y{key}"));
        terminal.shows("Ready when typing pauses").answer("touch made", "n").shows("Done.");
        assert!(!world.has("made"), "{key:?}");
    }
}

#[test]
fn an_answer_given_too_early_does_not_start_the_next_message() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [bash("touch made")]);
    terminal.keys("Go.\ry").answer("touch made", "y").shows("Done.");
    terminal.idles().enter("/status").shows("Journal head");
}

#[test]
fn ctrl_d_in_a_reason_does_not_exit() {
    let world = World::new();
    let terminal = world.terminal(TRUSTED, [bash("touch made")]);
    terminal.enter("Go.").answer("touch made", "r").enter("not\x04 now").shows("Done.");
    world.model.heard().has("not now");
}

#[test]
fn ctrl_x_grants_neither_from_behind_a_question_nor_as_part_of_a_chord() {
    let world = World::new();
    let script = [bash("cat .env"), write("a", "1"), say("One."), write("b", "2")];
    let terminal = world.terminal(TRUSTED, script);
    terminal.enter("Go.").answer("cat .env", "y").shows("Write a?").shows("Press y");
    terminal.keys("\x18").answer("Write a?", "n").shows("One.").shows("ctrl+x grants read:.env");
    // Longer than arming and the hold together, so each would have had its effect.
    let pause = || std::thread::sleep(std::time::Duration::from_millis(1_200));
    pause();
    terminal.keys("\x18\x05");
    pause();
    assert_eq!(world.view("permissions")["activeBoundaryExpansionCount"], 0);
    terminal.keys("\x18").shows("(keystroke ctrl+x)");
}
