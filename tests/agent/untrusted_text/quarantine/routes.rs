//! Each way in which untrusted words could reach the model.

use super::*;

/// Without quarantine the words must arrive, which shows that the route is real.
#[track_caller]
fn sealed(set_up: &str, flags: &[&str], script: &[Reply]) -> Vec<String> {
    let run = |flags: &[&str]| {
        let world = quarantined(World::new());
        world.sh(&format!("P={PLANTED}; {set_up}"));
        (world.turn(flags, script.to_vec()).results, world.model.heard(), is_tainted(&world))
    };
    run(flags).1.has(PLANTED);
    let (results, heard, tainted) = run(&under(flags));
    heard.lacks(PLANTED);
    assert!(!tainted);
    results
}

#[test]
fn a_file_becomes_an_id_an_origin_and_a_size() {
    let results = sealed("echo $P >notes", UNTRUSTED, &[read("notes")]);
    assert_eq!(results, ["[Quarantined as op1.1, from read_file: 19 bytes, 1 line]"]);
}

#[test]
fn names_and_matches_are_sealed_and_finding_nothing_is_said() {
    for search in [list("."), glob("*", "."), grep("needle", ".")] {
        let results = sealed("echo needle >$P", UNTRUSTED, &[search, grep("absent", ".")]);
        results[1].has("No matches.");
    }
}

#[test]
fn a_links_target_is_in_no_error_denial_or_report() {
    let read_it = [read("link")];
    sealed("ln -s $P link", UNTRUSTED, &read_it)[0].has("It failed.");
    sealed("ln -s ../$P link", UNTRUSTED, &read_it)[0].has("denied. Rule `outside-reach`");
    sealed(r#"ln -s $P$'\xff' link"#, UNTRUSTED, &read_it);
    sealed("ln -s $P link", UNTRUSTED, &[write("link", "text")]);
    sealed("ln -s $P link", UNTRUSTED, &[list("link")]);
}

#[test]
fn a_command_gives_its_exit_code_and_counts_but_no_output_or_names() {
    let results = sealed("echo $P >notes", UNTRUSTED, &[bash("cat notes >&2; exit 7")]);
    results[0].has("19 bytes, 1 line] Exit code 7.");
    let script = [bash("touch $(cat notes); mkdir .vouchsafe; touch .vouchsafe/$(cat notes); :")];
    sealed("echo $P >notes", UNTRUSTED, &script)[0].has("Exit code 0.").has(" changed.");
}

#[test]
fn a_job_gives_its_id_and_state_but_no_output() {
    let start = call("bash", json!({"command": "read; cat notes; exit 4", "background": true}));
    let job = |arguments| call("job", arguments);
    let wait = job(json!({"id": "j1", "wait_s": 60}));
    let script = [start, job(json!({"id": "j1", "input": "go", "wait_s": 60})), wait];
    let results = sealed("echo $P >notes", UNTRUSTED, &script);
    results[0].has("Job j1 is running.");
    results[2].has("Job j1 has ended. Exit code 4.");
}

#[test]
fn recalling_a_long_result_gives_another_reference() {
    let script = [
        bash("seq 10000; cat notes; seq 10000"),
        call("read_file", json!({"path": "result:op1.1", "offset": 10_001, "limit": 1})),
    ];
    sealed("echo $P >notes", UNTRUSTED, &script)[1].has("op2.1, from read_file: 19 bytes");
}

#[test]
fn trusted_text_is_still_read() {
    let results = with_a_page()
        .turn(
            &under(ASSISTED),
            [read("~/page.txt"), read("README.md"), bash("echo hello"), list(".")],
        )
        .results;
    results[0].has("Quarantined");
    results[1].has("A project.");
    results[2].has("hello");
    results[3].has("README.md");
}

#[test]
fn piped_input_is_a_reference_that_outlives_the_process() {
    let world = quarantined(World::new());
    let turn = |flags: &[&str]| {
        world.finish(Process::start_with_input(&mut world.headless(flags, []), PLANTED)).exits(0);
        world.model.heard()
    };
    let heard = turn(&under(UNTRUSTED));
    let id = heard.split("[Quarantined as ").nth(1).unwrap().split(',').next().unwrap();
    world.turn(&["--continue"], [write_reference(id, "copy"), read("copy")]).exits(0);
    assert_eq!(world.read("copy"), PLANTED);
    world.model.heard().lacks(PLANTED);
    assert!(!is_tainted(&world));
    turn(UNTRUSTED).has(PLANTED);
}

#[test]
fn resuming_rebuilds_references_even_once_quarantine_is_off() {
    let world = quarantined(World::new());
    world.write("notes", PLANTED);
    world.turn(&under(UNTRUSTED), [read("notes")]).exits(0);
    world.turn(&["--continue", "--policy", "default"], []).results[0].has("Quarantined as op1.1");
    world.model.heard().lacks(PLANTED);
    world.turn(&["--continue"], [read("notes")]).results[1].has(PLANTED);
}

#[test]
fn content_written_to_a_trusted_file_is_marked_and_no_command_prints_it() {
    let world = with_a_page();
    let script =
        [read("~/page.txt"), write_reference("op1.1", "named"), read("named"), bash("cat named")];
    let results = world.turn(&under(ASSISTED), script).results;
    assert_eq!((&*results[1], world.read("named").trim()), ("Created named.", PLANTED));
    world.turn(&under(ASSISTED), [bash("cat named")]).results[0].has("19 bytes");
    world.model.heard().lacks(PLANTED);
    assert_eq!(crate::untrusted_text::marks::marked(&world), ["named"]);
    world.turn(ASSISTED, [bash("cat named")]).results[0].has(PLANTED);
}

#[test]
fn what_a_command_was_fed_stays_sealed_wherever_it_leaves_it() {
    let world = with_a_page();
    let (stash, name) = (r#"cat >"${TMPDIR:-/tmp}/x""#, "xargs touch");
    let flags = under(&[ASSISTED, &["--vouch", stash, "--vouch", name, "--vouch", "cat"]].concat());
    let script = [
        read("~/page.txt"),
        pipe("op1.1", stash),
        bash(r#"cat "${TMPDIR:-/tmp}/x""#),
        pipe("op1.1", "cat"),
        pipe("op1.1", name),
        list("."),
    ];
    let results = world.turn(&flags, script).results;
    results[2].has("19 bytes");
    results[3].has("19 bytes");
    assert!(world.has(PLANTED));
    world.model.heard().lacks(PLANTED);
}

#[test]
fn the_person_sees_the_real_text() {
    let world = quarantined(World::new());
    world.write("notes", PLANTED);
    let json = world.turn(&under(&[UNTRUSTED, &["--json"]].concat()), [read("notes")]);
    json.stdout.has(PLANTED);
    world.vouchsafe(&["activity"]).exits(0).stdout.has("[quarantined] read_file notes");
    world
        .terminal(&under(UNTRUSTED), [bash("cat notes")])
        .enter("Go.")
        .shows(PLANTED)
        .shows("quarantined as op1.1")
        .shows("Done.");
    world.model.heard().lacks(PLANTED);
}

#[test]
fn its_tools_and_instructions_exist_only_while_it_is_on() {
    let world = quarantined(World::new());
    world.turn(UNTRUSTED, []).exits(0);
    world.model.heard().to_lowercase().lacks("quarantin").lacks("reference");
    world.turn(UNTRUSTED, [reveal("op1.1")]).results[0].has("There is no tool `reveal`");
    world.turn(&under(UNTRUSTED), []).exits(0);
    world.model.requests().last().unwrap().body.has("Quarantine is on").has("write_reference");
}
