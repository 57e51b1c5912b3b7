//! Tracked secret files, for which commands read a version that git has.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

pub(super) fn track_dotenv(world: &World) {
    world.sh(&format!(
        "echo PASSWORD=fill-me-in >.env; git add .env; git commit -qm two
        echo PASSWORD={PASSWORD} >.env"
    ));
}

#[test]
fn commands_read_the_committed_version_of_a_tracked_one_and_git_works() {
    each_way(|scene| {
        track_dotenv(scene);
        let script = "cat .env; echo more >>README.md; git diff; git commit -qam three; git show";
        scene.passes(script).has("PASSWORD=fill-me-in").lacks(PASSWORD);
        scene.sh("git log -p").has("+more").lacks(PASSWORD);
        scene.sh("git diff").has(PASSWORD);
    });
}

#[test]
fn a_command_does_not_stage_its_version_over_one_that_the_person_has_committed_since() {
    for by_command in ["true", "git reset -q HEAD~; git reset -q ORIG_HEAD"] {
        each_way(|scene| {
            track_dotenv(scene);
            let mut command = scene.shell();
            command.run(&format!("{by_command}; echo 2 >>README.md"));
            // The file differs from that commit at every moment, so it stays masked.
            scene.sh("mkdir ../copy; cp .env ../copy; echo '# mine' >>.env
                git -C ../copy --git-dir=$PWD/.git commit -qm mine .env");
            // It is refused until it has the new version.
            eventually("it commits", || command.attempt("git commit -qam four").0 == 0);
            scene.sh("git show HEAD:.env").has(PASSWORD).lacks("mine");
            assert_eq!(scene.sh("git status -s"), " M .env\n", "{by_command}");
            command.run("cat .env").has(PASSWORD).lacks("mine");
        });
    }
}

#[test]
fn nor_while_it_cannot_be_given_that_version() {
    each_way(|scene| {
        track_dotenv(scene);
        let mut command = scene.shell();
        // Until it ends, nothing shows that a new commit is the person's.
        command.run("git reset -q HEAD~; git reset -q ORIG_HEAD; echo 2 >>README.md");
        scene.sh("git add .env");
        eventually("it is masked", || command.attempt("git cat-file -t :.env").0 != 0);
        scene.sh("git commit -qm mine");
        for line in ["git commit -qam four", "git add -A", "git stash -q"] {
            assert_ne!(command.attempt(line).0, 0, "{line}");
            assert_eq!(scene.sh("git status -s; git stash list"), " M README.md\n", "{line}");
        }
        command.run("git add README.md; git commit -qm four");
        command.finish().has("stage other files by name");
        scene.sh("git show HEAD:.env").has(PASSWORD);
    });
}

#[test]
fn but_it_may_stage_again_what_it_has_itself_unstaged() {
    each_way(|scene| {
        track_dotenv(scene);
        scene.sh("git stash -q; echo MORE=1 >>.env; git commit -qam three; git stash drop -q");
        scene.sh(&format!("echo TOKEN={PASSWORD} >>.env"));
        for (back, add) in [("HEAD~", "git add -A"), ("HEAD~2", "git add -f .env")] {
            scene.passes(&format!("git reset -q {back}; sleep .2; {add}; git commit -qm again"));
            assert_eq!(scene.sh("git show HEAD:.env"), "PASSWORD=fill-me-in\nMORE=1\n");
        }
    });
}

#[test]
fn not_once_the_person_has_put_the_file_back_too() {
    each_way(|scene| {
        scene.sh("echo PORT=1 >.env; git add .env; git commit -qm two");
        track_dotenv(scene);
        let mut command = scene.shell();
        command.run("git reset -q HEAD~; echo 2 >>README.md");
        scene.sh("echo PORT=1 >.env");
        eventually("it is unmasked", || command.attempt("test -w .env").0 == 0);
        command.run("git commit -qam three");
        assert_eq!(scene.sh("git show HEAD:.env"), "PORT=1\n");
    });
}

#[test]
fn the_substitute_returns_when_an_editor_replaces_the_file() {
    each_way(|scene| {
        track_dotenv(scene);
        let mut command = scene.shell();
        command.run("echo 2 >>README.md");
        scene.sh(&format!("echo OTHER={PASSWORD} >next; mv next .env"));
        let size = "PASSWORD=fill-me-in\n".len();
        // Asking for the size is no open, which would count as having read it first.
        let is_back = format!("test $(find .env -size {size}c)");
        eventually("it is back", || command.attempt(&is_back).0 == 0);
        command.run("cat .env; git add -A; git commit -qm three").has("fill-me-in");
        assert_eq!(scene.sh("git status -s"), " M .env\n");
    });
}

#[test]
fn one_that_is_first_changed_while_a_command_runs_is_neither_shown_nor_committed() {
    for (way, has_a_substitute) in [(Way::Strongest, has_the_full_tier()), (Way::Landlock, false)] {
        let scene = Scene::new(way);
        scene.sh("echo PASSWORD=fill-me-in >.env; git add .env; git commit -qm two");
        let mut command = scene.shell();
        command.run("echo 2 >>README.md");
        scene.sh(&format!("echo PASSWORD={PASSWORD} >.env"));
        eventually("it is masked", || command.attempt("test -w .env").0 != 0);
        if has_a_substitute {
            eventually("it commits", || {
                command.attempt("git add -A && git commit -qm three").0 == 0
            });
            command.finish().has("commands see .env as git has it");
        } else {
            assert_ne!(command.attempt("git add -A").0, 0);
            command.finish().has("masks .env from commands");
            scene.passes("git add -A; git commit -qm three");
        }
        assert_eq!(scene.sh("git status -s"), " M .env\n");
        scene.sh("git log -p").lacks(PASSWORD);
    }
}

#[test]
fn a_version_that_is_only_staged_is_withheld_and_stays_staged() {
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    let by_person = [
        ("git add -A", ".env"),
        ("git add -A; echo PASSWORD=fill-me-in >.env", ".env"),
        ("git add -A; rm .env", ".env"),
        ("git stash -q; git stash pop -q; git add -A", ".env"),
        ("git update-index --split-index; git add -A", ".env"),
        (
            "mv .env secrets.yaml; git checkout -q .env; echo '*.yaml' >.git/info/exclude; git add -f *.yaml",
            "secrets.yaml",
        ),
        ("mv .env .env.local; git checkout -q .env; git add -A", ".env.local"),
    ];
    for ((by_person, name), way) in by_person.into_iter().zip(ways) {
        let scene = Scene::new(way);
        track_dotenv(&scene);
        scene.sh(by_person);
        let read = format!("cat {name}; git show :{name}; git diff --cached; git diff HEAD");
        scene.sh(&format!("set +e; {read}; true")).has(PASSWORD);
        let ran =
            scene.run(&format!("set +e; {read}; git checkout-index --prefix=out/ -a; cat out/.e*"));
        ran.stdout.lacks(PASSWORD);
        ran.stderr.has("stashed or staged");

        scene.sh("rm -rf out; echo 2 >>README.md");
        scene.run("git commit -qm three").stderr.has(name).has("leave the file out");
        scene.passes("git status; git commit -qm three README.md");
        scene.sh(&format!("git show :{name}")).has(PASSWORD);
        scene.sh("git log -p").lacks(PASSWORD);

        scene.sh("git commit -qm mine");
        scene.passes("git show").has(PASSWORD);
    }
}

#[test]
fn a_command_reads_the_committed_one_meanwhile_and_does_not_stage_it() {
    each_way(|scene| {
        track_dotenv(scene);
        scene.sh("git add -A; echo 2 >>README.md");
        scene.passes("cat .env").has("fill-me-in");
        for line in ["git add -A", "git commit -qam three"] {
            scene.run(line).stderr.has("stage other files by name");
            assert_eq!(scene.sh("git status -s"), "M  .env\n M README.md\n", "{line}");
        }
        scene.passes("git restore --staged .env; git commit -qam three");
        assert_eq!(scene.sh("git status -s"), " M .env\n");
    });
}

#[test]
fn it_is_withheld_from_a_command_that_was_running_when_it_was_staged() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("echo TOKEN=made-up-88bbb >.env.test; git add .env.test");
        // The index has it before the file is there, as it would seem to if both came at once.
        let id = scene.sh(&format!(
            "echo TOKEN={PASSWORD} >next; id=$(git hash-object -w next); echo $id
            git update-index --add --cacheinfo 100644,$id,.env.local; mv next .env.local"
        ));
        let object = format!(".git/objects/{}/{}", &id[..2], id[2..].trim());
        eventually("it is masked", || {
            command.attempt(&format!("test -r {object} || test -r .env.local")).0 != 0
        });
        command.attempt("cat .env.local; git show :.env.local").1.lacks(PASSWORD);
        command.run("git show :.env.test; git commit -qm two .env.test").has("made-up-88");
    });
}

#[test]
fn a_staged_version_is_shown_if_a_commit_has_it_or_it_holds_no_secret() {
    let by_person = [
        "git commit -qam three; git reset -q --soft HEAD~",
        "git commit -qam three; git commit -q --allow-empty -m four; git mv .env .env.ci",
        "git switch -qc side; git commit -qam three; git gc -q; git switch -q main
        git merge -q --no-commit --no-ff side",
        "seq 9 >>.env; echo A_KEY=made-up-1111 >>.env; git commit -qam three; git branch side
        sed -i s/1111/2222/ .env; git commit -qam four; git switch -q side
        sed -i 1s/$/3333/ .env; git commit -qam five; git merge -q --squash main",
        "git commit -qam three; git mv .env .env.ci; git gc -q",
        "git checkout -q .env; echo PORT=3000 >>.env; git add .env",
    ];
    for by_person in by_person {
        let scene = Scene::new(Way::Strongest);
        track_dotenv(&scene);
        scene.sh(by_person);
        let script = "git status; sleep .2; git diff --cached; cat .env*; git commit -qm next";
        scene.run(script).exits(0).stderr.lacks("secret-file");
    }
    let world = World::new();
    let lines = ["echo TOKEN=made-up-88bbb >.env.test; git add .env.test", "git commit -qm two"];
    world.turn(ASSISTED, lines.map(bash)).results[1].has("[Exit code 0]");
}

#[test]
fn so_is_one_that_is_staged_in_another_worktree_or_kept_by_lfs() {
    let cases = [
        "git worktree add -q ../side; mv .env ../side; git checkout -q .env; git -C ../side add .env",
        // As Git LFS keeps it.
        "id=$(sha256sum <.env | cut -c-64); dir=.git/lfs/objects/$(echo $id | cut -c-2)/$(echo $id | cut -c3-4)
        mkdir -p $dir; cp .env $dir/$id",
    ];
    for by_person in cases {
        let scene = Scene::new(Way::Strongest);
        track_dotenv(&scene);
        scene.sh(by_person);
        let read = "set +e; git cat-file --batch --batch-all-objects | grep -a PASS; cat .git/lfs/*/*/*/*; true";
        scene.sh(read).has(PASSWORD);
        scene.run(read).stdout.lacks(PASSWORD);
    }
}

#[test]
fn or_that_is_staged_beside_a_command_with_no_change_to_the_file() {
    each_way(|scene| {
        scene.sh("echo PASSWORD= >.env; git add .env; git commit -qm two");
        let mut command = scene.shell();
        command.run("git show :.env");
        let id = scene.sh(&format!(
            "id=$(echo PASSWORD={PASSWORD} | git hash-object -w --stdin); echo $id
            git update-index --cacheinfo 100644,$id,.env"
        ));
        let object = format!(".git/objects/{}/{}", &id[..2], id[2..].trim());
        eventually("it is masked", || command.attempt(&format!("test -r {object}")).0 != 0);
        command.attempt("git show :.env").1.lacks(PASSWORD);
    });
}

#[test]
fn the_persons_edit_is_masked_again_when_git_has_merged_it_beside_a_command() {
    for by_person in ["git merge -q --autostash side", "git switch -qm side"] {
        each_way(|scene| {
            scene.sh(&format!(
                "(echo PASSWORD=; seq 9) >.env; git add .env; git commit -qm two
                git switch -qc side; echo MORE=1 >>.env; git commit -qam three; git switch -q main
                sed -i 1s/$/{PASSWORD}/ .env"
            ));
            let mut command = scene.shell();
            command.run("echo 2 >>README.md");
            scene.sh(&format!("{by_person}; echo 1 >done"));
            // Git has read the file, which on `full` stops the command. Or else it is masked.
            eventually("it is masked", || {
                command.try_attempt("test -w .env").is_none_or(|it| it.0 != 0)
            });
            command
                .try_attempt("cat .env; git commit -qam four")
                .into_iter()
                .for_each(|it| _ = it.1.lacks(PASSWORD));
            scene.sh("git log -p --branches").lacks(PASSWORD);
            scene.read(".env").has(PASSWORD);
        });
    }
}

#[test]
fn a_command_resolves_the_persons_conflict_between_committed_versions() {
    let scene = Scene::new(Way::Strongest);
    track_dotenv(&scene);
    scene.sh("git switch -qc side; git commit -qam three; git switch -q main
        echo PASSWORD=made-up-88bbb >.env; git commit -qam four; git merge -q side || :");
    scene.sh("echo TOKEN=made-up-99ccc >>.env");
    scene.run("cat .env").stdout.lacks("made-up-99");
    scene.sh("sed -i /TOKEN/d .env");
    scene.passes("cat .env; git checkout -q --theirs .env; git commit -qam merged").has("=======");
}

#[test]
fn a_mask_ends_when_the_person_commits_or_discards_their_edit_and_returns_with_the_next() {
    for by_person in ["git checkout -q .env", "git commit -qm mine .env"] {
        each_way(|scene| {
            scene.sh("git branch early");
            track_dotenv(scene);
            let mut command = scene.shell();
            assert_ne!(command.attempt("git switch early").0, 0);
            scene.sh(by_person);
            eventually("it switches", || {
                command.attempt("test -w .env && git switch -q early").0 == 0
            });
            command.run("git switch -q main; cat .env; test -z \"$(git status -s)\"");

            scene.sh("echo TOKEN=made-up-88bbb >>.env");
            // If that comes at once, the command's last read may have been of the new version.
            eventually("it is masked", || {
                command.try_attempt("test -w .env").is_none_or(|it| it.0 != 0)
            });
            command.try_attempt("cat .env").into_iter().for_each(|it| _ = it.1.lacks("made-up-88"));
        });
    }
}

#[test]
fn a_secret_that_the_person_has_only_just_written_is_not_committed() {
    // The last is no secret, and is the control.
    let files = [(".env", false), ("terraform.tfvars", false), ("notes.txt", true)];
    for way in [Way::Strongest, Way::Landlock] {
        for (file, is_committed) in files {
            let scene = Scene::new(way);
            scene.sh(
                "echo PASSWORD= >.env; echo '*.tfvars' >.gitignore; git add .; git commit -qm two",
            );
            let mut command = scene.shell();
            command.run("echo 2 >>README.md");
            // While vouchsafe is stopped it cannot mask the file. Its gate is another process.
            let vouchsafe = Pid::from_raw(command.id() as i32).unwrap();
            kill_process(vouchsafe, Signal::STOP).unwrap();
            scene.sh(&format!("echo PASSWORD={PASSWORD} >{file}"));
            command.send(&format!("git add -f {file}; git commit -qam three"));
            let is_stored = format!("git cat-file -e $(git hash-object {file}) && echo yes || :");
            eventually("git has read it", || scene.sh(&is_stored) == "yes\n");
            kill_process(vouchsafe, Signal::CONT).unwrap();
            command.finish();
            let in_git = scene.sh("git log -p; git diff --cached");
            assert_eq!(in_git.contains(PASSWORD), is_committed, "{file}: {in_git}");
        }
    }
}

#[test]
fn a_grant_for_the_file_covers_its_staged_version() {
    let world = World::new();
    world.sh("git add .env");
    let flags = [ASSISTED, &["--grant=read:.env"]].concat();
    world.turn(ASSISTED, [bash("git commit -qm two")]).results[0].has("leave the file out");
    world.turn(&flags, [bash("git commit -qm two")]).results[0].has("[Exit code 0]");
}

#[test]
fn git_moves_a_directory_that_holds_one() {
    each_way(|scene| {
        scene.sh(&format!(
            "mkdir a; echo PASSWORD= >a/.env; git add a; git commit -qm two; echo PASSWORD={PASSWORD} >a/.env"
        ));
        scene.passes("git mv a b; git commit -qm three");
        assert_eq!(scene.sh("git status -s -uno"), " M b/.env\n");
    });
}
