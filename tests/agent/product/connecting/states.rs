use super::*;

#[track_caller]
fn state(world: &World, provider: &str) -> Value {
    let view = world.view("connections");
    let mut all = view["connections"].as_array().unwrap().iter();
    all.find(|it| it["providerId"] == provider).unwrap()["state"].clone()
}

fn models(world: &World, flags: &[&str]) -> String {
    let view = world.vouchsafe(&[&["models", "--json"], flags].concat()).exits(0).json();
    let words = |it: &Value| format!("{}:{}", it["modelId"], it["state"]).replace('"', "");
    view["models"].as_array().unwrap().iter().map(words).collect::<Vec<_>>().join(" ")
}

#[test]
fn three_failures_in_a_row_quarantine_a_provider_until_it_answers() {
    let world = team("");
    assert_eq!([state(&world, "team"), state(&world, "ollama")], ["configured", "unconfigured"]);
    ask(&world, &[], []).exits(0);
    assert_eq!(state(&world, "team"), "available");
    for expected in ["unhealthy", "unhealthy", "quarantined"] {
        ask(&world, &["--continue"], [refusal("it")]).exits(1);
        assert_eq!(state(&world, "team"), expected);
    }
    assert_eq!(models(&world, &[]), "scripted:unavailable");
    let session = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    ask(&world, &[], []).exits(0);
    world.vouchsafe(&["connections", "--session", &session]).exits(0).stdout.has("quarantined");
    ask(&world, &["--resume", &session], []).exits(0);
    world.vouchsafe(&["connections", "--session", &session]).exits(0).stdout.lacks("quarantined");
}

#[test]
fn a_model_is_available_only_if_it_is_listed_or_has_answered() {
    let world = team("");
    assert_eq!(models(&world, &["--model", "typo"]), "typo:unresolved scripted:available");
    ask(&world, &["--model", "alias"], []).exits(0);
    assert_eq!(models(&world, &[]), "alias:available scripted:available");
    let refusing = Server::answering([("401 No", json!({}))]);
    assert_eq!(models(&world, &["--base-url", &refusing.url, "--model", "m"]), "m:unavailable");
}

#[test]
fn the_views_change_nothing_and_ask_only_the_provider_in_use() {
    let spare = Server::answering([("200 OK", json!({"data": []})), ("401 No", json!({}))]);
    let world = team(&format!("[providers.spare]\nbase_url = '{}'", spare.url));
    ask(&world, &[], []).exits(0);
    let before = world.stored();
    assert_eq!(state(&world, "spare"), "configured");
    assert_eq!(models(&world, &[]), "scripted:available");
    // The session's provider has moved, and its journal's host is not dialled.
    configure(&world, &spare.url, "");
    assert_eq!(models(&world, &[]), "scripted:unresolved");
    configure(
        &world,
        &world.model.url(),
        &format!("[providers.spare]\nbase_url = '{}'", spare.url),
    );
    assert_eq!((spare.heard().len(), world.stored().len()), (0, before.len()));

    let ping = || world.vouchsafe(&["ping", "--provider", "spare", "--json"]);
    assert_eq!(ping().exits(0).json()["state"], "available");
    assert_eq!(ping().exits(1).json()["state"], "unavailable");
}

#[test]
fn a_ping_is_recorded_and_the_slash_forms_show_what_the_subcommands_do() {
    let spare = Server::answering([("401 No", json!({}))]);
    let world = team(&format!("[providers.spare]\nbase_url = '{}'", spare.url));
    let mut terminal = interface(&world);
    terminal.enter("/ping").shows("it lists 1 model").enter("/ping spare").shows("HTTP 401");
    terminal.enter("/conn").shows("lmstudio").enter("/models").shows("200000 tokens");
    assert_eq!([state(&world, "team"), state(&world, "spare")], ["available", "unavailable"]);
    for view in ["connections", "models"] {
        for line in world.vouchsafe(&[view]).exits(0).stdout.lines() {
            terminal.shows(line);
        }
    }
    world.vouchsafe(&["activity"]).exits(0).stdout.has("ping spare");
    world.model.script([say("Thinking").stalled()]);
    terminal.enter("Hello").shows("Thinking");
    assert_eq!(state(&world, "team"), "checking");
    terminal.keys("\x1b").idles();
    terminal.quit();
}
