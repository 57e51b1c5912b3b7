//! `retention_days`.

use super::*;

/// Sets one process's clock back by 40 days.
const PAST: &str = "#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec -= 40 * 86400;
    return result;
}";

/// Returns its id.
fn old_session(world: &World, reply: &str) -> String {
    world.write("../past.c", PAST);
    world.sh("test -e ~/past.so || cc -shared -o ~/past.so ~/past.c");
    let mut turn = world.headless(&[], [say(reply)]);
    Process::start(turn.env("LD_PRELOAD", world.home.join("past.so"))).finish().exits(0);
    world.view("status")["sessionId"].as_str().unwrap().to_owned()
}

fn keep_for(world: &World, days: u32) {
    world.write(world.state.join("config.toml"), format!("retention_days = {days}"));
}

fn launch(world: &World) -> String {
    world.turn(&[], []).exits(0).stderr.clone()
}

#[test]
fn an_unused_session_is_named_at_one_launch_and_erased_at_a_later_one() {
    let world = World::new();
    let (stale, revived) = (old_session(&world, "Stale words."), old_session(&world, "Revived."));
    world.turn(&[], [say("Fresh words.")]).exits(0);
    for days in [41, u32::MAX] {
        keep_for(&world, days);
        launch(&world).lacks("retention");
    }
    keep_for(&world, 0);
    world.turn(&[], []).exits(2).stderr.has("retention_days");

    keep_for(&world, 30);
    launch(&world).has("next launch erases").has(&stale).has(&revived).lacks("Erased");
    world.stored().has("Stale words.");
    let resumed = world.turn(&["--resume", &revived], []);
    resumed.exits(0).stderr.has("Erased the content of 1 session").has(&stale).lacks(&revived);
    launch(&world).lacks("retention");
    world.stored().lacks("Stale words.").has("Revived.").has("Fresh words.");
    world.vouchsafe(&["activity", "--session", &stale]).stdout.has("retention_days = 30");
    world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn the_interface_warns_too_and_a_lost_warning_is_given_again() {
    let world = World::new();
    let stale = old_session(&world, "Stale words.");
    keep_for(&world, 30);
    launch(&world).has("next launch erases");
    world.write(world.state.join("retention.json"), "{");
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.shows("next launch erases").shows(&stale);
    terminal.quit();
    world.stored().has("Stale words.");
    world.terminal(&["--trust"], []).shows("Erased the content").shows(&stale);
    world.stored().lacks("Stale words.");
}

#[test]
fn a_ceiling_on_erasure_stops_the_users_retention_and_not_the_managed() {
    managed(|world, admin| {
        let stale = old_session(world, "Stale words.");
        keep_for(world, 1);
        launch(world).has(&stale);
        admin.put(POLICY, "erasure = false");
        launch(world).has("`erasure`").has(POLICY);
        admin.put(SETTINGS, "retention_days = 90");
        launch(world).lacks("retention");
        world.stored().has("Stale words.");

        keep_for(world, 365);
        admin.put(SETTINGS, "retention_days = 30");
        launch(world).has("next launch erases").has(&stale);
        launch(world).has("Erased the content").has(&stale);
        world.stored().lacks("Stale words.");
    });
}
