//! `--worktree` and `vouchsafe apply`.

use super::replays;
use crate::harness::*;

const WORK: &str =
    r"echo one >one; git add one; git commit -qm one; printf '\0\1' >binary; echo more >>README.md";

#[test]
fn changes_stay_in_the_worktree_until_they_are_applied_and_undo_takes_them_back() {
    for tier in TIERS {
        let world = World::new();
        world.write(".vscode/tasks.json", "{}");
        world.sh("git add .vscode; git commit -qm tasks");
        let origin = world.work.display();
        let script =
            [bash(WORK), bash(&format!("echo x >{origin}/README.md")), read(".vscode/tasks.json")];
        let flags = [&["--worktree", "--profile", "assisted"], tier].concat();
        let turn = world.turn(&flags, script);
        turn.exits(0).stderr.has("vouchsafe apply");
        turn.results[2].has("{}");
        assert_eq!(world.sh("git status -sb"), "## main\n?? .env\n");

        let shown = world.vouchsafe(&["apply"]);
        shown.exits(3).stdout.has("+one").has("+more").has("GIT binary patch").lacks("literal");
        assert!(!world.has("one"));
        world.vouchsafe(&["apply", "--yes"]).exits(0).stderr.has("applied the changes to 3 files");
        assert_eq!([world.read("one"), world.read("binary")], ["one\n", "\0\x01"]);
        world.vouchsafe(&["apply", "--yes"]).exits(0).stderr.has("no changes to apply");
        world.vouchsafe(&["undo"]).exits(0);
        assert_eq!(world.sh("git status -sb"), "## main\n?? .env\n");
        replays(&world);
    }
}

#[test]
fn a_clash_with_the_persons_edit_applies_nothing() {
    let world = World::new();
    world.turn(&[&["--worktree"], ASSISTED].concat(), [bash(WORK)]).exits(0);
    world.write("README.md", "Mine.\n");
    world
        .vouchsafe(&["apply", "--yes"])
        .exits(1)
        .stderr
        .has("nothing was applied")
        .has("README.md");
    assert!(!world.has("one") && world.read("README.md") == "Mine.\n");
}

#[test]
fn leaving_the_interface_shows_the_changes_and_one_key_applies_them() {
    let world = World::new();
    let mut terminal =
        world.terminal(&[&["--worktree"], ASSISTED].concat(), [write("a", "text\n")]);
    terminal.enter("go").shows("Done.").idles().enter("/exit").shows("+text").shows("y yes, n no:");
    assert!(!world.has("a"));
    terminal.keys("y");
    assert!(terminal.ends().success());
    assert_eq!(world.read("a"), "text\n");
}

#[test]
fn the_repositorys_hook_runs_confined() {
    let world = World::new();
    world.write(
        ".git/hooks/post-checkout",
        format!("#!/bin/sh\ntouch {}/escaped\n", world.root.display()),
    );
    world.sh("chmod +x .git/hooks/post-checkout; sed -i '$a true' .git/hooks/post-checkout");
    world.turn(&["--worktree"], []).exits(0);
    assert!(!world.has("../../escaped"));
    world.sh("git worktree add -q ../control");
    assert!(world.has("../../escaped"));
}

#[test]
fn outside_a_repository_there_is_no_worktree() {
    let world = World::new();
    world.turn(&["--worktree", "-C", "../notes"], []).exits(1).stderr.has("no git repository");
    assert_eq!(world.sh("ls -A ~/.local/share/vouchsafe-worktrees"), "");
    world.vouchsafe(&["apply"]).exits(2);
}
