use super::*;

#[test]
fn everyday_git_comes_back_whole() {
    let f = Fixture::new();
    f.sh("git remote add origin /nowhere; git update-ref refs/remotes/origin/topic HEAD");
    let ws = f.open();
    for script in [
        "git switch -q --track origin/topic; git mv a b; git commit -qm two",
        "echo 2 >b; git stash -q; git stash pop -q; git commit -qam three",
        "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi HEAD~2",
        "git rebase --continue",
    ] {
        assert_eq!(f.withheld(&f.command(&ws, script)), [""; 0], "{script}");
    }
    assert_eq!(
        f.sh("git status -sb; ls .git | grep rebase || :"),
        "## topic...origin/topic [ahead 2]"
    );
    assert_eq!(ws.commit().unwrap(), f.sh("git rev-parse HEAD"));
}

#[test]
fn only_inert_settings_and_files_are_copied_back() {
    let f = Fixture::new();
    let script = "git config core.pager evil; git config branch.main.merge refs/heads/main
        git config branch.main.remote ext::evil; ln -s /nowhere .git/refs/heads/link; cd $GIT_DIR
        echo x >commondir; mkdir rebase-merge; printf 'noop\\n x evil\\n' >rebase-merge/git-rebase-todo";
    let after = f.command(&f.open(), script);
    let todo = ".git/rebase-merge/git-rebase-todo";
    assert_eq!(f.withheld(&after), [".git/commondir", ".git/config", todo, ".git/refs/heads/link"]);
    assert_eq!(f.sh("grep -r evil .git || git config branch.main.merge"), "refs/heads/main");
    assert_eq!(f.sh("grep -rl evil ../state/withheld | wc -l"), "2");
}

#[test]
fn the_persons_staging_wins_but_a_refresh_does_not() {
    let f = Fixture::new();
    let ws = f.open();
    for (outside, lost) in [("touch -d 2020-01-01 a; git status", 0), ("echo 5 >a; git add a", 1)] {
        let guard = ws.guard(&f.exposure).unwrap();
        f.inside(&guard, "echo 1 >>b; git add b");
        f.sh(outside);
        assert_eq!(f.withheld(&guard.settle()).len(), lost);
        assert_eq!(f.sh("git show :b"), "1");
    }
}

#[test]
fn refs_packed_before_a_kill_are_recovered() {
    let f = Fixture::new();
    let ws = f.open();
    let guard = ws.guard(&f.exposure).unwrap();
    f.inside(&guard, "git pack-refs --all");
    f.sh("mv ../state/scratch/* ../left; cp -a ../left ../state/scratch/dead; rm -r ../left");
    assert_eq!(ws.commit(), None);
    let next = f.open();
    next.files();
    assert_eq!(next.commit().unwrap(), f.sh("git rev-parse main"));
    assert_eq!(f.sh("ls ../state/scratch"), "");
}

#[test]
fn a_new_repository_works_but_is_disarmed() {
    let f = Fixture::new();
    let ws = f.open();
    let mut guard = ws.guard(&f.exposure).unwrap();
    f.sh("git clone -q . copy; git init -q --bare bare; git -C bare config core.pager evil
        touch copy/.git/hooks/pre-commit; mkdir sub; echo 'gitdir: ../../state/home' >sub/.git");
    assert_eq!(guard.patrol(), Patrol::Continue);
    assert_eq!(
        f.sh("git -C bare config core.pager || git -C copy status -sb"),
        "## main...origin/main"
    );
    assert_eq!(
        f.withheld(&guard.settle()),
        ["bare/config", "copy/.git/hooks/pre-commit", "sub/.git"]
    );
    assert!(ws.classify(&f.root.join("bare/hooks/new"), None).protected.is_some());
    assert!(ws.classify(&f.root.join("copy/a"), None).protected.is_none());
}

#[test]
fn hooks_paths_and_includes_are_guarded_even_when_missing() {
    let f = Fixture::new();
    f.sh("mkdir -p t/hooks; git config core.hooksPath t/hooks; git config include.path ../c/extra");
    let ws = f.open();
    assert_eq!(f.mounted(&ws, MountKind::Freeze), ["t/hooks"]);
    assert_eq!(f.mounted(&ws, MountKind::Pin), ["t", "t/hooks"]);
    assert_eq!(f.withheld(&f.command(&ws, "ln -s t c")), ["c"]);
    assert_eq!(f.withheld(&f.command(&ws, "mkdir c; touch c/extra c/other")), ["c/extra"]);
}

#[test]
fn an_outer_git_directory_must_point_back() {
    let mut f = Fixture::new();
    f.sh("git worktree add -q ../linked; mkdir ../forged; cp ../linked/.git ../forged");
    let common = f.root.join(".git");
    for (name, given) in [("linked", true), ("forged", false)] {
        f.root.set_file_name(name);
        f.exposure.roots[0].path = f.root.clone();
        let guard = f.open().guard(&f.exposure).unwrap();
        assert_eq!(guard.mounts().iter().any(|mount| mount.at == common), given);
    }
}

#[test]
fn no_repository_can_be_smuggled_into_the_git_directory() {
    let f = Fixture::new();
    let script = "cd $GIT_DIR; unset GIT_DIR GIT_WORK_TREE
        for dir in rebase-merge modules/m/refs/x; do
            git init -q --bare --template= $dir; git config -f $dir/config core.pager evil
            touch $dir/objects/keep $dir/refs/keep
        done; cp HEAD modules/m/HEAD; git --git-dir=rebase-merge config core.pager";
    let after = f.command(&f.open(), script);
    assert_eq!(f.withheld(&after), [".git/modules/m/refs/x/config", ".git/rebase-merge/HEAD"]);
    f.sh("if git --git-dir=.git/rebase-merge config core.pager; then exit 1; fi");
}

#[test]
fn a_workspace_inside_a_protected_directory_is_guarded_like_any_other() {
    let mut f = Fixture::new();
    f.sh("git clone -q . .claude/inner");
    f.root.push(".claude/inner");
    f.exposure.roots.push(Root { path: f.root.clone(), access: Access::ReadWrite });
    let after = f.command(&f.open(), "touch plain .envrc; git config core.pager evil");
    assert_eq!(f.withheld(&after), [".envrc", ".git/config"]);
}
