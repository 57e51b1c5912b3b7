//! The ledger, keys, and bundles from several machines.

use crate::harness::*;

fn machine(sessions: usize) -> World {
    let world = World::new();
    (0..sessions).for_each(|_| _ = world.turn(ASSISTED, [bash("echo remembered")]).exits(0));
    world
}

fn send(from: &World, flags: &[&str], to: &World, name: &str) {
    to.write("inbox/README", "");
    let file = to.work.join("inbox").join(name).display().to_string();
    from.vouchsafe(&[&["audit", "export", "-o", &file], flags].concat()).exits(0);
}

fn import(world: &World, text: &str) -> Output {
    let mut command = world.command(&world.program);
    Process::start_with_input(command.args(["audit", "key", "import"]), text).finish()
}

#[test]
fn verifying_all_names_its_key_and_notices_a_deleted_session_or_ledger() {
    let world = machine(2);
    let all = || world.vouchsafe(&["audit", "verify", "--all"]);
    all().exits(0).stdout.has(&world.public_key());
    let session = world.session();
    world.sh(&format!("mv {session:?} ../taken"));
    all().exits(4).stdout.has(session.file_name().unwrap().to_str().unwrap());
    world.vouchsafe(&["audit", "replay", "--all"]).exits(4).stderr.has("is gone");
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(4);
    let sent = world.vouchsafe(&[
        "audit",
        "verify",
        "--bundle",
        "../all.tar",
        "--key",
        &world.public_key(),
    ]);
    sent.exits(4).stdout.has("did not send");
    world.sh(&format!("mv ../taken {session:?}; rm -r \"$VOUCHSAFE_HOME/ledger\""));
    all().exits(4).stdout.has("the ledger is missing");
}

#[test]
fn a_journal_signed_with_another_key_fails() {
    let (world, other) = (machine(1), machine(0));
    other.sh(&format!("cp -a {:?} \"$VOUCHSAFE_HOME\"", world.state));
    other.vouchsafe(&["audit", "key", "rotate"]).exits(0);
    world.sh(&format!("cp -a {0:?}/sessions {0:?}/heads \"$VOUCHSAFE_HOME\"", other.state));
    world.vouchsafe(&["audit", "verify"]).exits(4).stdout.has(&world.public_key());
    world.vouchsafe(&["audit", "verify", "--key", &other.public_key()]).exits(0);
}

#[test]
fn sessions_go_on_after_a_rotation() {
    let world = machine(1);
    let old = world.public_key();
    world.vouchsafe(&["audit", "key", "rotate"]).exits(0).stdout.has(&old).has(&world.public_key());
    world.turn(&["--continue"], []).exits(0).results[0].has("remembered");
    world.vouchsafe(&["activity"]).exits(0).stdout.has("key-rotated");
    world.turn(&["--continue", "--fork"], []).exits(0).results[0].has("remembered");
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    world.vouchsafe(&["audit", "verify", "--all", "--key", &old]).exits(4);
}

#[test]
fn a_bundle_verifies_and_replays_elsewhere_given_only_the_public_key() {
    let (world, auditor) = (machine(1), machine(0));
    send(&world, &[], &auditor, "bare.tar");
    send(&world, &["--include-content"], &auditor, "full.tar");
    assert_eq!(auditor.sh("grep -l remembered inbox/*"), "inbox/full.tar\n");
    for bundle in ["inbox/bare.tar", "inbox/full.tar"] {
        let audit =
            |verb, key: &str| auditor.vouchsafe(&["audit", verb, "--bundle", bundle, "--key", key]);
        audit("verify", &world.public_key()).exits(0).stdout.has(&world.public_key());
        audit("replay", &world.public_key()).exits(0).stdout.has("1 decision replayed");
        for verb in ["verify", "replay"] {
            let refused = audit(verb, &machine(0).public_key());
            (refused.exits(4).stdout.clone() + &refused.stderr).has("not trusted");
        }
    }
    assert!(!auditor.state.exists());
}

#[test]
fn a_folder_of_bundles_shows_missing_machines_and_sessions() {
    let (one, two, auditor) = (machine(2), machine(1), machine(0));
    let roster = format!("\u{feff}# team\r\n{} laptop 1\r\n\r\n", one.public_key().to_uppercase());
    auditor.write("roster", format!("{roster}{}\tbuild\r\n", two.public_key()));
    let audit = |words: &[&str]| {
        auditor
            .vouchsafe(&[&["audit"], words, &["--bundle", "inbox", "--roster", "roster"]].concat())
    };
    send(&one, &[], &auditor, "latest.TAR");
    let partial = audit(&["verify", "--json"]).exits(4).json();
    assert_eq!(partial["missingMachines"], json!(["build"]));
    assert_eq!(partial["machines"][0]["missingSessions"].as_array().unwrap().len(), 1);
    audit(&["export", "--format", "html"]).exits(4).stdout.has("build sent no bundle");

    send(&one, &["--all"], &auditor, "all.tar");
    send(&two, &[], &auditor, "two.tar");
    audit(&["verify"]).exits(0).stdout.has("laptop 1").has("2, of 2 in its ledger");
    let rows = audit(&["export", "--format", "jsonl", "--class", "effect"]).exits(0).events();
    let machines: Vec<_> = rows.iter().map(|it| it["machine"].as_str().unwrap()).collect();
    assert_eq!(machines, ["build", "laptop 1", "laptop 1"]);

    auditor.write("inbox/junk.tar", "not an archive");
    audit(&["verify"]).exits(4).stdout.has("junk.tar: the bundle is refused");
    auditor.write("roster", format!("{roster}laptop 2\n"));
    audit(&["verify"]).exits(2).stderr.has("roster:4");
}

#[test]
fn two_histories_of_one_session_are_noticed() {
    let (world, auditor) = (machine(1), machine(0));
    auditor.write("roster", world.public_key());
    let verify = || auditor.vouchsafe(&["audit", "verify", "--bundle", "inbox", "--key", "roster"]);
    send(&world, &[], &auditor, "1.tar");
    world.sh("cp -a \"$VOUCHSAFE_HOME\" ../earlier");
    world.turn(&["--continue"], [bash("echo regretted")]).exits(0);
    send(&world, &[], &auditor, "2.tar");
    verify().exits(0);
    world.sh("rm -r \"$VOUCHSAFE_HOME\"; mv ../earlier \"$VOUCHSAFE_HOME\"");
    world.turn(&["--continue"], [bash("echo harmless")]).exits(0);
    send(&world, &[], &auditor, "3.tar");
    verify().exits(4).stdout.has("two histories");
}

#[test]
fn ci_signs_with_the_key_that_it_is_given_and_records_its_run() {
    let seed = "5a".repeat(32);
    let (mut runner, other) = (machine(0), machine(0));
    let public = import(&runner, &format!("{}\r\n", seed.to_uppercase())).exits(0).stdout.clone();
    assert_eq!(import(&other, &seed).exits(0).stdout, public);
    import(&other, &"5b".repeat(32)).exits(2).stderr.has("different signing key");
    import(&other, "hunter2").exits(2).stderr.has("64 hex digits").lacks("hunter2");
    runner.env.insert("GITHUB_RUN_ID", "4242".to_owned());
    runner.turn(&[], []).exits(0);
    runner.vouchsafe(&["audit", "verify", "--key", public.trim()]).exits(0);
    runner
        .vouchsafe(&["audit", "export", "--format", "html"])
        .exits(0)
        .stdout
        .has("github run 4242");
}
