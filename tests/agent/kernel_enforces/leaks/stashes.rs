//! Secret files that are left among git's objects without having been committed.

use super::*;

/// The person has put a password in their tracked `.env`. Gives the id that this has as a blob.
fn edit_the_tracked_one(world: &World) -> String {
    let id = world.sh("echo DB_PASSWORD= >.env; git add .env; git commit -qm two
        echo DB_PASSWORD=made-up-77aaa >.env; git hash-object .env");
    id.trim().to_owned()
}

#[test]
fn an_object_that_holds_a_version_which_was_never_committed_is_masked_and_git_works() {
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    let by_person = [
        "git stash -q",
        "git stash -q; git stash pop -q",
        "git add .env; git reset -q",
        "git stash -q; git stash pop -q; echo MORE=1 >>.env",
        "mv .env .env.local; git stash -qu",
    ];
    for (by_person, way) in by_person.into_iter().zip(ways) {
        let scene = Scene::new(way);
        let id = edit_the_tracked_one(&scene);
        scene.sh(by_person);
        let print = format!("git cat-file -p {id}");
        scene.sh(&print).has("made-up-77");
        let ran = scene.run(&print);
        ran.stdout.lacks("made-up-77");
        ran.stderr.has("stashed or staged").has(&format!("--grant read:.git/objects/{}", &id[..2]));
        scene.passes("echo 2 >>README.md; git commit -qam three; git log -p; git status");

        // Neither the index nor a commit of its own makes the object a committed one.
        _ = scene.run(&format!(
            "git branch -f alias stash || :; git update-index --add --cacheinfo 100644,{id},.env
            git update-ref HEAD $(git commit-tree -p HEAD -m forged $(git write-tree))"
        ));
        scene.run(&format!("cat .env || :; {print}")).stdout.lacks("made-up-77");
        let grant = format!("read:.git/objects/{}/{}", &id[..2], &id[2..]);
        let granted =
            scene.vouchsafe(&["run", "--trust", "--grant", &grant, "--", "git", "show", &id]);
        granted.stdout.has("made-up-77");
        scene.sh("git fsck --no-dangling; git gc -q");
    }
}

#[test]
fn so_is_one_that_is_stashed_while_a_command_runs_until_the_person_commits_it() {
    each_way(|scene| {
        let id = edit_the_tracked_one(scene);
        let print = format!("git cat-file -p {id}");
        let mut shell = scene.shell();
        shell.run("true");
        scene.sh("git stash -q");
        eventually("it is masked", || shell.attempt(&print).0 != 0);
        scene.sh("git stash pop -q");
        drop(shell);
        scene.sh("echo MORE=1 >>.env");
        scene.run(&print).stdout.lacks("made-up-77");

        scene.sh("sed -i /MORE/d .env; git commit -qam three");
        scene.passes(&format!("{print}; git fsck")).has("made-up-77");
    });
}

#[test]
fn a_pop_that_needs_it_is_taken_back_and_an_autostash_is_masked_too() {
    for way in [Way::Strongest, Way::Landlock] {
        let scene = Scene::new(way);
        edit_the_tracked_one(&scene);
        scene.sh("echo 2 >>README.md; git stash -q");
        scene.run("git stash pop").stderr.has("run that git command yourself");
        assert_eq!(
            scene.sh("git status -s; git stash pop -q; cat .env"),
            "DB_PASSWORD=made-up-77aaa\n"
        );

        scene.sh(
            "echo API_TOKEN=made-up-88bbb >>.env; git rebase -q --autostash -x false HEAD~ || :",
        );
        let print = "git show $(cat .git/rebase-merge/autostash):.env";
        scene.sh(print).has("made-up-88");
        scene.run(print).stdout.lacks("made-up-88");
    }
}

#[test]
fn so_is_a_pop_of_untracked_files_whichever_part_of_the_stash_is_masked() {
    let untracked = "git checkout -q .env; echo API_TOKEN=made-up-88bbb >.env.local";
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    let cases = [
        (untracked, "pop", ".env.local"),
        (untracked, "apply --index", ".env.local"),
        (untracked, "branch aside", ".env.local"),
        (":", "pop", ".env"),
    ];
    for ((by_person, verb, masked), way) in cases.into_iter().zip(ways) {
        let scene = Scene::new(way);
        edit_the_tracked_one(&scene);
        scene.sh(&format!("{by_person}; echo 2 >>README.md; echo 1 >notes"));
        let before = scene.sh("git status -sb; git stash -qu");
        let ran = scene.run(&format!("git stash {verb}"));
        ran.stderr.has(masked).has("run that git command yourself");
        assert_eq!(scene.sh("git status -sb; git branch"), "## main\n* main\n", "{verb}");
        assert_eq!(scene.sh("git stash pop -q; git status -sb"), before);
    }
}

#[test]
fn a_commit_or_a_checkout_that_needs_it_is_refused_whole() {
    each_way(|scene| {
        edit_the_tracked_one(scene);
        scene.sh("git stash -q");
        scene.passes("true");
        for line in ["git restore --source=stash .env", "git checkout stash -- .env"] {
            scene.run(line).stderr.has("run that git command yourself");
            assert_eq!(scene.sh("git status -s; cat .env"), "DB_PASSWORD=\n", "{line}");
        }

        scene.sh("git stash pop -q; mv .env notes; git add notes; git checkout -q .env");
        let before = scene.sh("echo 2 >>notes; git status -s; git log --oneline; cat notes");
        for line in ["git commit -m three", "git checkout notes"] {
            scene.run(line).stderr.has("notes").has("run that git command yourself");
            assert_eq!(scene.sh("git status -s; git log --oneline; cat notes"), before, "{line}");
        }
        scene.passes("echo 2 >>README.md; git commit -qm three README.md");
    });
}

#[test]
fn with_no_masked_object_git_removes_a_committed_file_that_is_named_like_a_secret() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo PORT=1 >.env.test; git add .env.test; git commit -qm two");
    scene.passes("git restore --source=HEAD~ .");
    assert!(!scene.has(".env.test"));
}

#[test]
fn a_dropped_stash_is_masked_with_ignored_and_large_files_and_no_secret_file_left() {
    let cases = [
        (".env.local", "echo API_TOKEN=made-up-88bbb"),
        (".envrc", "echo export API_TOKEN=made-up-88bbb"),
        ("token.json", r#"echo '{"access_token": "made-up-88bbb"}'"#),
        ("server.key", "echo made-up-88bbb; seq 300000"),
    ];
    for (name, content) in cases {
        let scene = Scene::new(Way::Strongest);
        let id = scene.sh(&format!(
            "rm -f .env; echo {name} >>.gitignore; ({content}) >{name}
            git hash-object {name}; git stash -qa; git stash drop -q"
        ));
        let print = format!("git cat-file -p {}", id.trim());
        scene.sh(&print).has("made-up-88");
        scene.run(&print).stdout.lacks("made-up-88");
    }
}

#[test]
fn an_autostash_of_the_agents_own_edit_is_not_masked() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo DB_PASSWORD= >.env; git add .env; git commit -qm two
        git switch -qc other; echo 2 >README.md; git commit -qam three
        git switch -q main; echo 3 >README.md; git commit -qam four");
    scene.passes("echo DB_PASSWORD=made-up-88bbb >.env");
    scene.passes("git rebase -q --autostash other 2>&- || ls .git/rebase-merge/autostash");
    scene.passes("git rebase --abort; cat .env").has("made-up-88");
}

#[test]
fn a_stash_with_no_new_secret_can_be_popped() {
    let scene = Scene::new(Way::Strongest);
    scene.sh(
        "git add .env; git commit -qm two; echo PORT=3000 >>.env; touch .env.local; git stash -qu",
    );
    scene.passes("git stash show -up; git stash pop; git gc -q");
    scene.read(".env").has("PORT=3000");
}

#[test]
fn but_not_one_that_a_committed_file_shares_with_a_secret_one() {
    let scene = Scene::new(Way::Strongest);
    scene
        .sh("echo DB_PASSWORD=fill-me-in-7 | tee .env >sample; git add sample; git commit -qm two");
    scene.passes("git show HEAD:sample").has("fill-me-in");
    scene.sh("echo MORE= >>sample; git commit -qam three");
    scene.passes("git log -p; git gc -q").has("fill-me-in");
}

#[test]
fn nor_when_the_later_commits_have_come_in_a_pack() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo DB_PASSWORD=fill-me-in-7 | tee .env >sample; git add sample; git commit -qm two
        other=$(mktemp -d); git clone -q . $other; echo MORE= >>$other/sample
        git -C $other -c user.name=a -c user.email=a@example.com commit -qam three
        git -c fetch.unpackLimit=1 pull -q $other; rm -rf $other; ls .git/objects/pack/*.pack");
    scene.passes("git log -p").has("fill-me-in");
}

/// Has the index name an object for `.env`, with no help from git's objects.
fn forge_index(world: &World, id: &str) {
    world.sh(&format!("git update-index --add --info-only --cacheinfo 100644,{id},.env"));
}

#[test]
fn a_cruft_pack_that_holds_one_is_masked_and_git_works() {
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    let by_person = [
        "git stash -q; git stash pop -q",
        "git stash -q; git stash pop -q; echo MORE=1 >>.env",
        "git add .env; git reset -q",
    ];
    for (by_person, way) in by_person.into_iter().zip(ways) {
        let scene = Scene::new(way);
        let id = edit_the_tracked_one(&scene);
        scene.sh(&format!("{by_person}; git gc -q --cruft; ls .git/objects/pack/*.mtimes"));
        let print = format!("git cat-file -p {id}");
        scene.sh(&print).has("made-up-77");
        let ran = scene.run(&print);
        ran.stdout.lacks("made-up-77");
        ran.stderr.has("stashed or staged");
        scene.passes("echo 2 >>README.md; git commit -qam three; git log -p; git status");

        forge_index(&scene, &id);
        let planted = format!(".git/objects/{}/{}", &id[..2], &id[2..]);
        scene.sh(&format!("mkdir -p $(dirname {planted}); echo not an object >{planted}"));
        scene.run("cat .env").stdout.lacks("made-up-77");

        scene.sh(&format!("rm {planted}; git reset -q; git commit -qam four"));
        scene.passes("cat .env; git show").has("made-up-77");
    }
}

#[test]
fn objects_are_withheld_while_a_stashed_credential_is_packed_with_the_history() {
    each_way(|scene| {
        let id = edit_the_tracked_one(scene);
        scene.sh("git stash -q; git gc -q");
        let print = format!("git cat-file -p {id}");
        let is_withheld = || {
            let ran = scene.run(&print);
            ran.stdout.lacks("made-up-77");
            ran.stderr.has("credential in .env").has("--grant read:.git/objects ");
        };
        is_withheld();
        let granted = ["--grant=read:.git/objects", "--", "sh", "-c", &print];
        Process::start(scene.runner().args(granted)).finish().exits(0).stdout.has("made-up-77");

        scene.sh("git stash pop -q");
        is_withheld();
        forge_index(scene, &id);
        scene.run("cat .env").stdout.lacks("made-up-77");

        scene.sh("git reset -q; git gc -q");
        scene.passes("git commit -q --allow-empty -m three; git log -p").lacks("withheld");
        scene.run(&print).stdout.lacks("made-up-77");
    });
}

#[test]
fn a_command_that_is_running_when_the_person_packs_it_finds_that_pack_masked() {
    each_way(|scene| {
        edit_the_tracked_one(scene);
        scene.sh("git stash -q");
        let mut shell = scene.shell();
        shell.run("git log");
        scene.sh("git gc -q; git show stash:.env").has("made-up-77");
        eventually("it is masked", || shell.attempt("test -r .git/objects/pack/*.pack").0 != 0);
        shell.attempt("git show stash:.env").1.lacks("made-up-77");
    });
}

#[test]
fn so_they_are_for_a_popped_one_however_it_came_into_that_pack() {
    let cases = [
        ["git stash -q; git gc -q; git stash pop -q", ":"],
        ["git stash -q; git stash pop -q", "echo MORE=1 >>.env; git repack -qd --geometric=2"],
        ["git add .env; git reset -q", "git maintenance run --quiet --task=loose-objects"],
    ];
    for by_person in cases {
        let scene = Scene::new(Way::Strongest);
        let print = format!("git cat-file -p {}", edit_the_tracked_one(&scene));
        for step in by_person {
            scene.sh(&format!("{step}; {print}")).has("made-up-77");
            scene.run(&print).stdout.lacks("made-up-77");
        }
        scene.sh("git gc -q");
        scene.passes("git log -p").lacks("made-up-77");
    }
}

#[test]
fn a_checkout_that_needs_another_object_of_a_masked_pack_is_refused_whole() {
    each_way(|scene| {
        edit_the_tracked_one(scene);
        scene.sh("git stash -q; git stash drop -q; echo text >doc; git add doc; git commit -qm three
            lost=$(git rev-parse HEAD); git reset -q --hard HEAD~; git branch side
            git reflog expire --expire=now --all; git gc -q --cruft
            echo 1 >more; git add more; git commit -qm four; git cherry-pick $lost; git switch -q side");
        scene.run("git switch main").stderr.has("doc").has("run that git command yourself");
        assert_eq!(scene.sh("git status -sb"), "## side\n");
        scene.sh("git gc -q");
        scene.passes("git switch -q main; cat doc").has("text");
    });
}

#[test]
fn but_not_for_what_is_no_credential_or_is_in_a_commit_too() {
    let cases = [
        "git checkout -q .env; echo API_URL=https://staging.example.com/v2/a1b2 >>.env; git stash -q",
        "git stash -q; git stash apply -q; git commit -qam three; git revert --no-edit HEAD",
        "mv .env sample; git add sample; git commit -qm three; git checkout -q .env
        cp sample .env.local; git stash -qu; echo MORE= >>sample; git commit -qam four",
        "cp .env sample; git add sample; git commit -qm three; echo MORE= >>sample
        git commit -qm four sample; echo 2 >>README.md; git stash push -q README.md",
        "git commit -qam oops; git reset -q HEAD~",
        r#"git checkout -q .env; echo '{"token": "made-up-88bbb"}' >token.json; git stash -qu"#,
    ];
    for by_person in cases {
        let scene = Scene::new(Way::Strongest);
        edit_the_tracked_one(&scene);
        scene.sh(&format!("{by_person}; git gc -q"));
        scene.passes("git stash list -up; git log -p").lacks("withheld");
    }
}
