//! Prompts that are sent during a turn.

use super::{PAUSE, replays};
use crate::harness::*;

#[test]
fn what_is_typed_during_a_turn_goes_with_its_next_request_and_the_command_finishes() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [bash(PAUSE), write("a", "a")]);
    terminal.enter("start");
    eventually("the command runs", || world.has("up"));
    terminal
        .enter("leave the docs alone")
        .enter("and see @README.md")
        .shows("goes with the next request");
    terminal.enter("/mode").shows("The mode is build");
    world.write("go", "");
    terminal.shows("2 files changed · 1 command run").idles();
    let requests = world.model.requests();
    assert_eq!((requests.len(), terminal.count("command run")), (3, 1));
    requests[1].body.has("leave the docs alone").has("A project.");
    requests[1].results()[0].has("finished").has("[Exit code 0]");

    // The next turn makes way for nothing.
    world.model.script([bash("true"), say("Second.")]);
    terminal.enter("again").shows("Second.");
    terminal.quit();
    replays(&world);
}

#[test]
fn an_interrupt_hands_a_steering_prompt_back() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [bash(PAUSE)]);
    terminal.enter("start");
    eventually("the command runs", || world.has("up"));
    terminal
        .enter("not yet")
        .shows("goes with the next request")
        .keys("\x1b")
        .shows("Interrupted.")
        .idles();
    terminal.window().has("> not yet");
    assert_eq!(world.model.requests().len(), 1);
    terminal.quit();
}

#[test]
fn a_turn_that_made_way_for_a_message_that_is_not_sent_still_has_its_receipt() {
    let world = World::new();
    world.sh("ln -s .env link");
    let terminal = world.terminal(ASSISTED, [bash(PAUSE)]);
    terminal.enter("start");
    eventually("the command runs", || world.has("up"));
    terminal.enter("see @link now").shows("goes with the next request");
    world.write("go", "");
    terminal.shows("Not sent").shows("1 command run").shows("The turn stopped for that message");
}
