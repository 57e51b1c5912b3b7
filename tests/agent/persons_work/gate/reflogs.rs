//! A ref's log may be all that leads to a commit.

use super::*;

const LOST_COMMIT: &str = "git commit -q --allow-empty -m only-logged; git reset -q --hard HEAD~";

#[test]
fn entries_that_a_command_expires_come_back_before_the_later_ones() {
    for expiry in [
        "git reflog expire --expire=now --all", "git reflog delete --rewrite HEAD@{1}",
        "git -c gc.reflogExpireUnreachable=now gc -q",
    ] {
        each_way(|scene| {
            scene.sh(LOST_COMMIT);
            let before = scene.read(".git/logs/HEAD");
            scene.passes("git gc -q").lacks("reflog");
            scene.passes(expiry).has("entries from git's reflog in .git/logs/HEAD");
            scene.sh("git commit -q --allow-empty -m later; git reflog").lacks("only-logged");
            scene.undo(&[]).exits(0).stdout.has("Restored the reflog");
            let now = scene.read(".git/logs/HEAD");
            let added = now.strip_prefix(&before).unwrap_or_else(|| panic!("{expiry}: {now}"));
            assert_eq!(added.has("later").lines().count(), 1);
            assert_eq!(scene.sh("git fsck; find .git -name '*.lock'"), "");
        });
    }
}

#[test]
fn a_branch_comes_back_with_its_log() {
    let scene = Scene::new(Way::Strongest);
    scene.sh(&format!("git switch -qc topic/a; {LOST_COMMIT}; git switch -q main"));
    let before = scene.sh("git reflog topic/a");
    scene.passes("git branch -qD topic/a; git branch own; git branch -qD own").lacks("reflog");
    scene.undo(&[]).exits(0);
    assert_eq!(scene.sh("git reflog topic/a"), before);
    assert!(!scene.has(".git/logs/refs/heads/own"));
}

#[test]
fn a_ref_whose_name_is_in_use_again_is_named_with_the_way_back() {
    let remake = ["git branch -qD topic", "git branch topic"];
    for script in [&remake[..], &[&remake.join(";")], &["git tag -f topic-tag"]] {
        let world = World::new();
        world.sh("git switch -qc topic; git commit -q --allow-empty -m mine; git tag topic-tag; git switch -q main");
        let id = world.sh("git rev-parse topic");
        world.turn(ASSISTED, Vec::from_iter(script.iter().map(|it| bash(it)))).exits(0);
        world.vouchsafe(&["undo"]).exits(1).stdout.has("git update-ref refs/").has(id.trim());
        world.sh("git reflog topic").has("mine");
    }
}

#[test]
#[ignore = "needs git 2.48"]
fn a_log_in_tables_is_shortened_only_as_the_persons_settings_say() {
    let mut scene = Scene::new(Way::Strongest);
    scene.use_reftables();
    scene.sh(LOST_COMMIT);
    scene.passes("git gc -q; git reflog; echo 2 >README.md; git stash -q; git stash drop -q");
    for expiry in ["git reflog expire --expire=now --all", "git -c gc.reflogExpire=now gc -q"] {
        scene.run(expiry).stderr.has("undo cannot give a reftable its reflog back");
        scene.sh("git reflog").has("only-logged");
    }
    scene.sh("git reflog expire --expire=now --all; git reflog").lacks("only-logged");
}
