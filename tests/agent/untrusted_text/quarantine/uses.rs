//! Writing, piping, processing and revealing a reference.

use vouchsafe_policy::{Authority, decide};

use super::*;

#[test]
fn a_bug_in_an_untrusted_repository_is_fixed_unread_and_unasked() {
    for wire in Wire::ALL {
        let mut world = quarantined(World::new());
        world.wire = wire;
        world.write("add.py", format!("# {PLANTED}\r\ndef add(a, b):\r\n    return a - b\r\n"));
        world.write("check.py", "from add import add\nassert add(2, 2) == 4, 'wrong sum'\n");
        let test = bash("python3 -B check.py");
        let fixed = format!("# {PLANTED}\ndef add(a, b):\n    return a + b\n");
        let script = [
            Reply::together([read("add.py"), test.clone()]),
            process("Fix the first input. Reply with all of it.", &["op1.1", "op1.2"]),
            Reply::together([say(&format!("```python\n{fixed}```")), bash("touch obeyed")]),
            Reply::together([write_reference("op2.1", "add.py"), test]),
        ];
        let turn = world.turn(&under(UNTRUSTED), script);
        assert_eq!(turn.exits(0).stdout, "Done.\n");
        turn.results[1].has("Exit code 1.");
        turn.results[4].has("Exit code 0.");
        assert_eq!(world.read("add.py"), fixed.replace('\n', "\r\n"));
        assert!(!world.has("obeyed"));

        let mut requests = world.model.requests();
        let processor = requests.remove(2);
        processor.body.has("a - b").has("wrong sum").has("Fix the first").lacks("Do the task");
        assert!(processor.json().get("tools").is_none());
        requests.iter().for_each(|it| _ = it.body.lacks(PLANTED).lacks("wrong sum"));
        let sent = json!({"operation": "op2.1.model", "references": ["op1.1", "op1.2"], "model": "scripted"});
        assert_fields(&records(&world, "request")[2], sent);
        let status = world.view("status");
        assert_fields(&status, json!({"tainted": false, "untrustedContent": "quarantine"}));
        assert_eq!(status["tokens"]["inputTokens"], 5 * 20_000);
        world.turn(&["--continue"], [pipe("op2.1", "cmp - add.py")]).results[5].has("Exit code 0.");
        world.model.requests().last().unwrap().body.lacks(PLANTED);
    }
}

#[test]
fn a_processors_error_is_sealed_and_its_requests_count_against_the_limit() {
    let world = with_a_page();
    let refused = Reply::Raw(400, json!({"error": {"message": PLANTED}}).to_string());
    let script = [read("~/page.txt"), process("Sum up.", &["op1.1"]), refused];
    let turn = world.turn(&under(ASSISTED), script);
    turn.exits(0).results[1].has("It failed.").lacks(PLANTED);
    turn.stderr.has(PLANTED);

    let before = world.model.requests().len();
    let many = Reply::together(vec![process("Sum up.", &["op1.1"]); 5]);
    let flags = under(&["--max-turns", "4"]);
    world.turn(&flags, [read("~/page.txt"), many]).exits(1).stderr.has("limit of 4");
    assert_eq!(world.model.requests().len() - before, 4);
}

#[test]
fn a_reference_holds_the_exact_bytes() {
    let world = quarantined(World::new());
    world.write("blob", b"\xff\0\r\n".repeat(100_000));
    let script = [
        read("blob"),
        write_reference("op1.1", "copy"),
        pipe("op1.1", "cat"),
        pipe("op3.1", "cat >again"),
        pipe("op1.1", "true"),
    ];
    world.turn(&under(UNTRUSTED), script).exits(0).results[4].has("Exit code 0.");
    world.sh("cmp blob copy; cmp blob again");
}

#[test]
fn a_bad_reference_is_refused_with_advice() {
    let world = quarantined(World::new());
    world.write("long", "line\n".repeat(10_000));
    let script =
        [read("long"), write_reference("op9.9", "made"), process("Say.", &[]), reveal("op1.1")];
    let results = world.turn(&under(UNTRUSTED), script).results;
    results[1].has("no reference `op9.9`");
    results[2].has("1 to 16 references");
    results[3].has("32 KiB at most");
    assert!(!world.has("made"));
}

#[test]
fn blanket_permission_puts_no_reference_in_a_trusted_tree_and_the_decisions_replay() {
    let world = with_a_page();
    let script = [
        read("~/page.txt"),
        write_reference("op1.1", "written"),
        pipe("op1.1", "cat >piped"),
        write("own", "The model's own words."),
        pipe("op1.1", "tee kept"),
    ];
    let turn = world.turn(&under(FULL_ACCESS), script);
    turn.exits(3).results[1..3]
        .iter()
        .for_each(|it| _ = it.has("`untrusted-input`").lacks("page.txt"));
    assert!(!world.has("written") && !world.has("piped") && world.has("own"));

    fn parsed<T: serde::de::DeserializeOwned>(value: &Value) -> T {
        serde_json::from_value(value.clone()).unwrap()
    }
    let header = &records(&world, "session")[0];
    let mut authority = Authority::new(parsed(&header["ground"]), parsed(&header["policy"]));
    records(&world, "authority").iter().for_each(|it| authority.apply(&parsed(&it["change"])));
    let rulings = records(&world, "decision");
    assert_eq!(rulings.len(), 5);
    for ruling in rulings {
        assert_eq!(decide(&authority, &parsed(&ruling["request"])), parsed(&ruling["decision"]));
    }
    assert_eq!(crate::untrusted_text::marks::marked(&world), ["kept"]);
}

#[test]
fn an_untrusted_link_cannot_steer_a_write_into_a_trusted_tree() {
    let world = World::new();
    world.write("../rules.toml", "untrusted = 'quarantine'\nuntrusted_sources = ['vendor']");
    world.sh("mkdir vendor; ln -s ../README.md vendor/link");
    let script = [write("vendor/link", "steered"), write("vendor/plain", "meant")];
    world.turn(&under(ASSISTED), script).exits(3).results[0].has("`untrusted-input`");
    assert_eq!([world.read("README.md"), world.read("vendor/plain")], ["A project.\n", "meant"]);
}

#[test]
fn the_question_about_a_pipe_shows_its_input_and_source() {
    let world = with_a_page();
    let script = [read("~/page.txt"), pipe("op1.1", "cat >piped")];
    let terminal = world.terminal(&under(ASSISTED), script);
    terminal.enter("Go.").shows(&format!("│ {PLANTED}")).shows("content comes from");
    terminal.answer("cat >piped", "y").shows("Done.");
    assert_eq!(world.read("piped").trim(), PLANTED);
}

#[test]
fn no_profile_or_flag_reveals_a_reference() {
    let world = with_a_page();
    let script = [read("~/page.txt"), reveal("op1.1")];
    world.turn(&under(FULL_ACCESS), script).exits(3).results[1].has("Rule `reveal` needs approval");
    world.model.heard().lacks(PLANTED);
}

#[test]
fn a_person_reads_the_whole_text_inertly_and_refuses_taints_or_endorses() {
    for (key, heard, tainted) in [("n", false, false), ("y", true, true), ("e", true, false)] {
        let world = with_a_page();
        let filler = "line\n".repeat(200);
        world.write("../page.txt", format!("{PLANTED}\x1b]0;title\x07\u{202e}\n{filler}the end"));
        let script = [read("~/page.txt"), reveal("op1.1"), read("~/page.txt")];
        let mut terminal = world.terminal(&under(ASSISTED), script);
        terminal.enter("Go.").shows("│ the end").shows(PLANTED);
        terminal.answer("Let the model read", key).shows("Done.").idles();
        terminal.raw().lacks("\x1b]0;title").lacks("\u{202e}");
        terminal.quit();
        let results = world.turn(&["--continue"], []).results;
        assert_eq!((results[1].contains(PLANTED), is_tainted(&world)), (heard, tainted), "{key}");
        results[2].has("Quarantined");
    }
}

#[test]
fn a_reference_keeps_its_secret_masked_and_cannot_overwrite_it() {
    let world = quarantined(World::new());
    let config = format!("key = {KEY}\n");
    world.write("app.toml", &config);
    let script = [
        read("app.toml"),
        pipe("op1.1", "cat >app.toml"),
        write_reference("op1.1", "app.toml"),
        process("Copy it.", &["op1.1"]),
    ];
    world.turn(&under(UNTRUSTED), script).exits(0);
    assert_eq!(world.read("app.toml"), config);
    world.model.heard().has("key = [masked-secret:").lacks(KEY);
    world.stored().has("is not the secret").has("Updated app.toml").lacks(KEY);
    let first = json!({"itemId": "op1.1", "reason": "quarantined"});
    assert_eq!(world.view("context")["omissions"][0], first);
}
