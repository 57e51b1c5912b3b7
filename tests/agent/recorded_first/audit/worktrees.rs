//! Rules on a checkout's files, in its other worktrees: in force, and in `audit check`.

use super::check::{findings, with_customers};
use crate::harness::*;

#[test]
fn a_rule_on_a_checkouts_file_holds_for_its_copy_in_a_worktree() {
    for rule in ["read:~/work/customers/", "read:~/w*/**/list.csv"] {
        let mut world = with_customers();
        world.sh("git add customers src; git commit -qm two; git worktree add -q ../copy");
        world.work = world.home.join("copy");
        let policy = format!("deny = ['{rule}', 'write:~/work/*']");
        let script = || [read("customers/list.csv"), write("src/new.c", "int heron;\n")];
        world.turn(ASSISTED, script()).exits(0).results[0].has("heron");
        assert_eq!(findings(&world, &policy, &[]), ["breach deny"]);

        world.sh("rm src/new.c");
        world.write(world.state.join("policy.toml"), &policy);
        world.turn(ASSISTED, script()).results[0].lacks("heron");
        assert!(world.has("src/new.c"));
        assert!(findings(&world, &policy, &[]).is_empty());
    }
}

#[test]
fn and_for_one_that_git_has_lost_track_of() {
    let moved = "git worktree add -q ../made; mv ../made ../copy";
    let apart = "git worktree add -q ../copy; git init -q --separate-git-dir ../store";
    for (setup, ruled, launch, file) in [
        (moved, "work", "copy", "customers/list.csv"),
        (moved, "work", "copy/customers", "list.csv"),
        (moved, "copy", "work", "customers/list.csv"),
        (apart, "work", "copy", "customers/list.csv"),
        ("git worktree add -q ../copy; mv ../work ../main", "main", "copy", "customers/list.csv"),
        (apart, "copy", "work", "customers/list.csv"),
    ] {
        let mut world = with_customers();
        world.sh(&format!("git add customers src; git commit -qm two; {setup}"));
        world.work = world.home.join(launch);
        let policy = format!("deny = ['read:~/{ruled}/customers/']");
        world.turn(ASSISTED, [read(file)]).exits(0).results[0].has("heron");
        assert_eq!(findings(&world, &policy, &[]), ["breach deny"], "{setup} {launch}");
        let path = format!("--path={}/{ruled}/customers", world.home.display());
        world.vouchsafe(&["audit", "export", "--all", "--json", &path]).stderr.has("went to");
        let other = path.replace("customers", "src");
        world.vouchsafe(&["audit", "export", "--all", "--json", &other]).stderr.has("No row shows");

        world.write(world.state.join("policy.toml"), &policy);
        world.turn(ASSISTED, [read(file)]).results[0].lacks("heron");
        world.vouchsafe(&["run", "--trust", "--", "cat", file]).stdout.lacks("heron");
    }
}

#[test]
fn and_for_the_history_of_one_whose_git_directory_is_kept_apart() {
    let mut world = with_customers();
    world.sh("git add customers src; git commit -qm two; mkdir ../both; cd ../both
        git clone -q --separate-git-dir store ../work clone");
    world.work = world.home.join("both");
    let show = ["run", "--trust", "--", "git", "-C", "clone", "show", "HEAD:customers/list.csv"];
    world.vouchsafe(&show).stdout.has("heron");
    world.write(world.state.join("policy.toml"), "deny = ['read:~/both/clone/customers/']");
    world.vouchsafe(&show).stdout.lacks("heron");
}

#[test]
fn and_for_that_of_a_submodule_that_is_not_checked_out() {
    let mut world = with_customers();
    world.sh("git add customers src; git commit -qm two; git init -q ../outer; cd ../outer
        git -c protocol.file.allow=always submodule -q add ../work lib; git commit -qm one
        git submodule -q deinit lib");
    world.work = world.home.join("outer");
    let line = "git --git-dir .git/modules/lib show HEAD:customers/list.csv";
    let show = ["run", "--trust", "--", "sh", "-c", line];
    world.vouchsafe(&show).stdout.has("heron");
    world.write(world.state.join("policy.toml"), "deny = ['read:lib/customers/']");
    world.vouchsafe(&show).stdout.lacks("heron");
}

#[test]
fn and_for_one_that_the_session_reaches_from_the_main_checkout() {
    let world = with_customers();
    world.sh("git add customers src; git commit -qm two; git worktree add -q .trees/a; git worktree add -q ../b");
    let policy = "deny = ['read:./customers/', 'read:~/b/src/']";
    let flags = [ASSISTED, &["--add-dir", "../b"]].concat();
    for copy in [".trees/a/customers/list.csv", "../b/customers/list.csv", "src/main.c"] {
        world.turn(&flags, [read(copy)]).exits(0).results[0].has("heron");
        assert_eq!(findings(&world, policy, &[]), ["breach deny"], "{copy}");
        let held = [&flags[..], &["--policy", "~/standard.toml"]].concat();
        world.turn(&held, [read(copy)]).results[0].lacks("heron");
        assert!(findings(&world, policy, &[]).is_empty());
    }
    let rows = world.vouchsafe(&["audit", "export", "--all", "--format=csv", "--path=customers"]);
    rows.exits(0).stdout.has(".trees/a/customers").has("b/customers");

    world.write("../standard.toml", "deny = ['read:.trees', 'read:~/b']");
    let held = [ASSISTED, &["--policy", "~/standard.toml"]].concat();
    world.turn(&held, [read("src/main.c")]).exits(0).results[0].has("heron");
}

#[test]
fn and_for_a_submodules_in_its_own_worktree_or_in_one_of_the_repository_around_it() {
    let mut world = with_customers();
    world.sh("git add customers; git commit -qm two; git clone -q . ../upstream
        git() { command git -c protocol.file.allow=always \"$@\"; }
        git submodule -q add ../upstream sub; git commit -qm three; git -C sub worktree add -q ~/own
        git worktree add -q ../outer; git -C ../outer submodule -q update --init");
    let policy = "deny = ['read:~/work/sub/customers/']";
    for copy in ["own", "outer/sub"] {
        world.work = world.home.join(copy);
        world.turn(ASSISTED, [read("customers/list.csv")]).exits(0).results[0].has("heron");
        assert_eq!(findings(&world, policy, &[]), ["breach deny"], "{copy}");
        let held = [ASSISTED, &["--policy", "~/standard.toml"]].concat();
        world.turn(&held, [read("customers/list.csv")]).results[0].lacks("heron");
    }
}

#[test]
fn and_for_one_that_is_out_of_reach_or_made_during_the_session_or_beside_in_a_parent() {
    let make = "git add customers; git commit -qm two; git worktree add -q ../copy";
    let policy = "deny = ['read:~/work/customers/']";
    for (launched_in, profile) in [("trees/work", FULL_ACCESS), ("trees", ASSISTED)] {
        let mut world = with_customers();
        world.sh(&format!("mkdir ../trees; mv ../work ../trees; cd -P .; {make}"));
        let policy = policy.replace("~/work", "~/trees/work");
        world.work = world.home.join(launched_in);
        world.turn(profile, [read("~/trees/copy/customers/list.csv")]).exits(0).results[0]
            .has("heron");
        assert_eq!(findings(&world, &policy, &[]), ["breach deny"], "{launched_in}");
        let held = [profile, &["--policy", "~/standard.toml"]].concat();
        world.turn(&held, [read("~/trees/copy/customers/list.csv")]).results[0].lacks("heron");
        assert!(findings(&world, &policy, &[]).is_empty());
    }

    for has_the_rule in [false, true] {
        let world = with_customers();
        world.write(world.state.join("policy.toml"), if has_the_rule { policy } else { "" });
        let mut terminal = world.terminal(ASSISTED, [read("late/customers/list.csv")]);
        terminal.idles();
        world.sh(&make.replace("../copy", "late"));
        terminal.enter("Go.").shows("Done.").idles();
        terminal.quit();
        assert_eq!(world.model.heard().contains("heron"), !has_the_rule);
        assert_eq!(findings(&world, policy, &[]).is_empty(), has_the_rule);
    }
}

#[test]
fn a_rule_on_a_name_in_a_worktree_covers_the_main_checkouts_files_and_not_gits() {
    let mut world = World::new();
    world.sh("git worktree add -q ../copy");
    world.work = world.home.join("copy");
    world.write(world.state.join("policy.toml"), "deny = ['write:*.lock']");
    let places = ["a.lock", "src/a.lock", ".github/x/a.lock", "a.txt"];
    let writes = places.map(|it| write(&format!("../work/{it}"), "1"));
    world
        .turn(FULL_ACCESS, [bash("git commit -q --allow-empty -m two")].into_iter().chain(writes))
        .exits(0);
    world.sh("git log -1 --format=%s").has("two");
    assert_eq!(places.map(|it| world.has(format!("../work/{it}"))), [false, false, false, true]);
}

#[test]
fn a_rule_on_writing_holds_in_a_worktree_that_the_same_command_makes() {
    for (policy, expected) in
        [("", "A project.\n1\n"), ("deny = ['write:./README.md']", "A project.\n")]
    {
        let world = World::new();
        world.write(world.state.join("policy.toml"), policy);
        let line = "git worktree add -q tree; echo 1 >tree/other; echo 1 >>tree/README.md";
        let turn = world.turn(ASSISTED, [bash(line)]);
        assert_eq!(turn.results[0].contains("Refused"), !policy.is_empty(), "{}", turn.results[0]);
        assert_eq!((&*world.read("tree/README.md"), &*world.read("tree/other")), (expected, "1\n"));
    }
}
