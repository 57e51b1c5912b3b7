//! Git through the sandbox, in each kind of checkout.

use crate::harness::*;

/// `work` gets a remote `up` with a branch `topic`.
const REMOTE: &str = "mkdir d; echo 1 >d/a; git add d; git commit -qm two; git clone -q . ../up
    git -C ../up branch topic; git remote add origin ../up; git fetch -q";
const SUBMODULE: &str = "git -c protocol.file.allow=always submodule add -q \"$HOME/up\" sub";
const EVERYDAY: &[&str] = &[
    "git switch -q topic",
    "git mv d e; echo 2 >b; git add -A; git commit -qm three",
    "echo 3 >b; git stash -q; grep -q 2 b",
    "git stash pop -q; git commit -qam four",
];

fn run(world: &World, dir: &str, flags: &[&str], script: &str) -> Output {
    world.vouchsafe(&[&["run", "-C", dir], flags, &["--", "sh", "-ec", script]].concat())
}

/// Launches in `from`, works in `dir` beneath it, and checks the result from outside.
fn everyday(setup: &str, from: &str, dir: &str) {
    as_each_user(|world| {
        world.sh(&format!("{REMOTE}; {setup}"));
        for script in EVERYDAY {
            let ran = run(&world, from, &[], &format!("cd {dir}; {script}"));
            ran.exits(0).stderr.lacks("efused").lacks("could not").lacks("error").lacks("warning");
        }
        let state = world.sh(&format!(
            "cd {from}/{dir}; git fsck --no-dangling; git status -sb -uno; git stash list
            git log -1 --format='%s %an %ae'; git ls-files"
        ));
        let expected = "## topic...origin/topic [ahead 2]\nfour Test test@example.com\n";
        assert_eq!(state, format!("{expected}README.md\nb\ne/a\n"));
    });
}

#[test]
fn in_a_clone() {
    everyday(":", ".", ".");
}

#[test]
fn in_a_linked_worktree() {
    everyday("git worktree add -q ../linked", "../linked", ".");
}

#[test]
fn in_a_worktree_of_a_bare_repository() {
    let setup = "git init -q --bare ../bare.git; cd ../bare.git; git remote add origin ../up
        git fetch -q; git worktree add -q ../linked origin/main";
    everyday(setup, "../linked", ".");
}

#[test]
fn in_a_worktree_inside_the_workspace() {
    everyday("git worktree add -q inner", ".", "inner");
}

#[test]
fn in_a_submodule_from_its_superproject() {
    everyday(SUBMODULE, ".", "sub");
}

#[test]
fn in_a_submodule_by_itself() {
    everyday(SUBMODULE, "sub", ".");
}

#[test]
fn from_a_subdirectory() {
    as_each_user(|world| {
        world.sh(REMOTE);
        run(&world, "d", &[], "echo 2 >a; git log -1 --format=%s; git diff .")
            .exits(0)
            .stdout
            .has("+2");
        let script =
            "git mv a b; git commit -qam three; git switch -q topic; echo 3 >a; git stash -q";
        run(&world, "d", &[], script).exits(0).stderr.lacks("efused");
        let state = "git status -sb -uno; git log -1 --format=%s main; git stash list | wc -l";
        assert_eq!(world.sh(state), "## topic...origin/topic\nthree\n1\n");
    });
}

#[test]
fn a_repository_survives_its_removal() {
    let restart = "rm -rf .git && git init -q && git commit -qam anew";
    let removals = ["rm -rf .git", "rm -rf .git/objects", restart];
    for (removal, tier) in removals.into_iter().flat_map(|it| TIERS.map(|tier| (it, tier))) {
        as_each_user(|world| {
            world.sh("git gc -q; echo 1 >b; git add b; git commit -qm two; echo 1 >c; git add c");
            let state =
                "git fsck --no-dangling; git log --format=%s; git status -s; git reflog | wc -l";
            let script =
                [bash("git commit -q --allow-empty -m three b"), bash(removal), bash("git log")];
            let turn = world.turn(&[ASSISTED, tier].concat(), script);
            turn.results[1].has("object file").has("stayed").lacks("could not be put");
            turn.results[2].has("three");
            assert_eq!(world.sh(state), "three\ntwo\none\nA  c\n?? .env\n3\n", "{removal}");
        });
    }
}

#[test]
fn packing_works_and_says_that_the_loose_objects_stayed() {
    let world = World::new();
    let turn = world.turn(ASSISTED, [bash("git switch -qc topic; git gc -q --prune=now")]);
    turn.results[0].has("code 0]").has("3 object files in .git seemed to be removed and stayed");
    world.sh("git fsck; git count-objects -v").has("count: 3\n").has("in-pack: 3\n");
}

#[test]
fn a_granted_file_can_be_changed_and_undone_but_not_its_neighbours() {
    let world = World::new();
    world.write("../notes/todo", "old\n");
    let flags = [ASSISTED, &["--grant", "write:../notes/todo"]].concat();
    let script =
        [bash("echo new >../notes/todo"), bash("cat ../notes/diary.txt; touch ../notes/x")];
    let turn = world.turn(&flags, script);
    turn.results[0].has("changed ").has("notes/todo");
    turn.results[1].lacks(HOME_SECRET);
    assert!(world.read("../notes/todo") == "new\n" && !world.has("../notes/x"));
    world.terminal(&["--continue"], []).enter("/undo").shows("Restored");
    assert_eq!(world.read("../notes/todo"), "old\n");
}

#[test]
fn policy_hides_and_freezes_paths_and_git_still_works() {
    as_each_user(|world| {
        world.sh(
            "mkdir private fixed; echo hush-hush >private/note; echo 1 >fixed/f; git add fixed",
        );
        world.write("../policy.toml", "deny = ['read:private/**', 'write:fixed/**']\n");
        let flags = ["--policy", "../policy.toml"];
        run(&world, ".", &flags, "touch b; git add -A; git commit -qm two").exits(0);
        assert_eq!(world.sh("git ls-files"), "README.md\nb\nfixed/f\n");
        for attempt in [
            "cat private/note", "echo 2 >fixed/f", "touch fixed/new", "mv private p; mv p private",
            "rm -r fixed",
        ] {
            let untouched = world.sh("ls fixed private; cat fixed/f");
            run(&world, ".", &flags, attempt).stdout.lacks("hush-hush");
            assert_eq!(world.sh("ls fixed private; cat fixed/f"), untouched, "{attempt}");
        }
        world.stored().lacks("hush-hush");
        run(&world, ".", &[], "cat private/note; rm -r fixed").exits(0).stdout.has("hush-hush");
    });
}
