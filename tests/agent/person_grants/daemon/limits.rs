//! The most sessions, clients, prompts and connections that the daemon takes.

use super::raw::Raw;
use super::*;

/// Opens a session, and gives its terminal and its id.
fn open(world: &World, flags: &[&str]) -> (Terminal, String) {
    let before: Vec<_> = rows(world).iter().map(|row| row["sessionId"].clone()).collect();
    let terminal = world.attach(&[ASSISTED, flags].concat(), []);
    terminal.shows("attached");
    let row = rows(world).into_iter().find(|row| !before.contains(&row["sessionId"])).unwrap();
    (terminal, row["sessionId"].as_str().unwrap().to_owned())
}

fn state(world: &World, id: &str) -> Value {
    rows(world).into_iter().find(|row| row["sessionId"] == id).unwrap()["state"].clone()
}

#[test]
fn a_full_daemon_parks_the_longest_unused_session_and_with_none_refuses() {
    let world = World::new();
    let _daemon = world.daemon();
    world.write(world.state.join("config.toml"), "daemon_sessions = 2\n");
    let ((first, first_id), (second, second_id)) = (open(&world, &[]), open(&world, &[]));
    detach(second);
    detach(first);

    let (third, third_id) = open(&world, &["--keep-warm"]);
    assert_eq!([state(&world, &first_id), state(&world, &second_id)], ["idle", "parked"]);
    detach(third);
    let (_fourth, fourth_id) = open(&world, &[]);
    assert_eq!([state(&world, &first_id), state(&world, &third_id)], ["parked", "idle"]);

    let mut refused = join(&world, &["--resume", &first_id]);
    refused.shows("daemon_sessions is 2");
    assert_eq!(refused.ends().code(), Some(2));
    assert_eq!([state(&world, &third_id), state(&world, &fourth_id)], ["idle", "idle"]);

    world.vouchsafe(&["daemon", "close", &third_id]).exits(0);
    // A session that fails to open must give its place back.
    assert_eq!(join(&world, &["--policy", "absent.toml"]).ends().code(), Some(2));
    world.attach(&["--resume", &first_id], []).enter("Hello.").shows("Done.");
}

#[test]
fn a_number_of_sessions_that_is_out_of_range_is_named() {
    let world = World::new();
    let _daemon = world.daemon();
    for number in ["0", "256", "-1"] {
        world.write(world.state.join("config.toml"), format!("daemon_sessions = {number}\n"));
        let refused = world.vouchsafe(&["daemon", "run"]);
        refused.exits(2).stderr.has("(daemon_sessions)").has("a whole number from 1 to 255");
    }
}

#[test]
fn a_full_session_refuses_a_client_even_one_that_would_take_over() {
    let world = World::new();
    let daemon = world.daemon();
    let (owner, _) = open(&world, &[]);
    let mut others: Vec<_> = (1..32).map(|_| Raw::attach(&world, &daemon, "Observe")).collect();
    let answer = Raw::ask_to_attach(&world, &daemon, "TakeOver").next();
    answer.to_string().has("at most 32 clients");
    owner.enter("Hello.").shows("Done.");

    others.pop();
    eventually("a seat is free", || rows(&world)[0]["clients"].as_array().unwrap().len() == 31);
    Raw::attach(&world, &daemon, "Observe");
}

#[test]
fn a_prompt_that_finds_the_queue_full_is_handed_back() {
    let world = World::new();
    let daemon = world.daemon();
    let terminal = world.attach(ASSISTED, [bash(GATED)]);
    terminal.enter("Go.").shows("at the gate");
    let mut raw = Raw::attach(&world, &daemon, "TakeOver");
    for number in 1..=101 {
        let prompt = json!({ "text": format!("Prompt {number}."), "attachments": [] });
        raw.send(&json!({ "Request": { "Work": { "Prompt": prompt } } }));
    }
    let handed_back = |raw: &mut Raw| {
        let texts = std::iter::repeat_with(|| raw.next()["Event"]["Rewound"].clone());
        texts.into_iter().find(Value::is_string).unwrap()
    };
    assert_eq!(handed_back(&mut raw), "Prompt 101.");
    raw.next().to_string().has("100 prompts are waiting already");

    raw.send(&json!({ "Request": "Interrupt" }));
    (1..=100).for_each(|number| assert_eq!(handed_back(&mut raw), format!("Prompt {number}.")));
    reaches(&world, "idle");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_connection_past_the_most_is_refused_until_another_ends() {
    let world = World::new();
    let daemon = world.daemon();
    // A client that has attached may stay silent, and a session seats 32.
    let mut held = Vec::new();
    let mut terminals = Vec::new();
    for _ in 0..8 {
        terminals.push(open(&world, &[]));
        held.extend((1..32).map(|_| Raw::attach(&world, &daemon, "Observe")));
    }
    Raw::greet(&daemon).next().to_string().has("has 256 connections already");
    terminals.last().unwrap().0.enter("Hello.").shows("Done.");

    held.pop();
    eventually("there is room", || {
        let mut raw = Raw::greet(&daemon);
        raw.send(&json!({ "Order": "Report" }));
        raw.next().get("Ok").is_some()
    });
}
