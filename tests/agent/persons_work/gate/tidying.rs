//! A hook that has put the person's unstaged edits aside is interrupted, as it would be outside.

use serde_json::json;

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m two; touch went-on";

/// `on_interrupt` is what the hook does then.
fn with_a_slow_hook(on_interrupt: &str) -> World {
    let world = World::new();
    add_a_slow_hook(&world, on_interrupt);
    world
}

fn add_a_slow_hook(world: &World, on_interrupt: &str) {
    let hook = format!(
        "#!/bin/sh\ntrap '{on_interrupt}' INT\ngit diff >aside; git checkout -q -- .; touch checking\nfor n in $(seq 3000); do sleep 0.1; done"
    );
    world.write(".git/hooks/pre-commit", hook);
    world.sh("chmod +x .git/hooks/pre-commit; echo unstaged >>README.md");
}

const PUT_BACK: &str = "sleep 0.2; git apply aside; exit 1";

#[test]
fn it_puts_them_back_after_esc_a_time_limit_and_the_end_of_its_job() {
    for tier in TIERS {
        let flags = [ASSISTED, tier].concat();
        let until_checking = bash("until [ -e checking ]; do sleep 0.1; done");
        let limited = call("bash", json!({ "command": COMMIT, "timeout_s": 3 }));
        for script in [vec![limited], vec![background(COMMIT), until_checking]] {
            let world = with_a_slow_hook(PUT_BACK);
            world.turn(&flags, script).exits(0);
            assert!(world.has("checking") && !world.has("went-on"));
            world.read("README.md").has("unstaged");
        }
        let world = with_a_slow_hook(PUT_BACK);
        let terminal = world.terminal(&flags, [bash(COMMIT)]);
        terminal.enter("Commit.");
        eventually("the hook runs", || world.has("checking"));
        world.read("README.md").lacks("unstaged");
        terminal.keys("\x1b").idles();
        world.read("README.md").has("unstaged");
    }
}

#[test]
fn the_rest_of_the_line_does_not_run_when_a_hook_that_was_started_by_itself_ends_normally() {
    for tier in TIERS {
        let world = with_a_slow_hook(PUT_BACK);
        let line = ".git/hooks/pre-commit | cat; touch went-on";
        let limited = call("bash", json!({ "command": line, "timeout_s": 3 }));
        world.turn(&[ASSISTED, tier].concat(), [limited]).results[0].lacks("was killed");
        world.read("README.md").has("unstaged");
        assert!(world.has("checking") && !world.has("went-on"));
    }
}

#[test]
fn it_outlives_git_after_ctrl_c_under_run() {
    each_way(|scene| {
        add_a_slow_hook(scene, PUT_BACK);
        let mut run = scene.runner();
        run.args(["--", "git", "commit", "--allow-empty", "-mtwo"]);
        let mut terminal = scene.on_terminal(&run, 100, 30);
        eventually("the hook runs", || scene.has("checking"));
        terminal.keys("\x03");
        assert_eq!(terminal.ends().code(), Some(130));
        scene.read("README.md").has("unstaged");
    });
}

#[test]
fn one_that_does_not_stop_is_killed_and_undo_is_named() {
    let world = with_a_slow_hook("");
    let limited = call("bash", json!({ "command": COMMIT, "timeout_s": 3 }));
    world.turn(ASSISTED, [limited]).results[0].has("time limit").has("undo brings them back");
    world.read("README.md").lacks("unstaged");
    world.vouchsafe(&["undo"]).exits(0);
    world.read("README.md").has("unstaged");
}

#[test]
fn a_stash_that_a_command_leaves_is_told_of() {
    let world = World::new();
    world.sh("echo unstaged >>README.md");
    let turn = world
        .turn(ASSISTED, [bash("git stash -q; git stash pop -q"), bash("git stash -qm second")]);
    turn.results[0].lacks("in a stash");
    turn.results[1].has("in a stash");
}
