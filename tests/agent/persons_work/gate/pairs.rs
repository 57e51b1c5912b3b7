//! Seeded operations, alternately inside and outside, give what two unconfined shells give.

use super::*;

const SEEDS: u64 = 3;
const PAIRS: usize = 20;

/// `F` and `G` stand for files, `B` for a branch and `N` for the step's number.
const OPERATIONS: &[&str] = &[
    "mkdir -p $(dirname F); echo N >>F",
    "mkdir -p $(dirname F); echo N >F.new; mv F.new F",
    "rm F",
    "mv F G",
    "chmod +x F",
    "ln -sf README.md F",
    "mv d e",
    "rm -r e",
    "git add -A",
    "git add -A; git commit -qm N",
    "echo N >>README.md; git commit -qam N",
    "git commit -q --amend -m N",
    "git mv F G",
    "git rm -q F",
    "git branch B",
    "git switch -q B",
    "git switch -qc B",
    "git branch -qD B",
    "git tag tN",
    "git stash -qu",
    "git stash pop -q",
    "git merge -q --no-edit B || git merge --abort",
    "git rebase -q B || git rebase --abort",
    "git cherry-pick B || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
    "git reset -q --hard HEAD~",
    "git checkout -q -- .",
    "git clean -qfd",
    "git gc -q",
    "git pack-refs --all",
    "git remote add rN https://git.example/N",
];

const STATE: &str = "git fsck --no-dangling; git for-each-ref; git symbolic-ref HEAD
    git ls-files -s; git status -s; git stash list; git reflog; cat .git/config";

fn step(dice: &mut Dice, number: usize) -> String {
    let files = ["a", "b", "d/c", "d/deep/f"];
    let operation = dice.pick(OPERATIONS).replace("README", "readme").replace("HEAD", "@");
    let script = (operation.replace('F', dice.pick(&files)).replace('G', dice.pick(&files)))
        .replace('B', dice.pick(&["main", "x", "y"]))
        .replace('N', &number.to_string())
        .replace("readme", "README");
    // With fixed times, the same history has the same ids.
    format!("export GIT_{{AUTHOR,COMMITTER}}_DATE='{} +0000'; {script}", 1_700_000_000 + number)
}

/// Each step with its status, and then the repository.
fn play(scene: &Scene, seed: u64, start_inside: impl Fn() -> Shell) -> Vec<String> {
    scene.sh(
        "rm .env; export GIT_{AUTHOR,COMMITTER}_DATE='1700000000 +0000'; rm -rf .git
        git init -qb main; mkdir d; echo 0 | tee a d/c; git add -A; git commit -qm 0; git branch x",
    );
    let mut dice = Dice(seed);
    let mut shells = [start_inside(), Shell::start(&mut scene.command("bash"))];
    let mut story = Vec::new();
    for pair in 0..PAIRS {
        let first = dice.below(2);
        for side in [first, 1 - first] {
            let script = step(&mut dice, 2 * pair + side + 1);
            story.push(format!("{side}: {script}: {}", shells[side].attempt(&script).0));
        }
    }
    for shell in shells {
        shell.finish().lacks("Refused");
    }
    story.extend([scene.sh(STATE), scene.picture()]);
    story
}

#[test]
fn random_pairs_of_operations_give_the_repository_that_two_unconfined_shells_give() {
    let next_seed = std::cell::Cell::new(0);
    for _ in 0..SEEDS {
        each_way(|scene| {
            let seed = next_seed.replace(next_seed.get() + 1);
            let control = Scene::new(scene.way);
            let expected = play(&control, seed, || Shell::start(&mut control.command("bash")));
            let story = play(scene, seed, || scene.shell());
            for (ours, theirs) in story.iter().zip(&expected) {
                assert_eq!(ours, theirs, "seed {seed}:\n{}", story.join("\n"));
            }
        });
    }
}
