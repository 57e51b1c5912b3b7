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
        // What `seq` had open may be cut short, as outside. Nothing that git wrote may be.
        let changes = scene
            .sh("git status -s --no-renames | grep -v ' main-[0-4]$' | grep -vx '.. topic' || :");
        assert_eq!(changes, "", "seed {seed}");
        assert_eq!(scene.read(".envrc"), "kept\n");
        scene.sh("git log --format=%s topic --").has("persons\n");
        scene.passes("git add -A; git commit -q --allow-empty -m after");
    }
}

#[test]
fn a_kill_leaves_no_protected_file_missing_or_half_written() {
    for (way, kills_all) in
        [Way::Strongest, Way::Landlock].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let scene = Scene::new(way);
        scene.sh("echo kept | tee .envrc .git/hooks/pre-push; echo 1 >doomed");
        let start = scene.picture();
        let mut command = scene.shell();
        command.send(
            "rm .envrc doomed; touch .git/index.lock; exec 3>.git/hooks/pre-push
            printf half >&3; touch ready; sleep 300",
        );
        eventually("it is ready", || scene.has("ready"));
        let processes = family(command.id());
        if kills_all {
            // Stopped first, so that none has time to tidy up after another.
            processes.iter().for_each(|pid| signal(*pid, Signal::STOP));
            processes.iter().for_each(|pid| signal(*pid, Signal::KILL));
        }
        drop(command);
        await_end(&processes);
        assert_eq!(scene.has(".envrc"), !kills_all);

        assert_eq!(scene.passes("true").contains("was killed during a command"), kills_all);
        assert_eq!(scene.sh("cat .envrc .git/hooks/pre-push"), "kept\nkept\n");
        assert!(!scene.has(".git/index.lock"));
        scene.undo(&[]).exits(0).stdout.has("Restored doomed");
        assert_eq!(scene.picture(), start);
        scene.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}
