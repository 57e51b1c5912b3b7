//! Files as Windows and editors save them: the same result as clean ones, or the cause.

use crate::harness::*;

const TEXT: &str = "# Notes\nUse the café.\n";

fn windows(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|it| u8::try_from(it).unwrap()).collect()
}

fn unreadable() -> [(Vec<u8>, &'static str); 3] {
    [
        (utf16(TEXT), "it is UTF-16"),
        (utf16("Plain.")[2..].to_vec(), "line 1 has a NUL"),
        (latin1(TEXT), "line 2 is in another encoding"),
    ]
}

#[test]
fn settings_and_policy_in_another_encoding_are_refused_with_the_cause() {
    let world = World::new();
    for name in ["config.toml", "policy.toml"] {
        for (bytes, cause) in unreadable() {
            let path = world.write(world.state.join(name), bytes);
            world.turn(&[], []).exits(2).stderr.has(name).has(cause).has("save it as UTF-8");
            std::fs::remove_file(path).unwrap();
        }
    }
}

#[test]
fn a_number_out_of_range_is_refused_with_the_range() {
    let world = World::new();
    world.write(world.state.join("config.toml"), "cache_lifetime_s = 86400\n");
    world.turn(&[], []).exits(2).stderr.has("cache_lifetime_s").has("from 1 to 65535");
}

#[test]
fn instructions_are_loaded_clean_or_not_at_all() {
    let world = World::new();
    for (bytes, cause) in unreadable() {
        world.write("AGENTS.md", bytes);
        world.turn(&["--trust"], []).exits(0).stderr.has("AGENTS.md is not loaded").has(cause);
    }
    world.write("../elsewhere.md", TEXT);
    world.sh("ln -sf ../elsewhere.md AGENTS.md");
    world.turn(&["--trust"], []).exits(0).stderr.has("not loaded: it is a link out of the");
    world.vouchsafe(&["audit", "replay"]).exits(0);
    world.sh("rm AGENTS.md");
    world.model.heard().lacks("Use the caf");
    world.write("AGENTS.md", windows(TEXT));
    world.turn(&["--trust"], []).exits(0);
    world.model.heard().has(r"# Notes\nUse the café.").lacks("\u{feff}");
}

#[test]
fn a_skill_in_another_encoding_is_listed_with_the_cause() {
    let world = World::new();
    for (bytes, cause) in unreadable() {
        world.write(world.state.join("skills/notes/SKILL.md"), bytes);
        world.vouchsafe(&["extensions", "--json"]).stdout.has(cause);
    }
}

#[test]
fn piped_text_arrives_clean_and_utf16_is_refused() {
    let world = World::new();
    let pipe = |bytes| Process::start_with_input(&mut world.headless(&[], []), bytes).finish();
    pipe(utf16(TEXT)).exits(2).stderr.has("UTF-16");
    assert!(world.model.requests().is_empty());
    pipe(windows(TEXT)).exits(0);
    world.model.heard().has(r"# Notes\nUse the café.").lacks("\u{feff}");
}

#[test]
fn a_source_file_reads_as_a_clean_one_or_the_model_is_told_why_not() {
    let world = World::new();
    world.write("clean", TEXT);
    world.write("windows", windows(TEXT));
    world.write("latin", latin1(TEXT));
    world.write("wide", utf16(TEXT));
    let names = ["clean", "windows", "latin", "wide"];
    let script = names.map(read).into_iter().chain(names.map(|it| edit(it, "café", "bar")));
    let turn = world.turn(ASSISTED, script);
    let results = &turn.exits(0).results;
    assert_eq!(results[0], results[1]);
    for (latin, wide) in [(2, 3), (6, 7)] {
        results[latin].has("not UTF-8");
        results[wide].has("UTF-16");
    }
    assert_eq!(world.read("windows").as_bytes(), windows("# Notes\nUse the bar.\n"));
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_lines_or_the_model_is_told() {
    let world = World::new();
    let write = |path: std::path::PathBuf, text: &str| world.write(path, text.replace('\n', "\r"));
    write(world.state.join("config.toml"), "# Mine\nbell = false\n");
    write(world.state.join("policy.toml"), "# Mine\ndeny = ['read:hidden']\n");
    write(world.state.join("skills/notes/SKILL.md"), "---\ndescription: Takes notes\n---\nGo.\n");
    write("AGENTS.md".into(), TEXT);
    write("old".into(), TEXT);
    let edits = [edit("old", "Notes\nUse", "Use"), edit("old", "Notes\rUse", "Use")];
    let turn = world.turn(ASSISTED, [read("hidden"), read("old")].into_iter().chain(edits));
    let results = &turn.exits(0).results;
    results[0].has("Denied by rule `read:");
    results[1].has("carriage return alone");
    results[2].has("carriage return alone");
    assert_eq!(world.read("old"), "# Use the café.\r");
    world.model.heard().has(r"# Notes\nUse the café.").has("Takes notes");
}
