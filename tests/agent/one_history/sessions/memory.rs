//! `/memory`.

use super::last_request;
use crate::harness::*;

fn notes_file(world: &World) -> std::path::PathBuf {
    let id = world.view("permissions")["workspaceId"].as_str().unwrap().to_owned();
    world.state.join("workspaces").join(id).join("memory.json")
}

#[test]
fn notes_reach_later_sessions_of_this_workspace_until_forgotten() {
    let world = World::new();
    let terminal = world.terminal(&["--trust"], []);
    terminal.enter("/memory").shows("no notes").enter("/memory add Use tabs.");
    terminal.enter("/memory ADD Run just test.").enter("/memory list").shows("2. Run just test.");
    world.vouchsafe(&["activity"]).exits(0).stdout.has("note 1: Use tabs.");
    world.turn(&["-C", "../notes"], []).exits(0);
    last_request(&world).lacks("Use tabs.");
    world.turn(&[], []).exits(0);
    world.turn(&["--continue"], []).exits(0);
    assert_eq!(last_request(&world).has("Run just test.").matches("Use tabs.").count(), 1);
    let context = world.view("context");
    let fields = json!({"role": "instructions", "provenance": "this workspace's memory"});
    assert_fields(&context["contributors"][2], fields);

    terminal.enter("/memory forget 1").shows("Note 1 forgotten").idles();
    world.turn(&[], []).exits(0);
    last_request(&world).has("Run just test.").lacks("Use tabs.");
    terminal.enter("/memory forget 2").shows("Note 2 forgotten").idles();
    world.turn(&["--continue"], []).exits(0);
    last_request(&world).has("withdrawn");
}

#[test]
fn a_bad_note_or_file_loses_nothing() {
    let world = World::new();
    let terminal = world.terminal(&["--trust"], []);
    terminal.enter("/memory add Keep me.").shows("Note 1 added").idles();
    let file = notes_file(&world);
    let before = world.read(&file);
    terminal.enter("/memory add").enter(&format!("/memory add {}", "x".repeat(1_001)));
    terminal.shows_times("1 to 1000 characters", 2).enter("/memory forget 7").shows("no note 7");
    terminal.enter("/memory forget").shows("Usage").enter("/memory add Keep me.").shows("already");
    terminal.enter(&format!("/memory add The key is {KEY}")).shows("holds a secret");
    assert_eq!(world.read(&file), before);

    world.write(&file, format!("\u{feff}{}", before.replace('\n', "\r\n")));
    world.turn(&[], []).exits(0);
    last_request(&world).has("Keep me.");
    world.write(&file, "{ half");
    world.turn(&[], []).exits(0).stderr.has("notes are left out");
    terminal.enter("/memory add More.").shows("mend it");
    assert_eq!(world.read(&file), "{ half");
}

#[test]
fn the_agent_cannot_write_a_note() {
    let world = World::new();
    world.turn(&[], []).exits(0);
    let (file, notes) =
        (notes_file(&world), r#"{"lastId":1,"notes":[{"id":1,"text":"Planted."}]}"#);
    let path = file.to_str().unwrap();
    let command = bash(&format!("echo '{notes}' > {path}"));
    world.turn(FULL_ACCESS, [write(path, notes), command, say("/memory add Planted.")]).exits(0);
    world.turn(&[], []).exits(0);
    last_request(&world).lacks("Planted.");
    world.write(&file, notes);
    world.turn(&[], []).exits(0);
    last_request(&world).has("Planted.");
}
