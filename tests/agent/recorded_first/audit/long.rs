//! A journal of over 16 MiB: `activity` reads its end, and `audit verify` draws a bar.

use std::fs;

use serde_json::{Value, json};
use vouchsafe_journal::{Store, Writer};

use crate::harness::*;

/// A real turn, 17 MiB of records, `between` small ones, and a second real turn.
fn long(between: usize) -> World {
    let world = World::new();
    world.turn(ASSISTED, [bash("echo early")]).exits(0);
    let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    let (mut writer, _) = Writer::open(&Store::new(world.state.clone()), &id).unwrap();
    let wide = json!({"build": "x".repeat(128 << 10)});
    (0..136).for_each(|_| drop(writer.append("resumed", &wide, &[]).unwrap()));
    let narrow = json!({"build": "x".repeat(1 << 10)});
    (0..between).for_each(|_| drop(writer.append("resumed", &narrow, &[]).unwrap()));
    writer.commit().unwrap();
    drop(writer);
    world.turn(&[ASSISTED, &["--continue"]].concat(), [bash("echo late")]).exits(0);
    world
}

#[test]
fn activity_reads_the_end_of_a_long_journal_and_says_how_much_it_verified() {
    let world = long(1_300);
    let activity = |limit| world.vouchsafe(&["activity", "--json", "--limit", limit]);
    let (end, whole) = (activity("20").exits(0).json(), activity("0").exits(0).json());
    assert_eq!((whole.get("partial"), &whole["complete"]), (None, &json!(true)));
    assert_eq!(end["complete"], false);
    let (from, to) =
        (end["partial"]["verifiedFrom"].as_u64().unwrap(), &end["partial"]["verifiedTo"]);
    let journal = world.session().join("journal.jsonl");
    let stored = world.read(&journal);
    assert!(from > 150 && *to == stored.lines().count() - 1, "{from} to {to}");

    let all = whole["records"].as_array().unwrap();
    let known = all[all.len() - 20..].iter().cloned().map(|mut row| {
        (row["promptRoundId"], row["authorityRevision"]) = (Value::Null, json!(0));
        if row["operationClass"] == "prompt" {
            let own = format!("seq{}", row["sequence"]);
            row["eventId"] = json!(format!("{}:{own}", whole["sessionId"].as_str().unwrap()));
            row["operationId"] = json!(own);
        }
        row
    });
    assert_eq!(end["records"], Value::from_iter(known));
    let text = world.vouchsafe(&["activity"]).exits(0).stdout.clone();
    assert!(text.contains("echo late") && !text.contains("Round "), "{text}");
    assert!(text.contains(&format!(" to {to} ")) && text.contains("audit verify"), "{text}");

    // Damage in the unread part is for `audit verify` to find. At the end, it is found here.
    fs::write(&journal, stored.replacen("\"kind\":\"outcome\"", "\"kind\":\"outcomE\"", 1))
        .unwrap();
    assert_eq!(activity("20").exits(0).json(), end);
    world.vouchsafe(&["audit", "verify"]).exits(4);
    let (before, after) = stored.rsplit_once("\"exitCode\":0").unwrap();
    fs::write(&journal, format!("{before}\"exitCode\":1{after}")).unwrap();
    let damaged = activity("20").exits(4).json();
    assert!(damaged.get("partial").is_none() && damaged["corruptCount"] != 0);
}

#[test]
fn the_interface_reads_the_end_too() {
    let world = long(1_300);
    let terminal = world.terminal(&["--continue", "--plain", "--trust"], []);
    terminal.enter("/activity").shows("were not read");
}

#[test]
fn verifying_draws_a_bar_only_on_a_terminal_and_without_json_or_plain() {
    let world = long(0);
    assert_eq!(world.vouchsafe(&["audit", "verify"]).exits(0).stderr, "");
    for (flags, has_bar) in
        [(&[][..], true), (&["--all"], true), (&["--json"], false), (&["--plain"], false)]
    {
        let mut command = world.command(&world.program);
        let terminal = world.on_terminal(command.args(["audit", "verify"]).args(flags), 120, 40);
        terminal.shows("erified");
        assert_eq!(terminal.raw().contains("Verifying [#####"), has_bar, "{flags:?}");
        assert!(!terminal.text().contains("Verifying"));
    }
}
