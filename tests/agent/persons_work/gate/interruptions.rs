//! Vouchsafe is killed while a command commits and rebases.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

const KILLS: u64 = 12;

const WORK: &str = "for n in $(seq 500); do
    git switch -q main; seq $n 400 >main-$((n % 5)); git add -A; git commit -qm \"main $n\"
    git switch -q topic; git rebase -q main; seq $n 400 >topic; git commit -qam \"topic $n\"
done";

/// A process and all beneath it.
fn family(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    let lists: Vec<_> = lists.collect();
    let children = lists.iter().flat_map(|list| list.split_whitespace());
    [pid].into_iter().chain(children.flat_map(|it| family(it.parse().unwrap()))).collect()
}

fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

fn await_end(processes: &[u32]) {
    let lives = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z "))
    };
    eventually("its processes end", || !processes.iter().any(lives));
}

/// They are stopped first, so that none has time to tidy up after another.
fn kill_all(processes: &[u32]) {
    processes.iter().for_each(|pid| signal(*pid, Signal::STOP));
    processes.iter().for_each(|pid| signal(*pid, Signal::KILL));
}

/// Kills vouchsafe, and with `kills_all` the command's supervisor too.
pub(super) fn kill(command: Shell, kills_all: bool) {
    let processes = family(command.id());
    if kills_all {
        kill_all(&processes);
    }
    drop(command);
    await_end(&processes);
}

pub(super) fn each_kill() -> impl Iterator<Item = (Way, bool)> + Clone {
    [Way::Strongest, Way::Landlock].into_iter().flat_map(|it| [(it, false), (it, true)])
}

#[test]
fn a_kill_during_commits_and_rebases_leaves_a_repository_that_git_can_go_on_with() {
    for seed in 0..KILLS {
        let scene = Scene::new([Way::Strongest, Way::Landlock][seed as usize % 2]);
        scene.sh("rm .env; echo kept >.envrc; git add -A; git commit -qm two; git switch -qc topic
            seq 400 >topic; git add topic; git commit -qm persons");
        let mut command = scene.shell();
        let processes = family(command.id());
        command.send(WORK);
        sleep(Duration::from_micros(Dice(seed).below(400_000) as u64));
        drop(command);
        await_end(&processes);

        assert_eq!(scene.sh("find .git -name '*.lock'"), "", "seed {seed}");
        scene.sh("git fsck --no-dangling; test ! -d .git/rebase-merge || git rebase --abort");
        // What `seq` had open may be cut short, as outside, and may have been added. Nothing that git
        // wrote may be, and neither branch's files may be staged on the other.
        let own = match scene.sh("git branch --show-current").trim() {
            "main" => "main-[0-4]",
            _ => "topic",
        };
        let changes = scene.sh(&format!("git status -s | grep -vx '[ ?AM][ ?M] {own}' || :"));
        assert_eq!(changes, "", "seed {seed}");
        assert_eq!(scene.read(".envrc"), "kept\n");
        scene.sh("git log --format=%s topic --").has("persons\n");
        scene.passes("git add -A; git commit -q --allow-empty -m after");
    }
}

#[test]
fn a_kill_leaves_no_protected_file_missing_or_half_written() {
    for (way, kills_all) in each_kill() {
        let scene = Scene::new(way);
        scene.sh("echo kept | tee .envrc .git/hooks/pre-push; echo 1 >doomed");
        let start = scene.picture();
        let mut command = scene.shell();
        command.send(
            "rm .envrc doomed; touch .git/index.lock; exec 3>.git/hooks/pre-push
            printf half >&3; touch ready; sleep 300",
        );
        eventually("it is ready", || scene.has("ready"));
        kill(command, kills_all);
        assert_eq!(scene.has(".envrc"), !kills_all);

        assert_eq!(scene.passes("true").contains("was killed during a command"), kills_all);
        assert_eq!(scene.sh("cat .envrc .git/hooks/pre-push"), "kept\nkept\n");
        assert!(!scene.has(".git/index.lock"));
        scene.undo(&[]).exits(0).stdout.has("Restored doomed");
        assert_eq!(scene.picture(), start);
        scene.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

/// On `main`, with an edit that is staged, beside a branch `other` that adds, changes and removes
/// a file. Git stops at the hook that is named, if the file `stop` is there.
fn with_two_branches(way: Way, hook: &str) -> Scene {
    let scene = Scene::new(way);
    scene.sh(&format!(
        r#"mkdir dir; echo 1 | tee changed dir/removed edited; git add changed dir edited
        git commit -qm two; git switch -qc other; echo 2 | tee changed added last; git rm -qr dir
        git add changed added last; git commit -qm other; git switch -q main
        printf 'stop\nready\n' >>.git/info/exclude
        printf '#!/bin/sh\ntest -e stop && test "$1" != 0 && touch ready && sleep 300; :' >.git/hooks/{hook}
        chmod +x .git/hooks/{hook}"#
    ));
    scene
}

fn state(scene: &Scene) -> String {
    scene.sh("rm -f stop ready; git status -sb; git rev-parse HEAD; find .git -name '*.lock'")
        + &scene.picture()
}

#[test]
fn a_kill_after_git_has_replaced_the_index_and_before_it_moves_head_takes_the_checkout_back() {
    let moves = ["switch -- other", "checkout -b new other", "merge other", "reset --keep other"];
    for ((way, kills_all), git) in each_kill().zip(moves) {
        let scene = with_two_branches(way, "post-index-change");
        scene.sh("echo person >edited");
        let start = state(&scene);
        let mut command = scene.shell();
        command.send(&format!("touch stop; git {git}"));
        eventually("git has stopped", || scene.has("ready"));
        // This is what a kill leaves outside.
        scene.sh("git diff-index --cached --name-status main").has("A\tadded");
        // An editor does this at any time.
        scene.sh("rm stop; touch -d yesterday README.md; cp .git/index ..
            git status; ! cmp .git/index ../index");
        kill(command, kills_all);

        let said = scene.passes("true");
        assert_eq!(said.contains("are as they were"), kills_all, "{said}");
        assert_eq!(state(&scene), start, "git {git}");
    }
}

#[test]
fn an_autostash_comes_back_unless_the_person_has_since_edited_one_of_its_files() {
    for ((way, kills_all), edits_again) in each_kill().flat_map(|it| [(it, false), (it, true)]) {
        let scene = with_two_branches(way, "post-merge");
        scene.sh("sed -i 's/!= 0/!= 2/' .git/hooks/post-merge; echo person >edited");
        let start = state(&scene);
        let mut command = scene.shell();
        command.send("touch stop; git merge --autostash other");
        eventually("git has stopped", || scene.has("ready"));
        assert_eq!(scene.read("edited"), "1\n");
        if edits_again {
            scene.sh("sleep .02; echo again >>edited");
        }
        kill(command, kills_all);

        let said = scene.passes("true");
        assert_eq!(said.contains("git merge --quit"), edits_again, "{said}");
        if edits_again {
            assert_eq!(scene.read("edited"), "1\nagain\n");
            assert_eq!(scene.sh("git merge --quit 2>/dev/null; git show stash:edited"), "person\n");
        } else {
            assert_eq!(state(&scene), start);
            assert!(!scene.has(".git/MERGE_AUTOSTASH"));
        }
    }
}

#[test]
fn a_checkout_that_a_signal_cuts_short_is_taken_back_although_the_command_goes_on() {
    let scene = with_two_branches(Way::Strongest, "smudge");
    scene.sh("git config filter.slow.smudge .git/hooks/smudge
        echo 'last filter=slow' >.git/info/attributes");
    let start = state(&scene);
    let ran = scene.run(
        "touch stop; git switch other & until test -e ready; do sleep .01; done
        test -e added && kill $!; wait; git status -s >/dev/null",
    );
    ran.exits(0).stderr.has("are as they were");
    assert_eq!(state(&scene), start);
}

#[test]
fn a_checkout_stands_once_head_has_moved_or_the_person_has_used_the_index() {
    for (way, kills_all) in each_kill() {
        for (hook, meanwhile, status) in [
            ("post-checkout", "true", "## other\n"),
            ("post-index-change", "rm stop; echo person >edited; git add edited", "M  edited\n"),
        ] {
            let scene = with_two_branches(way, hook);
            let mut command = scene.shell();
            command.send("touch stop; git switch other");
            eventually("git has stopped", || scene.has("ready"));
            scene.sh(meanwhile);
            kill(command, kills_all);
            scene.passes("true");
            state(&scene).has(status).has("./added").lacks(".lock");
        }
    }
}

#[test]
fn a_checkout_that_is_interrupted_halfway_is_taken_back_around_the_persons_edit() {
    for (way, kills_all) in each_kill() {
        let scene = with_two_branches(way, "smudge");
        scene.sh("git config filter.slow.smudge .git/hooks/smudge
            echo 'last filter=slow' >.git/info/attributes; touch stop");
        let git = Process::start(scene.runner().args(["--", "git", "switch", "other"]));
        eventually("git has stopped", || scene.has("ready"));
        assert_eq!(scene.sh("cat changed; sleep .02; echo person >>added"), "2\n");
        let processes = family(git.id());
        match kills_all {
            true => kill_all(&processes),
            // Git then removes its own lock.
            false => signal(git.id(), Signal::TERM),
        }
        assert!(!git.finish().status.success());
        await_end(&processes);
        scene.passes("true");
        state(&scene).has("## main\n?? .env\n?? added\n").lacks(".lock");
        assert_eq!(scene.sh("cat changed dir/removed added"), "1\n1\n2\nperson\n");
    }
}

#[test]
fn what_git_had_finished_without_moving_head_stands() {
    let hooks = ["post-merge", "post-checkout", "post-checkout", "post-merge"];
    let works = [
        "merge --squash other", "checkout other added", "checkout other -- added",
        "merge --squash other",
    ];
    for ((way, kills_all), (hook, git)) in each_kill().zip(hooks.into_iter().zip(works)) {
        let scene = with_two_branches(way, hook);
        let mut command = scene.shell();
        command.send(&format!("touch stop; git {git}"));
        eventually("git has stopped", || scene.has("ready"));
        kill(command, kills_all);
        scene.passes("true");
        state(&scene).has("A  added\n");
    }
}

#[test]
fn and_so_does_what_it_had_done_when_its_reader_went_away() {
    let scene = Scene::new(Way::Strongest);
    scene.write("README.md", "edited");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut git = scene.runner();
    git.args(["--", "git", "reset", "--hard"]).stdout(writer).stderr(std::process::Stdio::null());
    assert_eq!(git.status().unwrap().code(), Some(128 + Signal::PIPE.as_raw()));
    assert_eq!(scene.read("README.md"), "A project.\n");
}

/// Stops git at its hook, has the person do something, and kills it.
fn kill_after(scene: &Scene, git: &str, meanwhile: &str, kills_all: bool) -> String {
    let mut command = scene.shell();
    command.send(&format!("touch stop; git {git}"));
    eventually("git has stopped", || scene.has("ready"));
    scene.sh(&format!("rm stop; {meanwhile}"));
    kill(command, kills_all);
    scene.passes("true")
}

#[test]
fn what_the_person_does_to_gits_files_after_a_kill_is_not_taken_back() {
    let older = "mkdir -p ../mine; echo mine >../mine/file; sleep .02";
    for (meanwhile, proof) in [
        ("mv added renamed", "test ! -e added && test -e renamed"),
        ("rm changed", "test ! -e changed"),
        ("chmod +x added", "test -x added"),
        ("rm -r new; mv ../mine new", "grep mine new/file"),
        ("git rm -q --cached edited", "git status -s | grep '^D  edited'"),
    ] {
        for kills_all in [false, true] {
            let scene = with_two_branches(Way::Strongest, "prepare-commit-msg");
            scene.sh(&format!(
                "{older}; git switch -q other; mkdir new; echo 1 >new/file; git add new
                git commit -q --amend --no-edit; git switch -q main
                git config core.splitIndex true; git config splitIndex.maxPercentChange 100
                git update-index --split-index"
            ));
            kill_after(&scene, "cherry-pick other", meanwhile, kills_all);
            scene.sh(proof);
        }
    }
}

#[test]
fn a_rebase_in_which_the_person_has_worked_stays_for_them_to_go_on_with() {
    for (meanwhile, proof) in [
        (
            "echo person >>changed",
            "git diff | grep -c '^[-+][^-+]' | grep -x 1; git rebase --abort",
        ),
        ("git rebase --quit", "test ! -e .git/rebase-merge && ! git symbolic-ref -q HEAD"),
        (
            "GIT_SEQUENCE_EDITOR='sed -i s/^pick/drop/' git rebase --edit-todo",
            "grep ^drop .git/rebase-merge/git-rebase-todo",
        ),
    ] {
        for kills_all in [false, true] {
            let scene = with_two_branches(Way::Strongest, "post-commit");
            scene.sh("git commit -q --allow-empty -m three; git switch -q other
                echo 3 >changed; git commit -qam again");
            kill_after(&scene, "rebase main", meanwhile, kills_all);
            scene.sh(proof);
        }
    }
}

#[test]
fn a_commit_that_its_last_hook_has_seen_stands() {
    for (hook, git) in [("post-commit", "cherry-pick other"), ("post-rewrite", "rebase other")] {
        let scene = with_two_branches(Way::Strongest, hook);
        scene.sh("echo 2 >edited; git commit -qam three");
        let mut command = scene.shell();
        command.send(&format!("touch stop; git {git}"));
        eventually("git has stopped", || scene.has("ready"));
        kill(command, false);
        assert_eq!(scene.sh("git show main:added main:edited"), "2\n2\n");
    }
}

#[test]
fn what_a_command_does_after_its_git_was_killed_stands() {
    let scene = with_two_branches(Way::Strongest, "smudge");
    scene.sh("git config filter.slow.smudge .git/hooks/smudge
        echo 'last filter=slow' >.git/info/attributes");
    let mut command = scene.shell();
    command.run(
        "touch stop; git switch other & until test -e ready; do sleep .01; done
        kill -KILL $!; wait; rm stop; echo mended >>changed",
    );
    scene.sh("rm .git/index.lock");
    command.run("git checkout other -- added");
    command.finish();
    state(&scene).has("## main\nA  added\n M changed\n");
    assert_eq!(scene.read("changed"), "1\nmended\n");
}

#[test]
fn taking_git_back_removes_no_protected_file() {
    let scene = with_two_branches(Way::Strongest, "post-index-change");
    scene.sh("echo kept >.envrc; git add .envrc; git commit -qm three");
    let mut command = scene.shell();
    command.send("rm .envrc; touch stop; git reset --hard");
    eventually("git has stopped", || scene.has("ready"));
    kill(command, false);
    assert_eq!(scene.read(".envrc"), "kept\n");
}

#[test]
fn git_is_not_taken_back_to_objects_that_the_person_has_pruned() {
    let staged = "echo staged >edited; git add edited";
    let split = format!("{staged}; git update-index --split-index");
    let tree = "git rm -q edited; git write-tree";
    for (before, (way, kills_all)) in [staged, &split, tree, staged].into_iter().zip(each_kill()) {
        for prunes in [true, false] {
            let scene = with_two_branches(way, "post-index-change");
            scene.sh(before);
            let start = state(&scene);
            let meanwhile = if prunes { "git prune" } else { "true" };
            let said = kill_after(&scene, "reset --hard other", meanwhile, kills_all);
            scene.sh("git fsck; git commit -q --allow-empty -m after; git reset -q --soft HEAD~");
            assert_eq!(state(&scene) == start, !prunes, "{before}");
            assert_eq!(said.contains("Look at `git status`"), prunes, "{said}");
        }
    }
}

#[test]
fn a_patch_that_a_signal_cuts_short_is_taken_back_although_the_command_goes_on() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo 1 | tee a b c; git add a b c; git commit -qm two; echo 2 | tee a b c
        git diff >.git/info/patch; git checkout -q .");
    scene.sh("git config filter.slow.smudge 'kill $PPID; cat'; echo 'b filter=slow' >.git/info/attributes");
    let ran = scene.run("git apply --stat --apply .git/info/patch || test $? = 143");
    ran.exits(0).stderr.has("are as they were");
    assert_eq!(scene.sh("cat a b c"), "1\n1\n1\n");
}

#[test]
fn one_whose_summary_meets_a_closed_pipe_stands() {
    each_way(|scene| {
        scene.sh("echo 1 | tee a b; git add a b; git commit -qm two; echo 2 | tee a new; rm b
            git add a b new; git diff --cached >.git/info/patch; git reset -q --hard");
        let script = "(until test -e closed; do sleep .01; done
            git apply --stat --apply .git/info/patch || echo $? >code) | (exec <&-; touch closed)";
        scene.passes(script).lacks("as they were");
        assert_eq!(scene.sh("cat code a new; test ! -e b"), "141\n2\n2\n");
    });
}

#[test]
fn a_checkout_changes_a_bare_repository_that_is_committed_and_no_other() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("git clone -q --bare --template= . fixture; git -C fixture branch other; git add fixture
        git commit -qm two; git switch -qc changed; git -C fixture symbolic-ref HEAD refs/heads/other
        git -C fixture branch -qm other renamed; echo 2 >README.md; git add fixture README.md
        git commit -qm three; git switch -q main; chmod -R u+w fixture");
    let start = state(&scene);
    for commit in ["changed", "main~"] {
        scene.passes(&format!("git switch -qd {commit}"));
        assert_eq!(scene.sh("git status -s"), "?? .env\n");
        scene.sh("git switch -q main");
    }
    assert_eq!(state(&scene), start);

    // A later file is refused, when the fixture has been changed or removed.
    for from in ["changed", "main~"] {
        scene.sh(&format!(
            "git switch -qd {from}; mkdir last; echo 1 >last/.envrc; git add last
            git commit -qm guarded; git tag -f guarded; git switch -q main"
        ));
        let ran = scene.vouchsafe(&["run", "--", "git", "switch", "-qd", "guarded"]);
        ran.stderr.has("last/.envrc").has("are as they were");
        assert_eq!(state(&scene), start, "{from}");
    }

    scene.sh("git -C fixture symbolic-ref HEAD refs/heads/persons");
    let start = state(&scene);
    scene.run("git switch -qf changed").stderr.has("only git may change").has("are as they were");
    assert_eq!(state(&scene), start);
}

/// `dir` has files that git does not know, a protected one and a masked one.
fn with_a_directory_to_move(way: Way) -> Scene {
    let scene = with_two_branches(way, "post-index-change");
    scene.sh("mkdir dir/empty dir/inner; echo 1 | tee dir/untracked dir/inner/file dir/.envrc
        echo KEY=made-up-value >dir/.env; git add dir/inner dir/.envrc; git commit -qm three
        sed -i 's/!= 0/!= 2/' .git/hooks/post-index-change");
    scene
}

#[test]
fn a_directory_that_git_has_moved_goes_back_unless_it_has_changed() {
    for (way, kills_all) in each_kill() {
        let scene = with_a_directory_to_move(way);
        let start = state(&scene);
        let inode = scene.sh("stat -c %i dir");
        kill_after(&scene, "mv dir moved", "test -d moved", kills_all);
        assert_eq!((state(&scene), scene.sh("stat -c %i dir")), (start, inode));
        scene.run("cat dir/.env").stdout.lacks("made-up");

        let said = kill_after(&scene, "mv dir moved", "echo person >moved/new", kills_all);
        said.has("Look at `git status`");
        state(&scene).has("R  dir/removed -> moved/removed").has("?? moved/new");
    }
}

#[test]
fn so_does_one_that_it_has_moved_among_installed_packages() {
    for (way, kills_all) in each_kill() {
        let scene = with_a_directory_to_move(way);
        scene.sh("git rm -q dir/.envrc; rm dir/.env; git commit -qm four
            mkdir node_modules; echo node_modules >>.git/info/exclude");
        let start = state(&scene);
        for moved in ["dir", "edited"] {
            kill_after(&scene, &format!("mv {moved} node_modules"), "true", kills_all);
            assert_eq!(state(&scene), start, "{moved}");
        }

        let forge = "cd node_modules/dir; echo 2 >removed; touch -r ../../time removed";
        scene.sh("touch -r dir/removed time");
        kill_after(&scene, "mv dir node_modules", forge, kills_all).has("Look at `git status`");
        assert!(!scene.has("dir"));
    }
}

#[test]
fn so_does_one_whose_move_is_refused_and_it_brings_nothing_unjudged() {
    for way in [Way::Strongest, Way::Landlock] {
        let scene = Scene::new(way);
        scene.sh("mkdir .husky; echo true >.husky/pre-commit; git add .husky
            git commit -q --amend --no-edit");
        let start = state(&scene);
        let ran = scene.run("git mv .husky moved");
        ran.stderr.has("as they were");
        assert!(!ran.status.success() && state(&scene) == start);

        let as_git = |plant: &str| {
            scene.run(&format!(
                "python3 -c \"import os
lock = os.open('.git/index.lock', os.O_CREAT | os.O_WRONLY)
os.rename('.husky', 'moved')
old = os.stat('moved/pre-commit'); file = open('moved/pre-commit', 'r+', buffering=1)
{plant}
try: os.rename('.git/index.lock', '.git/index')
except OSError: os.unlink('.git/index.lock')
file.write('evil\\n')\""
            ))
        };
        as_git("").stderr.has("as they were");
        assert_eq!(state(&scene), start);
        as_git("file.write('evil\\n'); os.utime(file.fileno(), ns=(0, old.st_mtime_ns))")
            .stderr
            .has(".husky");
        assert_eq!(scene.read(".husky/pre-commit"), "true\n");
        scene.sh("rm -rf moved");
        as_git("os.chmod('moved', 0o555)").stderr.has("Look at `git status`");
        assert_eq!(scene.read(".husky/pre-commit"), "true\n");
        scene.sh("chmod -f u+w moved .husky || :; rm -rf moved");
        as_git("os.system('touch moved/pre-push')").stderr.has("Look at `git status`");
        assert!(scene.has("moved/pre-push") && !scene.has(".husky/pre-push"));
    }
}

#[test]
fn taking_git_back_puts_nothing_unjudged_into_a_repository() {
    let plant = "printf '[core]\\nfsmonitor = evil' >x/config";
    for (tracked, meanwhile) in [
        (plant, "mkdir -p x/objects x/refs; echo ref: refs/heads/main >x/HEAD".to_owned()),
        ("echo ref: refs/heads/main >x/HEAD", format!("mkdir -p x/objects x/refs; {plant}")),
    ] {
        let scene = with_two_branches(Way::Strongest, "post-index-change");
        scene.sh(&format!("mkdir x; {tracked}; git add x; git commit -qm three"));
        let mut command = scene.shell();
        command.send(&format!(
            "touch stop; git switch other & until test -e ready; do sleep .01; done
            {meanwhile}; touch planted; wait"
        ));
        eventually("it has planted", || scene.has("planted"));
        kill(command, false);
        assert_eq!(scene.read("changed"), "1\n");
        assert!(scene.has("x/HEAD") != scene.has("x/config"));
    }
}

#[test]
fn nor_does_it_complete_a_fixture_whose_settings_have_changed() {
    for (meanwhile, comes_back) in
        [("true", true), ("printf '[core]\\nfsmonitor = evil' >fixture/config", false)]
    {
        let scene = with_two_branches(Way::Strongest, "post-index-change");
        scene.sh("git clone -q --bare --template= . fixture; git add fixture; git commit -qm three
            git switch -qc headless; git rm -q fixture/HEAD; git commit -qm four; git switch -q main");
        let mut command = scene.shell();
        command.send(&format!(
            "touch stop; git switch headless & until test -e ready; do sleep .01; done
            {meanwhile}; touch planted; wait"
        ));
        eventually("it has planted", || scene.has("planted"));
        kill(command, false);
        assert_eq!(scene.has("fixture/HEAD"), comes_back, "{meanwhile}");
    }
}
