//! Interruption, crashes and `--continue`.

use std::fs::File;

use rustix::process::Signal;

use crate::harness::*;

/// A command that leaves a detached process behind. Both hold the file `lock` while they live.
const LINGER: &str = "exec 9>lock; flock 9; setsid sleep 300 & touch started; sleep 300";

fn lingering(world: &World) -> Process {
    let script = [Reply::together([bash(LINGER), write("next", "x")])];
    let turn = Process::start(&mut world.headless(ASSISTED, script));
    eventually("the command starts", || world.has("started"));
    assert!(still_running(world));
    turn
}

fn still_running(world: &World) -> bool {
    File::open(world.work.join("lock")).unwrap().try_lock().is_err()
}

#[test]
fn continue_sends_the_same_conversation_and_the_new_prompt() {
    let mut world = World::new();
    for wire in Wire::ALL {
        world.wire = wire;
        let first = world.turn(ASSISTED, [read("README.md"), bash("echo hi"), say("Remember me.")]);
        let session = world.session();
        let second = world.turn(&["--continue"], []);
        assert_eq!(second.exits(0).results, first.exits(0).results);
        let body = world.model.requests().pop().unwrap().body;
        assert_eq!(body.has("Remember me.").matches("Do the task.").count(), 2);
        assert_eq!(world.session(), session);
        world.vouchsafe(&["audit", "verify"]).exits(0);
    }
}

#[test]
fn a_conversation_can_move_to_the_other_wire_format() {
    let mut world = World::new();
    world.turn(&[], [read("README.md")]).exits(0);
    world.wire = Wire::Messages;
    world.turn(&["--continue"], []).exits(0).results[0].has("A project.");
}

#[test]
fn a_local_conversation_does_not_move_to_a_public_host_unasked() {
    let world = World::new();
    world.turn(&[], [say("Private.")]).exits(0);
    let go_on = |url: &str| {
        world.write(world.state.join("config.toml"), format!("base_url = {url:?}\nmodel = 'm'\n"));
        world.vouchsafe(&["--continue", "-p", "More."])
    };
    go_on("https://gateway.invalid/v1").exits(2).stderr.has("send all of it to gateway.invalid");
    let mut terminal = world.on_terminal(world.command(&world.program).arg("--continue"), 120, 30);
    assert_eq!(terminal.ends().code(), Some(2));
    let other = Model::start();
    go_on(&other.url()).exits(0).stderr.has("It now goes to");
    other.heard().has("Private.");
    go_on(&other.url()).exits(0).stderr.lacks("It now goes to");
}

#[test]
fn resume_keeps_grants_and_drops_full_access() {
    let world = World::new();
    world.turn(&[FULL_ACCESS, &["--grant", "write:a"]].concat(), []).exits(0);
    world.turn(&["--continue"], [write("a", "x"), write("b", "x")]).exits(3);
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn a_session_is_resumed_by_id_only_in_its_own_workspace() {
    let world = World::new();
    world.turn(&[], [say("Remember me.")]).exits(0);
    let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    world.turn(&[], []).exits(0);
    world.turn(&["--resume", &id, "-C", "../notes"], []).exits(2).stderr.has("belongs to");
    for unknown in ["missing", "../sessions"] {
        world.turn(&["--resume", unknown], []).exits(2);
    }
    world.turn(&["--resume", &id], []).exits(0);
    world.model.requests()[2].body.has("Remember me.");
}

#[test]
fn a_signal_stops_the_command_and_saves_the_session() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::new();
        let turn = lingering(&world);
        turn.signal(signal);
        turn.finish().exits(130).stderr.has("--continue");
        assert!(!still_running(&world) && !world.has("next"));
        world.vouchsafe(&["audit", "verify"]).exits(0);
        let resumed = world.turn(&["--continue"], []);
        resumed.exits(0).results[0].has("interrupted");
        resumed.results[1].has("Interrupted");
    }
}

#[test]
fn ctrl_c_abandons_a_silent_stream_and_runs_none_of_its_calls() {
    let world = World::new();
    let turn = Process::start(&mut world.headless(ASSISTED, [write("a", "x").stalled()]));
    eventually("the model is asked", || !world.model.requests().is_empty());
    turn.signal(Signal::INT);
    turn.finish().exits(130);
    world.turn(&["--continue"], []).exits(0);
    assert!(!world.has("a"));
}

#[test]
fn ctrl_c_abandons_a_server_that_never_answers() {
    let world = World::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", silent.local_addr().unwrap());
    let turn = Process::start(world.command(&world.program).args(["--base-url", &url, "-p", "Hi"]));
    silent.set_nonblocking(true).unwrap();
    let mut connection = None;
    eventually("it connects", || connection.insert(silent.accept()).is_ok());
    turn.signal(Signal::INT);
    turn.finish().exits(130);
}

#[test]
fn a_killed_agent_leaves_nothing_running_and_the_call_is_unknown() {
    as_each_user(|world| {
        let turn = lingering(&world);
        turn.signal(Signal::KILL);
        assert_eq!(turn.finish().status.code(), None);
        eventually("the command's processes end", || !still_running(&world));
        assert_eq!(world.sh("rm lock started; git status --short"), "?? .env\n");
        let resumed = world.turn(&["--continue"], []);
        resumed.exits(0).results[0].has("Outcome unknown");
        resumed.results[1].has("Not run");
        assert!(!world.has("started") && !world.has("next"));
        world.vouchsafe(&["activity"]).exits(0).stdout.has("unknown   bash exec 9>lock");
        world.vouchsafe(&["audit", "verify"]).exits(0);
    });
}

#[test]
fn a_running_session_can_be_read_and_not_resumed() {
    let world = World::new();
    let _turn = lingering(&world);
    world.turn(&["--continue"], []).exits(1).stderr.has("another process");
    world.vouchsafe(&["activity"]).exits(0).stdout.has("bash exec 9>lock");
    assert!(still_running(&world));
}

#[test]
fn a_torn_last_write_is_set_aside_and_recorded() {
    let world = World::new();
    world.turn(&[], []).exits(0);
    world.sh(&format!("printf '{{\"seq\":' >> {:?}", world.session().join("journal.jsonl")));
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["activity"]).exits(0).stdout.has("recovered");
}
