//! Pins, parking and the daemon's own end.

use super::*;

#[test]
fn a_pin_returns_after_a_kill_without_its_key_or_full_access() {
    let world = World::new();
    let daemon = world.daemon();
    detach(world.attach(ASSISTED, []));
    let mut pinned = world.attach(FULL_ACCESS, [say("Remembered.")]);
    pinned.enter("Hello.").shows("Remembered.").idles().enter("/keep-warm").shows("Pinned");
    let before = world.view("status");
    assert_eq!(before["fullAccess"], true);
    daemon.kill();
    assert_eq!(pinned.ends().code(), Some(1));

    world.vouchsafe(&["daemon", "start"]).exits(0);
    let [row] = &rows(&world)[..] else { panic!("only the pinned one returns") };
    let id = &before["sessionId"];
    assert_fields(
        row,
        json!({ "sessionId": id, "state": "idle", "pinned": true, "dormant": true }),
    );
    join(&world, &["--observe"]).shows("is not live");
    assert_eq!(join(&world, &["--continue", "--policy", "absent.toml"]).ends().code(), Some(2));
    assert_fields(&rows(&world)[0], json!({ "state": "idle", "dormant": true }));
    let back = world.attach(&["--continue"], []);
    back.shows("Remembered.").shows("pinned").enter("Again.").shows("Done.");
    assert_eq!(world.view("status")["fullAccess"], false);
    world.stored().lacks(KEY);
    back.idles().enter("/pin off").shows("Unpinned");
    world.vouchsafe(&["daemon", "stop"]).exits(0).stdout.has("not running");
    back.shows("The daemon was stopped");
    assert!(daemon.pid().is_none() && rows(&world).is_empty());
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn an_idle_session_is_parked_and_then_the_daemon_exits_unless_something_is_pinned() {
    let world = World::new();
    let daemon = world.daemon();
    world.write(world.state.join("config.toml"), "daemon_idle_s = 1\n");
    detach(world.attach(&[ASSISTED, &["--keep-warm"]].concat(), []));
    let pinned = rows(&world)[0]["sessionId"].as_str().unwrap().to_owned();
    let other = world.attach(ASSISTED, [say("Before parking.")]);
    other.enter("Hello.").shows("Before parking.");
    detach(other);
    assert_eq!(reaches(&world, "parked")["pinned"], false);
    assert_eq!(reaches(&world, "idle")["sessionId"], pinned);
    let back = world.attach(&["--continue"], []);
    back.shows("Before parking.").enter("Again.").shows("Done.");
    detach(back);

    world.vouchsafe(&["daemon", "pin", &pinned, "off"]).exits(0);
    eventually("the daemon exits", || !world.state.join("daemon/socket").exists());
    assert!(daemon.pid().is_none());
}

#[test]
fn sessions_shows_live_ones_beside_saved_ones_and_pins_and_closes_them() {
    let world = World::new();
    let _daemon = world.daemon();
    world.turn(ASSISTED, []).exits(0);
    let live = world.attach(MANUAL, [write("made.txt", "x\n")]);
    live.enter("A live one.").shows("Write made.txt?").keys("\x04").shows("Detached");

    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("/sessions").shows("1 turn, waiting").shows("Do the task.");
    terminal.keys("A live\x18").shows("Not closed: a question is waiting");
    terminal.enter("/sessions").keys("Do the task\x0b").shows("Pinned 20");
    terminal.enter("/sessions").shows("idle, pinned").keys("Do the task\x18").shows("Closed 20");
    assert_eq!(rows(&world).len(), 1);
    world.vouchsafe(&["sessions"]).exits(0).stdout.has("waiting");
    let listed = world.view("sessions");
    let held = listed["sessions"].as_array().unwrap().iter().map(|it| it["live"].clone());
    assert_eq!(Vec::from_iter(held.filter(|it| !it.is_null())), rows(&world));
}

fn children(world: &World, pid: i32) -> Vec<i32> {
    // A thread may end after it is listed. Any other failure to read is an error.
    let listed = world.sh(&format!(
        "test -d /proc/{pid} && for task in /proc/{pid}/task/*; do
            cat $task/children || test ! -d $task || exit 1
        done"
    ));
    listed.split_whitespace().map(|it| it.parse().unwrap()).collect()
}

fn spawner(world: &World, daemon: &Daemon) -> i32 {
    let found = children(world, daemon.pid().unwrap().as_raw_pid());
    assert_eq!(found.len(), 1, "the daemon's only child forks its holders");
    found[0]
}

#[test]
fn holders_from_one_spawner_share_nothing_and_outlive_it() {
    let read = || bash("cat $TMPDIR/note || echo not $(echo here)");
    for tier in TIERS {
        let (world, flags) = (World::new(), [ASSISTED, tier].concat());
        let daemon = world.daemon();
        let last_result = || world.model.requests().last().unwrap().results().pop().unwrap();
        let first = world.attach(&flags, [bash("echo kept > $TMPDIR/note")]);
        first.enter("One.").shows("Done.");
        world.attach(&flags, [read()]).enter("Two.").shows("Done.");
        last_result().has("not here");

        let killed = spawner(&world, &daemon);
        assert_eq!(children(&world, killed).len(), 2);
        world.sh(&format!("kill -9 {killed}"));
        eventually("it has ended", || world.read(format!("/proc/{killed}/stat")).contains(") Z "));
        world.attach(&flags, [read()]).enter("Three.").shows("Done.");
        last_result().has("not here");

        world.model.script([read()]);
        first.enter("Four.").shows_times("Done.", 2);
        last_result().has("kept");
    }
}

#[test]
fn a_session_that_is_left_alone_keeps_only_its_holder_and_its_tmp() {
    for tier in TIERS {
        let world = World::new();
        let daemon = world.daemon();
        let first = world.attach(&[ASSISTED, tier].concat(), [bash("echo kept > $TMPDIR/note")]);
        first.enter("One.").shows("Done.");
        let [holder] = children(&world, spawner(&world, &daemon))[..] else { panic!("one holder") };
        // In the `landlock` tier one child waits to remove the temporary directory.
        let others = usize::from(!world.had_the_full_tier());
        let has_a_spare = || children(&world, holder).len() > others;
        eventually("an init is ready", has_a_spare);
        detach(first);
        eventually("it has ended", || !has_a_spare());
        world
            .attach(&["--continue"], [bash("cat $TMPDIR/note")])
            .enter("Two.")
            .shows_times("Done.", 2);
        world.model.requests().last().unwrap().results()[1].has("kept");
    }
}

#[test]
fn a_dormant_session_does_not_record_that_a_vouched_program_changed() {
    let mut world = World::new();
    let _daemon = world.daemon();
    world.sh(
        "mkdir -p ~/.local/bin; echo 'echo hi' > ~/.local/bin/tool; chmod +x ~/.local/bin/tool",
    );
    world.env.insert("PATH", format!("{}/.local/bin:/usr/bin:/bin", world.home.display()));
    let terminal = world.attach(&[ASSISTED, &["--keep-warm", "--vouch", "tool"]].concat(), []);
    terminal.shows("vouched");
    detach(terminal);
    for order in ["stop", "start", "stop"] {
        world.vouchsafe(&["daemon", order]).exits(0);
    }
    let back = world.attach(&["--continue"], []);
    back.enter("/vouch").enter("Hello.").shows("Done.").text().lacks("lapsed");
    world.sh("echo 'echo other' > ~/.local/bin/tool");
    back.idles().enter("/vouch").shows("lapsed");
}

#[test]
fn a_session_that_is_slow_to_open_holds_up_no_other() {
    let world = World::new();
    let _daemon = world.daemon();
    let first = world.attach(ASSISTED, [say("Said first.")]);
    first.enter("Hello.").shows("Said first.").idles();
    detach(first);
    let id = rows(&world)[0]["sessionId"].as_str().unwrap().to_owned();

    // A new session cannot be entered in the ledger while this is held.
    let ledger = std::fs::File::open(world.state.join("ledger.lock")).unwrap();
    ledger.lock().unwrap();
    let slow = join(&world, ASSISTED);
    let made = || std::fs::read_dir(world.state.join("sessions")).unwrap().count();
    eventually("the second is being opened", || made() == 2);
    for flags in [&["--resume", &id][..], &["--continue"], &["--observe"], &["--takeover"]] {
        join(&world, flags).shows("Said first.");
    }
    assert_eq!(rows(&world).len(), 1, "the second still waits");

    ledger.unlock().unwrap();
    slow.shows("attached");
}
