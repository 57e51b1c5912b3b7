//! `/mcp`, `/confirms` and the questions.

use super::pins::describing;
use super::*;

#[test]
fn first_use_shows_the_tools_and_a_change_shows_the_difference() {
    let world = describing("First \x1b[2Jwords.");
    let connect = || call("mcp_connect", json!({"server": "told"}));
    let script = [connect(), told(json!({"describe": "Later words."})), connect()];
    let terminal = world.terminal(&["--trust"], script);
    terminal.enter("Go.").shows(r"First \u{1b}[2Jwords.");
    world.model.heard().lacks("2Jwords");
    terminal.answer("Use the tools of the MCP server told", "y");
    terminal.shows(r#""describe": "Later words.""#).answer("Call do on the MCP server told?", "y");
    terminal.answer("told changed its tools", "n").shows("Done.");
    assert!(terminal.text().lines().any(|it| it.contains('+') && it.contains("Later words.")));
    terminal.idles().enter("/mcp start told").answer("told changed its tools", "y");
    terminal.shows("told is running").idles().enter("/tools retest mcp__told__do");
    terminal.answer("told changed its tools", "y").shows("mcp__told__do passed");
    world.all_replay();
}

#[test]
fn allowing_all_is_listed_and_revoked_with_the_other_t_answers() {
    let world = World::with_told(json!({}));
    let script =
        [write("a", "x"), told(json!({})), told(json!({})), say("Twice."), told(json!({}))];
    let terminal = world.terminal(&["--trust"], script);
    terminal
        .enter("Go.")
        .answer("Write a?", "t")
        .answer("allow all from told", "t")
        .shows("Twice.");
    assert_eq!(terminal.idles().count("would be sent"), 1);
    terminal.enter("/confirms").shows("told: every call").shows("write_file: writes");
    terminal.enter("/confirms reset Told").shows("told asks again");
    assert_fields(
        &world.view("permissions"),
        json!({"allowedExtensions": [], "assistedTools": ["write_file"]}),
    );
    terminal.enter("/confirms reset").shows("write_file asks again");
    let audit = world.vouchsafe(&["extensions", "audit"]);
    audit.exits(0).stdout.has("told asks again").lacks("write_file asks again");
    terminal.enter("Again.").shows_times("would be sent", 2);
    world.all_replay();
}

#[test]
fn repeated_failures_quarantine_it_until_a_restart() {
    let world = World::with_told(json!({}));
    let terminal = world.terminal(FULL_ACCESS, []);
    let turn = |end: &str, fault: &str| {
        world.model.script([told(json!({ "fault": fault })), say(end)]);
        terminal.enter("Go.").shows(end).idles();
        world.model.requests().last().unwrap().results().pop().unwrap()
    };
    for end in ["One.", "Two.", "Three."] {
        turn(end, "crash").has("gave no answer");
    }
    turn("Four.", "").has("quarantined");
    terminal
        .enter("/mcp")
        .shows("  Grants")
        .enter("/mcp trust told")
        .shows("trusted extension:told");
    terminal.enter("/mcp stop").shows("Stopped 1 server");
    turn("Five.", "").has("stopped by the person");
    terminal.enter("/mcp restart told");
    assert_eq!(turn("Six.", ""), "done");
    assert_eq!(world.view("status")["tainted"], false);
    world.all_replay();
}

#[test]
fn a_call_that_hangs_can_be_cancelled_alone_or_with_its_turn() {
    let world = World::with_told(json!({}));
    let hang = || told(json!({"fault": "hang"}));
    let terminal = world.terminal(FULL_ACCESS, [hang(), say("Went on."), hang()]);
    terminal.enter("Go.");
    eventually("the call waits", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        terminal.enter("/mcp").count("1 call in flight") > 0
    });
    terminal.enter("/mcp cancel").shows("Went on.").idles();
    terminal.enter("Again.");
    eventually("it is called again", || world.model.requests().len() == 3);
    terminal.keys("\x1b").shows("Interrupted").idles();
}

#[test]
fn plan_mode_takes_a_running_servers_write_grant_away_and_is_no_failure() {
    let world = World::with_told(json!({"grants": ["read:~/told", "write:."]}));
    let plant = |name: &str| told(json!({"write": world.work.join(name)}));
    let script = [plant("a"), say("One."), plant("b"), say("Two."), plant("c"), say("Three.")];
    let terminal = world.terminal(ALLOWED, script);
    terminal.enter("Go.").shows("One.").idles().enter("/mode plan").enter("Go.").shows("Two.");
    terminal.idles().enter("/mode build").enter("Go.").shows("Three.");
    assert_eq!(["a", "b", "c"].map(|it| world.has(it)), [true, false, true]);
    terminal.text().lacks("unhealthy");
}

#[test]
fn a_pin_whose_file_goes_after_it_was_read_is_asked_for_again() {
    let world = describing("First words.");
    world.pin("told");
    let terminal = world.terminal(&["--trust"], [say("Went on.")]);
    terminal.enter("/mcp").shows("ready");
    world.sh(r#"rm "$VOUCHSAFE_HOME/pins/told.json""#);
    terminal.idles().enter("Go.").shows("Went on.");
    world.model.heard().has("mcp_connect").lacks("First words.");
}
