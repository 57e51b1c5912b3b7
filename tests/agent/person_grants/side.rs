//! `/side`: a read-only conversation beside the main one.

use crate::harness::*;
use crate::honest::budget::{PRICED, configured};

const BACK: &str = "Back in the main conversation.";

fn side_id(world: &World) -> String {
    let activity = world.vouchsafe(&["activity"]).stdout;
    let (_, rest) = activity.split_once("side conversation ").unwrap();
    rest.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn it_has_its_own_context_and_journal_and_cannot_be_resumed() {
    let world = World::new();
    world.write("vendor/page", "untrusted-text");
    let script = [say("Main one."), read("vendor/page"), say("Side one."), say("Side two.")];
    let mut terminal = world.terminal(&["--trust"], script);
    terminal.enter("/untrust vendor").enter("main-first").shows("Main one.").idles();
    terminal.enter("/side side-first").shows("Side one.").shows(BACK).idles();
    terminal.enter("/side side-second").shows_times(BACK, 2).idles();
    terminal.enter("/side status").shows("Turns 2");
    terminal.enter("/side close").shows("The side conversation is closed.").idles();
    terminal.enter("/side side-third").shows_times(BACK, 3).idles();
    terminal.enter("main-second").shows_times("Done.", 2);
    terminal.quit();

    let requests = world.model.requests();
    requests[3].body.has("side-first").has("untrusted-text").lacks("main-first");
    requests[4].body.lacks("side-first");
    requests[5].body.has("main-first").lacks("side-").lacks("Side ").lacks("untrusted-text");
    assert_fields(&world.view("status"), json!({"tainted": false, "turns": 2}));
    assert_eq!(world.view("usage")["calls"], 2);

    let (main, side) = (world.view("status")["sessionId"].clone(), side_id(&world));
    let of_side = |view: &[&str]| world.vouchsafe(&[view, &["--session", &side]].concat());
    of_side(&["audit", "verify"]).exits(0);
    of_side(&["activity"]).exits(0).stdout.has("vendor/page").has(main.as_str().unwrap());
    assert_eq!(of_side(&["usage", "--json"]).json()["calls"], 3);
    assert_eq!(of_side(&["status", "--json"]).json()["tainted"], true);
    world.vouchsafe(&["sessions", "--all"]).stdout.has(main.as_str().unwrap()).lacks(&side);
    world.turn(&["--resume", &side], []).exits(2).stderr.has("cannot be resumed");
}

#[test]
fn the_broker_lets_it_read_and_nothing_else() {
    let world = World::new();
    let tries = || [write("written", "x"), bash("touch touched"), read("~/notes/diary.txt")];
    let page = call("fetch", json!({"url": world.model.url()}));
    let aside = Reply::together(tries().into_iter().chain([page, read(".env"), read("README.md")]));
    let script = [aside, say("Side done."), Reply::together(tries())];
    let mut terminal =
        world.terminal(&[FULL_ACCESS, &["--vouch", "touch touched"]].concat(), script);
    terminal.enter("/side try").shows(BACK).idles();
    let requests = world.model.requests();
    let tools = requests[0].json()["tools"].to_string();
    tools.has("read_file").lacks(r#""name":"bash""#).lacks(r#""name":"write_file""#);
    let results = requests[1].results();
    for refused in &results[..5] {
        refused.has("side conversation");
    }
    results[5].has("A project.");
    assert!(!world.has("written") && !world.has("touched"));
    world.model.heard().lacks(HOME_SECRET).lacks(DOTENV_SECRET);

    // The main conversation may do the same things.
    terminal.enter("try").shows("Done.");
    terminal.quit();
    assert!(world.has("written") && world.has("touched"));
    world.model.heard().has(HOME_SECRET);
}

#[test]
fn what_the_main_conversation_loses_it_loses_too() {
    let world = World::new();
    world.write("../extra/file", "extra-text");
    let both = || [Reply::together([read("../extra/file"), read("README.md")]), say("Read.")];
    let flags = ["--trust", "--grant", "write:../extra"];
    let mut terminal = world.terminal(&flags, [both(), both(), both()].concat());
    terminal.enter("/side one").shows(BACK).idles();
    let id = world.view("permissions")["boundaryExpansions"][0]["id"].clone();
    terminal.enter(&format!("/boundaries revoke {}", id.as_str().unwrap()));
    terminal.enter("/side two").shows_times(BACK, 2).idles();
    terminal.enter("/permissions deny read");
    terminal.enter("/side three").shows_times(BACK, 3);
    terminal.quit();
    let results = world.model.requests().pop().unwrap().results();
    let read = |text| results.iter().map(|it| it.contains(text)).collect::<Vec<_>>();
    assert_eq!(read("extra-text"), [true, false, false, false, false, false]);
    assert_eq!(read("A project."), [false, true, false, true, false, false]);
}

#[test]
fn the_ceiling_is_shared_both_ways_and_across_resume() {
    let world = configured(PRICED);
    let mut terminal = world.terminal(&["--trust", "--max-usd", "0.42"], [say("Main."), list(".")]);
    terminal.enter("one").shows("Main.").idles();
    terminal.enter("/side two").shows("$0.4200 is spent").shows(BACK).idles();
    terminal.enter("/side close").shows("is closed").idles();
    terminal.enter("/side three").shows_times("$0.4200 is spent", 2).idles();
    terminal.enter("four").shows_times("$0.4200 is spent", 3);
    terminal.quit();
    world.turn(&["--continue"], []).exits(1).stderr.has("$0.4200 is spent");
    assert_eq!(world.model.requests().len(), 2);
    assert_fields(&world.view("cost"), json!({"costUsd": 0.21, "sharedUsd": 0.21}));
}

#[test]
fn it_waits_for_a_running_turn() {
    let world = World::new();
    let script = [bash("until test -e go; do sleep 0.05; done"), say("Main over."), say("Aside.")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("work").shows("Running");
    terminal.enter("/side meanwhile").shows("It waits for the running turn");
    assert_eq!(world.model.requests().len(), 1);
    world.write("go", "");
    terminal.shows(BACK);
    terminal.quit();
    let requests = world.model.requests();
    requests[1].body.lacks("meanwhile");
    requests[2].body.has("meanwhile");
}
