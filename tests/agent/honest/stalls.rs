//! A provider that goes quiet.

use crate::harness::*;

fn impatient() -> World {
    let world = World::new();
    world.write(world.state.join("config.toml"), "stall_timeout_s = 1\n");
    world
}

#[track_caller]
fn ended_clearly_and_goes_on(world: &World, turn: &Output) {
    turn.exits(1).stderr.has("still waiting").has("sent nothing for 1 s").has("stall_timeout_s");
    world.write(world.state.join("config.toml"), "");
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn a_stall_in_the_stream_ends_the_turn_and_runs_none_of_its_calls() {
    for wire in Wire::ALL {
        let mut world = impatient();
        world.wire = wire;
        let turn = world.turn(ASSISTED, [write("a", "x").stalled()]);
        ended_clearly_and_goes_on(&world, &turn);
        assert!(!world.has("a"));
        let body = world.model.requests().pop().unwrap().body;
        assert_eq!(body.matches("Do the task.").count(), 2);
    }
}

#[test]
fn a_stall_before_the_headers_ends_the_turn() {
    let world = impatient();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", silent.local_addr().unwrap());
    let turn = world.vouchsafe(&["--base-url", &url, "--model", "m", "-p", "Keep this."]);
    ended_clearly_and_goes_on(&world, &turn);
    world.model.heard().has("Keep this.");
}
