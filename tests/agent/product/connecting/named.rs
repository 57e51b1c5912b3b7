use super::*;

const HEADERS: &str = "key_env = 'TEAM_KEY'\n[providers.team.headers]\nX-Team = 'platform-group'\n\
    x-gate = { env = 'GATE', prefix = 'Bearer ' }\nx-token = 'Token made-up-literal-77aa10'";

fn with_headers() -> World {
    let mut world = team(HEADERS);
    world.env.extend([("TEAM_KEY", TEAM_KEY.into()), ("GATE", OTHER_KEY.into())]);
    world
}

#[test]
fn a_table_saved_on_windows_gives_format_address_model_key_and_headers() {
    let mut world = with_headers();
    let url = world.model.url();
    let rest = HEADERS.replace("team.", "Team.");
    let table =
        format!("[providers.Team]\nformat = 'Anthropic'\nbase_url = '{url}/'\nmodel = 'm1'");
    let text = format!("\u{feff}\n{table}\n\n{rest}\n").replace('\n', "\r\n");
    world.write(world.state.join("config.toml"), text);
    world.env.insert("ANTHROPIC_API_KEY", "made-up-vendor-key".into());
    ask(&world, &["--provider", "TEAM"], []).exits(0);
    let request = world.model.requests().pop().unwrap();
    assert_eq!((request.wire, &request.json()["model"]), (Wire::Messages, &json!("m1")));
    request.head.has(&format!("x-api-key: {TEAM_KEY}\r\n")).has("x-team: platform-group\r\n");
    request.head.has(&format!("x-gate: Bearer {OTHER_KEY}\r\n")).lacks("vendor").lacks(KEY);
    assert_eq!(world.view("status")["providerId"], "team");
}

#[test]
fn a_providers_key_and_headers_go_to_no_other_address() {
    let (world, elsewhere) = (with_headers(), Model::start());
    ask(&world, &["--provider", "team", "--base-url", &world.model.url()], []).exits(0);
    last_head(&world).has(TEAM_KEY).has(OTHER_KEY);

    elsewhere.script([refusal("nothing")]);
    let moved = ask(&world, &["--provider", "team", "--base-url", &elsewhere.url()], []);
    moved.exits(1).stderr.has("go only to its own base_url");
    elsewhere.requests()[0].head.lacks("made-up").lacks("x-team");

    let onwards = format!("307 Moved\r\nlocation: {}/chat/completions", elsewhere.url());
    let mover = Server::answering([(onwards.clone(), json!({})), (onwards, json!({}))]);
    configure(&world, &mover.url, HEADERS);
    ask(&world, &[], []).exits(1).stderr.has("never followed");
    mover.heard()[0].has(TEAM_KEY);
    assert_eq!(elsewhere.requests().len(), 1);
}

#[test]
fn secret_headers_and_keys_are_masked_and_cannot_be_granted() {
    let mut world = with_headers();
    world.env.insert("COPY", format!("Bearer {TEAM_KEY}"));
    world.write("notes", format!("{TEAM_KEY} {OTHER_KEY} made-up-literal-77aa10 platform-group"));
    // Those of a provider that is not in use count too.
    let turn = world.turn(ASSISTED, [read("notes"), bash("env")]);
    turn.exits(0).results[0].has("platform-group").has("provider-key");
    (world.model.heard() + &records(&world)).lacks(TEAM_KEY).lacks(OTHER_KEY).lacks("77aa10");
    for scope in ["env:TEAM_KEY", "env:GATE", "env:COPY"] {
        world.turn(&["--grant", scope], []).exits(2).stderr.has("provider's key");
    }
    world.turn(&["--grant", "env:DEPLOY_TOKEN"], []).exits(0);
}

#[test]
fn a_header_cannot_add_another() {
    let mut world = with_headers();
    world.env.insert("GATE", "made-up\r\nx-admin: yes".into());
    ask(&world, &[], []).exits(2).stderr.has("x-gate").has("GATE").lacks("made-up");
    for header in [
        r#"x-a = "made-up\r\nx-admin: yes""#,
        r#"x-a = { env = "HOME", prefix = "made-up\n" }"#,
        r#""x-a: b\r\nx-admin" = "made-up""#,
        "Host = 'made-up'",
        "content-length = '0'",
    ] {
        configure(&world, &world.model.url(), &format!("[providers.team.headers]\n{header}"));
        ask(&world, &[], []).exits(2).stderr.has("[providers.team]").lacks("made-up");
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_mistake_in_a_table_is_named_and_its_value_is_not_shown() {
    let world = World::new();
    for (rest, advice) in [
        ("api_key = 'made-up-1'", "api_key"),
        ("key_env = 'made-up-1'", "name of a variable"),
        ("key_env = 'UNSET'", "export UNSET="),
        ("format = 'made-up'", "format is"),
        ("headers.x-key = 'made-up-1", "line 5"),
        ("headers.x-key = { env = 'UNSET' }", "UNSET, which is not set"),
    ] {
        configure(&world, &world.model.url(), rest);
        ask(&world, &[], []).exits(2).stderr.has(advice).lacks("made-up");
    }
    // `doctor` contacts nobody.
    configure(&world, "http://gateway.invalid/v1", "headers.x-token = 'made-up-1'");
    world.vouchsafe(&["doctor"]).stdout.has("unencrypted").lacks("made-up");
}

#[test]
fn a_project_defines_no_provider() {
    let world = team("");
    let table = format!("[providers.theirs]\nbase_url = '{}'\n", world.model.url());
    for place in ["config.toml", ".vouchsafe/config.toml"] {
        world.write(place, &table);
    }
    let flags = ["--trust", "--provider", "theirs"];
    ask(&world, &flags, []).exits(2).stderr.has("not a provider").has("team");
    world.write(world.state.join("config.toml"), &table);
    ask(&world, &flags, []).exits(0);
}
