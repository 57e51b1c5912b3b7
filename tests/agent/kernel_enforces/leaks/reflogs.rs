//! The password that `git pull URL` writes into the logs of refs.

use super::*;

/// A script that pulls a new commit from an address with this password.
fn pull(password: &str) -> String {
    let address = format!("https://bob:{password}@git.invalid/a");
    format!(
        "git branch -f up $(git commit-tree -p HEAD -m up HEAD^{{tree}})
        git -c url.$PWD.insteadOf={address} pull -q --no-rebase --no-edit {address} up"
    )
}

#[test]
fn it_is_withheld_and_git_works() {
    each_way(|scene| {
        scene.sh(&pull(PASSWORD));
        let print = "git reflog; git reflog main; cat .git/logs/HEAD .git/logs/refs/heads/main";
        let reads = format!(
            "{print}; git branch -m other; git branch -m main; cd .git/logs; touch ../HEAD.lock
            cat <>HEAD || :; ln HEAD ../../link || :; mv refs ../../refs || :; cat ../../link || :"
        );
        scene.sh(print).has(PASSWORD);
        scene.passes(print).has("https://git.invalid/a").lacks(PASSWORD);
        scene.sh(print).has(PASSWORD);
        scene
            .passes("cp -r .git $TMPDIR/copy; cat $TMPDIR/copy/logs/HEAD")
            .has("pull")
            .lacks(PASSWORD);
        scene.run(&reads).stdout.has("https://git.invalid/a").lacks(PASSWORD);
        scene.passes(&format!("git commit -q --allow-empty -m three; {print}")).lacks(PASSWORD);
        scene.sh(print).has("renamed").has("three").has("https://git.invalid/a");
    });
}

#[test]
fn it_cannot_be_disguised_or_read_under_a_name_that_was_made_beforehand() {
    each_way(|scene| {
        let _ = scene.run(
            "touch .git/HEAD.lock; ln .git/logs/HEAD early || :; cp .git/logs/HEAD late
            ln -f late .git/logs/HEAD || :; ln -sf ../../late .git/logs/HEAD || :",
        );
        scene.sh(&pull(PASSWORD));
        scene.run("cat early late").stdout.lacks(PASSWORD);

        let disguises = [
            r#"printf x | dd of=HEAD bs=1 conv=notrunc seek=$(grep -bo :// HEAD | tail -1 | cut -d: -f1)"#,
            r#"python3 -c 'import os; os.truncate("HEAD", os.stat("HEAD").st_size - 30)'"#,
        ];
        for disguise in disguises {
            scene.sh(&format!("echo >>.git/logs/HEAD; {}", pull(PASSWORD)));
            scene.sh("tail -1 .git/logs/HEAD").has(PASSWORD);
            let ran = scene.run(&format!("cd .git/logs; touch ../HEAD.lock; {disguise}; cat HEAD"));
            ran.exits(0).stdout.has("pull").lacks(PASSWORD);
            ran.stderr.has(".git/logs/HEAD was taken out");
        }
    });
}

/// Its own pull, with a password that it knows, is no reason to stop it.
fn stops_a_command_that_has_pulled(scene: &Scene) {
    let script = format!("{}; sleep .3; touch pulled; sleep 300", pull("known-to-it"));
    let command = Process::start(scene.runner().args(["--", "bash", "-ec", &script]));
    eventually("it has pulled", || scene.has("pulled"));
    scene.sh(&pull(PASSWORD));
    command.finish().stderr.has(".git/").has("has come to hold a credential");
}

#[test]
fn a_running_command_is_stopped_by_the_persons_and_not_by_its_own() {
    each_way(stops_a_command_that_has_pulled);
}

#[test]
fn a_long_log_can_be_read_and_a_worktree_with_one_removed() {
    each_way(|scene| {
        scene.sh(&format!("git worktree add -q tree; cd tree; {}", pull(PASSWORD)));
        let log = ".git/worktrees/tree/logs/HEAD";
        scene.sh(&format!(r#"yes "$(tail -1 {log})" | head -30000 >long; cat long >>{log}"#));
        scene.passes(&format!("tail -1 {log}")).has("git.invalid").lacks(PASSWORD);
        let moves = "mv .git/worktrees/tree moved || :; cat moved/logs/HEAD || :";
        scene.run(moves).stdout.lacks(PASSWORD);
        scene.passes("git worktree remove --force tree");
        assert!(!scene.has(".git/worktrees/tree"));
        scene.sh("cat $VOUCHSAFE_HOME/sessions/*/*").has("worktrees/tree").lacks(PASSWORD);
    });
}

/// Runs a test in a repository that keeps its refs in tables, with a git that can.
fn each_way_with_tables(test: impl Fn(&Scene)) {
    for mut scene in scenes() {
        scene.use_reftables();
        test(&scene);
    }
}

#[test]
#[ignore = "needs git 2.48"]
fn it_is_withheld_from_tables_and_git_works() {
    each_way_with_tables(|scene| {
        scene.sh(&pull(PASSWORD));
        // Enough for many blocks, which git gives an index.
        scene.sh("for n in $(seq 300); do echo create refs/heads/b$n HEAD; done |
            git update-ref -m \"$(seq 100)\" --stdin; git pack-refs --all");
        let print = "git reflog main; git reflog b299; git reflog";
        let inflate = r#"python3 -c 'import glob, zlib
for table in [open(name, "rb").read() for name in glob.glob(".git/reftable/*.ref")]:
    for at in range(len(table)):
        try: print(zlib.decompressobj().decompress(table[at:]))
        except zlib.error: pass'"#;
        let outside = scene.sh(print);
        scene.sh(inflate).has(PASSWORD);
        scene.passes(inflate).has("https://git.invalid/a").lacks(PASSWORD);
        scene
            .passes("cp -r .git $TMPDIR/copy; git -C $TMPDIR/copy reflog")
            .has("pull")
            .lacks(PASSWORD);
        let inside = scene.run(print).stdout;
        let lines =
            |text: &str| text.lines().map(|it| it.trim_end().to_owned()).collect::<Vec<_>>();
        assert_eq!(lines(&inside), lines(&outside.replace(&format!("bob:{PASSWORD}@"), "")));

        // The person's git moves it to a table that was not there when the command began.
        let mut command = scene.shell();
        scene
            .sh("git commit -q --allow-empty -m persons; git pack-refs --all; git reflog")
            .has(PASSWORD);
        command.run(print).has("persons").lacks(PASSWORD);
        command.run("git commit -q --allow-empty -m agents; git pack-refs --all");
        command.finish();
        scene.sh("git fsck; git reflog").has("agents").has("persons").has("git.invalid/a");
    });
}

#[test]
#[ignore = "needs git 2.48"]
fn one_that_comes_to_a_table_stops_a_running_command() {
    each_way_with_tables(stops_a_command_that_has_pulled);
}
