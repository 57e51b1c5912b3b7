//! Whatever the model, the server or the disk does: a clear error, no hang and nothing lost.

use crate::harness::*;

/// Each call's result has its text, and the turn goes on to its end.
#[track_caller]
fn answers<const N: usize>(world: &World, cases: [(Reply, &str); N]) {
    let turn = world.turn(ASSISTED, cases.iter().map(|(call, _)| call.clone()));
    assert_eq!(turn.exits(0).results.len(), N);
    for (result, (_, expected)) in turn.results.iter().zip(cases) {
        result.has(expected);
    }
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn malformed_arguments_and_unknown_tools_are_explained_to_the_model() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        answers(
            &world,
            [
                (call("read_file", "{not json}"), "Bad arguments"),
                (call("read_file", r#"["README.md"]"#), "JSON object"),
                (call("read_file", ""), "missing field `path`"),
                (call("read_file", json!({ "path": 7 })), "expected a string"),
                (call("read_file", json!({ "path": "a", "offset": -1 })), "Bad arguments"),
                (call("write_file", json!({ "path": "a", "text": "x" })), "unknown field `text`"),
                (call("bash", "[".repeat(100_000) + &"]".repeat(100_000)), "Bad arguments"),
                (call("delete_all", "{}"), "no tool `delete_all`. The tools are: read_file"),
            ],
        );
    }
    assert!(!world.has("a"));
}

#[test]
fn senseless_values_are_explained_to_the_model() {
    let world = World::new();
    world.sh("ln -s loop loop");
    let page = |offset: u64| json!({ "path": "README.md", "offset": offset, "limit": u64::MAX });
    answers(
        &world,
        [
            (read("missing"), "no such file"),
            (read("."), "use list_dir"),
            (read("a\0b"), "NUL"),
            (read("loop"), "link"),
            (read(&"long".repeat(100)), "too long"),
            (read(&"long/".repeat(1_000)), "at most 4096 bytes"),
            (read("result:op99"), "No long result"),
            (call("read_file", page(u64::MAX)), "past the end"),
            (call("read_file", page(0)), "1\tA project."),
            (write("README.md/a", "x"), "Not a directory"),
            (write("", "x"), "directory"),
            (write("fresh/", "x"), "directory"),
            (list("README.md"), "Not a directory"),
            (edit("README.md", "", "x"), "must not be empty"),
            (grep("(", "."), "Bad pattern"),
            (grep("(a{1000}){1000}{1000}", "."), "Bad pattern"),
            (glob("[", "."), "Bad glob"),
            (glob(&"{".repeat(500), "."), "too deeply nested"),
            (bash("a\0b"), "NUL"),
            (call("bash", json!({ "command": "true", "timeout_s": 0 })), "from 1 to 3600"),
        ],
    );
}

#[test]
fn binary_and_huge_files_are_named_for_what_they_are() {
    let world = World::new();
    world.write("image.png", b"\x89PNG\0\0needle");
    world.sh("truncate -s 3G huge");
    answers(
        &world,
        [
            (read("image.png"), "binary"),
            (grep("needle", "image.png"), "binary"),
            (read("huge"), "3072 MiB"),
            (edit("huge", "a", "b"), "3072 MiB"),
            (write("huge", "x"), "3072 MiB"),
            (grep("needle", "."), "No matches"),
        ],
    );
}

#[test]
fn a_fifo_is_never_waited_on() {
    let world = World::new();
    world.sh("mkfifo pipe .gitignore");
    let refused = "not a regular file";
    answers(
        &world,
        [
            (read("pipe"), refused),
            (write("pipe", "x"), refused),
            (edit("pipe", "a", "b"), refused),
            (grep("a", "pipe"), refused),
            (list("."), "pipe (not a regular file)"),
            (grep("project", "."), "README.md"),
            (bash("echo alive"), "alive"),
        ],
    );
}

#[test]
fn a_command_that_never_ends_is_stopped() {
    answers(
        &World::new(),
        [
            (call("bash", json!({ "command": "sleep 300", "timeout_s": 1 })), "time limit"),
            (bash("yes $(printf %999s)"), "printed more than 16 MiB"),
            (bash("sleep 300 & cat; echo over"), "[Exit code 0]"),
        ],
    );
}

#[test]
fn a_broken_stream_is_retried_and_its_call_runs_once() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        let append = bash(&format!("echo once >> {wire:?}"));
        let script = [append.clone().broken(), append, say("Half").broken(), say("Whole.")];
        let turn = world.turn(ASSISTED, script);
        turn.exits(0).stderr.has("retrying");
        assert_eq!(turn.stdout, "Whole.\n");
        assert_eq!(world.read(format!("{wire:?}")), "once\n");
    }
}

#[test]
fn a_server_that_keeps_failing_ends_the_turn_and_loses_nothing() {
    let world = World::new();
    let overloaded = Reply::Raw(503, json!({ "error": { "message": "too busy" } }).to_string());
    let script = [read("README.md")].into_iter().chain(vec![overloaded; 50]);
    world.turn(&[], script).exits(1).stderr.has("too busy");
    assert_eq!(world.view("status")["healthState"], "unhealthy");
    world.turn(&["--continue"], []).exits(0).results[0].has("A project.");
}

#[test]
fn a_stream_of_nonsense_fails_with_a_reason() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        let turn = world.turn(&[], vec![Reply::Raw(200, "data: {]\n\n".to_owned()); 50]);
        assert_eq!(turn.exits(1).stdout, "");
        turn.stderr.has("vouchsafe: ");
    }
}

#[test]
fn a_call_cut_off_by_the_output_limit_is_not_run() {
    let world = World::new();
    let function = json!({ "name": "bash", "arguments": r#"{"command": "touch a"# });
    let delta = json!({ "tool_calls": [{ "function": function }] });
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "length" }] });
    answers(&world, [(Reply::Raw(200, format!("data: {chunk}\n\ndata: [DONE]\n\n")), "cut off")]);
    assert!(!world.has("a"));
}

/// A turn that a shell starts once it has run `first`.
fn in_shell(
    world: &World,
    first: &str,
    flags: &[&str],
    script: impl IntoIterator<Item = Reply>,
) -> Output {
    let turn = world.headless(flags, script);
    let mut shell = world.command("bash");
    shell.arg("-c").arg(format!(r#"{first}; exec "$0" "$@""#));
    world.finish(Process::start(shell.arg(turn.get_program()).args(turn.get_args())))
}

/// A turn in which no file can grow past `kib`.
fn cramped(world: &World, kib: u32, script: impl IntoIterator<Item = Reply>) -> Output {
    in_shell(world, &format!("ulimit -f {kib}"), ASSISTED, script)
}

#[test]
fn a_write_that_does_not_fit_leaves_the_file_as_it_was() {
    let world = World::new();
    let content = format!("first\n{}", "line\n".repeat(100_000));
    world.write("big", &content);
    let turn = cramped(&world, 256, [edit("big", "first", "changed")]);
    turn.exits(0).results[0].has("Cannot write big");
    assert!(world.read("big") == content);
    assert_eq!(world.sh("git status --short"), "?? .env\n?? big\n");
}

#[test]
fn nothing_happens_once_the_journal_is_full_and_the_session_resumes() {
    let world = World::new();
    let turn = cramped(&world, 64, [write("small", "x"), write("large", &"x".repeat(70_000))]);
    turn.exits(1).stderr.has("Nothing happens that cannot be recorded");
    assert!(world.has("small") && !world.has("large"));
    world.turn(&["--continue"], []).exits(0).results[0].has("Created small");
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn a_first_launch_on_a_full_disk_spoils_nothing_for_the_next() {
    let world = World::new();
    cramped(&world, 0, []).exits(1).stderr.has("too large");
    assert!(world.model.requests().is_empty());
    world.turn(&[], []).exits(0);
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn an_empty_reply_leaves_a_conversation_that_can_go_on() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        let _ = world.turn(&[], [say("")]);
        world.turn(&["--continue"], []).exits(0);
        let body = world.model.requests().pop().unwrap().body;
        body.lacks(r#""content":"""#).lacks(r#""text":"""#).lacks(r#""content":[]"#);
    }
}

#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let world = World::new();
    for flags in [&[][..], &["--json"]] {
        in_shell(&world, "exec >/dev/full", flags, []).exits(1).stderr.has("No space left");
    }
}

#[test]
fn a_workspace_that_vanishes_is_an_error_for_each_call() {
    let world = World::new();
    world.sh("mkdir ../gone");
    let wait = bash("touch started; while [ -e started ]; do sleep 0.05; done");
    let script = [wait, list("."), bash("echo ran")];
    let turn =
        Process::start(&mut world.headless(&[ASSISTED, &["-C", "../gone"]].concat(), script));
    eventually("the command starts", || world.has("../gone/started"));
    world.sh("rm -r ../gone");
    let turn = world.finish(turn);
    turn.exits(0).results[1].has("no such file");
    turn.results[2].has("gone").lacks("ran\n");
}
