//! Reports, and the recorded text in them.

use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=\"alert('x')\">";

fn recorded() -> World {
    let world = World::new();
    let long = format!("touch made # {} end of it", "x".repeat(200));
    let script = [write("src/a.txt", "one"), bash(&long), read(".env"), write(MARKUP, "x")];
    world.turn(ASSISTED, script).exits(3);
    for prompt in ["=SUM(1,2)", " @cmd;-2+3\r\n\u{1b}[2J\u{202e}"] {
        Process::start(world.agent(&[]).args(["-p", prompt])).finish().exits(0);
    }
    world
}

fn rows(world: &World, flags: &[&str]) -> Vec<Value> {
    world.vouchsafe(&[&["audit", "export", "--all", "--json"], flags].concat()).exits(0).events()
}

#[test]
fn filters_choose_rows_across_sessions() {
    let world = recorded();
    assert_eq!(rows(&world, &["--class", "PROMPT"]).len(), 3);
    assert_eq!(rows(&world, &["--class", "prompt,effect"]).len(), 7);
    let made = rows(&world, &["--path", "made"]);
    assert_eq!(made.len(), 1);
    assert_eq!(made[0]["filesChanged"], json!([world.work.join("made")]));
    made[0]["detail"].as_str().unwrap().has("end of it");
    assert_eq!(
        (rows(&world, &["--path", "src"]).len(), rows(&world, &["--path", "sr"]).len()),
        (1, 0)
    );
    let all = rows(&world, &[]);
    let time = made[0]["timestamp"].as_str().unwrap();
    let (before, after) = (rows(&world, &["--until", time]), rows(&world, &["--since", time]));
    assert!(after.iter().any(|it| it["eventId"] == made[0]["eventId"]) && !before.is_empty());
    assert_eq!(before.len() + after.len(), all.len());
    assert_eq!(rows(&world, &["--since", "2d"]), all);
    assert!(rows(&world, &["--until", "2020-01-01"]).is_empty());
    world.vouchsafe(&["audit", "export", "--since", "soon"]).exits(2).stderr.has("30d");
}

#[test]
fn a_filter_chooses_whole_sessions_for_a_bundle() {
    let world = recorded();
    let bundle = |name: &str, flags: &[&str]| {
        world.vouchsafe(&[&["audit", "export", "--all", "-o", name], flags].concat())
    };
    bundle("all.tar", &[]).exits(0).stderr.has("Exported 3 sessions");
    bundle("one.tar", &["--path", "made"]).exits(0).stderr.has("Exported 1 session ");
}

#[test]
fn recorded_text_is_no_formula_in_a_sheet() {
    let world = recorded();
    world.vouchsafe(&["audit", "export", "--all", "-o", "../rows.CSV"]).exits(0);
    let sheet = world.read("../rows.CSV");
    sheet.has("'=SUM(1,2)").has("' @cmd;'-2+3").lacks("\u{1b}").lacks("\u{202e}");
    assert_eq!(sheet.lines().count(), rows(&world, &[]).len() + 1);
    // JSON has no such reader, and keeps the text.
    assert!(rows(&world, &[]).iter().any(|it| it["safeSummary"] == "=SUM(1,2)"));
}

#[test]
fn recorded_text_is_no_markup_in_the_page() {
    let world = recorded();
    let page = world.vouchsafe(&["audit", "export", "--all", "--format", "html"]);
    let page = &page.exits(0).stdout;
    page.has("&lt;img src=x").lacks("<img").lacks("<script").lacks("\u{202e}").lacks(DOTENV_SECRET);
    page.has("<b>1</b>Refusals").has("<b>3</b>Files changed").has("<b>unknown</b>Cost");
    page.has("is intact").has("end of it");
}

#[test]
fn an_export_replaces_nothing_and_says_when_a_journal_is_damaged() {
    let world = recorded();
    world.sh("ln -s ../planted link.html");
    for taken in ["README.md", "link.html"] {
        world.vouchsafe(&["audit", "export", "-o", taken]).exits(2).stderr.has("exists");
    }
    assert!(world.read("README.md") == "A project.\n" && !world.has("../planted"));
    world
        .sh(&format!("sed -i '3s/\"time\":\"2/\"time\":\"1/' {:?}/journal.jsonl", world.session()));
    world.vouchsafe(&["audit", "export", "--all", "-o", "r.html"]).exits(4);
    world.read("r.html").has("FAILED: 1 breach").has("(corrupt)").lacks("is intact");
}
