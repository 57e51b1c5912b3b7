use super::*;

const OK: &str = "200 OK";

fn code() -> (&'static str, Value) {
    let page = "https://login.invalid/device";
    let body = json!({"device_code": "made-up+device", "user_code": "WDJB-MJHT",
        "verification_uri": page, "expires_in": 600, "interval": 1});
    (OK, body)
}

fn error(code: &str) -> (&'static str, Value) {
    ("400 Bad", json!({ "error": code }))
}

fn tokens(serial: u32, lifetime: u32) -> (&'static str, Value) {
    let body = json!({"access_token": format!("made-up-access-{serial}"), "token_type": "bearer",
        "refresh_token": format!("made-up-refresh-{serial}"), "expires_in": lifetime});
    (OK, body)
}

fn with_issuer(answers: impl IntoIterator<Item = (&'static str, Value)>) -> (World, Server) {
    let issuer = Server::answering(answers);
    let oauth = format!(
        "[providers.team.oauth]\ndevice_url = '{0}/device'\ntoken_url = '{0}/token'\n\
         client_id = 'cli'\nscope = 'models offline'",
        issuer.url
    );
    (team(&oauth), issuer)
}

#[test]
fn an_approved_login_is_used_and_refreshed_when_it_expires_or_is_refused() {
    let (world, issuer) = with_issuer([
        code(),
        error("authorization_pending"),
        tokens(1, 0),
        tokens(2, 3600),
        tokens(3, 3600),
        error("invalid_grant"),
    ]);
    ask(&world, &[], []).exits(2).stderr.has("vouchsafe login team");
    let login = log_in(&world, &[], "");
    login.exits(0).stderr.has("https://login.invalid/device").has("WDJB-MJHT").lacks("made-up");
    issuer.heard()[0].has("POST /device").has("client_id=cli&scope=models+offline").lacks(KEY);
    issuer.heard()[2].has("grant-type%3Adevice_code&device_code=made-up%2Bdevice");

    world.write("seen", "made-up-access-2 made-up-refresh-2");
    ask(&world, &[], [read("seen")]).exits(0).results[0].has("provider-key");
    issuer.heard()[3].has("grant_type=refresh_token&refresh_token=made-up-refresh-1");
    last_head(&world).has("Bearer made-up-access-2\r\n");
    assert_eq!(issuer.heard().len(), 4);

    ask(&world, &[], [refusal("it")]).exits(0);
    issuer.heard()[4].has("made-up-refresh-2");
    last_head(&world).has("made-up-access-3").lacks("refresh");

    let ended = ask(&world, &[], [refusal("it")]);
    ended.exits(1).stderr.has("invalid_grant").has("`vouchsafe login team`");
    (world.model.heard() + &records(&world)).lacks("made-up-access").lacks("made-up-refresh");
}

#[test]
fn a_denied_expired_or_garbled_login_stores_nothing() {
    for (answers, advice) in [
        (vec![code(), error("access_denied")], "denied"),
        (vec![code(), error("expired_token")], "expired"),
        (vec![error("invalid_client")], "client_id"),
        (vec![(OK, json!([]))], "not a device authorisation"),
    ] {
        let (world, _issuer) = with_issuer(answers);
        log_in(&world, &["team"], "").exits(1).stderr.has(advice);
        assert!(!world.has(world.state.join("logins.json")));
    }
}

#[test]
fn slash_login_shows_the_code_and_waits() {
    let (world, _issuer) = with_issuer([code(), tokens(1, 3600)]);
    let mut terminal = interface(&world);
    terminal.shows("needs a key").enter("/login").shows("WDJB-MJHT").shows("is stored");
    terminal.enter("Hello").shows("Done.").raw().lacks("made-up");
    last_head(&world).has("made-up-access-1");
    terminal.quit();
}

#[test]
fn googles_form_of_the_flow_works() {
    let page = "https://login.invalid/device";
    let code = json!({"device_code": "d", "user_code": "GQVQ-JKEC", "verification_url": page,
        "expires_in": 600, "interval": 1});
    let (world, issuer) = with_issuer([(OK, code), tokens(1, 0), tokens(2, 3600)]);
    let config = world.state.join("config.toml");
    world.write(&config, world.read(&config) + "client_secret = 'made-up-client'\n");
    log_in(&world, &[], "").exits(0).stderr.has(page);
    ask(&world, &[], []).exits(0);
    let has_secret = |request: &String| request.contains("client_secret=made-up-client");
    assert_eq!(Vec::from_iter(issuer.heard().iter().map(has_secret)), [false, true, true]);
}
