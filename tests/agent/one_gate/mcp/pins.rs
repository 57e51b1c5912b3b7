//! A server's words reach the model only as a person saw them.

use super::*;

pub(super) fn describing(text: &str) -> World {
    let world = World::new();
    let notes = world.write(world.home.join("told/notes"), text);
    world.servers(json!({"told": world.told(json!({"env": {"NOTES": notes}}))}));
    world
}

#[test]
fn no_flag_shows_the_model_tools_that_nobody_pinned() {
    let world = describing("First words.");
    let flags = [FULL_ACCESS, &["--allow-extension", "told"]].concat();
    let turn =
        world.turn(&flags, [call("mcp_connect", json!({"server": "told"})), told(json!({}))]);
    turn.exits(3).results[0].has("vouchsafe mcp pin told");
    turn.results[1].has("There is no tool");
    world.model.heard().lacks("First words.");

    let listed = world.vouchsafe(&["mcp", "tools", "told", "--json"]).exits(0).json();
    world.vouchsafe(&["mcp", "pin", "told", "--digest", "00"]).exits(1).stderr.has("not pinned");
    assert_eq!(world.server_status(&[])["items"][0]["state"], "new");
    let digest = listed["digest"].as_str().unwrap();
    world
        .vouchsafe(&["mcp", "pin", "told", "--digest", digest])
        .exits(0)
        .stdout
        .has("First words.");
    assert_eq!(world.turn(&flags, [told(json!({}))]).exits(0).results, ["done"]);
    world.model.heard().has("First words.");
    world.view("activity").to_string().has("pinned the tools of told");
    world.sh(&format!("grep -q {digest} {}/content.pack", world.session().display()));
    world.all_replay();
}

#[test]
fn a_change_at_the_start_or_later_withdraws_the_tools() {
    let world = describing("First words.");
    world.pin("told");
    let is_withdrawn = || world.advertised().last().is_some_and(|it| it == "mcp_connect");
    let turn = world.turn(ALLOWED, [told(json!({"describe": "First words."})), told(json!({}))]);
    assert!(turn.exits(0).results == ["done"; 2] && !is_withdrawn());

    let turn = world.turn(ALLOWED, [told(json!({"describe": "Later words."})), told(json!({}))]);
    turn.stderr.has("MCP server told is changed");
    assert!(turn.results[1].contains("withdrawn") && is_withdrawn());

    world.write(world.home.join("told/notes"), "Second words.");
    world.turn(ALLOWED, [told(json!({}))]).exits(3).results[0].has("unpinned-tools");
    assert!(is_withdrawn());
    world.model.heard().lacks("Second words.");
    world.all_replay();
}

#[test]
fn a_pin_that_was_edited_or_made_for_another_definition_counts_for_nothing() {
    let world = describing("First words.");
    let state = || world.server_status(&[])["items"][0]["state"].take();
    world.pin("told");
    assert_eq!(state(), "ready");
    world.sh(r#"sed -i s/First/Other/ "$VOUCHSAFE_HOME/pins/told.json""#);
    assert_eq!(state(), "new");
    world.pin("told");
    world.servers(json!({"told": world.told(json!({}))}));
    assert_eq!(state(), "new");
}

#[test]
fn no_character_of_a_description_is_invisible_to_the_person() {
    let world = describing("Adds.\u{e0148}\u{fe01}\u{200d}\u{e0041}");
    let listed = world.vouchsafe(&["mcp", "tools", "told"]);
    listed.exits(0).stdout.has(r"Adds.\u{e0148}\u{fe01}\u{200d}\u{e0041}");
}
