//! Masking. Tokens are built from pieces, so that no scanner takes this file for a leak.

use crate::harness::*;

const MASKED: &str = "[masked-secret:";
const BODY: &str = "Zq7Lm2Xv9Rb4Tn6Wc1Yd8Kf3Hs5Jp0GaUe2o";

fn token() -> String {
    ["gh", "p_", BODY].concat()
}

fn config(port: u16) -> String {
    format!("port = {port}\r\ntoken = \"{}\"\r\n", token())
}

/// No eight characters of the token are in what the model heard, what is kept or what was printed.
#[track_caller]
fn assert_masked(world: &World, printed: &str) {
    for place in [&world.model.heard(), &world.stored(), printed] {
        place.has(MASKED);
        (0..BODY.len() - 8).for_each(|at| _ = place.lacks(&BODY[at..at + 8]));
    }
}

/// What the model is shown in place of the token in `app.toml`.
fn placeholder(world: &World) -> String {
    let shown = world.turn(ASSISTED, [read("app.toml")]).results.remove(0);
    shown.split('"').nth(1).unwrap().has(MASKED).to_owned()
}

fn with_config() -> World {
    let world = World::new();
    world.write("app.toml", config(80));
    world
}

#[test]
fn a_shortened_placeholder_replaces_no_secret() {
    let world = with_config();
    let whole = placeholder(&world);
    for short in ["[masked-secret:…]", "[masked-secret:...]", "[masked-secret]", "[MASKED_SECRET]"]
    {
        let replaced = config(81).replace(&token(), short);
        let script = [
            write("app.toml", &replaced),
            read("app.toml"),
            write("app.toml", &replaced),
            edit("app.toml", &whole, short),
            bash(&format!("echo 'token = {short}' > app.toml")),
            write("notes.md", &format!("A secret is shown as {short}.")),
        ];
        let results = world.turn(ASSISTED, script).results;
        results[2..5].iter().for_each(|it| _ = it.has("is not the secret"));
        assert_eq!(world.read("app.toml"), config(80));
        world.sh("grep -q 'is shown as' notes.md; rm notes.md");
    }
    world.turn(ASSISTED, [bash("grep -c '\\[masked-secret:' app.toml")]).results[0]
        .lacks("Not run");
}

#[test]
fn a_token_reaches_neither_the_provider_nor_the_journal_nor_the_events() {
    for wire in Wire::ALL {
        let mut world = with_config();
        world.wire = wire;
        let token = token();
        world.write("AGENTS.md", format!("Deploy with {token}.\n"));
        world.model.script([
            read("app.toml"),
            grep("token", "."),
            bash("cat app.toml; cp app.toml copy.toml"),
            bash("head -c 40 app.toml; sleep .1; tail -c +41 app.toml"),
            edit("app.toml", "80", "81"),
            write("made.txt", &token),
            bash(&format!("echo {token} | wc -c")),
            call("bash", format!("{{{:180}{token}", "")),
            say(&token),
        ]);
        let mut command = world.agent(&[FULL_ACCESS, &["--json"]].concat());
        command.args(["-p", &format!("Use {token}")]);
        let turn = world.finish(Process::start(&mut command));
        turn.exits(0).results[..4].iter().for_each(|result| _ = result.has(MASKED));
        assert_masked(&world, &turn.stdout);
        // The effects themselves had the real text.
        turn.results[6].has("41");
        assert_eq!([world.read("made.txt"), world.read("app.toml")], [token.clone(), config(81)]);

        let mut piped = world.headless(&["--json"], []);
        let turn = world.finish(Process::start_with_input(&mut piped, token));
        world.model.requests().last().unwrap().body.has(&format!("instructions.]\\n{MASKED}"));
        assert_masked(&world, &(turn.stdout + MASKED));
    }
}

#[test]
fn no_window_page_or_line_cut_shows_a_part_of_a_secret() {
    let world = World::new();
    let (token, line) = (token(), [BODY, &BODY[..28]].concat());
    world.write("long.txt", format!("{:1980}{token}{:900}\n", "", ""));
    world.write("wide.txt", format!("needle{:376}{token}{:900}\n", "", ""));
    let key = format!(
        "-----BEGIN {0} KEY-----\n{1}-----END {0} KEY-----\n",
        "PRIVATE",
        format!("{line}\n").repeat(12)
    );
    world.write("fixture.txt", &key);
    let script = [
        bash("cat long.txt; seq 20000; cat fixture.txt"),
        read("result:op1.1"),
        read("long.txt"),
        grep("needle", "wide.txt"),
        call("read_file", json!({"path": "fixture.txt", "offset": 5, "limit": 2})),
        grep("Zq7", "fixture.txt"),
        edit("fixture.txt", "-----END", "# last\n-----END"),
    ];
    let turn = world.turn(&[ASSISTED, &["--json"]].concat(), script);
    turn.exits(0).results[0].has("Shortened");
    turn.results[4].has(&format!("5\t{MASKED}private-key:")).has("Lines 5-6 of 14");
    turn.results[5].has(&format!("fixture.txt:13:{MASKED}"));
    assert_masked(&world, &turn.stdout);
    assert_eq!(world.read("fixture.txt"), key.replace("-----END", "# last\n-----END"));
}

#[test]
fn a_jobs_output_is_masked_across_two_looks() {
    let world = with_config();
    let command = "head -c 40 app.toml; read go; tail -c +41 app.toml";
    let script = [
        call("bash", json!({"command": command, "background": true})),
        call("job", json!({"id": "j1", "input": "go", "wait_s": 60})),
    ];
    let turn = world.turn(&[ASSISTED, &["--json"]].concat(), script);
    turn.exits(0).results[1].has(MASKED);
    assert_masked(&world, &turn.stdout);
}

#[test]
fn configured_keys_granted_variables_and_the_proxys_password_are_masked() {
    let world = World::new();
    world.write("notes.txt", format!("{KEY} {ENV_SECRET}\n"));
    let password = r#"p=${HTTPS_PROXY%@*}; echo "${p##*:}" | tee /dev/stderr | rev"#;
    let flags = [ASSISTED, &["--grant", "env:DEPLOY_TOKEN"]].concat();
    let turn = world.turn(&flags, [bash("cat notes.txt; env"), bash(password)]);
    turn.exits(0).results[0]
        .has("secret:provider-key:")
        .has("DEPLOY_TOKEN=[masked-secret:variable:");
    let backwards = turn.results[1].has("secret:proxy:").lines().nth(1).unwrap();
    let password: String = backwards.chars().rev().skip(8).collect();
    world.turn(&["--continue"], [read("notes.txt")]).exits(0).results[2].has("secret:variable:");
    for place in [world.model.heard(), world.stored()] {
        place.lacks(KEY).lacks(ENV_SECRET).lacks(&password);
    }
    // Without the grant it is nothing that vouchsafe knows.
    world.turn(ASSISTED, [read("notes.txt")]).results[0].has(ENV_SECRET).lacks(KEY);
}

#[test]
fn a_placeholder_keeps_the_real_value_in_its_own_file() {
    let world = with_config();
    let masked = placeholder(&world);
    let script = [
        edit(
            "app.toml",
            &format!("80\ntoken = \"{masked}\""),
            &format!("81\ntoken = \"{masked}\""),
        ),
        bash("cp app.toml edited.toml"),
        write("app.toml", &config(82).replace(&token(), &masked)),
    ];
    let turn = world.turn(ASSISTED, script);
    assert_eq!([world.read("edited.toml"), world.read("app.toml")], [config(81), config(82)]);
    assert_masked(&world, &(turn.stdout + MASKED));
}

#[test]
fn a_placeholder_is_never_written_anywhere() {
    let world = with_config();
    let masked = placeholder(&world);
    let script = [
        write("app.toml", &masked),
        write("other.toml", &masked),
        edit("README.md", "project", &masked),
        edit("app.toml", "github", "gitlab"),
        edit("app.toml", "masked-secret", "hidden"),
        bash(&format!("echo '{masked}' >app.toml")),
        call("bash", json!({"command": "cat >>app.toml", "background": true})),
        call("job", json!({"id": "j1", "input": masked})),
    ];
    let mut turn = world.turn(ASSISTED, script);
    turn.results.remove(6).has("is running");
    turn.results.iter().for_each(|result| _ = result.has("is not the secret that it stands for"));
    assert_eq!(
        [world.read("app.toml"), world.read("README.md")],
        [config(80), "A project.\n".into()]
    );
    assert!(!world.has("other.toml"));
}

#[test]
fn undo_restores_the_real_value_in_a_later_run_too() {
    let world = with_config();
    let terminal = world.terminal(ASSISTED, [bash("rm app.toml")]);
    terminal.enter("Remove it.").shows("Done.").idles();
    terminal.enter("/undo").shows("Restored app.toml");
    assert_eq!(world.read("app.toml"), config(80));
    drop(terminal);

    // One file still holds its value, and the other has lost it.
    world.write("gone.toml", config(80).replace("Zq7", "Aa1"));
    world.turn(ASSISTED, [edit("app.toml", "80", "81"), write("gone.toml", "empty")]).exits(0);
    let terminal = world.terminal(&["--continue"], []);
    terminal.enter("/undo").shows("Restored app.toml").shows("Restored gone.toml");
    assert_eq!(
        [world.read("app.toml"), world.read("gone.toml")],
        [config(80), config(80).replace("Zq7", "Aa1")]
    );
    // The originals are outside the journal, and go when its content is erased.
    world.sh(r#"rm -r "$VOUCHSAFE_HOME"/gate/sessions/*/originals"#);
    assert_masked(&world, &terminal.text());
}

#[test]
fn a_person_approves_the_real_text_and_history_does_not_keep_it() {
    let world = with_config();
    let command = format!("test -n {}", token());
    let terminal = world.terminal(&["--trust"], [edit("app.toml", "80", "81"), bash(&command)]);
    terminal.enter(&format!("Mind {}", token()));
    terminal.answer(&format!("token = \"{}\"", token()), "y").answer(&command, "y");
    terminal.shows("Done.").idles();
    terminal.enter(&format!("/vouch {command}")).shows("holds a secret");
    terminal.enter("/status").shows("Journal");
    world.stored().has(r#"{"typed":"/status"}"#);
    assert_masked(&world, MASKED);
}

#[test]
fn the_override_shows_the_model_all_but_provider_keys() {
    let world = with_config();
    world.write("notes.txt", KEY);
    let terminal =
        world.terminal(FULL_ACCESS, [bash("cat app.toml notes.txt"), edit("app.toml", "80", "81")]);
    terminal.enter("/permissions sensitive on").shows("sensitive transfer on");
    terminal.enter("Look.").shows("Done.").idles();
    let last = || world.model.requests().pop().unwrap().results();
    last()[0].has(&token()).has("secret:provider-key:");
    // The journal has what was sent. The diff and the images were not.
    assert_eq!(world.stored().lacks(KEY).matches(&token()).count(), 1);

    terminal.enter("/permissions sensitive off").shows("sensitive transfer off");
    world.model.script([read("app.toml"), say("Again.")]);
    terminal.enter("Once more.").shows("Again.");
    last()[2].has(MASKED).lacks(&token());
}
