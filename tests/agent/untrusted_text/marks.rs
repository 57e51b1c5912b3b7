//! Marks: what an untrusted command changed stays untrusted, in every later session.

use rustix::process::Signal;

use crate::harness::*;

/// Commands see an untrusted directory, so their output is untrusted.
const EXPOSED: &[&str] = &["--trust", "--profile", "assisted", "--grant", "read:~/notes"];

/// The marks that a new session finds.
#[track_caller]
pub fn marked(world: &World) -> Vec<String> {
    world.turn(&[], []).exits(0);
    listed(world)
}

fn listed(world: &World) -> Vec<String> {
    let (status, root) = (world.view("status"), format!("{}/", world.work.display()));
    let files = status["markedFiles"].as_array().unwrap().iter();
    files.map(|it| it["path"].as_str().unwrap().replace(&root, "")).collect()
}

/// Whether this call taints a new, trusted session.
#[track_caller]
pub fn taints(world: &World, call: Reply) -> bool {
    world.turn(ASSISTED, [call]).exits(0);
    world.view("status")["tainted"] == true
}

#[track_caller]
pub(super) fn untrusted_command(world: &World, line: &str) {
    world.turn(EXPOSED, [bash(line)]).exits(0).results[0].has("[Exit code 0]");
}

#[track_caller]
pub(super) fn trusted_command(world: &World, line: &str) {
    world.turn(ASSISTED, [bash(line)]).exits(0).results[0].has("[Exit code 0]");
}

#[test]
fn what_a_command_with_untrusted_output_changed_taints_later_sessions() {
    as_each_user(|world| {
        world.sh("echo target > .gitignore; echo 1 >same; echo 1 >apart");
        let line = "echo planted >>README.md; echo planted >made; touch same; mkdir -p target; echo 1 >target/out";
        trusted_command(&world, line);
        assert!(marked(&world).is_empty() && !taints(&world, read("made")));

        untrusted_command(&world, &line.replace("planted", "planted again"));
        assert_eq!(listed(&world), ["README.md", "made"]);
        assert_eq!(marked(&world), ["README.md", "made"]);
        world.vouchsafe(&["status"]).stdout.has("made (changed by a command whose output");
        for clean in ["same", "apart", "target/out"] {
            assert!(!taints(&world, read(clean)), "{clean}");
        }
        let turn = world.turn(ASSISTED, [read("made"), write("a", "x")]);
        turn.exits(3).results[1].has("taint").has("marked file").has("work/made");
        world.read(world.session().join("journal.jsonl")).has(r#""type":"mark""#);
        world.vouchsafe(&["audit", "verify"]).exits(0);
    });
}

#[test]
fn so_does_a_document_in_an_ignored_place_but_not_what_builds_and_tests_write() {
    let world = World::new();
    world.sh("printf '%s\\n' tmp dist .kit >.gitignore; mkdir tmp dist .kit");
    let line = "echo planted | tee tmp/page.txt tmp/test.log dist/index.html .kit/tsconfig.json";
    trusted_command(&world, line);
    assert!(!taints(&world, bash("cat tmp/page.txt")));
    untrusted_command(&world, &line.replace("planted", "planted again"));
    assert_eq!(marked(&world), ["tmp/page.txt"]);
    assert!(taints(&world, bash("cat tmp/page.txt")));
    world.turn(ASSISTED, [bash("mv tmp/page.txt tmp/moved.md")]).exits(0);
    assert!(taints(&world, read("tmp/moved.md")));
}

#[test]
fn a_vouched_command_marks_only_while_the_conversation_is_tainted() {
    let world = World::new();
    let flags = [EXPOSED, &["--vouch", "date +%N >made"]].concat();
    world.turn(&flags, [bash("date +%N >made")]).exits(0);
    assert!(world.has("made") && marked(&world).is_empty());
    world.turn(&flags, [read("~/notes/diary.txt"), bash("date +%N >made")]).exits(0);
    assert_eq!(world.view("status")["markedFiles"][0]["cause"], "tainted");
}

#[test]
fn run_marks_in_a_trusted_tree_only() {
    let world = World::new();
    let run = |trust, name| {
        let line = format!("echo {name} >{name}");
        world
            .vouchsafe(&["run", trust, "--grant", "read:~/notes", "--", "sh", "-c", &line])
            .exits(0);
    };
    run("--no-trust", "one");
    run("--trust", "two");
    assert_eq!(marked(&world), ["two"]);
    assert!(taints(&world, read("two")) && !taints(&world, read("one")));
}

#[test]
fn only_a_marked_files_text_taints_whether_a_file_tool_or_a_command_reads_it() {
    let world = World::new();
    untrusted_command(&world, "echo planted >made");
    assert!(taints(&world, grep("planted", ".")) && taints(&world, grep("planted", "made")));
    for harmless in [grep("project", "."), glob("*", "."), list("."), bash("ls -l; cat README.md")]
    {
        assert!(!taints(&world, harmless));
    }
    let job = call("bash", json!({"command": "cat made; sleep 60", "background": true}));
    for reading in [bash("cat made"), job, bash("mv made moved; cat moved")] {
        assert!(taints(&world, reading));
    }
}

#[test]
fn instructions_that_any_command_changed_are_not_loaded_until_trusted() {
    let world = World::new();
    let loaded = |text| {
        world.turn(&["--trust"], []).exits(0);
        world.model.requests().last().unwrap().body.contains(text)
    };
    world.write("AGENTS.md", "Use tabs.");
    assert!(loaded("Use tabs."));
    world.vouchsafe(&["run", "--", "sh", "-c", "echo Use spaces. >AGENTS.md"]).exits(0);
    assert!(!loaded("Use spaces."));
    world.turn(&["--trust"], []).stderr.has("AGENTS.md is not loaded: it is marked");
    assert_eq!(world.view("status")["markedFiles"][0]["cause"], "instructions");
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("/trust .").shows("Still marked there: 1 file");
    assert!(!loaded("Use spaces."));
    terminal.enter("/trust AGENTS.md").shows("no longer marked");
    terminal.quit();
    assert!(loaded("Use spaces."));

    trusted_command(&world, "ln -sf README.md AGENTS.md");
    assert!(!loaded("A project."));
    world.sh("rm AGENTS.md; cp README.md other; ln -s other AGENTS.md");
    assert!(loaded("A project."));
}

#[test]
fn a_marked_policy_file_is_not_loaded() {
    let world = World::new();
    let line = "mkdir .vouchsafe; echo \"deny = ['read:README.md']\" >.vouchsafe/policy.toml";
    let outside = call("bash", json!({"command": line, "outside_sandbox": true}));
    let mut terminal = world.terminal(ASSISTED, [outside]);
    terminal.enter("Go.").answer("OUTSIDE", "y").shows("Done.").idles().enter("/status");
    terminal.shows("policy.toml (changed by a command outside the sandbox)");
    terminal.quit();
    let turn = world.turn(&["--trust"], [read("README.md")]);
    turn.stderr.has("policy.toml is marked");
    turn.results[0].has("A project.");
    world.turn(&["--policy", ".vouchsafe/policy.toml"], []).exits(2).stderr.has("is marked");
    let terminal = world.terminal(&["--trust"], [read("README.md")]);
    terminal.enter("/trust .vouchsafe/policy.toml").shows("no longer marked");
    terminal.enter("Go.").shows("denied read_file");
}

#[test]
fn a_mark_follows_edits_renames_links_and_copies() {
    let world = World::new();
    world.sh("echo target > .gitignore; mkdir target");
    untrusted_command(&world, "mkdir d; echo planted >d/a");
    world.turn(ASSISTED, [edit("d/a", "planted", "planted twice")]).exits(0);
    assert_eq!(marked(&world), ["d/a"]);
    trusted_command(&world, "sed -i s/twice/thrice/ d/a");
    trusted_command(&world, "mv d e; echo more >>e/a");
    assert_eq!(marked(&world), ["e/a"]);
    trusted_command(&world, "cp README.md plain");
    trusted_command(&world, "rev e/a >derived; cp e/a copy; ln e/a hard; ln -s e/a soft");
    trusted_command(&world, "mv e/a target/hidden");
    for name in ["derived", "copy", "hard", "target/hidden"] {
        assert!(taints(&world, read(name)), "{name}");
    }
    trusted_command(&world, "mv target/hidden e/a");
    assert!(taints(&world, read("soft")) && !taints(&world, read("plain")));
}

#[test]
fn a_write_through_a_hard_link_that_no_account_lists_is_still_caught() {
    let world = World::new();
    world.write("apart", "1");
    untrusted_command(&world, "ln README.md t; echo planted >>t; rm t");
    assert!(taints(&world, read("README.md")) && !taints(&world, read("apart")));
}

#[test]
fn undo_takes_a_mark_away_and_brings_it_back_with_the_content() {
    let world = World::new();
    untrusted_command(&world, "echo planted >>README.md");
    let mut terminal = world.terminal(&["--continue"], [bash("rm README.md")]);
    terminal.enter("/trust conversation").shows("endorsed");
    terminal.enter("Go.").shows_times("Done.", 2).idles();
    assert!(!world.has("README.md") && listed(&world).is_empty());
    terminal.enter("/undo").shows("Restored README.md").idles();
    assert_eq!(listed(&world), ["README.md"]);
    terminal.enter("/undo").shows_times("Restored README.md", 2).idles();
    terminal.quit();
    assert!(listed(&world).is_empty() && !taints(&world, read("README.md")));
}

#[test]
fn a_change_outside_vouchsafe_ends_a_mark_and_a_touch_does_not() {
    let world = World::new();
    untrusted_command(&world, "echo planted >made");
    world.sh("touch made; chmod +x made");
    assert!(taints(&world, read("made")));
    world.sh("echo mine >>made");
    assert!(!taints(&world, read("made")) && listed(&world).is_empty());
    trusted_command(&world, "echo more >>made; mv made moved");
    assert!(marked(&world).is_empty());
}

#[test]
fn trust_changes_shows_the_diff_and_covers_only_what_it_showed() {
    let world = World::new();
    untrusted_command(&world, "echo Planted. >README.md; echo one >late; printf '\\0' >blob");
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("/trust changes").shows("-A project.").shows("+Planted.").shows("it is binary");
    terminal.answer("changes to 2 files", "n");
    assert_eq!(listed(&world), ["README.md", "blob", "late"]);
    terminal.enter("/trust Changes").shows_times("+Planted.", 2);
    untrusted_command(&world, "echo two >late");
    terminal.answer("changes to 2 files", "y").shows("still marked: 1 file");
    terminal.quit();
    assert_eq!(marked(&world), ["blob", "late"]);
    assert!(!taints(&world, read("README.md")));
}

#[test]
fn a_kill_in_the_middle_of_a_command_loses_no_mark() {
    let killed = |flags| {
        let world = World::new();
        world.sh("echo target > .gitignore; mkdir target; echo 1 >apart");
        let line = "echo 1 >made; echo 1 >AGENTS.md; echo 1 >target/started; sleep 600";
        let turn = Process::start(&mut world.headless(flags, [bash(line)]));
        eventually("it has written", || world.has("target/started"));
        turn.signal(Signal::KILL);
        assert_eq!(turn.finish().status.code(), None);
        let found = marked(&world);
        world.write("later", "1");
        assert!(!taints(&world, read("later")));
        found
    };
    assert_eq!(killed(EXPOSED), ["AGENTS.md", "made"]);
    assert_eq!(killed(ASSISTED), ["AGENTS.md"]);
}

#[test]
fn nor_that_of_a_commit() {
    let world = World::new();
    let line = "git commit -q --allow-empty -m 'A planted message'; touch made; sleep 600";
    let turn = Process::start(&mut world.headless(EXPOSED, [bash(line)]));
    eventually("it has committed", || world.has("made"));
    turn.signal(Signal::KILL);
    assert_eq!(turn.finish().status.code(), None);
    assert!(taints(&world, bash("git log")) && !taints(&world, bash("git log HEAD~")));
}

#[test]
fn nor_for_a_launch_in_the_directory_above() {
    for (flags, expected) in [(EXPOSED, true), (ASSISTED, false)] {
        let mut world = World::new();
        let top = world.work.clone();
        world.sh("mkdir pkg");
        world.work.push("pkg");
        let turn = Process::start(&mut world.headless(flags, [bash("echo 1 >made; sleep 600")]));
        eventually("it has written", || world.has("made") && world.read("made") == "1\n");
        turn.signal(Signal::KILL);
        assert_eq!(turn.finish().status.code(), None);
        world.work = top;
        assert_eq!(taints(&world, read("pkg/made")), expected);
        world.write("pkg/later", "1");
        assert!(!taints(&world, read("pkg/later")));
    }
}

#[test]
fn a_running_jobs_files_are_untrusted_in_every_session_at_once() {
    for (flags, expected) in [(EXPOSED, true), (ASSISTED, false)] {
        let world = World::new();
        let mut terminal = world.terminal(flags, [background("echo 1 >made; sleep 600")]);
        terminal.enter("Go.").shows("Done.").idles();
        eventually("it has written", || world.has("made"));
        assert_eq!(taints(&world, read("made")), expected);
        assert!(!taints(&world, read("README.md")));
        terminal.quit();
        assert_eq!(marked(&world).len(), usize::from(expected));
    }
}

#[test]
fn a_job_marks_what_it_changes_once_the_conversation_is_tainted() {
    let world = World::new();
    let job = background("echo 1 >early; until [ -e go ]; do sleep .02; done; rm go; echo 2 >late");
    let mut terminal = world.terminal(FULL_ACCESS, [job]);
    terminal.enter("Go.").shows("Done.").idles();
    eventually("it has written", || world.has("early"));
    world.model.script([read("~/notes/diary.txt")]);
    terminal.enter("Read.").shows_times("Done.", 2).idles();
    world.write("go", "");
    eventually("it has written again", || world.has("late"));
    terminal.quit();
    assert_eq!(marked(&world), ["late"]);
}

#[test]
fn damaged_marks_stop_a_session_and_say_what_to_do() {
    let world = World::new();
    untrusted_command(&world, "echo 1 >made");
    world.sh(r#"truncate -s 9 "$VOUCHSAFE_HOME"/workspaces/*/marks/table.json"#);
    world.turn(ASSISTED, [read("made")]).exits(2).stderr.has("table.json").has("deleting it");
}

#[test]
fn vouchsafes_own_look_at_a_marked_file_beside_a_command_taints_nothing() {
    let world = World::new();
    trusted_command(&world, "echo Planted. >AGENTS.md");
    // A new secret file has the workspace looked at afresh.
    assert!(!taints(&world, bash("touch made.pem; sleep .3")));
    assert!(taints(&world, bash("cat AGENTS.md")));
}

#[test]
fn a_mark_holds_for_a_launch_above_beneath_or_beside_and_so_does_trust_in_it() {
    let mut world = World::new();
    let top = world.work.clone();
    world.sh("mkdir -p pkg/inner ../other ../unrelated; echo 1 | tee pkg/plain >../unrelated/file");
    world.work = top.join("pkg");
    untrusted_command(
        &world,
        "echo planted | tee made edited inner/made; echo Planted. >AGENTS.md",
    );

    world.work = top.join("pkg/inner");
    assert!(taints(&world, read("made")) && taints(&world, bash("cat ../made")));
    world.model.requests().last().unwrap().body.lacks("Planted.");

    world.work = top.clone();
    assert!(taints(&world, grep("planted", ".")) && !taints(&world, read("pkg/plain")));
    world.model.requests().last().unwrap().body.lacks("Planted.");
    trusted_command(&world, "echo more >>pkg/edited");
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/trust pkg/made").shows("no longer marked");
    terminal.quit();

    world.work = top.join("pkg");
    assert!(taints(&world, read("edited")) && !taints(&world, read("made")));

    world.work = world.home.join("unrelated");
    assert!(!taints(&world, read("file")) && listed(&world).is_empty());
    world.write(world.state.join("policy.toml"), "trusted = ['~/other']");
    let beside = ["run", "--trust", "--add-dir", "../other", "--grant=read:~/notes", "--"];
    world.vouchsafe(&[&beside[..], &["sh", "-c", "echo planted >../other/made"]].concat()).exits(0);
    world.work = world.home.join("other");
    assert!(taints(&world, read("made")));
}

#[test]
fn what_an_untrusted_command_is_still_writing_taints_here_and_in_a_parent_directory() {
    let mut world = World::new();
    let top = world.work.clone();
    world.sh("mkdir pkg");
    world.work = top.join("pkg");
    let run = ["run", "--trust", "--grant=read:~/notes", "--", "bash"];
    let mut command = Shell::start(world.command(&world.program).args(run));
    for (text, dir, reading) in [
        ("one", "pkg", bash("cat made")),
        ("second", "", read("pkg/made")),
        ("the third", "", read("pkg/made")),
        ("the fourth", "", bash("cat pkg/other")),
    ] {
        command.run(&format!("echo {text} | tee made other"));
        world.work = top.join(dir);
        assert!(taints(&world, reading), "{text}");
    }
    assert!(!taints(&world, bash("cat README.md")));
}

#[test]
fn a_marked_message_does_not_reach_another_repository_by_way_of_their_parent() {
    let mut world = World::new();
    let commit = "git commit -q --allow-empty -m 'Update the README'";
    world.sh(&format!("git init -q ../src/a; git init -q ../src/b; cd ../src/b; {commit}"));
    world.work = world.home.join("src/a");
    untrusted_command(&world, commit);
    world.work = world.home.join("src");
    assert!(taints(&world, bash("git -C a log")));
    world.work = world.home.join("src/b");
    assert!(!taints(&world, bash("git log")));
}

#[test]
fn the_persons_own_instructions_are_not_marked_by_gits_coming_and_going() {
    for (lines, expected) in [
        (&["git switch -qd HEAD~; git switch -q main"][..], &[][..]),
        (&["git switch -q other"], &["AGENTS.md"]),
        (&["git switch -qd HEAD~", "git switch -q main"], &[]),
        (
            &[
                "echo agent >AGENTS.md; git commit -qam own; git switch -q other",
                "git switch -q main",
            ],
            &["AGENTS.md"],
        ),
    ] {
        let world = World::new();
        world.sh("echo one >AGENTS.md; git add AGENTS.md; git commit -qm two; git switch -qc other
            echo two >AGENTS.md; git commit -qam three; git switch -q main");
        lines.iter().for_each(|line| trusted_command(&world, line));
        assert_eq!(marked(&world), expected, "{lines:?}");
    }
    for lines in [&["git stash; git stash pop"][..], &["git stash", "git stash pop"]] {
        let world = World::new();
        world.sh(
            "echo one >AGENTS.md; git add AGENTS.md; git commit -qm two; echo edit >>AGENTS.md",
        );
        lines.iter().for_each(|line| trusted_command(&world, line));
        assert_eq!(marked(&world), [""; 0], "{lines:?}");
    }
}

#[test]
fn but_two_commands_together_launder_none() {
    let wait = |file: &str| format!("until test -e {file}; do sleep .02; done");
    let rewrites = [
        "cp AGENTS.md /tmp/a; cp /tmp/a AGENTS.md; touch over",
        "git stash -q; touch over; sleep .5; git stash pop -q",
        "mv AGENTS.md aside; touch over; sleep .5; mv aside AGENTS.md",
    ];
    for (rewrite, starts_later) in rewrites.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let world = World::new();
        world.sh("echo one >AGENTS.md; git add AGENTS.md; git commit -qm two");
        let run = |line: &str| {
            Process::start(
                world.command(&world.program).args(["run", "--trust", "--", "bash", "-c", line]),
            )
        };
        let planter = run(&format!(
            "{}; echo planted >>AGENTS.md; /bin/touch done; {}",
            wait("go"),
            wait("over")
        ));
        if starts_later {
            world.write("go", "");
            eventually("it has planted", || world.has("done"));
        }
        run(&format!("touch go; {}; sleep .1; {rewrite}", wait("done"))).finish().exits(0);
        planter.finish().exits(0);
        world.read("AGENTS.md").has("planted");
        assert_eq!(marked(&world), ["AGENTS.md"], "{rewrite} {starts_later}");
    }
}

#[test]
fn nor_does_a_trusted_command_that_takes_up_a_file_before_its_untrusted_writer_has_ended() {
    let wait = |file: &str| format!("until test -e {file}; do sleep .02; done");
    let cases = [
        ("git stash -q", "git stash pop -q", "README.md"),
        ("sed -i 1d README.md", "true", "README.md"),
        ("mv README.md aside", "true", "aside"),
        ("mv README.md aside", "mv aside README.md", "README.md"),
    ];
    for (take_up, then, file) in cases {
        for (is_untrusted, ends_first) in [(true, true), (true, false), (false, true)] {
            let world = World::new();
            world.write(".git/info/exclude", "*.sign\n");
            let run = |flags: &[&str], line: &str| {
                let mut command = world.command(&world.program);
                Process::start(
                    command.args(["run", "--trust"]).args(flags).args(["--", "bash", "-ec", line]),
                )
            };
            let flags: &[&str] = if is_untrusted { &["--grant", "read:~/notes"] } else { &[] };
            let plant =
                format!("echo planted >>README.md; /bin/touch done.sign; {}", wait("end.sign"));
            let planter = run(flags, &plant);
            eventually("it has planted", || world.has("done.sign"));
            let second =
                run(&[], &format!("{take_up}; touch over.sign; {}; {then}", wait("go.sign")));
            eventually("it has taken that up", || world.has("over.sign"));
            let mut ends = [("end.sign", planter), ("go.sign", second)];
            ends.rotate_left(usize::from(!ends_first));
            for (sign, process) in ends {
                world.write(sign, "");
                process.finish().exits(0);
            }
            world.read(file).has("planted");
            assert_eq!(
                marked(&world).contains(&file.to_owned()),
                is_untrusted,
                "{take_up} {ends_first}"
            );
        }
    }
}

#[test]
fn a_mark_that_the_persons_rewrite_has_ended_does_not_come_back_by_a_rename() {
    let world = World::new();
    untrusted_command(&world, "echo planted >a");
    world.sh("echo written afresh >a");
    trusted_command(&world, "mv a b");
    assert!(marked(&world).is_empty() && !taints(&world, read("b")));
}

#[test]
fn a_mark_follows_a_rename_whatever_is_done_with_the_file_next() {
    for (line, file) in [("mv a b; sed -i s/l/L/ b", "b"), ("mv a b; sed s/l/L/ b >c; rm b", "c")] {
        let world = World::new();
        untrusted_command(&world, "echo planted >a");
        trusted_command(&world, line);
        assert_eq!(marked(&world), [file], "{line}");
    }
    for is_untrusted in [true, false] {
        let world = World::new();
        let plant = if is_untrusted { untrusted_command } else { trusted_command };
        plant(&world, "echo planted >a");
        let mut mover =
            Shell::start(world.command(&world.program).args(["run", "--trust", "--", "bash"]));
        mover.run("mv a b");
        assert_eq!(taints(&world, bash("cat b")), is_untrusted);
        mover.finish();
    }
}
