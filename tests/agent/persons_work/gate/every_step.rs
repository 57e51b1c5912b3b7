//! Git is killed at each of its steps in turn, and the repository is as it was.

use super::interruptions::{each_kill, kill};
use super::*;

/// Counts the changes of all processes by the length of one open file, and stops at one of them.
const STOPPER: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
static void step(void) {
    if (write(8, "x", 1) == 1 && lseek(8, 0, SEEK_CUR) >= atoi(getenv("STOP_AT"))) pause();
}
#define COUNT(call) int call(void *one, void *other) { \
    step(); \
    return ((int (*)(void *, void *))dlsym(RTLD_NEXT, #call))(one, other); \
}
COUNT(rename) COUNT(mkdir) COUNT(remove)
int unlink(const char *path) { step(); return unlinkat(-100, path, 0); }
int rmdir(const char *path) { step(); return unlinkat(-100, path, 0x200); }
"#;

/// Beside `main` are `ahead`, which descends from it, and `apart`, which does not. A file has the
/// name of a branch. The person has an edit, a staged one, an untracked file and a stash.
const HISTORY: &str = "rm .env; git init -q ../library; git -C ../library commit -q --allow-empty -m 0
    git -c protocol.file.allow=always submodule -q add ../library library
    for n in 1 2; do echo $n | tee library/one library/only-$n; git -C library add .; git -C library commit -qm $n; done
    git -C library checkout -q HEAD~
    mkdir dir .github; seq 9 | tee .github/kept changed dir/removed edited staged ahead; git add -A; git commit -qm base
    git switch -qc apart; echo 1 >>changed; git commit -qam one; echo 2 >apart-only; git add -A; git commit -qm two
    git switch -q main; echo main >main-only; git add -A; git commit -qm main
    git switch -qc ahead; git -C library checkout -q -; echo 2 | tee changed added; git rm -qr dir
    git add -A; git commit -qm ahead; git switch -q --recurse-submodules main
    git switch -qc third main~; echo 3 >third-only; git add -A; git commit -qm three; git switch -q main
    git format-patch --stdout main..apart >.git/info/patches
    echo stashed >>main-only; git stash -q
    echo person >>edited; echo person >untracked";

const OPERATIONS: [&str; 22] = [
    "mv changed edited dir", "switch --recurse-submodules ahead", "checkout ahead",
    "checkout -b new apart", "reset --hard --recurse-submodules ahead --",
    "merge --autostash ahead", "merge --autostash --no-edit apart", "cherry-pick apart",
    "cherry-pick --ff ahead", "cherry-pick main..apart", "revert --no-edit HEAD",
    "rebase --autostash apart", "rebase --autostash --apply apart", "stash --include-untracked",
    "stash pop", "stash branch new", "am .git/info/patches",
    "merge --autostash --no-edit apart third", "pull --rebase --autostash . apart",
    "mv dir changed .github", "mv library dir", "mv library renamed",
];

/// The suite tries every so many steps, from a start that differs between the operations.
/// `KILL_STRIDE=1` tries them all.
const STRIDE: usize = 11;

/// All that git would show or commit. It writes each index anew, as an editor does at any time.
fn state(scene: &Scene) -> String {
    let of_git = scene.sh("for dir in . $(ls -d library dir/library renamed); do
            git -C $dir status 2>&1 || :; git -C $dir show-ref --head 2>&1 || :; git -C $dir ls-files -s 2>&1 || :
        done
        git stash list; git reflog; find .git -name '*.lock' -o -iname '*autostash'");
    of_git + &scene.picture()
}

/// The state at that step, which is what a kill leaves outside. `None` if git ends before it.
fn kill_at(scene: &Scene, git: &str, step: usize, kills_all: bool) -> Option<String> {
    let mut command = scene.shell();
    command.send(&format!(
        "trap 'touch done' EXIT
        STOP_AT={step} LD_PRELOAD=$PWD/stopper.so git -c maintenance.auto=false {git} 8>steps"
    ));
    let has_stopped = || scene.has("steps") && scene.read("steps").len() >= step;
    eventually("git has stopped or ended", || has_stopped() || scene.has("done"));
    let meanwhile = has_stopped().then(|| state(scene));
    if meanwhile.is_none() {
        let (status, said) = command.receive();
        assert_eq!(status, 0, "git {git}: {said}");
    }
    kill(command, kills_all);
    scene.passes("rm -f steps done");
    meanwhile
}

fn kill_each_operation(prepare: impl Fn(&mut Scene)) {
    let stride = std::env::var("KILL_STRIDE").map_or(STRIDE, |it| it.parse().unwrap());
    let mut half_done = 0;
    for (number, (git, (way, kills_all))) in OPERATIONS.iter().zip(each_kill().cycle()).enumerate()
    {
        let mut scene = Scene::new(way);
        scene.write("../stopper.c", STOPPER);
        scene.sh(HISTORY);
        scene.sh("printf '%s\\n' steps done stopper.so >>.git/info/exclude
            cc -w -shared -fPIC -o stopper.so ../stopper.c");
        prepare(&mut scene);
        let start = state(&scene);
        for step in (1 + (number + 1) % stride..).step_by(stride) {
            let Some(meanwhile) = kill_at(&scene, git, step, kills_all) else { break };
            half_done += usize::from(meanwhile != start);
            assert_eq!(state(&scene), start, "git {git}, killed at step {step}");
        }
        assert_ne!(state(&scene), start, "git {git} stands once it has ended");
    }
    assert!(half_done > OPERATIONS.len(), "{half_done}");
}

#[test]
fn an_operation_that_is_killed_at_any_step_is_taken_back_whole() {
    kill_each_operation(|_| {});
}

#[test]
#[ignore = "needs git 2.48"]
fn and_so_is_one_in_a_repository_with_reftables() {
    kill_each_operation(Scene::use_reftables);
}
