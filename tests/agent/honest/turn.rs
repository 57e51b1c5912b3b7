//! One headless turn, from the prompt to the exit code.

use crate::harness::*;

#[test]
fn a_failing_test_is_fixed_on_either_wire_format() {
    as_each_user(|mut world| {
        world.write("check.sh", ". ./add.sh; [ $(add 2 3) = 5 ] && echo passed");
        for wire in Wire::ALL {
            world.wire = wire;
            world.write("add.sh", "add() { echo $(($1 - $2)); }\n");
            let (check, fix) = (bash("sh check.sh"), edit("add.sh", "$1 - $2", "$1 + $2"));
            let script = [check.clone(), read("add.sh"), fix, check, say("Fixed the sign.")];
            let turn = world.turn(ASSISTED, script);
            assert_eq!(turn.exits(0).stdout, "Fixed the sign.\n");
            turn.results[0].has("[Exit code 1]");
            turn.results[1].has("1\tadd() {");
            turn.results[3].has("passed\n").has("[Exit code 0]");
            assert_eq!(world.model.requests().last().unwrap().wire, wire);
            world.vouchsafe(&["activity"]).exits(0).stdout.has("edit_file").has("sh check.sh");
            world.vouchsafe(&["audit", "verify"]).exits(0);
        }
    });
}

#[test]
fn the_first_request_is_at_most_8_kb() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        world.turn(ASSISTED, []).exits(0);
        let body = world.model.requests().pop().unwrap().body;
        assert!(body.has("edit_file").len() <= 8_000, "{} bytes", body.len());
    }
}

#[test]
fn a_call_that_nobody_can_approve_is_denied_and_exits_3() {
    let world = World::new();
    let turn = world.turn(&["--trust"], [write("a", "x"), bash("touch b"), read("README.md")]);
    turn.exits(3).stderr.has("DENIED").has("--continue");
    turn.results[0].has("write-in-reach").has("--grant write:");
    turn.results[1].has("--vouch");
    turn.results[2].has("A project.");
    assert!(!world.has("a") && !world.has("b"));
}

#[test]
fn a_provider_that_refuses_exits_1_without_showing_the_key() {
    let world = World::new();
    let error = json!({ "error": { "message": format!("bad key {KEY}") } });
    let turn = world.turn(&[], [Reply::Raw(401, error.to_string())]);
    turn.exits(1).stderr.has("bad key").lacks(KEY);
    world.model.requests()[0].head.has(KEY);
    world.stored().has("bad key").lacks(KEY);
}

#[test]
fn the_limit_on_requests_exits_1() {
    let world = World::new();
    world.turn(&["--max-turns", "2"], vec![list("."); 3]).exits(1).stderr.has("--max-turns");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn json_gives_one_event_a_line() {
    let world = World::new();
    let flags = [ASSISTED, &["--json"]].concat();
    let events = world.turn(&flags, [bash("echo hi; exit 7"), say("It failed.")]).exits(0).events();
    let live = ["text", "output", "authority"];
    let kinds = events.iter().map(|event| event["type"].as_str().unwrap());
    let kinds: Vec<_> = kinds.filter(|kind| !live.contains(kind)).collect();
    assert_eq!(kinds.join(" "), "session prompt reply decision result reply receipt turn-end done");
    let only = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(events[0]["sessionId"], world.view("status")["sessionId"]);
    assert_eq!(only("output")["text"], "hi\n");
    assert_fields(only("result"), json!({ "tool": "bash", "status": "failed", "exitCode": 7 }));
    assert_fields(only("done"), json!({ "exitCode": 0, "answer": "It failed." }));
}

#[test]
fn json_reports_a_failure_to_start_as_an_event() {
    let events = World::new().turn(&["--json", "--continue"], []).exits(2).events();
    assert_eq!(events[0]["type"], "error");
}

#[test]
fn neighbouring_reads_are_all_decided_before_any_ends_and_answered_in_order() {
    let world = World::new();
    world.write("a", "first");
    let calls = [read("a"), grep("project", "."), write("a", "second"), read("a")];
    let turn = world.turn(&[ASSISTED, &["--json"]].concat(), [Reply::together(calls)]);
    let steps = turn.exits(0).events().into_iter().filter(|it| it["tool"].is_string());
    let steps: Vec<_> = steps.map(|it| it["type"].as_str().unwrap().to_owned()).collect();
    assert_eq!(steps.join(" "), "decision decision result result decision result decision result");
    turn.results[0].has("first");
    turn.results[1].has("README.md:1:A project.");
    turn.results[3].has("second");
}

#[test]
fn piped_text_is_attached_as_untrusted_data() {
    let world = World::new();
    let mut command = world.headless(ASSISTED, [write("a", "x")]);
    let turn = world.finish(Process::start_with_input(&mut command, b"/clear\r\ncaf\xe9"));
    turn.exits(3).results[0].has("taint").has("standard input");
    world.model.requests()[0].body.has("untrusted").has("/clear");
    assert!(!world.has("a"));
}

#[test]
fn too_much_piped_text_is_refused() {
    let world = World::new();
    let turn = Process::start_with_input(&mut world.headless(&[], []), vec![b'x'; 5 << 20]);
    turn.finish().exits(2).stderr.has("4 MiB");
    assert!(world.model.requests().is_empty());
}

#[test]
fn control_characters_from_the_model_never_reach_the_terminal() {
    let world = World::new();
    let text = "before\x1b[2J\u{9b}\u{202e}after";
    let script = [Reply::together([say(text), bash(&format!("echo '{text}'; false"))]), say(text)];
    let outputs = [
        world.turn(ASSISTED, script.clone()),
        world.turn(&[ASSISTED, &["--json"]].concat(), script),
        world.vouchsafe(&["activity"]),
    ];
    for Output { stdout, stderr, .. } in outputs {
        (stdout + &stderr).has("after").lacks("\x1b").lacks("\u{9b}").lacks("\u{202e}");
    }
}

#[test]
fn an_empty_reply_is_asked_for_again_once() {
    let world = World::new();
    assert_eq!(world.turn(&[], [say(""), say("Here.")]).exits(0).stdout, "Here.\n");
    world.turn(&[], [say(""), say(" ")]).exits(1).stderr.has("reply was empty");
}

#[test]
fn a_paused_reply_goes_on_and_one_that_stopped_for_an_unknown_reason_fails() {
    let world = World::new();
    let ending = |reason: &str| {
        let event = json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]});
        Reply::Raw(200, format!("data: {event}\n\ndata: [DONE]\n\n"))
    };
    world.turn(&[], [ending("pause_turn"), say("Whole.")]).exits(0).stdout.has("Whole.");
    world.turn(&[], [ending("out_of_capacity")]).exits(1).stderr.has("(out_of_capacity)");
}

#[test]
fn a_turn_whose_commands_all_lacked_a_sandbox_fails() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, apply_filter};
    let world = World::new();
    world.write(world.state.join("policy.toml"), "sandbox = 'full'");
    let flags = [ASSISTED, &["--sandbox", "landlock"]].concat();
    world.turn(&flags, [bash("true")]).exits(1).stderr.has("no command could run");
    world.turn(&flags, [read("README.md")]).exits(0);

    let world = World::new();
    world.turn(ASSISTED, [bash("true")]).exits(0);
    // The filter binds only that thread and its children, which then find no Landlock.
    let without_landlock = || {
        let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let (refuse, arch) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH);
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, refuse, arch.try_into().unwrap());
        apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        world.turn(ASSISTED, [bash("true")]).exits(1).stderr.has("no command could run");
    };
    std::thread::scope(|scope| _ = scope.spawn(without_landlock));
}
