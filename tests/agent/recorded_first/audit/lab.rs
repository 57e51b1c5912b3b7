//! `/lab`.

use crate::harness::*;

fn with_history() -> World {
    let world = World::new();
    world.turn(ASSISTED, [write("src/a", "x"), bash("git log")]).exits(0);
    world.write("one.toml", "deny = [\"write:src/**\"]\n");
    world.write("two.toml", "deny = [\"write:src/**\"]\nask = [\"command:git log\"]\n");
    world
}

/// The id of the new trial.
fn request(world: &World, terminal: &Terminal, file: &str) -> String {
    let trials = || world.sh("ls \"$VOUCHSAFE_HOME/sessions\" | grep ^lab- || true");
    let (before, shown) = (trials(), terminal.count("Undetermined"));
    terminal.enter(&format!("/lab request {file}")).shows_times("Undetermined", shown + 1);
    trials().lines().find(|id| !before.contains(id)).unwrap().to_owned()
}

#[test]
fn trials_are_signed_and_can_be_compared() {
    let world = with_history();
    let terminal = world.terminal(ASSISTED, []);
    let one = request(&world, &terminal, "one.toml");
    terminal.shows("allow -> deny: write_file src/a").text().lacks("git log");
    let two = request(&world, &terminal, "two.toml");
    terminal.enter(&format!("/lab compare {one} {two}")).shows("allow | ask: bash git log");
    terminal.shows("1 decision that both").enter("/lab").shows("two.toml: 2 stricter, 0 looser");
    terminal.enter("/lab request missing.toml").shows("no such file");
    world.vouchsafe(&["audit", "verify", "--session", &one]).exits(0);
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    world.vouchsafe(&["sessions", "--all"]).exits(0).stdout.lacks("lab-");

    world.sh(
        "test -z \"$(grep -l 'bash git log' \"$VOUCHSAFE_HOME\"/sessions/lab-*/content.pack)\"",
    );
    world.write("ceiling.toml", "erasure = false\n");
    let ceiling = request(&world, &terminal, "ceiling.toml");
    terminal.enter(&format!("/lab promote {ceiling}")).shows("Only the managed policy");

    world.sh(&format!("sed -i 's/src/doc/' \"$VOUCHSAFE_HOME/sessions/{one}/content.pack\""));
    terminal.enter(&format!("/lab promote {one}")).shows("failed verification");
    assert!(!world.state.join("policy.toml").exists());
}

#[test]
fn a_promotion_installs_what_was_tried_after_a_yes() {
    let world = with_history();
    let terminal = world.terminal(ASSISTED, [write("src/b", "x")]);
    let promote = format!("/lab promote {}", request(&world, &terminal, "one.toml"));
    world.write("one.toml", "allow = [\"net\"]\n");
    terminal.enter(&promote).shows("+ deny = [").answer("Make this change", "n").idles();
    assert!(!world.state.join("policy.toml").exists());
    terminal.enter(&promote).answer("Make this change", "y").shows("It is your policy now");
    assert_eq!(world.read(world.state.join("policy.toml")), "deny = [\"write:src/**\"]\n");
    terminal.enter("Go.").shows("denied write_file").shows("Done.").enter("/lab").shows("promoted");
}
