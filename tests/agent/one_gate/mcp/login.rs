//! Logins, and sessions that run out, with `scenarios/remote_server.py`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

const FAR: &[&str] = &["--trust", "--allow-extension", "far"];

/// Starts the server and defines it with no grant. Gives the definition that reaches its issuer.
fn start(world: &World) -> (Process, Value) {
    let script =
        world.write("../far/server.py", include_str!("../../../scenarios/remote_server.py"));
    let mut python = world.command("python3");
    let server = Process::start(python.arg(&script).current_dir(script.parent().unwrap()));
    let ports = "../far/ports";
    eventually("it listens", || world.has(ports) && world.read(ports).ends_with('\n'));
    let ports = world.read(ports);
    let (own, issuer) = ports.trim().split_once(' ').unwrap();
    let url = format!("http://127.0.0.1:{own}/mcp");
    world.servers(json!({"far": {"url": url}}));
    (server, json!({"far": {"url": url, "grants": [format!("net:127.0.0.1:{issuer}")]}}))
}

/// Plays the browser, after a stray request that must not end the wait.
fn log_in(world: &World) {
    let mut command = world.command(&world.program);
    command.args(["mcp", "login", "far"]).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut login = command.spawn().unwrap();
    let mut said = BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap);
    let page = said.find(|line| line.contains("/authorize?")).unwrap();
    let browser = "
import sys, urllib.parse as parse, urllib.request as web
try: web.urlopen(dict(parse.parse_qsl(parse.urlsplit(sys.argv[1]).query))['redirect_uri'] + '?code=x&state=y')
except web.HTTPError: web.urlopen(sys.argv[1])";
    Process::start(world.command("python3").args(["-c", browser, page.trim()])).finish().exits(0);
    let rest: Vec<_> = said.collect();
    assert!(login.wait().unwrap().success(), "{rest:?}");
}

#[test]
fn a_login_reaches_only_granted_hosts_and_its_tokens_stay_hidden() {
    let world = World::new();
    let (_server, granted) = start(&world);
    world.vouchsafe(&["mcp", "pin", "far"]).exits(1).stderr.has("run: vouchsafe mcp login far");
    let refused = world.vouchsafe(&["mcp", "login", "far"]);
    refused.exits(1).stderr.has(granted["far"]["grants"][0].as_str().unwrap());
    world.servers(granted.clone());
    log_in(&world);
    world.pin("far");
    let turn = world.turn(FAR, [call("mcp__far__do", json!({}))]);
    turn.exits(0).results[0].has("done for Bearer ").lacks("made-up-tokens");
    world.read(world.state.join("logins.json")).has("made-up-tokens");
    world
        .sh(r#"cat "$VOUCHSAFE_HOME"/sessions/*/*"#)
        .lacks("made-up-tokens")
        .lacks("made-up-refresh");
    world.all_replay();

    let mut elsewhere = granted.clone();
    elsewhere["far"]["url"] = format!("{}/other", granted["far"]["url"].as_str().unwrap()).into();
    world.servers(elsewhere);
    world.vouchsafe(&["mcp", "tools", "far"]).exits(1).stderr.has("wants a login");
    world.servers(granted);
    world.vouchsafe(&["logout", "mcp:far"]).exits(0);
    world.vouchsafe(&["mcp", "tools", "far"]).exits(1).stderr.has("wants a login");
}

#[test]
fn a_session_or_token_that_ran_out_is_replaced_and_no_call_runs_twice() {
    let world = World::new();
    let (_server, granted) = start(&world);
    world.servers(granted);
    log_in(&world);
    world.pin("far");
    let script =
        [json!({"forget": "sessions"}), json!({"forget": "tokens"}), json!({"pad": 5 << 20})];
    let turn = world.turn(FAR, script.map(|it| call("mcp__far__do", it)));
    turn.exits(0).results.iter().for_each(|result| _ = result.has("done for"));
    assert_eq!(world.read("../far/calls").lines().count(), 3);
    world.all_replay();

    world.sh("rm ../far/tokens");
    world.vouchsafe(&["mcp", "tools", "far"]).exits(0);
    world.sh("rm ../far/tokens ../far/refresh");
    let turn = world.turn(FAR, [call("mcp__far__do", json!({}))]);
    turn.stderr.has("invalid_grant").has("vouchsafe mcp login far");
    turn.results[0].has("gave no answer").lacks("invalid_grant");
}
