//! The built-in presets.

use crate::harness::*;

const STRICT: &[&str] = &["--no-trust", "--profile", "assisted", "--policy", "strict"];

#[test]
fn strict_refuses_commands_in_a_weaker_tier_whatever_the_flags() {
    let world = World::new();
    let weak = ["--sandbox", "landlock", "--vouch", "touch made"];
    let turn = world.turn(&[STRICT, &weak].concat(), [bash("touch made"), write("written", "")]);
    turn.results[0]
        .has("`sandbox-tier`")
        .has("requires the full sandbox")
        .has("start again without");
    world.vouchsafe(&["permissions"]).exits(0).stdout.has("sandbox-tier (preset policy strict)");
    world.turn(&["--continue", "--sandbox", "landlock"], [bash("touch made")]).results[2]
        .has("`sandbox-tier`");
    let run = world
        .vouchsafe(&["run", "--policy", "strict", "--sandbox", "landlock", "--", "touch", "made"]);
    run.stderr.has("`sandbox-tier`");
    assert!(!world.has("made") && world.has("written"));
    world.turn(&weak, [bash("touch made")]).exits(0);
    assert!(world.has("made"));
}

#[test]
fn strict_quarantines_and_runs_commands_exactly_where_the_tier_is_full() {
    let world = World::new();
    let turn = world.turn(STRICT, [read("README.md"), bash("touch made")]);
    turn.results[0].has("Quarantined");
    assert_eq!(world.has("made"), world.view("status")["confinement"]["tier"] == "full");
    let shown = json!({"untrustedContent": "quarantine", "requiredTier": "full"});
    assert_fields(&world.view("permissions"), shown);
    world.vouchsafe(&["status"]).stdout.has("quarantine");
}

#[test]
fn ci_works_unasked_in_the_sandbox_and_goes_no_further() {
    let world = World::new();
    let outside = call("bash", json!({"command": "touch outside", "outside_sandbox": true}));
    let turn =
        world.turn(&["--trust", "--policy", "ci"], [write("a", ""), bash("touch b"), outside]);
    turn.exits(0).results[2].has("Denied by rule `outside-sandbox`");
    assert!(world.has("a") && world.has("b") && !world.has("outside"));
    world.turn(&["--policy", "ci", "--profile", "full-access"], []).exits(2).stderr.has("ci");
}
