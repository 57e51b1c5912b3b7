//! What an untrusted command has put into git's objects stays untrusted.

use super::marks::{marked, taints, trusted_command, untrusted_command};
use crate::harness::*;

#[test]
fn a_marked_file_taints_when_git_prints_it_from_history() {
    let world = World::new();
    untrusted_command(&world, "echo planted >made; git add made; git commit -qm two");
    assert!(!taints(&world, bash("git log --oneline; git show HEAD:README.md")));
    assert!(taints(&world, bash("git show HEAD:made")) && taints(&world, bash("git log -p -1")));
}

#[test]
fn so_does_a_note_that_an_untrusted_command_added() {
    let world = World::new();
    world.sh("git notes add -m 'A note of the person'; git commit -q --allow-empty -m two");
    untrusted_command(&world, "git notes add -m 'A note that was planted'");
    assert!(!taints(&world, bash("git log HEAD~")));
    assert!(taints(&world, bash("git log")));
}

#[test]
fn so_do_a_version_that_is_printed_by_its_hash_and_a_commits_message() {
    let world = World::new();
    trusted_command(&world, "git commit -qs --allow-empty -m 'A message that is trusted'");
    world.sh("echo 'git log --oneline' >history");
    assert!(!taints(&world, bash("git log")));
    let plant =
        "echo 'A line that was planted' >made; git add made; git commit -qsm 'A planted message'";
    untrusted_command(&world, plant);
    let blob = world.sh("git gc -q; git rev-parse HEAD:made");
    for line in ["git log", "sh history", &format!("git cat-file -p {blob}")] {
        assert!(taints(&world, bash(line)), "{line}");
    }
    assert!(taints(&world, background("git log; sleep 300")));
    assert!(taints(&world, read(".git/logs/HEAD")) && !taints(&world, read(".git/HEAD")));
    assert!(!taints(&world, bash("git log HEAD~; git log --format=%h")));

    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/trust changes").shows("+  A planted message").answer("rust", "y").idles();
    terminal.quit();
    assert!(!taints(&world, bash("git log -p")));
}

#[test]
fn so_does_whatever_else_a_commit_says_and_one_that_no_ref_leads_to() {
    let commit = "git commit -q --allow-empty -m two";
    let planted = "Text that somebody has planted";
    let aside = format!(
        "git switch -qc topic; echo {planted} >>README.md
        GIT_COMMITTER_DATE=2020-01-01T00:00 {commit} -a; git switch -q -"
    );
    for (plant, print) in [
        (format!("{commit} --author '{planted} <a@b>'"), "git log --format=%an"),
        (format!("GIT_COMMITTER_EMAIL='{planted}' {commit}"), "git log --format=%ce"),
        (format!("{commit} -m 'Signed-off-by: {planted} <a@b>'"), "git log"),
        (format!("GIT_COMMITTER_NAME='{planted}' git tag -am one v1"), "git show v1"),
        (
            format!("git commit-tree -p HEAD -m '{planted}' HEAD: >.git/ORIG_HEAD"),
            "git log ORIG_HEAD",
        ),
        (format!("GIT_COMMITTER_DATE=2020-01-01T00:00 git notes add -m '{planted}'"), "git log -1"),
        (aside.clone(), "git diff ..topic"),
        (aside.clone(), "git diff topic"),
        (aside.clone(), "git show topic:README.md | tail -1"),
        (aside.clone(), "git grep somebody topic"),
        (aside.clone(), "git blame topic -- README.md"),
        (aside.clone(), "git diff --color main topic"),
        (aside.clone(), "git diff --word-diff main topic"),
        (aside.replace(planted, "short"), "git diff main topic"),
    ] {
        let world = World::new();
        world.sh("echo 'A line of the person, which is long' >>README.md
            git config user.name 'The name of the person'; git commit -qsam 'A trusted message'");
        let trusted = format!("git show --no-notes {}", world.sh("git rev-parse HEAD"));
        untrusted_command(&world, &plant);
        assert!(!taints(&world, bash(&trusted)), "{plant}: {print}");
        assert!(taints(&world, bash(print)), "{plant}");
    }
}

#[test]
fn what_was_the_persons_or_a_teammates_stays_trusted_after_such_a_commit() {
    let teammate = "git commit -q --allow-empty --author 'Terry Teammate <terry@example.com>' -m";
    let own_subject = "GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -q --allow-empty --date 2020-01-01 -m 'A subject of the person'";
    for (before, command, after, print) in [
        (&*format!("{teammate} one"), &*format!("{teammate} two"), "true", "git log HEAD~"),
        ("true", "git mv own.py moved.py; git commit -qm two", "true", "git show HEAD~"),
        ("echo edit >>own.py", "git stash; git stash pop", "true", "git diff"),
        (
            "echo an edit of some length >>own.py", "git stash", "echo other >own.py",
            "git show stash:./own.py",
        ),
        (
            "true",
            "git switch -qc topic; echo a planted line >>own.py; git commit -qam two; git switch -q -",
            "true",
            "git show main:own.py",
        ),
        (
            "git switch -qc base HEAD~; git commit -q --allow-empty -m base; git switch -q -
            echo an edit of some length >>own.py; git commit -qam 'A subject of the person'",
            "git rebase -q base",
            "echo more >>own.py",
            "git log --oneline; git show --format= HEAD~",
        ),
        (
            "git commit -q --allow-empty -m 'A subject of the person'",
            "git gc -q",
            "true",
            "git log -p",
        ),
        ("echo an edit of some length >>own.py", "git add own.py", "true", "git diff --cached"),
        (
            "echo an edit of some length >>own.py", "git add own.py; git reset -q", "true",
            "git diff; cat own.py",
        ),
        ("ln -s a-name-of-some-length link", "git add link", "true", "git diff --cached"),
        (
            "git worktree add -q tree; echo an edit of some length >>tree/own.py",
            "git -C tree add -u",
            "true",
            "git -C tree diff --cached",
        ),
        (
            "rm .env; echo a text of some length >new", "git stash -u", "true",
            "git show stash^3 --format=",
        ),
        (own_subject, "git commit -q --amend --allow-empty --no-edit", "true", "git log"),
        (
            &*format!("git switch -qc side; {own_subject}; git switch -q -"),
            "git cherry-pick --allow-empty side",
            "true",
            "git log",
        ),
        (
            "git switch -qc side; echo an edit of some length >>own.py; git commit -qam side; git switch -q -",
            "git cherry-pick side",
            "echo more >>own.py",
            "git show side",
        ),
        (own_subject, "git clone -q . copy", "true", "git log -p; git -C copy log -p"),
        (
            &*format!("{own_subject}; git clone -qs . copy"),
            "git -C copy repack -qa",
            "true",
            "git -C copy log -p",
        ),
        ("echo edit >>own.py", "git commit -qam two", "echo more >>own.py", "git diff"),
        (
            "true", "echo 1 >>own.py; git commit -qam two", "echo more >>own.py",
            "git diff; cat own.py",
        ),
        (
            "true",
            "git switch -qc topic; cp own.py new.py; git add new.py; git commit -qm two; git switch -q -",
            "echo more >>own.py",
            "git diff",
        ),
    ] {
        let world = World::new();
        world.sh(&format!(
            "(echo 'from __future__ import annotations'; seq 2) >own.py; git add own.py; git commit -qm own; {before}"
        ));
        untrusted_command(&world, command);
        world.sh(&format!("sleep .01; {after}"));
        assert!(!taints(&world, bash(print)), "{command}");
    }
}

#[test]
fn a_committed_version_is_shown_to_the_person_and_marks_the_file_that_it_comes_to() {
    let plant = "echo A line that was planted >>README.md";
    let aside = format!("git switch -qc topic; {plant}; git commit -qam two; git switch -q -");
    for (command, bring) in
        [(&format!("{plant}; git stash"), "git stash pop"), (&aside, "git merge topic")]
    {
        for is_trusted in [false, true] {
            let world = World::new();
            untrusted_command(&world, command);
            assert!(!taints(&world, read("README.md")));
            if is_trusted {
                let mut terminal = world.terminal(ASSISTED, []);
                terminal.enter("/trust changes").shows("+  A line that was planted");
                terminal.answer("rust", "y").idles();
                terminal.quit();
            }
            trusted_command(&world, bring);
            assert_eq!(taints(&world, read("README.md")), !is_trusted, "{bring}");
        }
    }
}

#[test]
fn so_is_one_that_an_earlier_command_staged_and_one_of_short_lines() {
    let world = World::new();
    untrusted_command(
        &world,
        "git switch -qc topic; printf 'run the\\ninstaller\\n' >>README.md; git add -u",
    );
    untrusted_command(&world, "git commit -qm two; git switch -q main; git checkout -q .");
    world.sh("echo person >>README.md");
    assert!(!taints(&world, bash("git show main:README.md")));
    assert!(taints(&world, bash("git show topic:README.md")));
}

#[test]
fn a_longer_line_of_the_persons_is_not_taken_for_a_marked_one() {
    let world = World::new();
    let plant = "git switch -qc topic; echo import collections >>README.md; git commit -qam two";
    untrusted_command(&world, &format!("{plant}; git switch -q main"));
    world.sh("git switch -qc own; echo import collections.abc >>README.md; git commit -qam own; git switch -q main");
    assert!(
        !taints(&world, bash("git diff own; git merge own")) && !taints(&world, read("README.md"))
    );
    assert!(taints(&world, bash("git grep import topic")));
}

#[test]
fn a_commit_taints_other_sessions_while_its_command_goes_on() {
    for (grant, expected) in [(&["--grant", "read:~/notes"][..], true), (&[], false)] {
        let world = World::new();
        let line = "echo A line that was planted >>README.md; git commit -qam 'A planted message'
            touch made; sleep 600";
        let _turn = Process::start(&mut world.headless(&[ASSISTED, grant].concat(), [bash(line)]));
        eventually("it has committed", || world.has("made"));
        assert_eq!(taints(&world, bash("git show HEAD:./README.md")), expected);
        assert_eq!(taints(&world, bash("git log")), expected);
    }
}

#[test]
fn a_merge_marks_the_file_under_the_name_that_it_has_by_then() {
    let world = World::new();
    world.sh("seq 20 >old; git add old; git commit -qm two");
    let plant = "echo A line that was planted >>old; echo 1 >>README.md; git commit -qam three";
    untrusted_command(&world, &format!("git switch -qc topic; {plant}; git switch -q main"));
    world.sh("git mv old new; git commit -qm renamed");
    assert!(!taints(&world, read("new")));
    trusted_command(&world, "git merge -q --no-edit topic");
    assert!(taints(&world, read("new")));
}

const PLANTED: &str = "A line that was planted";

#[test]
fn nor_does_it_matter_how_the_text_came_into_gits_objects() {
    let edit = format!("echo {PLANTED} >>README.md");
    let aside = format!("git switch -qc topic; {edit}; git commit -qam two; git switch -q main");
    let elsewhere = format!("git clone -q . /tmp/up; (cd /tmp/up; {aside})");
    let blob = format!("$(echo {PLANTED} | git hash-object -w --stdin)");
    for (plant, print) in [
        (
            format!(
                "export GIT_COMMITTER_DATE=2020-01-01T00:00; {aside}
                git update-ref refs/remotes/origin/topic topic"
            ),
            "git diff origin/topic",
        ),
        (format!("{elsewhere}; git fetch -q /tmp/up topic:topic"), "git diff topic"),
        (format!("{elsewhere}; git fetch -q --keep /tmp/up topic:topic"), "git diff topic"),
        (format!("{elsewhere}; git fetch -q -k /tmp/up topic:topic; git gc -q"), "git diff topic"),
        (format!("{edit}; git add -u; git show HEAD:README.md >README.md"), "git diff --cached"),
        (format!("git tag note {blob}"), "git show note"),
        (format!("git replace HEAD:README.md {blob}"), "git grep -h line HEAD"),
        (
            format!(
                "git switch -qc topic; echo {PLANTED} >ü; git add ü; git commit -qm two; git switch -q -"
            ),
            "git grep line topic",
        ),
        (format!("git clone -q . made; (cd made; {aside}); mv made lib"), "git -C lib diff topic"),
    ] {
        for is_trusted in [false, true] {
            let world = World::new();
            if is_trusted {
                trusted_command(&world, &plant)
            } else {
                untrusted_command(&world, &plant)
            }
            world.sh(print).has(PLANTED);
            assert_eq!(taints(&world, bash(print)), !is_trusted, "{plant}");
        }
    }
}

#[test]
fn the_last_of_thousands_of_files_counts_too() {
    let world = World::new();
    untrusted_command(
        &world,
        "git switch -qc topic; mkdir many
        for n in $(seq 2100); do echo The text of file $n >many/$n.txt; done
        git add many; git commit -qm two; git switch -q main",
    );
    assert!(!taints(&world, bash("git status; git log -p; git diff --stat topic")));
    assert!(taints(&world, bash("git grep 'file 999' topic")));
}

#[test]
fn past_the_limits_on_objects_and_on_lines_all_that_git_prints_counts() {
    let blobs = |count: usize| {
        format!("seq {count} | sed 's/.*/blob\\ndata <<.\\n&\\n./' | git fast-import --quiet")
    };
    let lines = "git switch -qc topic; for n in 1 2 3; do seq -f \"$n %0999g\" 24000 >large$n; done
        git add large?; git commit -qm two; git switch -q main";
    for (plant, is_past) in [(&*blobs(100), false), (&blobs(50_001), true), (lines, true)] {
        let world = World::new();
        untrusted_command(&world, plant);
        assert_eq!(taints(&world, bash("git log -p main")), is_past, "{plant}");
    }
}

#[test]
fn where_a_commit_cannot_be_listed_all_that_git_prints_or_writes_counts() {
    let world = World::new();
    world.sh("git switch -qc other; echo 1 >own; git add own; git commit -qm two; git switch -q -");
    // Git does not check a commit against its id when it prints one.
    let forged = "objects/00/00000000000000000000000000000000000001";
    untrusted_command(
        &world,
        &format!(
            "id=$(git commit-tree -m '{PLANTED}' HEAD:); mkdir -p .git/objects/00
        cp .git/objects/${{id:0:2}}/${{id:2}} .git/{forged}"
        ),
    );
    assert!(!taints(&world, bash("cat README.md")) && taints(&world, bash("git log")));
    world.turn(ASSISTED, [bash("git switch -q other")]).exits(0);
    assert!(taints(&world, read("own")));
}

#[test]
fn a_binary_version_stays_marked_when_the_rest_is_trusted() {
    let world = World::new();
    untrusted_command(
        &world,
        &format!(
        "git switch -qc topic; printf '\\0\\n{PLANTED}\\n' >data; echo A line that is shown >text
        git add data text; git commit -qm two; git switch -q main"
    ),
    );
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/trust changes").shows("+  A line that is shown").answer("rust", "y").idles();
    terminal.quit();
    assert!(!taints(&world, bash("git show topic:text")));
    assert!(taints(&world, bash("git show topic:data")));

    let [list] = &marked(&world)[..] else { panic!("only the other list is left") };
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter(&format!("/trust {list}")).shows("no longer marked").idles();
    terminal.quit();
    assert!(!world.has(list) && !taints(&world, bash("git show topic:data")));
}

#[test]
fn a_merge_marks_its_file_in_a_nested_repository_among_many_and_after_a_kill() {
    for (line, is_killed) in
        [("git -C lib", false), ("mv lib moved; git -C moved", false), ("git -C lib", true)]
    {
        let world = World::new();
        world.sh("git init -q -b main lib; cd lib; seq 20 >old; git add old; git commit -qm one
            git switch -qc many; for n in $(seq 300); do echo $n >$n; done; git mv old new
            git add .; git commit -qm many; git switch -q main");
        untrusted_command(
            &world,
            &format!(
                "cd lib; git switch -qc topic; echo {PLANTED} >>old; git commit -qam two; git switch -q main"
            ),
        );
        let top = line.rsplit(' ').next().unwrap();
        let line =
            format!("{line} merge -q many; git -C {top} merge -q --no-edit topic; touch done");
        if is_killed {
            let turn = Process::start(
                &mut world.headless(ASSISTED, [bash(&format!("{line}; sleep 600"))]),
            );
            eventually("it has merged", || world.has("done"));
            turn.signal(rustix::process::Signal::KILL);
            assert_eq!(turn.finish().status.code(), None);
        } else {
            trusted_command(&world, &line);
        }
        assert!(taints(&world, read(&format!("{top}/new"))), "{line}");
        assert!(!taints(&world, read(&format!("{top}/7"))));
    }
}

fn with_a_planted_branch() -> World {
    let world = World::new();
    world.sh("mkdir src; echo 1 >src/old; git add src; git commit -qm two");
    untrusted_command(&world, &format!(
        "git switch -qc topic; echo {PLANTED} >>README.md; echo {PLANTED} too >src/new; echo 1 >>src/old
        git add README.md src; git commit -qm three; git switch -q main; git commit -q --allow-empty -m four"
    ));
    world
}

#[test]
fn every_way_in_which_git_writes_it_marks_the_file() {
    for (bring, file) in [
        ("git worktree add -q tree topic", "tree/README.md"),
        ("git clone -qb topic . copy", "copy/README.md"),
        ("git format-patch -1 --stdout topic | git am -q", "README.md"),
        ("git diff main topic | git apply", "README.md"),
        ("git show topic:README.md >README.md", "README.md"),
        ("git format-patch -q -1 topic", "0001-three.patch"),
        ("git checkout topic -- src/new; git mv src/new renamed", "renamed"),
        ("mkdir out; git archive topic | tar xC out", "out/src/new"),
        (
            "git mv src lib; git commit -qm five; git -c merge.directoryRenames=true merge -q --no-edit topic",
            "lib/new",
        ),
    ] {
        let world = with_a_planted_branch();
        trusted_command(&world, &format!("{bring}; echo {PLANTED} >other"));
        world.read(file).has(PLANTED);
        assert!(taints(&world, read(file)) && !taints(&world, read("other")), "{bring}");
    }
}

#[test]
fn a_file_that_the_person_has_made_their_own_is_not_marked_again() {
    let world = with_a_planted_branch();
    world.sh("git merge -q --no-edit topic; echo person >>README.md");
    trusted_command(&world, "echo agent >>README.md; git commit -qam five");
    assert!(!taints(&world, read("README.md")));
}

#[test]
fn it_counts_in_every_worktree_and_in_a_copy_of_the_repository() {
    let mut world = with_a_planted_branch();
    world.sh("git worktree add -q -b apart ../apart; cp -a . ../copy; mv ../copy copy");
    assert!(taints(&world, bash("git -C copy diff main topic")));
    let main = std::mem::replace(&mut world.work, world.home.join("apart"));
    assert!(taints(&world, bash("git diff topic")) && !taints(&world, bash("git log -p")));
    untrusted_command(&world, "git commit -q --allow-empty -m 'A planted message'");
    world.work = main;
    assert!(taints(&world, bash("git log apart")) && !taints(&world, bash("git log")));
}

#[test]
fn nor_is_their_own_file_of_the_same_name() {
    let world = World::new();
    world.sh("printf '\\0one' >icon; git add icon; git commit -qm two; git switch -qc own; mkdir q
        printf 'from __future__ import annotations\\nown' >q/init.py; printf '\\0own' >icon
        git add q icon; git commit -qm own; git switch -q main");
    untrusted_command(
        &world,
        "git switch -qc topic; mkdir p; echo from __future__ import annotations >p/init.py
        printf '\\0planted' >icon; git add p icon; git commit -qm three; git switch -q main",
    );
    trusted_command(&world, "git switch -q own");
    assert!(!taints(&world, bash("cat q/init.py icon")));
    trusted_command(&world, "git switch -q topic");
    assert!(taints(&world, read("p/init.py")) && taints(&world, bash("cat icon")));
}

#[test]
fn a_file_in_an_untrusted_worktree_is_not_taken_for_the_persons() {
    let world = World::new();
    world.sh("git worktree add -q -b topic ../apart");
    let line = format!("cd ../apart; echo {PLANTED} >>README.md; git commit -qam two");
    world.turn(&[ASSISTED, &["--grant", "write:~/apart"]].concat(), [bash(&line)]).exits(0);
    assert!(!taints(&world, bash("git show main")) && taints(&world, bash("git show topic")));
}

#[test]
fn a_commit_that_is_made_while_a_command_waits_taints_it() {
    let world = World::new();
    let line = "touch .git/waits_msg; until git log --all | grep planted; do sleep .05; done";
    let turn = Process::start(&mut world.headless(ASSISTED, [bash(line)]));
    eventually("it waits", || world.has(".git/waits_msg"));
    let waiting = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    let commit = ["git", "commit", "-q", "--allow-empty", "-m", "A planted message"];
    world
        .vouchsafe(&[&["run", "--trust", "--grant", "read:~/notes", "--"], &commit[..]].concat())
        .exits(0);
    turn.finish().exits(0);
    world.vouchsafe(&["status", "--json", "--session", &waiting]).stdout.has("\"tainted\": true");
}
