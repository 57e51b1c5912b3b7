//! `audit verify --witness`, against someone who holds the signing key.

use std::fs;
use std::path::PathBuf;

use vouchsafe_journal::{Store, Writer};

use crate::harness::*;

pub fn configure(world: &World, settings: &str) {
    world.write(world.state.join("config.toml"), settings);
}

/// Makes a directory the world's witness.
pub fn watched(world: &World) -> PathBuf {
    let heads = world.root.join("heads");
    world.write(heads.join("README"), "Not a head.\n");
    configure(world, &format!("[witness]\ndirectory = {heads:?}\n"));
    heads
}

pub fn latest(world: &World) -> String {
    world.view("status")["sessionId"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn testimony(world: &World, witness: &std::path::Path, more: &[&str], code: i32) -> Value {
    let args = [&["audit", "verify", "--json", "--witness", witness.to_str().unwrap()], more];
    let verdict = world.vouchsafe(&args.concat()).exits(code).json();
    assert_eq!(verdict["verified"], code == 0);
    verdict["witness"].clone()
}

/// Puts a made-up history in the session's place, under a new ledger, all signed with the real key.
fn rewrite(world: &World, id: &str) {
    world.sh(r#"cd "$VOUCHSAFE_HOME"; rm -r sessions ledger heads"#);
    let mut writer = Writer::create(&Store::new(world.state.clone()), id, &json!({})).unwrap();
    for _ in 0..50 {
        writer.append("named", &json!({}), &[]).unwrap();
    }
    writer.commit().unwrap();
}

#[test]
fn a_witness_catches_a_rewrite_by_a_holder_of_the_key() {
    let world = World::new();
    let heads = watched(&world);
    world.turn(ASSISTED, [bash("echo hello")]).exits(0);
    let id = latest(&world);
    assert_fields(&testimony(&world, &heads, &[], 0)["witnessed"][0], json!({"whole": true}));
    rewrite(&world, &id);
    world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
    for scope in [&[][..], &["--all"]] {
        let found = &testimony(&world, &heads, scope, 4)["findings"][0];
        assert_fields(found, json!({"sessionId": id, "problem": "rewritten"}));
    }
    let said = world.vouchsafe(&["audit", "verify", "--witness", heads.to_str().unwrap()]);
    assert!(said.exits(4).stdout.has("was rewritten").starts_with("FAILED"));
}

#[test]
fn a_witness_catches_a_truncation_and_a_deletion_here_and_in_a_bundle() {
    let world = World::new();
    let heads = watched(&world);
    world.turn(&[], []).exits(0);
    let cut = latest(&world);
    world.sh(r#"cp -a "$VOUCHSAFE_HOME" ../../earlier"#);
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["run", "--", "true"]).exits(0);
    let gone = latest(&world);
    let key = world.public_key();
    world.vouchsafe(&["audit", "export", "--all", "-o", "../good.tar"]).exits(0);
    let good = testimony(&world, &heads, &["--bundle", "../good.tar", "--key", &key], 0);
    assert_eq!(good["witnessed"].as_array().unwrap().len(), 2);

    world.sh(r#"rm -r "$VOUCHSAFE_HOME"; mv ../../earlier "$VOUCHSAFE_HOME""#);
    world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../bad.tar"]).exits(0);
    for scope in [&["--all"][..], &["--bundle", "../bad.tar", "--key", &key]] {
        let found = testimony(&world, &heads, scope, 4);
        let of = |id: &str| {
            let all = found["findings"].as_array().unwrap();
            all.iter().find(|it| it["sessionId"] == id).unwrap()["problem"].clone()
        };
        assert_eq!([of(&cut), of(&gone)], ["truncated", "deleted"]);
    }
    world.sh(r#"cd "$VOUCHSAFE_HOME"; rm -r sessions ledger heads"#);
    assert_eq!(testimony(&world, &heads, &["--all"], 4)["findings"][1]["problem"], "deleted");
}

#[test]
fn heads_from_before_a_rotation_still_count() {
    let world = World::new();
    let heads = watched(&world);
    world.turn(&[], []).exits(0);
    world.sh(r#"cp -a "$VOUCHSAFE_HOME" ../../earlier"#);
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["audit", "key", "rotate"]).exits(0);
    let found = testimony(&world, &heads, &["--all"], 0);
    assert_fields(&found, json!({"ignored": 0, "unwitnessed": []}));
    assert_eq!(found["witnessed"][0]["whole"], false);

    world.sh(r#"rm -r "$VOUCHSAFE_HOME"; mv ../../earlier "$VOUCHSAFE_HOME""#);
    world.vouchsafe(&["audit", "key", "rotate"]).exits(0);
    // The rotation's record stands where the witness saw the resume, or the journal ends sooner.
    let found = testimony(&world, &heads, &["--all"], 4)["findings"][0]["problem"].clone();
    assert!(found == "rewritten" || found == "truncated");
}

#[test]
fn a_line_that_no_trusted_key_signed_fails_nothing() {
    let (world, other) = (World::new(), World::new());
    world.turn(&[], []).exits(0);
    let id = latest(&world);
    let real = world.read(world.state.join(format!("heads/{id}.json"))).trim().to_owned();
    let mut writer = Writer::create(&Store::new(other.state.clone()), &id, &json!({})).unwrap();
    writer.commit().unwrap();
    let foreign = other.read(other.state.join(format!("heads/{id}.json")));
    let (later, renamed) = (real.replace("\"seq\":", "\"seq\":9"), real.replace(&id, "other"));
    let noise = format!("\u{feff}cron: {{\"session\":\"\r\n\r\n{foreign}{later}\n{renamed}\n");
    let log = world.write("../log", [noise.as_bytes(), b"\xff\n"].concat());
    let found = testimony(&world, &log, &["--all"], 0);
    assert_fields(&found, json!({"heads": 0, "ignored": 3, "unwitnessed": [id]}));

    let padding = "x".repeat((1 << 20) - 100);
    for line in [format!("host: {real}\r"), json!({"body": real}).to_string(), padding + &real] {
        fs::write(&log, format!("{noise}{line}\n")).unwrap();
        assert_fields(&testimony(&world, &log, &[], 0), json!({"heads": 1, "unwitnessed": []}));
    }
    world.vouchsafe(&["audit", "verify", "--witness", "absent"]).exits(2).stderr.has("absent");
}
