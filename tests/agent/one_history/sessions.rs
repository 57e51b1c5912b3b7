//! Finding sessions, and moving between them.

mod export;
mod fork;
mod memory;

use vouchsafe_journal::{Erase, Store, Writer};

use crate::harness::*;

/// One headless turn, and the id of its session.
fn converse(world: &World, flags: &[&str], prompt: &str) -> String {
    let turn = Process::start(world.agent(flags).args(["-p", prompt]));
    turn.finish().exits(0);
    latest(world)
}

fn latest(world: &World) -> String {
    world.view("status")["sessionId"].as_str().unwrap().to_owned()
}

fn listed(world: &World, args: &[&str]) -> Vec<Value> {
    let found = world.vouchsafe(&[&["sessions", "--json"], args].concat()).exits(0).json();
    found["sessions"].as_array().unwrap().clone()
}

fn ids(world: &World, args: &[&str]) -> Vec<String> {
    listed(world, args).iter().map(|it| it["sessionId"].as_str().unwrap().to_owned()).collect()
}

fn last_request(world: &World) -> String {
    world.model.requests().pop().unwrap().body
}

fn erase(world: &World, id: &str) {
    Writer::open(&Store::new(world.state.clone()), id)
        .unwrap()
        .0
        .erase(Erase::All, vouchsafe_journal::Eraser::User, "asked for")
        .unwrap();
}

#[test]
fn conversations_are_listed_by_last_use_and_searched() {
    let world = World::new();
    world.vouchsafe(&["sessions"]).exits(0).stdout.has("No session");
    let first = converse(&world, &[], "Fix the\nPARSER \x1b[2J");
    let second = converse(&world, &[], "Write docs");
    converse(&world, &["-C", "../notes"], "Sort the diary");
    world.vouchsafe(&["run", "--", "true"]).exits(0);
    let program = latest(&world);
    assert_eq!(ids(&world, &[]), [&*second, &first]);
    converse(&world, &["--resume", &first], "Again");
    assert_eq!(ids(&world, &[]), [&*first, &second]);
    let fields = json!({"turns": 2, "open": false, "name": null, "workspaceRoot": world.work});
    assert_fields(&listed(&world, &[])[0], fields);
    assert_eq!(ids(&world, &["parser", "FIX"]), [&*first]);
    assert_eq!(
        [&["diary"][..], &["diary", "--all"], &["--all"]].map(|it| ids(&world, it).len()),
        [0, 1, 3]
    );
    let text = world.vouchsafe(&["sessions"]).exits(0).stdout.clone();
    text.has("Fix the PARSER").has("2 turns").lacks("\x1b");
    world.turn(&["--resume", &program], []).exits(2).stderr.has("cannot be resumed");
}

#[test]
fn a_summary_is_only_a_hint_and_keeps_no_erased_text() {
    let world = World::new();
    let id = converse(&world, &[], "Plan the surprise");
    let (summary, before) = (world.session().join("summary.json"), listed(&world, &[]));
    for spoil in ["rm", "echo '{' >"] {
        world.sh(&format!("{spoil} {summary:?}"));
        assert_eq!(listed(&world, &[]), before);
    }
    world.sh(&format!("sed -i s,/home/work,/home/notes, {summary:?}"));
    assert_eq!(ids(&world, &["-C", "../notes"]), [&*id]);
    world.turn(&["--resume", &id, "-C", "../notes"], []).exits(2).stderr.has("belongs to");

    world.stored().has("surprise");
    erase(&world, &id);
    world.stored().lacks("surprise");
    assert_fields(&listed(&world, &[])[0], json!({"firstPrompt": null, "turns": 1}));
}

#[test]
fn a_part_of_an_id_must_fit_one_session() {
    let world = World::new();
    let (first, second) = (converse(&world, &[], "One"), converse(&world, &[], "Two"));
    for part in [&first[..first.len() - 1], &first[first.len() - 8..].to_uppercase()] {
        let status = world.vouchsafe(&["status", "--json", "--session", part]);
        assert_eq!(status.exits(0).json()["sessionId"], *first);
    }
    world.turn(&["--resume", "2"], []).exits(2).stderr.has(&first).has(&second).has("Two");
    for unknown in ["", "nothing", "../heads"] {
        world.turn(&["--resume", unknown], []).exits(2).stderr.has("there is no session");
    }
    assert_eq!(converse(&world, &["--resume", &first[..first.len() - 1]], "More"), first);
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_name_works_at_once_and_cannot_be_empty() {
    let world = World::new();
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("/rename Parser work").shows("now named").enter("/rename   ").shows("Usage");
    assert_fields(&listed(&world, &[])[0], json!({"name": "Parser work", "open": true}));
    world.vouchsafe(&["status", "--session", "parser WORK"]).exits(0).stdout.has("Parser work");
    world.turn(&["--resume", "parser work"], []).exits(1).stderr.has("another process");
    terminal.enter("/clear").shows("A new session").enter("/rename parser work");
    terminal.shows("named parser work");
    terminal.quit();
    world.turn(&["--resume", "parser work"], []).exits(2).stderr.has("any of 2 sessions");
}

#[test]
fn the_picker_resumes_a_session_with_its_own_authority() {
    let world = World::new();
    world.model.script([say("Marmalade it is.")]);
    let wanted = converse(&world, &["--trust", "--grant", "write:a"], "Choose a jam");
    converse(&world, &[], "Something else");
    let terminal = world.terminal(FULL_ACCESS, []);
    terminal.enter("/sessions").shows("this session").shows("Something else").enter("JAM");
    terminal.shows("Resumed").shows("Marmalade it is.").enter("Go on.").shows("Done.");
    last_request(&world).has("Marmalade").lacks("Something else");
    assert_eq!(latest(&world), wanted);
    let authority = json!({"fullAccess": false, "activeBoundaryExpansionCount": 1});
    assert_fields(&world.view("permissions"), authority);
}

#[test]
fn a_session_that_cannot_be_resumed_leaves_you_where_you_were() {
    let world = World::new();
    let altered = converse(&world, &[], "To be altered");
    let journal = world.session().join("journal.jsonl");
    world.sh(&format!("sed -i s/finished/failed/ {journal:?}"));
    let other = world.terminal(&["--trust"], []);
    other.enter("/rename busy").shows("now named");
    let (before, terminal) = (world.read(&journal), world.terminal(&["--trust"], []));
    terminal.enter("Remember me.").shows("Done.").idles();
    let current = latest(&world);
    terminal.enter("/resume nothing").shows("there is no session");
    terminal.enter("/resume 2").shows("any of 3 sessions");
    terminal.enter("/resume busy").shows("in use by another process");
    terminal.enter(&format!("/resume {altered}")).shows("failed verification");
    terminal.enter("/resume").shows("open elsewhere").keys("\x1b").idles();
    terminal.enter("Still here?").shows_times("Done.", 2);
    last_request(&world).has("Remember me.");
    assert_eq!((latest(&world), world.read(&journal)), (current, before));
    world.turn(&["--resume", &altered[..altered.len() - 1]], []).exits(4);
    world.turn(&["--resume", &altered, "--fork"], []).exits(4);
    assert_eq!(ids(&world, &["--all"]).len(), 3);
}

#[test]
fn a_resume_that_fails_late_does_not_change_the_authority_that_is_shown() {
    let world = World::new();
    let earlier = converse(&world, FULL_ACCESS, "Earlier");
    let terminal = world.terminal(FULL_ACCESS, []);
    let workspace = world.view("permissions")["workspaceId"].as_str().unwrap().to_owned();
    let table =
        world.write(world.state.join("workspaces").join(workspace).join("marks/table.json"), "{");
    terminal.enter(&format!("/resume {earlier}")).shows_times("marks cannot be kept", 2);
    std::fs::remove_file(table).unwrap();
    terminal.enter("/rename stayed").shows("now named").idles();
    terminal.text().lacks("rule resume");
    terminal.enter(&format!("/resume {earlier}")).shows("rule resume");
}

#[test]
fn moving_to_another_session_loosens_no_limit() {
    let world = World::new();
    let (plain, limited) = (
        converse(&world, &["--trust"], "One"),
        converse(&world, &["--trust", "--max-turns", "2"], "Two"),
    );
    let terminal = world.terminal(&["--trust", "--policy", "strict", "--max-turns", "9"], []);
    let limit = |id: &str| {
        let activity = world.vouchsafe(&["activity", "--session", id]).stdout;
        activity.rsplit("one prompt: at most ").next().unwrap()[..1].to_owned()
    };
    terminal.enter("/budget 5").enter("/fork").shows("You are in the fork").idles();
    terminal.enter(&format!("/resume {plain}")).shows(&format!("Resumed {plain}")).idles();
    assert_eq!(world.view("status")["untrustedContent"], "quarantine");
    terminal.enter(&format!("/resume {limited}")).shows(&format!("Resumed {limited}")).idles();
    assert_eq!([limit(&plain), limit(&limited)], ["5", "2"]);
}
