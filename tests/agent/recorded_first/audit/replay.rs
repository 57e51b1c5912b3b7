//! `audit replay`, on honest journals and on ones that the key's holder has added to.

use vouchsafe_journal::{Store, Writer};

use crate::harness::*;

fn busy() -> World {
    let world = World::new();
    let script = [
        read("README.md"),
        write("src/a.txt", "one"),
        edit("src/a.txt", "one", "two"),
        bash("git log --oneline"),
        background("sleep 300"),
        read(".env"),
        grep("two", "."),
    ];
    world.turn(FULL_ACCESS, script).exits(3);
    world.turn(&["--continue", "--grant", "write:b"], [write("b", "x"), write("c", "x")]).exits(3);
    world
}

/// Appends correctly signed records to a new session, and gives the problems that replay finds.
fn forged(records: impl FnOnce(&str) -> Vec<(&'static str, Value)>) -> Vec<String> {
    let world = World::new();
    world.turn(&["--trust"], []).exits(0);
    let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    let (mut writer, _) = Writer::open(&Store::new(world.state.clone()), &id).unwrap();
    for (kind, body) in records(world.work.to_str().unwrap()) {
        writer.append(kind, &body, &[]).unwrap();
    }
    writer.commit().unwrap();
    world.vouchsafe(&["audit", "verify"]).exits(0);
    let replay = world.vouchsafe(&["audit", "replay", "--json"]);
    let findings = replay.json()["findings"].as_array().unwrap().clone();
    replay.exits(if findings.is_empty() { 0 } else { 4 });
    findings.iter().map(|it| it["problem"].as_str().unwrap().to_owned()).collect()
}

fn ruling(path: String, verdict: &str, answer: Value) -> (&'static str, Value) {
    let action = json!({ "type": "write", "path": path });
    let source = json!({ "type": "profile", "profile": "manual" });
    let body = json!({
        "operation": "op9.1",
        "evaluator": vouchsafe_policy::EVALUATOR,
        "request": { "at": 0, "tool": "write_file", "action": action },
        "decision": { "verdict": verdict, "rule": "write-in-reach", "source": source },
        "answer": answer,
    });
    ("decision", body)
}

fn written(file: String) -> (&'static str, Value) {
    let body = json!({
        "operation": "op9.1", "tool": "write_file", "status": "done", "label": {}, "file": file,
    });
    ("outcome", body)
}

fn answer(kind: &str, by: &str) -> Value {
    json!({ "type": kind, "by": { "type": by, "name": "y" } })
}

#[test]
fn an_honest_session_replays() {
    let replay = busy().vouchsafe(&["audit", "replay", "--json"]).exits(0).json();
    assert_fields(&replay, json!({ "consistent": true, "decisions": 10, "grants": 3 }));
    assert_eq!(replay["effects"], 8);
    let approved = |work: &str| {
        let file = format!("{work}/a");
        vec![ruling(file.clone(), "ask", answer("yes", "keystroke")), written(file)]
    };
    assert!(forged(approved).is_empty());
}

#[test]
fn a_signed_wrong_verdict_is_caught() {
    let found = forged(|work| vec![ruling(format!("{work}/a"), "allow", Value::Null)]);
    assert_eq!(found, ["wrongVerdict"]);
}

#[test]
fn a_signed_effect_that_nothing_allowed_is_caught() {
    let yes = |file| ruling(file, "ask", answer("yes", "keystroke"));
    let at = |work: &str, name: &str| format!("{work}/{name}");
    let (_, mut fetched) = written(String::new());
    fetched["hosts"] = json!(["example.com:443"]);
    let found = [
        forged(|w| vec![written(at(w, "a"))]),
        forged(|w| vec![written(at(w, "a")), yes(at(w, "a"))]),
        forged(|w| vec![yes(at(w, "a")), written(at(w, "b"))]),
        forged(|w| vec![yes(at(w, "a")), written(at(w, "a")), written(at(w, "a"))]),
        forged(|w| vec![ruling(at(w, "a"), "ask", answer("no", "keystroke")), written(at(w, "a"))]),
        forged(|w| {
            fetched["file"] = at(w, "a").into();
            vec![yes(at(w, "a")), ("outcome", fetched)]
        }),
    ];
    found.iter().for_each(|it| assert_eq!(it, &["effectWithoutAllow"]));
}

#[test]
fn a_signed_grant_that_no_person_made_is_caught() {
    let change = json!({ "type": "profile", "value": "full-access" });
    for by in [
        json!({ "type": "rule", "name": "resume" }),
        json!({ "type": "policy-file" }),
        json!({ "type": "kept" }),
    ] {
        let found = forged(|_| vec![("authority", json!({ "change": change, "by": by }))]);
        assert_eq!(found, ["untracedGrant"]);
    }
    let found = forged(|work| vec![ruling(format!("{work}/a"), "ask", answer("yes", "rule"))]);
    assert_eq!(found, ["untracedGrant"]);
}

#[test]
fn an_extension_that_nothing_let_start_or_connect_is_caught() {
    let allowed = |action: Value, rule: &str, source: Value| {
        let (kind, mut body) = ruling(String::new(), "allow", Value::Null);
        body["request"]["action"] = action;
        body["decision"] = json!({ "verdict": "allow", "rule": rule, "source": source });
        (kind, body)
    };
    let guest =
        |standing| json!({ "type": "guest", "name": "a", "standing": standing, "command": {} });
    let start = || allowed(guest("declared"), "declared-extension", json!({ "type": "built-in" }));
    let ended = |name| {
        let body = json!({
            "operation": "op9.1", "tool": "extension", "status": "failed", "label": {}, "guest": name,
        });
        ("outcome", body)
    };
    assert!(forged(|_| vec![start(), ended("a")]).is_empty());
    assert_eq!(forged(|_| vec![start(), ended("b")]), ["effectWithoutAllow"]);
    let grant = |id| json!({ "type": "grant", "id": id });
    let unapproved = allowed(guest("approved"), "approved-extension", grant("a"));
    assert_eq!(forged(|_| vec![unapproved]), ["wrongVerdict"]);
    let net = json!({ "type": "net", "host": "a.test:443", "declared": ["a.test"] });
    let undeclared = allowed(net, "net:a.test", grant("declared"));
    assert_eq!(forged(|_| vec![start(), undeclared]), ["untracedGrant"]);
}

#[test]
fn another_policy_lists_what_it_would_have_changed() {
    let world = busy();
    let rules =
        "\u{feff}deny = [\"command:git log\", \"write:src/**\"]\r\nallow = [\"write:c\"]\r\n";
    world.write("../other.toml", rules);
    let compare = || {
        let replay = world.vouchsafe(&["audit", "replay", "--policy", "../other.toml", "--json"]);
        replay.exits(0).json()["candidate"].clone()
    };
    let changes = |it: &Value| -> Vec<String> {
        let said = |it: &Value| format!("{} {} {}", it["summary"], it["recorded"], it["verdict"]);
        it["changes"].as_array().unwrap().iter().map(|it| said(it).replace('"', "")).collect()
    };
    let mut expected = vec![
        "write_file src/a.txt allow deny", "edit_file src/a.txt allow deny",
        "bash git log --oneline allow deny", "write_file c ask allow",
    ];
    assert_eq!(changes(&compare()), expected);
    let same = world.vouchsafe(&["audit", "replay", "--all", "--policy", "default"]);
    same.exits(0).stdout.has("default would have changed 0 verdicts");

    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    expected.remove(2);
    let erased = compare();
    assert_eq!(changes(&erased), expected);
    assert_eq!(erased["undetermined"].as_array().unwrap().len(), 2);
    world.write("../other.toml", "deny = 1");
    let broken = world.vouchsafe(&["audit", "replay", "--policy", "../other.toml"]);
    broken.exits(2).stderr.has("other.toml:1:8");
}

#[test]
fn a_damaged_journal_is_not_replayed() {
    let world = busy();
    world
        .sh(&format!("sed -i '3s/\"time\":\"2/\"time\":\"1/' {:?}/journal.jsonl", world.session()));
    world.vouchsafe(&["audit", "replay", "--all"]).exits(4).stdout.has("record 2 was changed");
}
