//! Watching, steering and stopping subagents.

use super::{define, delegate, last_request, replays};
use crate::harness::*;

const ALT_UP: &str = "\x1b[1;3A";
const ALT_DOWN: &str = "\x1b[1;3B";

#[test]
fn enter_steers_the_watched_thread_and_the_parent_is_told() {
    let world = World::new();
    let waits = bash("echo WAITING-$((6 * 7)); until test -e go; do sleep 0.05; done");
    let task = delegate(&world, "general", "TASK-A", [read("README.md"), waits, say("REPORT-A")]);
    let mut terminal = world.terminal(ASSISTED, [task, say("ANSWER")]);
    terminal.idles().enter("Go.").shows("○ general-1 2 calls");
    terminal.text().lacks("✓ read_file");
    terminal.keys(ALT_DOWN).shows("Watching general-1").shows("✓ read_file README.md");
    terminal.keys(ALT_UP).shows("Back in the main conversation");
    terminal.enter("/watch General").shows("steering general-1");
    terminal.enter("Mind the tabs.");
    eventually("it is recorded", || world.stored().contains(r#""type":"steered""#));
    world.write("go", "");
    terminal.shows("WAITING-42").shows("REPORT-A").shows("ANSWER").idles();
    terminal.window().lacks("steering general-1");

    let messages = last_request(&world, "TASK-A").json()["messages"].clone();
    messages.as_array().unwrap().last().unwrap().to_string().has("Mind the tabs.");
    let results = world.model.requests().last().unwrap().results();
    results[0].has("[The person told general-1: Mind the tabs.]").has("REPORT-A");
    terminal.enter("/workflows").shows("steered 1 time");
    terminal.enter("/watch nobody").shows("There is no such subagent");
    terminal.enter("/export ../out.md").shows("Exported to");
    world
        .read("../out.md")
        .has("### Steering (general-1)")
        .has("### Reply (general-1)")
        .lacks("Prompt 2");
    terminal.quit();
    world.vouchsafe(&["activity"]).stdout.has("[general-1] Mind the tabs.  (keystroke enter)");
    replays(&world);
}

#[test]
fn a_question_names_its_agent_and_undo_takes_back_its_work() {
    let world = World::new();
    let outside = call("bash", json!({"command": "true", "outside_sandbox": true}));
    let task = delegate(&world, "general", "TASK-A", [write("a", "x"), outside]);
    let mut terminal = world.terminal(&["--trust"], [task, say("ANSWER")]);
    terminal.idles().enter("Go.").answer("Subagent general-1 asks: Write a?", "y");
    terminal.answer("Subagent general-1 asks: Run the command above OUTSIDE", "n");
    terminal.shows("ANSWER").shows("general-1 write_file a").idles();
    assert!(world.has("a"));
    terminal.enter("/undo").shows("Removed a");
    assert!(!world.has("a"));
    terminal.idles().enter("/fork").shows("Forked from");
    terminal.idles().enter("More.").shows("Done.").idles();
    let last = world.model.requests().pop().unwrap();
    assert_eq!(last.results().len(), 1);
    terminal.quit();
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn escape_stops_them_all() {
    let world = World::new();
    let one = delegate(&world, "general", "TASK-A", [bash("sleep 60")]);
    let two = delegate(&world, "explorer", "TASK-B", [say("Hm").stalled()]);
    let mut terminal = world.terminal(ASSISTED, [Reply::together([one, two])]);
    terminal.idles().enter("Go.").shows("bash sleep 60").shows("tokens · TASK-B");
    terminal.keys("\x1b").shows("Interrupted.").idles().enter("/workflows");
    terminal.shows_times("interrupted, ", 2);
    terminal.quit();
    replays(&world);
}

#[test]
fn agents_says_what_is_fixed_and_what_is_left_out() {
    let world = World::new();
    define(&world, "critic", "tools: Read, WebSearch\nread_only: true");
    define(&world, "broken", "max_requests: 0");
    let mut terminal = world.terminal(ASSISTED, []);
    terminal
        .idles()
        .enter("/agents")
        .shows("read_file; read-only")
        .shows("no such tool: WebSearch");
    terminal.shows("broken.md: invalid value").shows("The first prompt fixes these");
    terminal
        .enter("Go.")
        .shows("Done.")
        .idles()
        .enter("/agents")
        .shows("An edit counts after /clear");
    define(&world, "critic", "");
    terminal
        .enter("/agents")
        .shows("the files have changed since")
        .shows_times("read_file; read-only", 3);
    terminal.quit();
}

#[test]
fn words_that_no_request_carries_are_reported_as_too_late() {
    let world = World::new();
    define(&world, "brief", "max_requests: 1");
    let task = delegate(&world, "brief", "TASK-A", [bash("until test -e go; do sleep 0.05; done")]);
    let mut terminal = world.terminal(ASSISTED, [task, say("ANSWER")]);
    terminal.idles().enter("Go.").shows("○ brief-1 1 call");
    terminal.keys(ALT_DOWN).shows("steering brief-1").enter("Mind the tabs.");
    eventually("it is recorded", || world.stored().contains(r#""type":"steered""#));
    world.write("go", "");
    terminal.shows("ANSWER").idles();
    world.model.requests().last().unwrap().results()[0].has("too late for it to hear: Mind");
    terminal.quit();
}

#[test]
fn steering_as_it_reports_does_not_cost_the_report() {
    let world = World::new();
    let (report, release) = say("REPORT-A").held();
    let task = delegate(&world, "explorer", "TASK-A", [report, say("NOTED")]);
    let mut terminal = world.terminal(ASSISTED, [task, say("ANSWER")]);
    terminal.idles().enter("Go.").shows("○ explorer-1");
    eventually("it is asked", || world.model.requests().len() == 2);
    terminal.keys(ALT_DOWN).shows("steering explorer-1").enter("Mind the tabs.");
    eventually("it is recorded", || world.stored().contains(r#""type":"steered""#));
    release.wait();
    terminal.shows("ANSWER").idles();
    world.model.requests().last().unwrap().results()[0].has("REPORT-A\n\nNOTED");
    terminal.quit();
}

#[test]
fn a_rewind_takes_back_a_delegation_and_its_changes() {
    let world = World::new();
    let first = delegate(&world, "general", "TASK-A", [write("a", "x"), say("REPORT-A")]);
    let second = delegate(&world, "general", "TASK-B", [say("REPORT-B")]);
    let mut terminal = world.terminal(ASSISTED, [first, say("ANSWER"), second]);
    terminal.idles().enter("Go.").shows("ANSWER").idles();
    terminal.enter("/rewind 1").shows("Would remove a").shows("Rewind what?").keys("\r");
    terminal.shows("to before turn 1").idles();
    eventually("the prompt is back", || terminal.window().contains("──\n> Go."));
    terminal.enter(" Again.").shows("Done.").idles();
    terminal.quit();
    assert!(!world.has("a"));
    world.model.requests().last().unwrap().body.has("general-2 wrote").lacks("REPORT-A");
    replays(&world);
}
