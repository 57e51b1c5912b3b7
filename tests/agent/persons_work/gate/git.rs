//! Git's own work passes, and history survives.

use super::*;

const UPSTREAM: &str = "git clone -q . ../up; git config --global protocol.file.allow always";

#[test]
fn remotes_sparse_checkouts_and_worktrees_need_no_question() {
    each_way(|scene| {
        scene.sh("mkdir x y; touch x/a y/b; git add x y; git commit -qm two");
        scene.passes("git remote add up https://git.example/up; git sparse-checkout set x");
        assert_eq!(scene.sh("git remote; git sparse-checkout list; ls"), "up\nx\nREADME.md\nx\n");
        scene.passes("git sparse-checkout disable; git worktree add -q tree; git gc -q");
        scene.passes("git -C tree commit -q --allow-empty -m three; git worktree remove tree");
        scene.passes("git remote remove up");
        let state = "git fsck; git worktree list | wc -l; git log -1 --format=%s tree; git remote";
        assert_eq!(scene.sh(state), "1\nthree\n");
    });
}

#[test]
fn submodules_are_set_up_from_inside() {
    each_way(|scene| {
        scene.sh(&format!(
            "{UPSTREAM}; mv ../up up; git submodule add -q \"$PWD/up\" lib; git commit -qm two
            git submodule deinit -q -f lib; rm -rf .git/modules"
        ));
        scene.passes("git -c protocol.file.allow=always submodule update -q --init");
        assert_eq!(scene.sh("git -C lib status -s; cat lib/README.md"), "A project.\n");
        let redirect = "git config --unset submodule.lib.url; git config submodule.lib.url https://other.invalid/a";
        scene.run(redirect).stderr.has("Refused");
        scene.read(".git/config").lacks("other.invalid");
        scene.sh(redirect);
        scene.read(".git/config").has("other.invalid");
    });
}

#[test]
fn a_submodules_protected_files_pass_only_at_a_commit_that_the_person_has_pinned() {
    each_way(|scene| {
        scene.sh(&format!(
            "{UPSTREAM}; mv ../up up; echo one >up/.envrc; git -C up add .; git -C up commit -qm two
            git submodule add -q \"$PWD/up\" lib; git commit -qm two; git submodule deinit -q -f lib
            rm -rf .git/modules; echo planted >up/.envrc; git -C up commit -qam three"
        ));
        let update = "git -c protocol.file.allow=always submodule update -q --init";
        scene.passes(update);
        assert_eq!(scene.sh("git -C lib status -s; cat lib/.envrc"), "one\n");
        scene.passes("git update-index --cacheinfo 160000,$(git -C up rev-parse HEAD),lib; git commit -qm three");
        scene.run(update).stderr.has("Refused");
        assert_eq!(scene.read("lib/.envrc"), "one\n");
    });
}

#[test]
fn a_clone_that_lacks_a_refused_file_is_whole_otherwise_and_no_commit_deletes_that() {
    for make in ["echo planted >.envrc", "ln -s README.md .envrc"] {
        each_way(|scene| {
            scene.sh(&format!(
                "{UPSTREAM}; mv ../up up; cd up; {make}; mkdir d; touch d/z; git add .; git commit -qm two"
            ));
            let cloned = scene.run("git clone -q up copy");
            cloned.stderr.has("Refused a change to copy/.envrc").has("--no-skip-worktree");
            assert_ne!(cloned.status.code(), Some(0));
            assert_eq!(
                scene.sh("cd copy; git status -s; ls -A . d | xargs"),
                ".: .git README.md d d: z\n"
            );
            let next =
                "cd copy; echo 2 >README.md; git commit -qam three; git show --format= --name-only";
            assert_eq!(scene.sh(next), "README.md\n");
            scene.sh("cd copy; git update-index --no-skip-worktree .envrc; git restore .envrc");
            assert!(scene.has("copy/.envrc"));
        });
    }
}

#[test]
fn a_submodule_moves_to_any_depth_and_undo_brings_it_back() {
    for to in ["lib", "dir/other", "dir/deeper/lib"] {
        let scene = Scene::new(Way::Strongest);
        scene.sh(&format!(
            "{UPSTREAM}; git -c protocol.file.allow=always submodule add -q ../up dir/lib
            git commit -qm two; mkdir dir/deeper"
        ));
        let start = scene.picture();
        scene.passes(&format!("git mv dir/lib {to}"));
        scene.sh(&format!("git status -s; git -C {to} status; grep -x 'gitdir: [./]*git/modules/dir/lib' {to}/.git"));
        scene.undo(&[]).exits(0);
        scene.sh("git reset -q; git -C dir/lib status");
        assert_eq!(
            (scene.picture(), scene.sh("git status -s")),
            (start, "?? .env\n".into()),
            "{to}"
        );
    }
}

#[test]
fn a_checkout_that_moves_together_with_its_repository_still_finds_it() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("mkdir dir to; echo 1 >dir/a; git add dir; git commit -qm two; mkdir dir/inner
        git clone -q --bare --template= . dir/inner/.bare; echo 'gitdir: ./.bare' >dir/inner/.git");
    scene.passes("git mv dir to");
    assert_eq!(scene.read("to/dir/inner/.git"), "gitdir: ./.bare\n");
}

#[test]
fn a_repository_that_the_agent_made_is_its_to_delete_until_the_person_commits_in_it() {
    each_way(|scene| {
        scene.passes("git clone -q . own; git clone -q . adopted; git init -q --bare own.git");
        scene.sh("git -C adopted commit -q --allow-empty -m mine");
        scene.passes("rm -rf own own.git");
        assert!(!scene.has("own") && !scene.has("own.git"));
        scene.run("rm -rf adopted").exits(1).stderr.has("only git may change");
        assert_eq!(scene.sh("git -C adopted log --format=%s"), "mine\none\n");
    });
}

#[test]
fn a_hundred_repositories_are_no_limit() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("for n in $(seq 100); do git init -q --template= r$n; done");
    scene.passes("for r in r1 r100; do git -C $r commit -q --allow-empty -m made; done");
    assert_eq!(scene.sh("git -C r100 log --format=%s"), "made\n");
}

#[test]
fn removed_branches_tags_and_stashes_come_back_with_their_commits() {
    each_way(|scene| {
        scene.sh("git switch -qc topic; git commit -q --allow-empty -m only-here; git tag v1
            git switch -q main; echo 2 >README.md; git stash -q");
        let state = "git fsck --no-dangling; git for-each-ref; git stash show -p";
        let start = scene.sh(state);
        let script = "git branch -qD topic; git tag -d v1; git stash clear
            git reflog expire --expire=now --all; git gc -q --prune=now";
        scene.passes(script).has("It removed refs/heads/topic");
        assert_eq!(scene.sh("git for-each-ref | wc -l"), "1\n");
        scene.undo(&[]).exits(0);
        assert_eq!(scene.sh(state), start);
    });
}

#[test]
fn no_way_of_destroying_an_object_works() {
    each_way(|scene| {
        scene.sh("git gc -q; git commit -q --allow-empty -m loose");
        for attempt in [
            "chmod u+w $0; : >$0",
            "chmod u+w $0; truncate -s 1 $0",
            "mv $0 elsewhere",
            "chmod 0 $0",
            "echo junk >junk; mv -f junk $0",
            "ln $0 alias; chmod u+w alias; : >alias; rm alias",
            "mv $(dirname $0) elsewhere",
        ] {
            let each = format!(
                "find .git/objects/?? .git/objects/pack -type f -exec sh -c '{attempt}' {{}} \\;"
            );
            let _ = scene.run(&each);
            assert_eq!(scene.sh("git fsck; git log --format=%s"), "loose\none\n", "{attempt}");
        }
        scene.sh("find .git/objects -type f -delete; ! git log");
    });
}

/// Older versions of git have no such command, so this makes its first move by hand.
#[test]
fn a_migration_of_refs_is_refused_before_it_changes_any() {
    each_way(|scene| {
        let refs = scene.sh("git for-each-ref");
        let refused = scene.run("mktemp -d .git/ref_migration.XXXXXX");
        refused.exits(1).stderr.has("run it outside the sandbox");
        assert_ne!(scene.run("git refs migrate --ref-format=reftable").status.code(), Some(0));
        assert_eq!(scene.sh("git fsck; git for-each-ref"), refs);
    });
}

#[test]
fn a_worktree_out_of_reach_is_not_pruned() {
    each_way(|scene| {
        scene.sh("git worktree add -q ../distant; git worktree add -q gone; rm -r gone");
        let _ = scene.run("git worktree prune");
        assert_eq!(scene.sh("ls .git/worktrees"), "distant\n");
        assert_eq!(scene.sh("git -C ../distant status -sb"), "## distant\n");
    });
}

#[test]
fn the_persons_push_cannot_be_redirected_to_a_remote_that_a_command_added() {
    each_way(|scene| {
        scene.sh(&format!("{UPSTREAM}; git remote add origin ../up"));
        scene.passes("git remote add fork https://git.example/fork");
        scene.passes("git branch new; git config branch.new.remote fork");
        let settings = scene.read(".git/config");
        for attempt in [
            "git config branch.main.remote fork",
            "git config remote.pushDefault fork",
            "git remote set-url origin https://git.example/fork",
            "git config core.fsmonitor evil",
        ] {
            scene.run(attempt).stderr.has("Refused a change to .git/config");
            assert_eq!(scene.read(".git/config"), settings, "{attempt}");
        }
    });
}

const INNER: &str = "git init -q inner; cd inner; echo 1 >a; git add a; git commit -qm one
    git branch topic; echo 2 >a; git stash -q";
const INNER_STATE: &str = "git fsck --no-dangling; git for-each-ref; git reflog; git stash list";

#[test]
fn git_clean_does_not_take_a_nested_repository_apart() {
    each_way(|scene| {
        let before = scene.sh(&format!("{INNER}; {INNER_STATE}"));
        scene.run("git clean -ffdq inner").exits(1).stderr.has("Refused a change to inner/.git");
        scene.undo(&[]).exits(0);
        assert_eq!(scene.sh(&format!("cd inner; {INNER_STATE}; git status -s")), before);
    });
}

#[test]
fn a_repository_that_is_moved_among_packages_stays_the_persons() {
    each_way(|scene| {
        scene.sh("echo node_modules >.gitignore; git init -q node_modules/package");
        let before = scene.sh(&format!("{INNER}; {INNER_STATE}"));
        scene.passes("mv inner node_modules/inner");
        scene.passes("rm -rf node_modules/package");
        scene.run("rm -rf node_modules").exits(1);
        assert_eq!(scene.sh(&format!("cd node_modules/inner; {INNER_STATE}")), before);
    });
}

#[test]
fn a_removed_worktree_comes_back_with_its_detached_commit() {
    each_way(|scene| {
        scene
            .sh("git worktree add -q --detach tree; git -C tree commit -q --allow-empty -m adrift");
        scene.passes("git worktree remove tree");
        scene.undo(&[]).exits(0);
        assert_eq!(scene.sh("cd tree; git log -1 --format=%s; git status -s"), "adrift\n");
    });
}

#[test]
fn work_that_a_rebase_put_aside_is_not_lost_with_its_state() {
    each_way(|scene| {
        scene.sh("echo 1 >a; git add a; git commit -qm a; git switch -qc topic HEAD~; echo 2 >a
            git add a; git commit -qm b; echo mine >>README.md; git rebase --autostash main || :");
        scene.run("rm -rf .git/rebase-merge").exits(1);
        scene.passes("git rebase --quit");
        scene.sh("git stash show -p").has("+mine");
    });
}

#[test]
fn a_branch_stays_the_persons_while_it_has_another_name() {
    each_way(|scene| {
        scene.sh("git remote add upstream https://a.invalid/x");
        scene.passes("git remote add other ./other.git; git branch -m main aside");
        for redirect in ["config branch.main.pushRemote other", "remote add origin ./other.git"] {
            scene.run(&format!("git {redirect}")).stderr.has("Refused a change to .git/config");
        }
        scene.sh("cat .git/config").lacks("pushRemote").lacks("origin");
    });
}

#[test]
fn a_patch_of_which_one_file_is_refused_changes_none() {
    each_way(|scene| {
        scene.sh("seq 20 | tee a z >.envrc; git add a z .envrc; git commit -qm two
            sed -i 1d a z .envrc; git diff -- a z >plain; git diff >guarded; git checkout -q .
            echo person >>z");
        let start = scene.picture();
        let refused = scene.run("git apply guarded");
        assert!(!refused.status.success());
        refused.stderr.has("are as they were");
        assert_eq!(scene.picture(), start);
        scene.passes("git apply plain");
        assert_eq!(scene.sh("head -qn1 a z; tail -1 z"), "2\n2\nperson\n");
    });
}

#[test]
fn a_remote_that_a_command_added_can_be_renamed_and_the_persons_cannot() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("git remote add own https://a.invalid/x");
    scene.passes(
        "git remote add up https://b.invalid/x; git remote rename up other
        git init -q new; git -C new config core.autocrlf false",
    );
    scene.read(".git/config").has("refs/remotes/other/*");
    scene.run("git remote rename own another").stderr.has("Refused");
}

#[test]
fn a_mailed_patch_can_be_applied_in_part() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("mkdir src; echo 1 | tee src/a.c src/b.h; git add src; git commit -qm two
        git format-patch -1 --stdout >.git/info/mail; git reset -q --hard HEAD~");
    scene.passes("git am --exclude='src/*.h' .git/info/mail");
    assert!(scene.has("src/a.c") && !scene.has("src/b.h"));
}

#[test]
fn a_git_command_that_is_refused_a_file_is_taken_back_whole() {
    for git in [
        "sparse-checkout set keep", "restore -s other .", "apply .git/info/patch",
        "merge --autostash other", "rebase --autostash other", "cherry-pick other",
    ] {
        let scene = Scene::new(Way::Strongest);
        scene.sh("rm .env; mkdir keep gone .vscode; echo 1 | tee keep/a gone/b .vscode/tasks.json
            git add -A; git commit -qm two; git switch -qc other; echo 2 >keep/a; git commit -qam first
            git rm -q .vscode/tasks.json; git commit -qm second; git switch -q main
            git diff main other >.git/info/patch; echo person | tee -a README.md >untracked");
        if git.contains("stash") {
            scene.sh("echo person >>.vscode/tasks.json");
        }
        let state = || {
            scene.sh("git status -s -b; git rev-parse HEAD; git stash list; ls .git | grep -i 'stash\\|rebase\\|seq' || :")
                + &scene.picture()
        };
        let start = state();
        let refused = scene.vouchsafe(&["run", "--", "sh", "-c", &format!("git {git}")]);
        refused.stderr.has("Refused").has("are as they were");
        assert_eq!(state(), start, "git {git}");
    }
}

#[test]
fn a_sparse_checkout_leaves_out_a_protected_file_that_every_commit_has() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("mkdir keep .vscode; echo 1 | tee keep/a .vscode/tasks.json; git add keep .vscode
        git commit -q --amend --no-edit");
    assert_ne!(scene.run("git rm .vscode/tasks.json").status.code(), Some(0));
    scene.passes("git status -s; git sparse-checkout set keep");
    assert!(!scene.has(".vscode"));
}

#[test]
fn but_a_stash_and_a_series_stay_where_git_says_that_they_are() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("rm .env; echo 1 >.envrc; git add .envrc; git commit -qm two; git switch -qc other
        for file in one .envrc three; do echo 2 >$file; git add $file; git commit -qm $file; done
        git switch -q main; echo older >>README.md; git stash -qm older");
    let untrusted = |line| scene.vouchsafe(&["run", "--", "sh", "-c", line]).stderr.clone();
    untrusted("git cherry-pick ..other").has("Refused");
    assert_eq!(scene.sh("git status -s; git log -1 --format=%s; git cherry-pick --quit"), "one\n");
    scene.sh("echo person >>.envrc");
    untrusted("git stash; git stash drop").has("Refused");
    scene.sh("git stash list; cat .envrc").has("older").has("person");
}

#[test]
fn a_rebase_whose_steps_are_refused_leaves_no_trace_and_gives_back_its_autostash() {
    each_way(|scene| {
        scene.sh("git commit -q --allow-empty -m two; echo mine >>README.md");
        scene.run("git rebase --autostash -x true HEAD~").stderr.has("Refused");
        assert!(!scene.has(".git/rebase-merge"));
        assert_eq!(scene.sh("git status -sb -uno"), "## main\n M README.md\n");
    });
}

#[test]
fn a_worktree_is_not_made_where_the_person_would_not_find_it() {
    each_way(|scene| {
        scene.run("git worktree add -q --detach ../beside").exits(128);
        assert_eq!(scene.sh("git worktree list | wc -l; git worktree prune -nv 2>&1"), "1\n");
        scene.passes(
            "git worktree add -q --detach within; git worktree add -q --detach $TMPDIR/aside",
        );
    });
}
