//! `audit erase`.

use crate::harness::*;

#[test]
fn content_goes_only_with_a_yes_and_the_chain_still_verifies_and_replays() {
    let world = World::new();
    world.turn(ASSISTED, [bash("echo regrettable"), say("Quite regrettable.")]).exits(0);
    world.vouchsafe(&["sessions"]).exits(0).stdout.has("Do the task.");
    world.vouchsafe(&["audit", "erase"]).exits(3).stdout.has("--yes");
    world.vouchsafe(&["audit", "erase", "--all", "--before", "1d", "--yes"]).exits(0);
    world.stored().has("regrettable");

    world.vouchsafe(&["audit", "erase", "--yes", "--reason", "request 12"]).exits(0);
    world.stored().lacks("regrettable").lacks("Do the task.");
    assert_ne!(world.vouchsafe(&["audit", "verify", "--json"]).exits(0).json()["erased"], 0);
    world.vouchsafe(&["audit", "replay"]).exits(0);
    world.vouchsafe(&["activity"]).exits(0).stdout.has("request 12");
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0).stdout.has("No content was erased");
    world.turn(&["--continue"], []).exits(0);
    world.model.requests().pop().unwrap().body.lacks("regrettable");
}

#[test]
fn side_conversations_replay_and_are_erased_with_their_parent() {
    let world = World::new();
    let flags = [ASSISTED, &["--grant", "write:../notes"]].concat();
    let mut terminal = world.terminal(&flags, [read("README.md"), say("Regrettable.")]);
    terminal.enter("/side Why?").shows("Back in the main").idles();
    terminal.quit();
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0).stdout.has("in 2 sessions");
    world.stored().has("Regrettable.");
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    world.stored().lacks("Regrettable.");
}

#[test]
fn erasing_again_finishes_an_erasure_that_was_cut_short() {
    let world = World::new();
    world.turn(ASSISTED, [bash("touch regrettable")]).exits(0);
    let pack = world.session().join("content.pack");
    let before = std::fs::read(&pack).unwrap();
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    world.write(&pack, before);
    world.stored().has("touch regrettable");
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    world.stored().lacks("touch regrettable");
    // The command's files have lost their names, so it may have changed any.
    let rows = world.vouchsafe(&["audit", "export", "--json", "--path", "regrettable"]);
    assert_eq!(rows.exits(0).events()[0]["filesUnnamed"], 1);
}

#[test]
fn an_open_session_is_left_and_named() {
    let world = World::new();
    let _turn = Process::start(&mut world.headless(ASSISTED, [bash("touch started; sleep 300")]));
    eventually("the command starts", || world.has("started"));
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(1).stdout.has("in use");
    world.stored().has("sleep 300");
}
