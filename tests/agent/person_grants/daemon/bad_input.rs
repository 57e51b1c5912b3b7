//! Sockets, frames and peers that are not as they should be.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use super::raw::{Raw, framed};
use super::*;

#[test]
fn a_stale_socket_is_replaced_even_on_a_path_too_long_for_one() {
    let mut world = World::new();
    world.state = world.root.join("s".repeat(120));
    world.env.insert("VOUCHSAFE_HOME", world.state.display().to_string());
    let daemon = world.daemon();
    world.vouchsafe(&["daemon", "start"]).exits(0);
    daemon.kill();
    let mode = |path| world.state.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("daemon"), mode("daemon/socket")), (0o700, 0o600));
    world.vouchsafe(&["daemon", "status"]).exits(0).stdout.has("not running");
    world.attach(ASSISTED, []).enter("Hello.").shows("Done.");
    world.vouchsafe(&["daemon", "run"]).exits(2).stderr.has("running already");
}

#[test]
fn another_version_is_refused_by_each_side_before_it_gets_an_environment() {
    let world = World::new();
    let daemon = world.daemon();
    let other = json!({ "protocol": 999, "build": "vouchsafe 9.9.9" });
    std::fs::create_dir_all(world.state.join("daemon")).unwrap();
    let listener = UnixListener::bind(world.state.join("daemon/socket")).unwrap();
    let mut terminal = join(&world, &[]);
    let mut client = Raw(listener.accept().unwrap().0);
    client.send(&other);
    terminal.shows("it is vouchsafe 9.9.9 (protocol 999), and this is vouchsafe");
    assert_eq!(terminal.ends().code(), Some(1));
    assert_eq!(client.0.read(&mut [0]).unwrap(), 0);
    drop(listener);

    world.vouchsafe(&["daemon", "start"]).exits(0);
    let mut raw = Raw(daemon.connect().unwrap());
    raw.send(&other);
    raw.hears("and this client is not");
}

#[test]
fn an_oversized_or_malformed_frame_ends_only_its_own_connection() {
    let world = World::new();
    let daemon = world.daemon();
    let terminal = world.attach(ASSISTED, [bash(GATED)]);
    terminal.enter("Go.").shows("at the gate");
    for mut raw in [Raw::greet(&daemon), Raw::attach(&world, &daemon, "Observe")] {
        raw.0.write_all(&u32::MAX.to_be_bytes()).unwrap();
        raw.hears("is over the limit");
    }
    for mut raw in [Raw::greet(&daemon), Raw::attach(&world, &daemon, "Observe")] {
        raw.send(&json!("nonsense"));
        raw.hears("is not a message");
    }
    world.write("go", "");
    terminal.shows("Done.");
}

#[test]
fn only_the_owners_word_makes_a_grant_or_an_answer() {
    let world = World::new();
    let daemon = world.daemon();
    let terminal = world.attach(MANUAL, [write("made.txt", "x\n")]);
    terminal.enter("Go.").shows("Write made.txt?");
    let grant = json!({ "grants": [{ "Mode": "plan" }], "by": "/mode", "lifetime": "Session" });
    let act = |intent| {
        let mut raw = Raw::attach(&world, &daemon, intent);
        let question =
            std::iter::repeat_with(|| raw.next()["Question"]["serial"].as_u64()).flatten().next();
        let no = json!({ "No": { "reason": null, "by": "n" } });
        raw.send(&json!({ "Request": { "Grant": grant } }));
        raw.send(&json!({ "Answer": { "question": question, "answer": no } }));
        raw
    };
    for intent in ["Observe", "Join"] {
        let mut raw = act(intent);
        raw.send(&json!({ "Query": { "Close": { "force": true } } }));
        (0..3).for_each(|_| raw.hears("does not have the input"));
    }
    reaches(&world, "waiting");
    journal(&world).lacks("via raw");

    let _owner = act("TakeOver");
    reaches(&world, "idle");
    journal(&world).has(&format!("/mode via raw (pid {})", std::process::id())).has("n via raw");
}

#[test]
fn a_client_that_stops_reading_is_dropped_and_holds_up_nobody() {
    let world = World::new();
    let _daemon = world.daemon();
    let owner = world.attach(ASSISTED, [bash("seq 120000")]);
    let mut stuck = join(&world, &["--observe"]);
    stuck.shows("observing").signal(Signal::STOP);
    owner.enter("Go.").shows("Done.");
    eventually("it is dropped", || rows(&world)[0]["clients"].as_array().unwrap().len() == 1);
    stuck.signal(Signal::CONT);
    stuck.shows("this terminal stopped reading");
    assert_eq!(stuck.ends().code(), Some(1));
    owner.idles().enter("Again.").shows_times("Done.", 2);
}

#[test]
fn no_tool_runs_twice_when_either_side_is_lost_mid_turn() {
    let world = World::new();
    let daemon = world.daemon();
    let first = world.attach(ASSISTED, [bash(GATED)]);
    first.enter("Go.").shows("at the gate").signal(Signal::KILL);
    let mut second = join(&world, &["--takeover"]);
    second.shows("esc interrupts").text().lacks("cut short");
    daemon.kill();
    second.shows("lost the daemon").shows("--attach --resume");
    assert_eq!(second.ends().code(), Some(1));
    assert!(!second.is_raw());

    world.write("go", "");
    world.attach(&["--continue"], []).shows("was cut short").enter("Go on.").shows("Done.");
    join(&world, &["--observe"]).shows("Done.").text().lacks("cut short");
    assert_eq!(world.read("runs"), "ran\n");
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn another_user_and_a_child_of_a_sandbox_are_refused() {
    as_each_user(|world| {
        let daemon = world.daemon();
        world.vouchsafe(&["daemon", "start"]).exits(0);
        let mut raw = Raw::greet(&daemon);
        raw.send(&json!({ "Order": "Report" }));
        let expected = if world.user == User::Nobody { "it runs as uid 0" } else { "running" };
        raw.next().to_string().has(expected);

        let beneath = |name: &str| {
            let status = format!("{} daemon status 2>&1; true", world.program.display());
            world.sh(&format!("exec -a {name} bash -c '{status}'"))
        };
        beneath("vouchsafe-sandbox").has("it runs inside a sandbox");
        beneath("a-shell").has("running").lacks("not running");
    });
}

#[test]
fn bad_flags_and_a_bad_pin_file_are_named() {
    let world = World::new();
    let _daemon = world.daemon();
    world.vouchsafe(&["--attach", "--as", "a b"]).exits(2).stderr.has("a name is 1 to 32");
    world.vouchsafe(&["--attach", "--observe", "--takeover"]).exits(2);
    world.vouchsafe(&["--attach", "-p", "Hello."]).exits(2);
    world.vouchsafe(&["--attach"]).exits(2).stderr.has("needs a terminal");
    world.write(world.state.join("daemon/pins.json"), "{");
    world.vouchsafe(&["daemon", "start"]).exits(1).stderr.has("pins.json").has("mend or delete");
    world.write(world.state.join("daemon/pins.json"), "\u{feff}{\"gone\": \"/nowhere\"}\r\n");
    world.vouchsafe(&["daemon", "start"]).exits(0);
    assert_fields(&rows(&world)[0], json!({ "state": "parked", "pinned": true }));
    world.vouchsafe(&["daemon", "close", "gone"]).exits(0).stdout.has("holds no session");
}

#[test]
fn another_build_of_the_same_version_is_refused() {
    let world = World::new();
    let _daemon = world.daemon();
    world.vouchsafe(&["daemon", "start"]).exits(0);
    let (copy, program) = (world.root.join("copy"), world.program.display());
    let status = format!("{} daemon status 2>&1 || true", copy.display());
    world.sh(&format!("cp {program} {}; {status}", copy.display())).has("Process");
    // The last byte of an ELF file's identification is padding.
    let alter = format!("printf x | dd of={} bs=1 seek=15 conv=notrunc", copy.display());
    world.sh(&format!("{alter}; {status}")).has("Use that build");
}

#[test]
fn a_prompt_that_is_interrupted_while_a_ping_gives_way_still_ends() {
    let world = crate::honest::budget::configured(
        "cache_lifetime_s = 1\n[models.scripted]\ninput = 10\noutput = 0\ncache_read = 1\n",
    );
    let daemon = world.daemon();
    let terminal = world.attach(ASSISTED, [say("First."), say("Hm").stalled()]);
    terminal.enter("/keepwarm auto").shows("waiting for a turn").enter("Hello.").shows("First.");
    eventually("a ping is sent", || world.model.requests().len() == 2);
    let mut raw = Raw::attach(&world, &daemon, "TakeOver");
    let prompt = json!({ "Work": { "Prompt": { "text": "Again.", "attachments": [] } } });
    let both = [prompt, json!("Interrupt")].map(|it| framed(&json!({ "Request": it })));
    raw.0.write_all(&both.concat()).unwrap();
    raw.hears("WorkOver");
    reaches(&world, "idle");
}
