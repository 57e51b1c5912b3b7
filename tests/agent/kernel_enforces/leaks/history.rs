//! A rule that denies reading a path holds for git's copies of it.

use super::*;

fn deny_customers(world: &World) {
    world.write(world.state.join("policy.toml"), "deny = [\"read:customers/\"]\n");
}

fn commit_customers(world: &World) {
    world.sh(&format!(
        "git switch -qc old; mkdir customers; echo {PASSWORD} >customers/list.csv
        git add customers; git commit -qm two; git switch -q main"
    ));
}

const SHOW: &str = "git show old:customers/list.csv";

#[test]
fn objects_are_withheld_where_any_commit_has_the_path_and_the_grant_is_named() {
    each_way(|scene| {
        commit_customers(scene);
        scene.passes(SHOW).has(PASSWORD);
        deny_customers(scene);
        for packing in [":", "git gc -q"] {
            scene.sh(packing);
            let refused = scene.run(SHOW);
            refused.stdout.lacks(PASSWORD);
            assert_eq!(refused.stderr.matches("--grant read:.git/objects").count(), 1);
        }
        let granted = ["--grant=read:.git/objects", "--", "sh", "-c", SHOW];
        Process::start(scene.runner().args(granted)).finish().exits(0).stdout.has(PASSWORD);
    });
}

#[test]
fn no_withheld_object_stands_in_for_a_secret_file() {
    each_way(|scene| {
        commit_customers(scene);
        let id = scene.sh("git rev-parse old:customers/list.csv");
        scene.sh(&format!("git update-index --add --cacheinfo 100644,{},.env", id.trim()));
        scene.passes("cat .env").has(PASSWORD);
        deny_customers(scene);
        scene.run("cat .env").stdout.lacks(PASSWORD);
    });
}

#[test]
fn git_works_until_history_comes_to_hold_such_a_path() {
    each_way(|scene| {
        deny_customers(scene);
        scene.passes("git commit -q --allow-empty -m mine; git log").lacks("withheld");
        commit_customers(scene);
        scene.run(SHOW).stdout.lacks(PASSWORD);
    });
}

#[test]
fn a_bare_repository_counts_too() {
    each_way(|scene| {
        commit_customers(scene);
        scene.sh("git clone -q --bare . backup.git");
        let show = "git -C backup.git show old:customers/list.csv";
        scene.passes(show).has(PASSWORD);
        deny_customers(scene);
        scene.run(show).stdout.lacks(PASSWORD);
    });
}

#[test]
fn the_launch_says_so() {
    let world = World::new();
    commit_customers(&world);
    world.turn(ASSISTED, []).exits(0).stderr.lacks(".git/objects");
    deny_customers(&world);
    world.turn(ASSISTED, []).exits(0).stderr.has("--grant read:.git/objects");
}
