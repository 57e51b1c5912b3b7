//! `activity` for an auditor.

use super::witness::latest;
use crate::harness::*;

#[test]
fn a_bundle_shows_its_activity_and_a_records_evidence_and_diff() {
    let world = World::new();
    let auditor = World::new();
    world.turn(ASSISTED, [bash("echo said; echo added >> README.md")]).exits(0);
    let key = world.public_key();
    for (name, flags) in [("full.tar", &["--include-content"][..]), ("bare.tar", &[])] {
        let file = auditor.work.join(name).display().to_string();
        world.vouchsafe(&[&["audit", "export", "-o", &file], flags].concat()).exits(0);
    }
    let activity = |bundle: &str, more: &[&str]| {
        auditor.vouchsafe(&[&["activity", "--bundle", bundle, "--key", &key], more].concat())
    };
    let records = activity("full.tar", &["--json"]).exits(0).json()["records"].clone();
    assert_eq!(records, world.view("activity")["records"]);
    let effect = records.as_array().unwrap().iter().find(|it| it["operationClass"] == "effect");
    let record = effect.unwrap()["sequence"].to_string();
    activity("full.tar", &["--record", &record]).exits(0).stdout.has("said").has("+added");
    activity("bare.tar", &["--record", &record]).exits(0).stdout.lacks("added");
    activity("full.tar", &["--session", &latest(&world)[..13]]).exits(0);
    // Of two copies, the one with content is read.
    auditor
        .sh("mkdir both; cp bare.tar both/1.tar; cp full.tar both/2.tar; cp bare.tar both/3.tar");
    activity("both", &["--record", &record]).exits(0).stdout.has("+added");
    activity("full.tar", &["--record", "999"]).exits(2).stderr.has("no record 999");
    assert!(!auditor.state.exists());
}

#[test]
fn a_round_can_be_shown_as_it_happened() {
    let world = World::new();
    let script = [write("first", "x"), read("README.md"), write("third", "x")];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("Go.").shows("Done.").idles().enter("/activity --in-order").shows("effect");
    terminal.signal(rustix::process::Signal::TERM);
    terminal.ends();
    let is_in_order = |flags: &[&str]| {
        let shown = world.vouchsafe(&[&["activity"], flags].concat()).exits(0).stdout.clone();
        let last_request = shown.rfind("tokens to scripted");
        [shown.find("first"), shown.find("third"), last_request].map(Option::unwrap).is_sorted()
    };
    assert!(is_in_order(&["--in-order"]) && !is_in_order(&[]));
}
