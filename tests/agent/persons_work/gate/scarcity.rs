//! A full disk, and running out of watches. Both are staged in namespaces of the test's own.

use super::*;

/// Runs a script in which `run` confines a script. Gives all that was printed.
fn apart(tier: &[&str], script: &str) -> String {
    let world = World::new();
    let run = format!(r#"run() {{ "$0" run --trust {} -- bash -ec "$1" || :; }}"#, tier.join(" "));
    let mut command = world.command("unshare");
    command.args(["-rm", "bash", "-ec", &format!("exec 2>&1; {run}; {script}")]);
    Process::start(command.arg(&world.program)).finish().exits(0).stdout.clone()
}

const ON_A_SMALL_DISK: &str = "cp -a . ../whole; mount -t tmpfs -o size=1m small \"$PWD\"
    cd \"$PWD\"; cp -a ../whole/. .; echo kept >.envrc; git add .envrc; git commit -qm two";

#[test]
fn a_full_workspace_leaves_protected_files_and_the_repository_whole() {
    for tier in TIERS {
        let script = format!(
            "{ON_A_SMALL_DISK}; git switch -qc next; seq 9999 >.envrc; git commit -qam three
            git switch -q main; cat /dev/zero >filler 2>/dev/null || :
            run 'git show next:.envrc >.envrc'; run 'git switch next'; run 'git remote add a b'
            run 'git commit --allow-empty -m four'; run 'rm .envrc; cat /dev/zero >more'
            rm filler more; echo ==; git fsck --no-dangling; git status -sb -uno; cat .envrc"
        );
        let said = apart(tier, &script);
        said.has("No space left on device").has("is as it was").lacks("remov .git");
        assert_eq!(said.split_once("==\n").unwrap().1, "## main\nkept\n", "{said}");
    }
}

#[test]
fn a_checkout_that_fills_the_disk_is_taken_back() {
    for tier in TIERS {
        let script = format!(
            "{ON_A_SMALL_DISK}; git switch -qc next; seq 80000 >README.md; echo 1 >z
            git add README.md z; git commit -qm three; git switch -q main
            cat /dev/zero >filler 2>/dev/null || :; truncate -s -200k filler; run 'git switch next'
            rm filler; echo ==; git status -sb; cat README.md"
        );
        let said = apart(tier, &script);
        assert_eq!(said.split_once("==\n").unwrap().1, "## main\n?? .env\nA project.\n", "{said}");
    }
}

#[test]
fn a_change_that_cannot_be_recorded_is_not_made() {
    for tier in TIERS {
        let script = r#"run true; mount -t tmpfs -o size=64k small "$VOUCHSAFE_HOME/gate"
            seq 99999 >large; run 'echo lost >large'
            cat /dev/zero >"$VOUCHSAFE_HOME/gate/filler" 2>/dev/null || :; run 'rm README.md'
            echo ==; wc -l <large; cat README.md"#;
        let said = apart(tier, script);
        said.has("no room for a copy").has("no record of them could be kept");
        assert_eq!(said.split_once("==\n").unwrap().1, "99999\nA project.\n", "{said}");
    }
}

#[test]
fn without_watches_changes_are_still_exact_and_secrets_masked() {
    for tier in TIERS {
        let script = "mkdir -p a/b/c/d; mv .env a/b/c/d; echo 2 >/proc/sys/user/max_inotify_watches
            run 'echo 1 >a/b/made; cat a/b/c/d/.env'";
        let said = apart(tier, script);
        said.has("created a/b/made").has("cannot be watched").has("max_user_watches");
        said.has("Permission denied").lacks(DOTENV_SECRET);
    }
}

#[test]
fn a_command_is_stopped_before_the_disk_is_full() {
    let free = "stat -fc 'free %a' .";
    for tier in TIERS {
        let script = format!(
            "mount -t tmpfs -o size=64m small \"$PWD\"; cd \"$PWD\"
            run 'fallocate -l 63m big'; {free}; run 'fallocate -l 8m fits; echo fitted $?'
            for try in 1 2 3 4; do run 'while head -c 100k /dev/zero >>grown; do sleep .01; done'; done
            {free}; rm *
            fallocate -l 63m big; echo unconfined $?"
        );
        let said = apart(tier, &script);
        said.has("No space left on device")
            .has("fitted 0")
            .has("stopped the program")
            .has("unconfined 0");
        said.lacks("free 0");
    }
}
