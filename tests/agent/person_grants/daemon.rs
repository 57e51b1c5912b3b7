//! Sessions in the daemon: detaching, attaching again, and several terminals at once.

mod bad_input;
mod extensions;
mod keeping;
mod limits;
mod moving;
mod raw;

use crate::harness::*;

/// A command that counts its runs, and ends once the test writes `go`.
const GATED: &str =
    "echo ran >> runs; echo at the $(echo gate); until [ -e go ]; do sleep 0.05; done";
const MANUAL: &[&str] = &["--trust", "--profile", "manual"];

/// Another terminal, which names no model and leaves the script as it is.
fn join(world: &World, flags: &[&str]) -> Terminal {
    let mut command = world.command(&world.program);
    world.on_terminal(command.arg("--attach").args(flags), 120, 40)
}

fn rows(world: &World) -> Vec<Value> {
    let listed = world.vouchsafe(&["daemon", "sessions", "--json"]).exits(0).json();
    listed["sessions"].as_array().unwrap().clone()
}

#[track_caller]
fn reaches(world: &World, state: &str) -> Value {
    let mut found = None;
    eventually(state, || {
        found = rows(world).into_iter().find(|row| row["state"] == state);
        found.is_some()
    });
    found.unwrap()
}

fn journal(world: &World) -> String {
    world.read(world.session().join("journal.jsonl"))
}

#[track_caller]
fn detach(mut terminal: Terminal) -> String {
    terminal.enter("/exit");
    assert!(terminal.ends().success());
    terminal.shows("--attach --resume").text()
}

#[test]
fn the_default_launch_starts_no_daemon_and_says_how_to_get_one() {
    let world = World::new();
    let _daemon = world.daemon();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("Hello.").shows("Done.").idles().enter("/pin").shows("is not in the daemon");
    terminal.quit();
    assert_eq!(world.vouchsafe(&["daemon", "status", "--json"]).exits(0).json()["running"], false);
    assert!(!world.state.join("daemon").exists());
}

#[test]
fn a_turn_and_its_queue_go_on_after_a_detach() {
    let world = World::new();
    let _daemon = world.daemon();
    let first = world.attach(ASSISTED, [bash(GATED), say("Both over.")]);
    first.enter("One.").shows("at the gate").enter("Two.").shows("next request: Two.");
    detach(first).has("The turn goes on").has("1 queued prompt");
    let id = reaches(&world, "streaming")["sessionId"].as_str().unwrap().to_owned();

    let plain = world.turn(&["--resume", &id], [say("Both over.")]);
    plain.exits(1).stderr.has(&format!("vouchsafe --attach --resume {id}"));
    let second = join(&world, &["--resume", &id]);
    second.shows("One.").shows("esc interrupts").shows("at the gate");
    detach(second);
    world.write("go", "");
    reaches(&world, "idle");
    join(&world, &["--continue"]).shows("Two.").shows("Both over.");
    assert_eq!(world.read("runs"), "ran\n");
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn a_terminal_that_attaches_mid_stream_sees_the_history_and_the_text_so_far() {
    let world = World::new();
    let _daemon = world.daemon();
    let script = [say("An old answer."), say("Half a thought, and then more words.\n\n").stalled()];
    let first = world.attach(ASSISTED, script);
    first.enter("One.").shows("An old answer.").idles().enter("Two.").shows("Half a thought");
    first.signal(rustix::process::Signal::HUP);
    eventually("it has detached", || rows(&world)[0]["clients"] == json!([]));

    let second = join(&world, &["--continue"]);
    second.shows("An old answer.").shows("Half a thought").shows("esc interrupts");
    assert_eq!(second.count("Half a thought"), 1);
    second.keys("\x1b").idles().enter("Three.").shows("Done.");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_question_waits_for_a_person_and_the_journal_names_who_answered() {
    let world = World::new();
    let _daemon = world.daemon();
    let first = world.attach(MANUAL, [write("made.txt", "A new line.\n")]);
    first.enter("Write it.").shows("Write made.txt?").keys("\x04").shows("The question waits");
    reaches(&world, "waiting");
    assert!(!world.has("made.txt"));

    let second = join(&world, &["--continue", "--as", "laptop"]);
    second.shows("A new line.").answer("Write made.txt?", "y").shows("Done.");
    second.idles().enter("/mode plan").shows("/mode via laptop");
    let pid = &rows(&world)[0]["clients"][0]["pid"];
    for typed in ["y", "/mode"] {
        journal(&world).has(&format!(r#""keystroke","name":"{typed} via laptop (pid {pid})""#));
    }
    assert!(world.has("made.txt"));
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn a_takeover_moves_the_input_and_the_open_question_and_an_observer_gets_neither() {
    let world = World::new();
    let _daemon = world.daemon();
    let desk = world.attach(&[MANUAL, &["--as", "desk"]].concat(), [write("made.txt", "x\n")]);
    desk.enter("Write it.").shows("Press y");
    let audience = join(&world, &["--observe", "--as", "audience"]);
    let laptop = join(&world, &["--continue", "--as", "laptop"]);
    audience.shows("Waiting for an answer: Write made.txt?");
    audience.enter("/takeover").shows("An observer cannot take over");
    audience.enter("A prompt.").shows("Not sent. This terminal only observes");
    laptop.shows("has the input").enter("/mode plan").shows_times("/takeover takes it", 3);
    laptop.enter("/clients").shows("owner desk").shows("observer audience").shows("watcher laptop");

    laptop.enter("/takeover");
    desk.shows("took over the input");
    eventually("the question has gone", || !desk.window().contains("Press y"));
    laptop.answer("Write made.txt?", "y");
    for terminal in [&desk, &laptop, &audience] {
        terminal.shows("Done.");
    }
    journal(&world).has("y via laptop").lacks("via desk").lacks("/mode");
    assert_eq!(world.model.requests().len(), 2);

    join(&world, &["--takeover", "--as", "phone"]).shows("attached");
    laptop.shows("phone (pid").shows("took over the input");
}

#[test]
fn close_refuses_work_in_flight_unless_forced_and_tells_the_others() {
    let world = World::new();
    let _daemon = world.daemon();
    let mut owner = world.attach(ASSISTED, [bash(GATED)]);
    owner.enter("Go.").shows("at the gate");
    let mut observer = join(&world, &["--observe"]);
    observer.shows("observing");
    let id = rows(&world)[0]["sessionId"].as_str().unwrap().to_owned();
    world.vouchsafe(&["daemon", "close", &id]).exits(1).stderr.has("a turn is running");
    world.vouchsafe(&["daemon", "stop"]).exits(1).stderr.has("a turn is running");
    owner.enter("/close").shows("Not closed: a turn is running").enter("/close force");
    assert!(owner.ends().success() && observer.ends().success());
    observer.shows("The session was closed by");
    assert_eq!(rows(&world), [] as [Value; 0]);
    world.turn(&["--continue"], []).exits(0);
}

#[test]
fn each_session_has_the_environment_of_the_client_that_opened_it() {
    let mut world = World::new();
    let daemon = world.daemon();
    for name in ["first", "second"] {
        let key = format!("made-up-key-of-the-{name}");
        world.env.extend([("VOUCHSAFE_API_KEY", key.clone()), ("WHO", format!("the-{name}"))]);
        let terminal = world.attach(&[ASSISTED, &["--keep-warm"]].concat(), []);
        terminal.enter("Hello.").shows("Done.");
        detach(terminal);
        world.model.requests().last().unwrap().head.has(&key);
    }
    world.env.remove("VOUCHSAFE_API_KEY");
    world.env.remove("WHO");
    let terminal = join(&world, &["--continue"]);
    terminal.idles().enter("!echo I am $WHO in $PWD");
    terminal.shows(&format!("I am the-second in {}", world.work.display()));
    terminal.idles().enter("!echo $((6 * 7))th; exec sleep 600").shows("42th").keys("\x03");
    terminal.idles().enter("Again.").shows_times("Done.", 2);
    world.model.requests().last().unwrap().head.has("made-up-key-of-the-second");
    world.stored().lacks("made-up-key-of");
    world.read(format!("/proc/{}/environ", daemon.pid().unwrap().as_raw_pid())).lacks("made-up");

    world.env.insert("NO_PROXY", "example.invalid".to_owned());
    let mut other = join(&world, &[]);
    assert_eq!(other.shows("started with another NO_PROXY").count("sandbox"), 0);
    assert_eq!(other.ends().code(), Some(2));
}

#[test]
fn a_flag_that_a_live_session_would_not_heed_is_refused() {
    let world = World::new();
    let _daemon = world.daemon();
    detach(world.attach(ASSISTED, []));
    detach(world.attach(&[ASSISTED, &["--continue"]].concat(), []));
    for (flag, value) in [("--mode", "plan"), ("--model", "other"), ("--policy", "strict")] {
        let mut terminal = join(&world, &["--continue", flag, value]);
        terminal.shows(&format!("does not run with this {flag}"));
        assert_eq!(terminal.ends().code(), Some(2));
    }
}

#[test]
fn a_flag_is_compared_with_the_session_as_it_is_now() {
    let world = World::new();
    let _daemon = world.daemon();
    let flags = ["--trust", "--mode", "plan", "--profile", "manual", "--max-turns", "5"];
    let owner = world.attach(&flags, []);
    owner.shows("attached");
    join(&world, &[&["--continue"], &flags[..]].concat()).shows("watching");
    owner.enter("/mode build").enter("/permissions profile assisted").enter("/budget turns off");
    owner.shows("as configured");
    for stale in flags[1..].chunks(2) {
        let mut terminal = join(&world, &[&["--continue"], stale].concat());
        terminal.shows(&format!("does not run with this {}", stale[0]));
        assert_eq!(terminal.ends().code(), Some(2));
    }
    join(&world, &["--continue", "--mode", "build", "--profile", "assisted"]).shows("watching");
}

#[test]
fn a_shell_line_is_interrupted_with_its_children_and_cannot_signal_the_daemon_as_its_group() {
    let world = World::new();
    let daemon = world.daemon();
    let terminal = world.attach(ASSISTED, []);
    terminal.enter("!sleep 200 & echo $! > pid; echo $((6 * 7))th; wait").shows("42th");
    let child = format!("/proc/{}/cmdline", world.read("pid").trim());
    let runs = || std::fs::read(&child).is_ok_and(|it| !it.is_empty());
    eventually("the child runs", runs);
    terminal.keys("\x03").shows("cancelled");
    eventually("the child has ended", || !runs());

    terminal.idles().enter("!echo group $(cut -d' ' -f5 /proc/$$/stat) > group; echo $((7 * 7))th");
    terminal.shows("49th");
    assert_ne!(world.read("group"), format!("group {}\n", daemon.pid().unwrap().as_raw_pid()));
}
