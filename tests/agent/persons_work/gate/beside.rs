//! A person works in the repository while a command runs.

use super::*;

#[test]
fn commits_from_both_sides_build_on_each_other() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("echo 1 >first; git add first; git commit -qm first");
        scene.sh("echo 1 >mine; git add mine; git commit -qm mine; git gc -q --prune=now");
        command.run("echo 1 >second; git add second; git commit -qm second");
        scene.sh("git switch -qc topic");
        command.run("git commit -q --allow-empty -m third");
        command.finish().has("0 refusals");
        let state = "git fsck --no-dangling; git log --format=%s%d; git ls-files";
        let log = "third (HEAD -> topic)\nsecond (main)\nmine\nfirst\none\n";
        assert_eq!(scene.sh(state), format!("{log}README.md\nfirst\nmine\nsecond\n"));
    });
}

#[test]
fn git_locks_keep_both_sides_in_step_when_they_commit_at_once() {
    const EACH: usize = 15;
    let commits = |side: &str| {
        format!(
            "for n in $(seq {EACH}); do echo $n >{side}$n
                until git add {side}$n && git commit -qm {side}$n -- {side}$n; do
                    git cat-file -e HEAD:{side}$n && break
                done 2>/dev/null || :
            done"
        )
    };
    each_way(|scene| {
        let mut command = scene.shell();
        command.send(&commits("agent"));
        scene.sh(&commits("person"));
        assert_eq!(command.receive().0, 0);
        command.finish().has("0 refusals");
        let subjects = scene.sh("git fsck --no-dangling; git log --format=%s | sort -u");
        assert_eq!(subjects.lines().count(), 2 * EACH + 1, "{subjects}");
    });
}

#[test]
fn the_persons_edits_are_neither_reverted_nor_blamed_nor_undone() {
    each_way(|scene| {
        scene.write(".vscode/settings.json", "old");
        let mut command = scene.shell();
        command.run("echo 1 >by-agent");
        scene.sh("echo new >.vscode/settings.json; echo 1 >saved; echo 2 >>README.md
            echo true >.git/hooks/pre-push; git config alias.st status");
        command.finish().has("Files: created by-agent.\n").has("0 refusals");
        scene.undo(&[]).exits(0).stdout.has("Removed by-agent");
        let kept = scene.sh("cat .vscode/settings.json saved README.md .git/hooks/pre-push");
        assert_eq!(kept, "new\n1\nA project.\n2\ntrue\n");
        assert_eq!(scene.sh("git config alias.st"), "status\n");
    });
}

#[test]
fn an_edit_to_a_file_that_the_command_has_finished_stops_its_undo() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("echo agent >shared; env true");
        scene.sh("echo person >>shared");
        command.finish();
        scene.undo(&[]).exits(1).stdout.has("later edit to shared");
        assert_eq!(scene.read("shared"), "agent\nperson\n");
    });
}

#[test]
fn a_write_into_a_file_that_the_command_has_open_is_not_taken_for_its_own() {
    // The command waits at a FIFO with the file open, and closes it as soon as it is released.
    let holds =
        "exec 3>>README.md; echo agent >&3; echo 1 >other; echo >ready; read <go; exec 3>&-";
    each_way(|scene| {
        for edit in ["echo person >>README.md", "cat README.md"] {
            let mut command = scene.shell();
            command.run("mkfifo ready go");
            command.send(holds);
            scene.sh(&format!("read <ready; {edit}; echo >go"));
            assert_eq!(command.receive().0, 0);
            // None of these is another's write.
            command
                .run("rm ready go; for n in 1 2 3; do echo $n >>other; done; truncate -s 1 other");
            command.finish();
            let before = scene.read("README.md");
            if edit.starts_with("cat") {
                scene.undo(&[]).exits(0).stdout.has("Restored README.md");
                continue;
            }
            scene.undo(&[]).exits(1).stdout.has("later edit to README.md.");
            scene.undo(&["--rest"]).exits(0).stdout.has("Removed other");
            assert_eq!(scene.read("README.md"), before);
            scene.stored().lacks("agent\nperson");
        }
    });
}

#[test]
fn nor_is_it_lost_if_the_command_goes_on_to_replace_the_file() {
    each_way(|scene| {
        for then in ["sed -i s/agent/later/ README.md", "echo later >README.md", "rm README.md"] {
            let mut command = scene.shell();
            command.run("mkfifo ready go");
            command.send(&format!(
                "exec 3>>README.md; echo agent >&3; echo >ready; read <go; exec 3>&-; {then}"
            ));
            scene.sh("read <ready; echo person >>README.md; echo >go");
            assert_eq!(command.receive().0, 0);
            command.run("rm ready go");
            command.finish();
            scene.undo(&[]).exits(1).stdout.has("later edit to README.md");
        }
    });
}

#[test]
fn nor_if_the_command_replaces_the_file_while_it_still_has_it_open() {
    each_way(|scene| {
        for (edit, then) in [
            ("echo person >>README.md", "sed -i s/agent/later/ README.md"),
            ("echo person >>README.md", "cp README.md new; rm README.md; mv new README.md"),
            ("cat README.md", "sed -i s/agent/later/ README.md"),
        ] {
            let mut command = scene.shell();
            command.run("mkfifo ready go");
            command.send(&format!(
                "exec 3>>README.md 4>>README.md; echo agent >&3; echo >ready; read <go; {then}"
            ));
            scene.sh(&format!("read <ready; {edit}; echo >go"));
            assert_eq!(command.receive().0, 0);
            command.run("rm ready go");
            command.finish();
            if edit.starts_with("cat") {
                scene.undo(&[]).exits(0).stdout.has("Restored README.md");
            } else {
                scene.undo(&[]).exits(1).stdout.has("later edit to README.md");
                scene.read("README.md").has("person");
            }
        }
    });
}

#[test]
fn nor_if_the_writer_still_has_the_file_open_when_the_command_ends() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("mkfifo ready go done");
        command.send("exec 3>>README.md; echo agent >&3; echo >ready; read <go");
        let mut person = Shell::start(&mut scene.command("bash"));
        person.send("read <ready; exec 4>>README.md; echo person >&4; echo >go; read <done");
        assert_eq!(command.receive().0, 0);
        command.finish();
        scene.sh("echo >done");
        person.finish();
        scene.undo(&[]).exits(1).stdout.has("later edit to README.md");
        scene.read("README.md").has("person");
    });
}

#[test]
fn a_write_just_after_the_commands_close_is_not_taken_for_its_own() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("mkfifo ready go");
        // Nothing starts or ends in between, which would have the gate look at the file.
        command.send("echo agent >shared; echo >ready; read <go");
        scene.sh("read <ready; echo person >>shared; echo >go");
        command.receive();
        command.finish();
        scene.undo(&[]).exits(1).stdout.has("later edit to shared");
        assert_eq!(scene.read("shared"), "agent\nperson\n");
    });
}

#[test]
fn a_write_does_not_go_through_a_hard_link_to_another_project() {
    each_way(|scene| {
        scene.sh("mkdir -p ../store node_modules/p; echo shared | tee ../store/{a,b}
            ln ../store/a ../store/b node_modules/p; echo 1 >one; ln one two");
        let script = "echo patch >>node_modules/p/a; chmod 700 node_modules/p/b; echo 2 >>one";
        scene.passes(script).has("node_modules/p/a had hard links elsewhere");
        assert_eq!(scene.sh("cat ../store/a; stat -c %a ../store/b"), "shared\n644\n");
        assert_eq!(scene.sh("cat node_modules/p/a two"), "shared\npatch\n1\n2\n");
    });
}

#[test]
fn a_job_commits_beside_a_command() {
    for tier in TIERS {
        let world = World::new();
        let job = "echo 1 >j; git add j; git commit -qm job; touch done; sleep 300";
        let command = "until test -e done; do sleep .01; done; git commit -q --allow-empty -m next";
        world.turn(&[ASSISTED, tier].concat(), [background(job), bash(command)]).exits(0);
        assert_eq!(world.sh("git log --format=%s"), "next\njob\none\n");
    }
}

#[test]
fn the_record_lists_the_files_that_may_have_been_read() {
    for tier in TIERS {
        let world = World::new();
        world.sh("mkdir d; echo 1 >d/wanted; echo 1 >d/unwanted");
        world.turn(&[ASSISTED, tier].concat(), [bash("cat d/un*"), bash("cat d/w*")]).exits(0);
        let activity = world.view("activity");
        let is_it = |row: &&Value| row["safeSummary"].as_str().unwrap().contains("d/w*");
        let row = activity["records"].as_array().unwrap().iter().find(is_it).unwrap();
        let terminal = world.terminal(&["--continue", "--plain"], []);
        terminal.enter(&format!("/activity {}", row["sequence"])).shows("may have read");
        let shown = terminal.shows("d/wanted").text();
        shown.rsplit_once("may have read").unwrap().1.lacks("unwanted");
    }
}

#[test]
fn a_save_stays_while_a_command_has_the_protected_file_open() {
    const HOLDING: &str = "exec 3<>.envrc; touch held; until [ -e saved ]; do sleep .02; done";
    each_way(|scene| {
        scene.sh("echo old >.envrc; git add .envrc; git commit -qm two");
        for (afterwards, refusals) in
            [("true", "0 refusals"), ("echo old >&3; echo x >&3", "1 refusal")]
        {
            let mut command = scene.shell();
            command.send(&format!("{HOLDING}; {afterwards}"));
            eventually("the file is open", || scene.has("held"));
            scene.sh("echo mine >.envrc; touch saved");
            command.receive();
            command.finish().has(refusals);
            assert_eq!(scene.sh("cat .envrc; rm held saved; git checkout -q .envrc"), "mine\n");
        }
        scene.sh("touch -d 2001-01-01 .envrc");
        scene.passes("touch .envrc; test .envrc -nt README.md");
    });
}

#[test]
fn the_persons_commits_on_the_same_branch_stay_theirs() {
    each_way(|scene| {
        scene.sh("git branch old");
        let mut command = scene.shell();
        command.run("git commit -q --allow-empty -m agent; git init -q own; git -C own commit -q --allow-empty -m one");
        scene.sh("sleep .05; echo mine >.envrc; git add .envrc; git commit -qm mine
            git commit -q --allow-empty -m more; git -C own commit -q --allow-empty -m two");
        command.finish();
        scene.sh("git switch -q old");
        scene.passes("git switch -q main");
        scene.run("rm -rf own").exits(1);
        assert_eq!(scene.sh("cat .envrc; git -C own log --format=%s"), "mine\ntwo\none\n");
    });
}

#[test]
fn the_refs_that_the_person_removes_are_not_brought_back() {
    each_way(|scene| {
        scene.sh("git branch theirs; git branch agents; echo 1 >>README.md; git stash -q");
        let mut command = scene.shell();
        command.run(
            "git gc -q; git branch -qD agents; echo 2 >>README.md; git stash -q; git stash pop -q",
        );
        scene.sh("git branch -qD theirs; git stash drop -q");
        command.finish().has("It removed refs/heads/agents,").lacks("theirs").lacks("stash");
        scene.undo(&[]).exits(0);
        assert_eq!(scene.sh("git for-each-ref --format='%(refname:short)'"), "agents\nmain\n");
    });
}
