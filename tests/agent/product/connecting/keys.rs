use super::*;

#[test]
fn a_piped_key_is_kept_for_its_owner_and_its_address_until_logout() {
    let (world, elsewhere) = (team(""), Model::start());
    log_in(&world, &[], &format!("\u{feff}{TEAM_KEY}\r\n\r\n")).exits(0).stdout.lacks(TEAM_KEY);
    assert_eq!(world.sh(r#"stat -c %a "$VOUCHSAFE_HOME/logins.json""#), "600\n");
    for bad in ["", "two words", "one\ntwo", &"k".repeat(1 << 20)] {
        log_in(&world, &["team"], bad).exits(2).stderr.has("Nothing was stored");
    }
    ask(&world, &[], []).exits(0);
    last_head(&world).has(&format!("authorization: Bearer {TEAM_KEY}\r\n"));
    world.vouchsafe(&["doctor"]).stdout.has("logins.json").lacks(TEAM_KEY);

    configure(&world, &elsewhere.url(), "");
    ask(&world, &[], []).exits(0);
    elsewhere.requests()[0].head.lacks("authorization");

    configure(&world, &world.model.url(), "");
    world.sh(r#"chmod 644 "$VOUCHSAFE_HOME/logins.json""#);
    ask(&world, &[], []).exits(2).stderr.has("chmod 600");
    world.vouchsafe(&["logout"]).exits(0).stdout.has("team");
    world.stored().lacks(TEAM_KEY);
}

#[test]
fn a_login_alone_selects_its_vendor_and_a_variable_outranks_it() {
    let mut world = World::new();
    log_in(&world, &[], TEAM_KEY).exits(2).stderr.has("gemini");
    log_in(&world, &["Gemini"], TEAM_KEY).exits(0);
    world.vouchsafe(&["doctor"]).stdout.has("gemini at").has("logins.json");
    world.env.insert("GEMINI_API_KEY", OTHER_KEY.into());
    world.vouchsafe(&["doctor"]).stdout.has("key from GEMINI_API_KEY");
    log_in(&world, &["openai"], TEAM_KEY).exits(0);
    world.vouchsafe(&["logout"]).exits(2).stderr.has("gemini, openai");
    world.write(world.state.join("logins.json"), format!("\"{TEAM_KEY}\""));
    world.vouchsafe(&["doctor"]).stdout.has("logout --all").lacks(TEAM_KEY);
    world.vouchsafe(&["logout", "--all"]).exits(0);
    world.stored().lacks(TEAM_KEY);
}

#[test]
fn no_tool_or_command_reads_a_stored_login() {
    for tier in TIERS {
        let world = team("");
        log_in(&world, &[], TEAM_KEY).exits(0);
        let path = world.state.join("logins.json").display().to_string();
        world.read(&path).has(TEAM_KEY);
        world.write("copy", format!("baseUrl {TEAM_KEY}"));
        let script = [read(&path), bash(&format!("cat {path}; env")), read("copy")];
        let turn = ask(&world, &[FULL_ACCESS, tier].concat(), script);
        turn.results[..2].concat().lacks("baseUrl").lacks("provider-key");
        turn.results[2].has("baseUrl").has("provider-key");
        (world.model.heard() + &records(&world)).lacks(TEAM_KEY);
    }
}

#[test]
fn a_wrong_key_names_its_source_and_the_session_goes_on_with_the_right_one() {
    let world = team("");
    log_in(&world, &[], OTHER_KEY).exits(0);
    let refused = ask(&world, &[], [refusal(OTHER_KEY)]);
    refused.exits(1).stderr.has("login stored").has("`vouchsafe login team`").lacks(OTHER_KEY);
    let litellm = Reply::Raw(400, json!({"error": {"message": "No connected db."}}).to_string());
    ask(&world, &["--continue"], [litellm]).exits(1).stderr.has("`vouchsafe login team`");
    log_in(&world, &[], TEAM_KEY).exits(0);
    world.vouchsafe(&["--continue", "-p", "Again."]).exits(0);
    world.model.requests()[2].body.has("Go.").has("Again.");
    last_head(&world).has(TEAM_KEY);
    world.vouchsafe(&["audit", "verify"]).exits(0);
    world.stored().lacks(OTHER_KEY);
}

#[test]
fn a_key_command_runs_once_when_needed_and_never_from_the_workspace() {
    let mut world = team("key_command = 'echo >> runs; vault'");
    world.write("../bin/vault", format!("#!/bin/sh\necho {TEAM_KEY}; echo 'user: me'; sleep 1 &"));
    world.write("bin/vault", "#!/bin/sh\necho planted");
    world.sh("chmod +x bin/vault ../bin/vault");
    let path = format!("{0}/work/bin:{0}/bin:/usr/bin:/bin", world.home.display());
    world.env.insert("PATH", path);
    assert_eq!(world.sh("vault"), "planted\n");

    world.vouchsafe(&["doctor"]).stdout.has("key_command in [providers.team]");
    world.view("connections");
    assert!(!world.has("../runs"));
    world.model.script([read("README.md")]);
    world.vouchsafe(&["-p", &format!("Is {TEAM_KEY} mine?")]).exits(0);
    last_head(&world).has(&format!("Bearer {TEAM_KEY}\r\n"));
    assert_eq!(world.read("../runs"), "\n");
    (world.model.heard() + &records(&world)).has("mine?").lacks(TEAM_KEY);
    world.vouchsafe(&["-C", "..", "ping"]).exits(0);
}

#[test]
fn a_key_command_runs_again_when_its_key_lapses() {
    let world = team("");
    let command = "echo >> runs; echo made-up-run-$(wc -l < runs)";
    log_in(&world, &["--key-command", command], "").exits(0);
    ask(&world, &[], [read("README.md"), refusal("it")]).exits(0);
    world.model.requests()[1].head.has("made-up-run-2");
    last_head(&world).has("made-up-run-3");
}

#[test]
fn a_key_command_that_fails_hangs_or_floods_sends_nothing() {
    let world = World::new();
    for (command, advice) in [
        ("echo store is locked >&2; exit 3", "store is locked"),
        ("true", "empty"),
        ("head -c 200000 /dev/zero; sleep 60", "printed over"),
        ("echo >> runs; sleep 60", "did not finish in 2 s"),
    ] {
        let rest = format!("key_command = '{command}'\nkey_timeout_s = 2");
        configure(&world, &world.model.url(), &rest);
        ask(&world, &[], []).exits(1).stderr.has("the key command").has(advice);
    }
    assert_eq!((world.model.requests().len(), &*world.read("../runs")), (0, "\n"));
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn a_typed_key_is_never_echoed() {
    let world = team("");
    let mut terminal = world.on_terminal(world.command(&world.program).arg("login"), 200, 20);
    terminal.shows("(unseen)").keys(&format!("{TEAM_KEY}x\x7f\r")).shows("is stored");
    assert!(terminal.ends().success());
    terminal.raw().lacks(TEAM_KEY);
    world.stored().has(&format!("\"{TEAM_KEY}\""));
}

#[test]
fn slash_login_takes_effect_at_once_and_leaves_the_key_nowhere_else() {
    let world = team("");
    let mut terminal = interface(&world);
    terminal.enter(&format!("/login {OTHER_KEY}")).shows("name a provider");
    terminal.enter("/login").shows("unseen").paste(TEAM_KEY).shows("enter stores it");
    terminal.keys("\r").shows("is stored").enter("Hello there").shows("Done.");
    last_head(&world).has(TEAM_KEY);
    terminal.raw().lacks(TEAM_KEY);
    terminal.enter(&format!("Mine is {TEAM_KEY}")).shows_times("Done.", 2);
    terminal.quit();
    records(&world).has("Hello there").lacks(TEAM_KEY).lacks(OTHER_KEY);
}
