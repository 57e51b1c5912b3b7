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
    world.turn(&["--worktree", "-C", "../notes"], []).exits(1).stderr.has("no commit here");
    assert_eq!(world.sh("ls -A ~/.local/share/vouchsafe-worktrees"), "");
    world.vouchsafe(&["apply"]).exits(2);
}

#[test]
fn what_was_undone_is_applied_again_and_later_work_is_applied_alone() {
    let world = World::new();
    world
        .turn(&[&["--worktree"], ASSISTED].concat(), [bash(WORK)])
        .exits(0)
        .stderr
        .has("--continue");
    world.vouchsafe(&["apply", "--yes"]).exits(0);
    world.vouchsafe(&["undo"]).exits(0);
    world.vouchsafe(&["apply", "--yes"]).exits(0).stderr.has("3 files");
    world.write("one", "edited since\n");
    world.sh("cd ~/.local/share/vouchsafe-worktrees/*; echo two >two");
    world.vouchsafe(&["apply", "--yes"]).exits(0).stderr.has("1 file").has("worktree remove");
    assert_eq!([world.read("one"), world.read("two")], ["edited since\n", "two\n"]);
}

#[test]
fn what_a_patch_cannot_carry_is_named_and_nobody_is_told_to_delete_it() {
    let world = World::new();
    let nest =
        "git init -q empty; git clone -q . added; git add added; git clone -q . loose; touch a";
    world.turn(&[&["--worktree"], ASSISTED].concat(), [bash(nest)]).exits(0);
    world.sh("cd ~/.local/share/vouchsafe-worktrees/*; echo PASSWORD=made-up-heron-31 >.env.local");
    let applied = world.vouchsafe(&["apply", "--yes"]);
    applied.exits(0).stdout.lacks("heron");
    applied.stderr.has("1 file").has("empty, loose, added, .env.local").lacks("worktree remove");
    assert_eq!(world.sh("git status -s; ls"), "?? .env\n?? a\nREADME.md\na\n");
}

#[test]
fn a_marked_file_stays_marked() {
    for is_tainted in [true, false] {
        let world = World::new();
        let outside = world.write("../elsewhere/page", "Untrusted.\n").display().to_string();
        let copy = "echo text >copied";
        let grant = format!("read:{outside}");
        let flags = [&["--worktree", "--grant", &grant, "--vouch", copy], ASSISTED].concat();
        let source = if is_tainted { &outside } else { "README.md" };
        world.turn(&flags, [read(source), bash(copy)]).exits(0);
        let applied = world.vouchsafe(&["apply", "--yes"]);
        assert_eq!(applied.exits(0).stderr.contains("will be marked"), is_tainted);
        let later = world.turn(ASSISTED, [read("copied"), write("next", "")]);
        later.exits(if is_tainted { 3 } else { 0 });
    }
}

#[test]
fn the_checkouts_policy_holds_though_it_was_never_committed() {
    let world = World::new();
    let flags = [&["--worktree"], ASSISTED].concat();
    world.turn(&flags, [write("frozen", "")]).exits(0).results[0].has("Created");
    world.write(".vouchsafe/policy.toml", "deny = [\"write:./frozen\"]\n");
    world.turn(&flags, [write("frozen", "")]).exits(0).results[0].has("Denied by rule");
}
