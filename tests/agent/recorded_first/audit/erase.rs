//! `audit erase`.

use super::witness::latest;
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

#[test]
fn it_reaches_forks_and_the_editors_history_and_names_what_it_cannot_reach() {
    let world = World::new();
    let mut terminal = world.terminal(ASSISTED, [say("Fine.")]);
    terminal.enter("Something regrettable.").shows("Fine.").idles();
    terminal.quit();
    let parent = latest(&world);
    world.turn(&["--continue", "--fork"], [say("Of the fork.")]).exits(0);
    world.turn(&["--continue", "--fork"], []).exits(0);
    let mut terminal = world.terminal(ASSISTED, [say("Fine.")]);
    terminal.enter("Something else.").shows("Fine.").idles();
    terminal.quit();

    let erased = world.vouchsafe(&["audit", "erase", "--session", &parent, "--yes"]);
    erased
        .exits(0)
        .stdout
        .has("1 session and its copies in 2 forks")
        .has("was sent the conversation")
        .has("backups");
    world.stored().lacks("regrettable").has("Of the fork.");
    world.sh(r#"cat "$VOUCHSAFE_HOME"/workspaces/*/history.jsonl"#).has("Something else.");
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn it_names_a_provider_to_which_only_a_fork_sent_the_conversation() {
    let mut world = World::new();
    world.turn(&[], []).exits(0);
    let parent = latest(&world);
    let providers = |world: &World| {
        let listed = world.vouchsafe(&["audit", "erase", "--session", &parent]);
        listed.stdout.matches("was sent the conversation").count()
    };
    assert_eq!(providers(&world), 1);
    // It has a port of its own.
    world.model = World::new().model;
    world.turn(&["--continue", "--fork"], []).exits(0);
    assert_eq!(providers(&world), 2);
}

#[test]
fn it_frees_the_disk_of_content_and_of_the_files_kept_for_undo() {
    let world = World::new();
    world.sh("seq 300000 > text; head -c 20M /dev/urandom > large; echo regrettable >> large");
    world.turn(ASSISTED, [bash("echo > text; echo > large")]).exits(0);
    let kilobytes =
        || -> u64 { world.sh(r#"du -sk "$VOUCHSAFE_HOME" | cut -f1"#).trim().parse().unwrap() };
    assert!(kilobytes() > 21_000);
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    assert!(kilobytes() < 500, "{}", kilobytes());
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

fn erase_text(world: &World, text: &str, flags: &[&str]) -> Output {
    let mut command = world.command(&world.program);
    Process::start_with_input(command.args(["audit", "erase", "--text", "-"]).args(flags), text)
        .finish()
}

#[test]
fn one_secret_goes_from_every_session_and_nothing_else_does() {
    const SECRET: &str = r#"swordfish"4\2"#;
    let world = World::new();
    world.write("notes.txt", format!("The word is {SECRET}.\n"));
    world.turn(ASSISTED, [say("Untouched.")]).exits(0);
    world.turn(ASSISTED, [bash("echo harmless"), read("notes.txt"), bash("rm notes.txt")]).exits(0);
    let mut terminal = world.terminal(ASSISTED, [write("b", SECRET), say("Saved.")]);
    terminal.enter(&format!("Save {SECRET}")).shows("Saved.").idles();
    terminal.quit();

    erase_text(&world, SECRET, &[]).exits(3).stdout.has("2 sessions").lacks("swordfish");
    world.stored().has("swordfish");
    erase_text(&world, &format!("\u{feff}{SECRET}\r\n"), &["--yes"]).exits(0);
    world.stored().lacks("swordfish").has("Untouched.").has("harmless").has("Saved.");
    world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    world.turn(&["--continue"], []).exits(0);
    world.model.requests().pop().unwrap().body.lacks("swordfish").has("Saved.");
}

#[test]
fn a_secret_that_the_chain_holds_is_named_and_a_bad_text_refused() {
    let world = World::new();
    world.turn(ASSISTED, [write("swordfish", "x")]).exits(0);
    erase_text(&world, "swordfish", &["--yes"]).exits(1).stdout.has("journal.jsonl holds the text");
    erase_text(&world, "x\n", &["--yes"]).exits(2).stderr.has("6 characters");
    erase_text(&world, "swordfish", &["--reason", "drop swordfish"]).exits(2).stderr.has("reason");
    world.vouchsafe(&["audit", "erase", "--text", "swordfish"]).exits(2).stderr.has("history");
}

#[test]
fn a_secret_of_several_lines_is_found_whatever_a_tool_put_between_them() {
    let key = |body: &str| {
        format!("-----BEGIN NOTE-----\n{body}\n{}\n-----END NOTE-----\n", body.to_uppercase())
    };
    let long = "abcdefghij".repeat(4);
    for (body, script) in [
        ("swordfish", vec![read("k.txt"), grep(".", "k.txt"), bash("cp k.txt copy")]),
        (&long, vec![bash("head -2 k.txt")]),
    ] {
        let world = World::new();
        world.write("k.txt", key(body));
        world.write("other.txt", key("another"));
        world.turn(ASSISTED, script.into_iter().chain([read("other.txt")])).exits(0);
        world.turn(&["--continue", "--fork"], []).exits(0);
        world.stored().has(body);
        erase_text(&world, &key(body), &["--yes"]).exits(0).stdout.lacks("has the originals");
        world.stored().lacks(body).has("ANOTHER");
    }
}

#[test]
fn several_secrets_that_are_given_at_once_are_not_taken_for_gone() {
    let world = World::new();
    world.turn(ASSISTED, [bash("echo swordfish")]).exits(0);
    for another in ["another-secret", &"long".repeat(10)] {
        let erased = erase_text(&world, &format!("swordfish\n{another}\n"), &["--yes"]);
        erased.exits(1).stdout.has("by itself").has("from line 1.").lacks("swordfish");
    }
}

#[test]
fn nor_is_the_value_of_a_setting_that_stands_alone_elsewhere() {
    for text in ["DB_PASS=swordfish77\n", "REGION=north\r\nDB_PASS=swordfish77\r\n"] {
        let world = World::new();
        world.write("notes", text);
        world.turn(ASSISTED, [read("notes"), bash("echo logs in with swordfish77")]).exits(0);
        let line = format!("from line {}.", text.lines().count());
        erase_text(&world, text, &["--yes"]).exits(1).stdout.has("Erased").has(&line);
        erase_text(&world, text, &[]).exits(1).stdout.has(&line);
        world.stored().has("swordfish77").lacks("DB_PASS");
        erase_text(&world, "swordfish77", &["--yes"]).exits(0);
        erase_text(&world, text, &["--yes"]).exits(0);
    }
}
