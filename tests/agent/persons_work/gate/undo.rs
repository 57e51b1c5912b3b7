//! `vouchsafe undo`, `/redo`, and what is kept for them.

use super::*;

const SEEDS: u64 = 2;

/// `F` and `G` stand for paths.
const CHANGES: &[&str] = &[
    "echo $RANDOM >F", "echo more >>F", "rm -r F", "mv -T F G", "mkdir -p F", "ln -sfT x F",
    "chmod 700 F", "cp -aT F G", "truncate -s 3 F", "sed -i s/1/2/ F", "touch F", "ln -T F G",
];
const PATHS: &[&str] = &["a", "big", "d", "d/a", "d/e", "d/e/f", "out", "out/a", "new", "new/a"];

#[test]
fn random_changes_are_undone_and_redone_exactly() {
    let next_seed = std::cell::Cell::new(0);
    for _ in 0..SEEDS {
        each_way(|scene| {
            let seed = next_seed.replace(next_seed.get() + 1);
            let mut dice = Dice(seed);
            scene.sh("echo out >.gitignore; mkdir -p d/e out; echo 1 | tee a d/a d/e/f out/a
                truncate -s 9M big");
            // A directory's mode is not followed.
            let picture = || scene.picture().replace(" d 700", " d 755");
            let mut pictures = vec![picture()];
            let mut scripts = Vec::new();
            for turn in 0..3 {
                let mut change = |_| {
                    let change = dice.pick(CHANGES).replace('F', dice.pick(PATHS));
                    format!("{} || :\n", change.replace('G', dice.pick(PATHS)))
                };
                let script: String = (0..12).map(&mut change).collect();
                scene.run(&format!("{script}echo {turn} >turn")).exits(0);
                pictures.push(picture());
                scripts.push(script);
            }
            for (turn, script) in scripts.iter().enumerate().rev() {
                scene.undo(&[]).exits(0).stdout.lacks("Not undone");
                assert_eq!(picture(), pictures[turn], "undoing, with seed {seed}:\n{script}");
            }
            for (turn, script) in scripts.iter().enumerate() {
                scene.undo(&["--redo"]).exits(0);
                assert_eq!(picture(), pictures[turn + 1], "redoing, with seed {seed}:\n{script}");
            }
            scene.vouchsafe(&["audit", "replay", "--all"]).exits(0);
        });
    }
}

#[test]
fn nothing_is_copied_in_advance_or_for_a_removal() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("head -c 20M /dev/urandom >asset");
    let inode = scene.sh("stat -c %i asset");
    scene.passes("touch other");
    scene.sh(r#"test "$(du -sk "$VOUCHSAFE_HOME" | cut -f1)" -lt 1024"#);
    scene.passes("rm asset");
    scene.undo(&[]).exits(0);
    assert_eq!(scene.sh("stat -c %i asset"), inode);
}

#[test]
fn a_headless_turn_is_undone_from_the_command_line_and_redone_on_the_terminal() {
    let world = World::new();
    world.vouchsafe(&["undo"]).exits(2).stderr.has("nothing to undo");
    world.turn(ASSISTED, [write("made", "1"), bash("rm README.md")]).exits(0);
    let undone = world.vouchsafe(&["undo", "--json"]).exits(0).json();
    assert_fields(&undone, json!({"done": true, "report": "Restored README.md\nRemoved made"}));
    assert!(world.has("README.md") && !world.has("made"));

    let terminal = world.terminal(&["--continue"], []);
    world.write("made", "mine");
    terminal.enter("/redo").shows("overwrite a later edit to made").idles();
    world.sh("rm made");
    terminal.enter("/redo").shows("Restored made").idles();
    assert!(!world.has("README.md"));
    terminal.enter("/redo").shows("nothing to redo").idles();
    terminal.enter("Next.").shows_times("Done.", 2);
    world.model.heard().has("The person undid").has("The person put back");
}

#[test]
fn a_deleted_repository_of_the_agents_comes_back_whole() {
    each_way(|scene| {
        scene.passes("git clone -q . copy; git -C copy commit -q --allow-empty -m two");
        scene.passes("rm -rf copy");
        scene.undo(&[]).exits(0).stdout.lacks("Not undone");
        assert_eq!(scene.sh("cd copy; git fsck; git status -s; git log --format=%s"), "two\none\n");
    });
}

#[test]
fn erasing_a_session_destroys_the_files_that_were_kept_for_it() {
    let world = World::new();
    world.sh("echo out >.gitignore; echo ignored-words >out");
    world.turn(ASSISTED, [bash("rm out")]).exits(0);
    world.stored().has("ignored-words");
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    world.stored().lacks("ignored-words");
}

#[test]
fn a_file_comes_back_with_the_secret_that_the_journal_masks() {
    const WORK: &str = "a day of work\npostgres://app:madeUpPw123@localhost/app\n";
    let scene = Scene::new(Way::Strongest);
    scene.write("notes", WORK);
    scene.passes("rm notes");
    scene.undo(&[]).exits(0);
    assert_eq!(scene.read("notes"), WORK);

    scene.passes("tr 123 456 <notes >made");
    scene.undo(&[]).exits(0);
    scene.undo(&["--redo"]).exits(0);
    assert_eq!(scene.read("made"), WORK.replace("123", "456"));

    scene.turn(ASSISTED, [read("notes"), write("notes", "gone")]).exits(0);
    scene.undo(&[]).exits(0);
    assert_eq!(scene.read("notes"), WORK);
    scene
        .sh(r#"cat "$VOUCHSAFE_HOME"/sessions/*/content.pack"#)
        .has("a day of work")
        .lacks("madeUp");
}

#[test]
fn a_cache_that_comes_to_be_ignored_during_a_turn_does_not_stop_its_undo() {
    let world = World::new();
    let pytest =
        "mkdir .cache; echo '*' >.cache/.gitignore; touch .cache/CACHEDIR.TAG; echo 1 >.cache/last";
    let npm = "mkdir node_modules; echo 1 >node_modules/p; echo node_modules >.gitignore";
    let again = "echo 2 | tee .cache/last node_modules/p >>README.md";
    let turn = world.turn(ASSISTED, [bash(pytest), bash(npm), bash(again)]);
    turn.exits(0).results[0].has("3 ignored files in .cache").lacks("created");
    world.vouchsafe(&["undo"]).exits(0);
    assert_eq!(world.sh("git status -s"), "?? .env\n");
}

#[test]
fn the_persons_edit_returns_if_the_agent_took_it_back_with_its_own() {
    let scene = Scene::new(Way::Strongest);
    let mut command = scene.shell();
    command.run("echo agent >plan.md; /bin/true");
    scene.sh("sleep .1; echo person >>plan.md");
    command.run("rm plan.md");
    command.finish();
    scene.undo(&[]).exits(0).stdout.has("Restored plan.md");
    assert_eq!(scene.read("plan.md"), "agent\nperson\n");

    let mut command = scene.shell();
    command.run("echo agent >>README.md; /bin/true");
    scene.sh("sleep .1; echo person >>README.md");
    command.run("git checkout README.md");
    command.finish();
    scene.undo(&[]).exits(1).stdout.has("README.md (the agent overwrote");
    assert_eq!(scene.read("README.md"), "A project.\n");
}

#[test]
fn and_so_does_their_edit_to_an_ignored_file_or_to_one_that_was_there_before() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo '*.out' >>.git/info/exclude; echo first >old.out");
    let around_an_edit = |before: &str, file: &str, after: &str| {
        let mut command = scene.shell();
        command.run(&format!("{before}; /bin/true"));
        scene.sh(&format!("sleep .1; echo person >>{file}"));
        command.run(after);
        command.finish();
    };
    around_an_edit("echo agent >plan.out", "plan.out", "rm plan.out");
    scene.undo(&[]).exits(0).stdout.has("Restored plan.out");
    assert_eq!(scene.read("plan.out"), "agent\nperson\n");

    let aside = "mv old.out aside.out; echo agent >old.out";
    around_an_edit(aside, "old.out", "mv aside.out old.out");
    let said = scene.undo(&[]).exits(1).stdout.clone();
    let copy = said.split_once("is kept at ").unwrap().1.split_once(')').unwrap().0;
    assert_eq!(scene.sh(&format!("cat old.out {copy}")), "first\nagent\nperson\n");

    around_an_edit("echo agent >>README.md", "README.md", "rm README.md");
    scene.undo(&[]).exits(1);
    let said = scene.undo(&["--rest"]).exits(0).stdout.clone();
    said.has("README.md (it is back as you last had it").lacks("Restored README.md");
    assert_eq!(scene.read("README.md"), "A project.\nagent\nperson\n");
}

/// `web` has packages, a cache, bytecode, and a virtual environment that is ignored whole.
fn with_packages(way: Way) -> Scene {
    let scene = Scene::new(way);
    scene.sh("printf 'node_modules\n.venv\ntarget\n__pycache__\n' >>.git/info/exclude
        mkdir -p web/node_modules/p web/target web/__pycache__ web/.venv/lib/site-packages; cd web
        echo 1 | tee index node_modules/p/main node_modules/p/AGENTS.md target/CACHEDIR.TAG \\
            __pycache__/a.pyc .venv/pyvenv.cfg .venv/lib/site-packages/q
        git add index; git commit -qm two");
    scene
}

#[test]
fn packages_and_caches_go_back_with_the_directory_that_was_moved() {
    let scripts = [
        "mv web app",
        "git mv web app",
        "mv web old; mkdir -p apps; mv old apps/web; echo 2 >apps/web/index",
        "mv web app; ln -s app web",
        "mv web/node_modules web/packages; mv web/.venv web/env; mv web/target .",
        "mv web/target web/one; mv web/one web/two",
    ];
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    for (script, way) in scripts.into_iter().zip(ways) {
        let scene = with_packages(way);
        let start = scene.picture();
        scene.passes(script);
        let moved = scene.picture();
        scene.undo(&[]).exits(0).stdout.has("Restored web/target/");
        assert_eq!(scene.picture(), start, "{script}");
        scene.undo(&["--redo"]).exits(0);
        assert_eq!(scene.picture(), moved, "{script}");
        scene.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

#[test]
fn they_stay_whole_if_their_name_is_taken_or_they_would_bring_a_setting() {
    let scene = with_packages(Way::Strongest);
    scene.passes("mv web/node_modules web/old; mkdir web/node_modules");
    scene.undo(&[]).exits(1).stdout.has("web/old (it was moved there");
    assert_eq!(scene.read("web/old/p/main"), "1\n");

    let hide = "mv web/target web/node_modules/hidden";
    scene.passes(hide);
    scene.undo(&[]).exits(0);
    scene.passes(&format!("{hide}; echo evil >web/node_modules/hidden/.envrc"));
    scene.undo(&[]).exits(1).stdout.has("would act on a file in it");
    assert!(!scene.has("web/target"));
}

#[test]
fn stashes_come_back_in_their_order_and_with_their_messages() {
    let world = World::new();
    let list = "git stash list --format='%gd %gs %H'; git rev-parse stash";
    let before = world.sh(&format!(
        "for n in 1 1 1 1 2 3; do echo $n$RANDOM $(date +%N) >README.md
            GIT_COMMITTER_DATE=\"@170000000$n +0000\" git stash -qm s$n; done; {list}"
    ));
    for removal in ["git stash clear", "git stash drop stash@{1}", "git stash drop stash@{5}"] {
        world.vouchsafe(&["run", "--trust", "--", "sh", "-c", removal]).exits(0);
        world.vouchsafe(&["undo"]).exits(0);
        assert_eq!(world.sh(list), before, "{removal}");
    }
    for places in [[4, 4], [5, 4], [2, 4]] {
        world
            .turn(ASSISTED, places.map(|it| bash(&format!("git stash drop -q stash@{{{it}}}"))))
            .exits(0);
        world.vouchsafe(&["undo"]).exits(0);
        assert_eq!(world.sh(list), before, "{places:?}");
    }
}

#[test]
fn a_stash_or_a_branch_that_the_turn_made_and_removed_does_not_come_back() {
    let world = World::new();
    world.sh("git branch mine");
    let calls = [
        "echo 2 >>README.md; git stash -q; git branch tmp",
        "git stash pop -q; git branch -qd tmp mine",
    ];
    world.turn(ASSISTED, calls.map(bash)).exits(0);
    world.vouchsafe(&["undo"]).exits(0);
    assert_eq!(world.sh("git status -suno; git stash list; git branch"), "* main\n  mine\n");
}

#[test]
fn it_says_that_a_commit_stays() {
    for (line, stays) in [("echo 2 >>README.md; git commit -qam two", true), ("touch a", false)] {
        let world = World::new();
        world.turn(ASSISTED, [bash(line)]).exits(0);
        assert_eq!(world.vouchsafe(&["undo"]).exits(0).stdout.contains("git reflog"), stays);
    }
}

#[test]
fn but_one_does_that_may_hold_the_only_copy_of_the_persons_work() {
    let staged = "echo mine >README.md; git add README.md; git restore -s HEAD README.md";
    for (before, after) in [("echo mine >README.md", "echo later >README.md"), (staged, ":")] {
        let world = World::new();
        world.sh(before);
        world.turn(ASSISTED, ["git stash -q", "git stash drop -q"].map(bash)).exits(0);
        world.sh(after);
        world.vouchsafe(&["undo", "--rest"]).exits(0);
        world.sh("git show stash:README.md stash^2:README.md").has("mine");
    }

    let world = World::new();
    let calls = [
        "git switch -qc tmp",
        "touch ready; until test -e done; do sleep .05; done",
        "git commit -q --allow-empty -m agents",
        "git switch -q main; git branch -qD tmp",
    ];
    let turn = Process::start(&mut world.headless(ASSISTED, calls.map(bash)));
    eventually("the branch is made", || world.has("ready"));
    world.sh("git commit -q --allow-empty -m mine; touch done");
    turn.finish().exits(0);
    world.vouchsafe(&["undo"]).exits(0);
    world.sh("git log tmp").has("mine");
}

#[test]
fn nothing_comes_back_of_a_repository_or_a_worktree_that_the_turn_made_and_removed() {
    let pairs = [
        ["git clone -q . x", "rm -rf x"],
        ["git clone -q --bare . x", "rm -rf x"],
        ["git init -q x; git -C x commit -q --allow-empty -m one", "rm -rf x"],
        ["git worktree add -q --detach x", "git worktree remove x"],
    ];
    for [make, remove] in pairs {
        for calls in [vec![bash(make), bash(remove)], vec![bash(&format!("{make}; {remove}"))]] {
            let world = World::new();
            world.turn(ASSISTED, calls.into_iter().chain([bash("touch made")])).exits(0);
            world.vouchsafe(&["undo"]).exits(0);
            for path in ["made", "x", ".git/worktrees/x"] {
                assert!(!world.has(path), "{make}: {}", world.sh(&format!("find {path}")));
            }
        }
    }
}
