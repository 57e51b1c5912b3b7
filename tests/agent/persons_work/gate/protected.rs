//! Protected files are judged before the host can see them.

use super::*;

const TEAMMATE: &str = "echo old >.envrc; git add .envrc; git commit -qm two; git switch -qc theirs
    echo new >.envrc; echo 1 >plain; git add .envrc plain; git commit -qm theirs; git switch -q main";

#[test]
fn the_host_never_sees_what_was_not_approved() {
    each_way(|scene| {
        scene.sh("echo good >.envrc; mkdir .vscode");
        let mut command = scene.shell();
        for attempt in [
            "echo evil >.envrc",
            "echo evil >>.envrc",
            "sed -i s/good/evil/ .envrc",
            "echo evil >x; mv x .envrc",
            "echo evil >x; ln -sf x .envrc",
            "truncate -s 0 .envrc",
            "echo evil >x; ln x .vscode/tasks.json",
            "echo evil >.vscode/tasks.json",
            "mkdir -p d; echo evil >d/tasks.json; mv -T d .vscode",
            "chmod +x .envrc",
            "ln .envrc alias; echo evil >alias",
        ] {
            command.attempt(attempt);
            assert_eq!(scene.sh("cat .envrc; test ! -x .envrc; ls .vscode"), "good\n", "{attempt}");
        }
        command.finish().has("Refused a change to .envrc");
        scene.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    });
}

#[test]
fn an_installer_may_write_the_hooks_that_are_there_already() {
    each_way(|scene| {
        let install = "rm -rf .husky/_; mkdir -p .husky/_; git config core.hooksPath .husky/_
            for h in pre-commit pre-push; do echo true >.husky/_/$h; chmod +x .husky/_/$h; done";
        scene.sh(install);
        let start = scene.picture();
        scene.passes(&install.replace("rm -rf .husky/_; ", ""));
        scene.passes("rm .husky/_/pre-push; install /dev/stdin .husky/_/pre-push <<<true");
        scene.run(&install.replace("true", "evil")).stderr.has("Refused");
        assert_eq!(scene.picture(), start);
    });
}

#[test]
fn a_removal_that_is_not_approved_is_put_back_and_fails_the_call() {
    let world = World::new();
    world.write(".envrc", "good");
    let turn = world.turn(ASSISTED, [bash("rm .envrc")]);
    turn.exits(3).results[0]
        .has("removal was not approved")
        .has("not all of its changes were made");
    world.vouchsafe(&["run", "--", "rm", ".envrc"]).exits(125);
    assert_eq!(world.read(".envrc"), "good");
}

#[test]
fn a_merge_brings_a_teammates_protected_file_unasked() {
    each_way(|scene| {
        scene.sh(&format!("{TEAMMATE}; git commit -q --allow-empty -m ours"));
        scene.passes("git rebase -q theirs; git switch -q --detach main~3; git switch -q main");
        scene.passes("git reset -q --hard ORIG_HEAD; git merge -q --no-edit theirs");
        assert_eq!(scene.sh("cat .envrc; git status -suno"), "new\n");
    });
}

#[test]
fn a_merge_that_is_refused_leaves_nothing_for_the_next_commit_to_revert() {
    for tier in TIERS {
        let world = World::new();
        world.sh(TEAMMATE);
        let untrusted = [&["run"], tier, &["--", "git", "merge", "theirs"]].concat();
        world.vouchsafe(&untrusted).stderr.has("Refused a change to .envrc");
        let state = "cat .envrc; git status -s; git log -1 --format=%s";
        assert_eq!(world.sh(state), "old\n?? .env\ntwo\n");
    }
}

#[test]
fn a_commit_that_a_command_made_vouches_for_nothing() {
    each_way(|scene| {
        scene.passes(
            "git switch -qc planted; blob=$(echo evil | git hash-object -w --stdin)
            git update-index --add --cacheinfo 100644,$blob,.envrc; git commit -qm planted",
        );
        scene.run("git checkout -- .envrc").stderr.has("Refused a change to .envrc");
        scene.sh("git commit -q --allow-empty -m on-top; git reset -q --hard main; git branch on-top @{1}");
        scene.run("git switch -q on-top").stderr.has("Refused a change to .envrc");
        assert!(!scene.has(".envrc"));
    });
}

#[test]
fn a_question_shows_the_diff_and_holds_only_its_own_write() {
    for (tier, key) in TIERS.into_iter().flat_map(|tier| [(tier, "y"), (tier, "n")]) {
        let world = World::new();
        world.write(".envrc", "first\n");
        let script = "(until test -e go; do sleep .01; done; touch beside) &
            bash -c 'echo second >>.envrc'; wait";
        let terminal = world.terminal(&[ASSISTED, tier].concat(), [bash(script)]);
        terminal.enter("Go.").shows("+ second");
        world.write("go", "");
        eventually("other writes go on", || world.has("beside"));
        assert_eq!(world.read(".envrc"), "first\n");
        terminal.answer("+ second", key).shows("Done.").idles();
        assert_eq!(world.read(".envrc"), if key == "y" { "first\nsecond\n" } else { "first\n" });
        world.read(world.session().join("journal.jsonl")).has(".write1");
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

#[test]
fn one_answer_can_cover_an_installers_directory_and_nothing_else() {
    let world = World::new();
    let script = "for h in pre-commit pre-push commit-msg; do echo true >.git/hooks/$h; done
        echo last >.envrc";
    let terminal = world.terminal(ASSISTED, [bash(script)]);
    terminal.enter("Go.").answer("other changes in .git/hooks", "d").answer("+ last", "n");
    terminal.shows("Done.");
    assert_eq!(world.sh("cd .git/hooks; cat pre-commit pre-push commit-msg"), "true\n".repeat(3));
    assert!(!world.has(".envrc"));
}

#[test]
fn a_mask_follows_its_directory_into_a_place_that_the_walk_skips() {
    each_way(|scene| {
        scene.sh("mkdir app node_modules; mv .env app");
        for attempt in ["mv app/.env x", "rm app/.env", "ln app/.env x"] {
            scene.run(attempt).exits(1);
        }
        let moved = scene.run("mv app node_modules/app; cat node_modules/app/.env");
        moved.exits(1).stdout.lacks(DOTENV_SECRET);
        scene.run("cat node_modules/app/.env").exits(1).stderr.has("Permission denied");
        scene.read("node_modules/app/.env").has(DOTENV_SECRET);
    });
}

#[test]
fn a_package_directory_exempts_nothing_inside_a_protected_one() {
    each_way(|scene| {
        let write = |path: &str| scene.run(&format!("mkdir -p $(dirname {path}); echo 1 >{path}"));
        write("vendor/lib/.claude/commands/go.md").exits(0);
        write(".claude/commands/vendor/go.md").stderr.has("Refused");
        assert!(!scene.has(".claude/commands/vendor/go.md"));
    });
}

#[test]
fn the_persons_uncommitted_version_returns_from_a_stash_in_a_later_session() {
    each_way(|scene| {
        scene.sh("echo 1 >.envrc; git add .envrc; git commit -qm two; echo mine >.envrc");
        scene.passes("git stash -q");
        scene.passes("git stash pop -q");
        assert_eq!(scene.read(".envrc"), "mine\n");
    });
}

#[test]
fn a_question_about_gits_settings_locks_nobody_out_and_undo_takes_the_yes_back() {
    let world = World::new();
    let change = || bash("git config core.hooksPath hooks");
    let terminal = world.terminal(ASSISTED, [change(), change()]);
    terminal.enter("Go.").shows("+ core.hookspath = hooks");
    world.sh("git config alias.st status");
    terminal.answer("+ core.hookspath = hooks", "y").shows("changed while the question was open");
    terminal.answer("Press y", "y").shows("Done.").idles();
    assert_eq!(world.sh("git config core.hooksPath; git config alias.st"), "hooks\nstatus\n");
    terminal.enter("/undo").shows("Restored .git/config");
    world.sh("cat .git/config; ls .git").has("st = status").lacks("hooksPath").lacks(".lock");
}

#[test]
fn a_hook_is_not_switched_off_unasked_and_can_be_installed_again() {
    const HOOK: &str = ".git/hooks/pre-commit";
    each_way(|scene| {
        scene.sh(&format!("echo 'exit 1' >{HOOK}; chmod 755 {HOOK}"));
        let rewrite = format!("rm {HOOK}; echo 'exit 1' >{HOOK}");
        for script in [&format!("chmod -x {HOOK}"), &format!("chmod 655 {HOOK}"), &rewrite] {
            scene.run(script).stderr.has("Refused").has(HOOK);
            assert_eq!(scene.sh(&format!("stat -c %a {HOOK}")), "755\n", "{script}");
        }
        scene.passes(&format!("{rewrite}; chmod 755 {HOOK}"));
        scene.passes(&format!("echo 'exit 1' >hook; install hook {HOOK}; test -x {HOOK}"));
    });
}
