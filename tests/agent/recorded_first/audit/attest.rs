//! `audit attest` and `audit verify --attestation`. `.ci/attestation` has cosign check one too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::witness::latest;
use crate::harness::*;

const FILE: &str = "../att.json";

/// A branch with a person's commit and a session's, and its attestation.
fn attested() -> World {
    let world = World::new();
    world.sh("git switch -qc work; echo 'by hand' > a.txt; git add a.txt; git commit -qm two");
    let script = [bash("echo regrettable >> a.txt; git commit -qam 'Quite regrettable'")];
    world.turn(ASSISTED, script).exits(0);
    world.vouchsafe(&["audit", "attest", "main..HEAD", "-o", FILE]).exits(0);
    world
}

fn envelope(world: &World) -> Value {
    serde_json::from_str(&world.read(FILE)).unwrap()
}

fn statement(world: &World) -> String {
    let payload = STANDARD.decode(envelope(world)["payload"].as_str().unwrap()).unwrap();
    String::from_utf8(payload).unwrap()
}

fn verify(world: &World, more: &[&str]) -> Output {
    let key = world.public_key();
    world.vouchsafe(&[&["audit", "verify", "--attestation", FILE, "--key", &key], more].concat())
}

#[test]
fn it_binds_the_last_commit_to_heads_policy_models_and_lines_and_holds_no_text() {
    let world = attested();
    assert_eq!(envelope(&world)["payloadType"], "application/vnd.in-toto+json");
    statement(&world).lacks("regrettable").lacks("Do the task").lacks("by hand");
    let statement: Value = serde_json::from_str(&statement(&world)).unwrap();
    let commits = world.sh("git rev-list main..HEAD");
    let commits: Vec<_> = commits.lines().collect();
    let id = latest(&world);
    assert_eq!(statement["subject"][0]["digest"]["gitCommit"], commits[0]);
    let predicate = &statement["predicate"];
    let made = json!([{"id": commits[0], "sessionId": id, "rewritten": false},
        {"id": commits[1], "sessionId": null, "rewritten": false}]);
    assert_fields(predicate, json!({"commits": made, "addedLines": 2, "attributedLines": 1}));
    assert_fields(&predicate["files"][0]["lines"][1], json!({"from": 2, "to": 2, "sessionId": id}));
    let session = &predicate["sessions"][0];
    assert_eq!(session["head"], world.vouchsafe(&["audit", "verify", "--json"]).json()["head"]);
    assert_eq!(session["models"][0]["model"], "scripted");
    assert!(session["policies"][0]["sha256"].is_string());
}

#[test]
fn it_verifies_at_its_commit_and_at_no_other() {
    let world = attested();
    verify(&world, &["--base", "main"]).exits(0).stdout.has("Verified");
    world.sh("git commit -q --amend -m other");
    verify(&world, &[]).exits(4).stdout.has("another commit");
    world.sh("git switch -q main");
    verify(&world, &[]).exits(4);
}

#[test]
fn a_range_that_leaves_out_commits_fails_against_the_base() {
    let world = attested();
    world.sh("rm ../att.json");
    world.vouchsafe(&["audit", "attest", "HEAD~..", "-o", FILE]).exits(0);
    verify(&world, &[]).exits(0);
    verify(&world, &["--base", "main"]).exits(4).stdout.has("leaves out 1 commit");
}

#[test]
fn a_bundle_must_hold_the_attested_heads() {
    let world = attested();
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    verify(&world, &["--bundle", "../all.tar"]).exits(0);
    world.sh(r#"cd "$VOUCHSAFE_HOME"; rm -r sessions ledger heads"#);
    world.turn(&[], []).exits(0);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../anew.tar"]).exits(0);
    verify(&world, &["--bundle", "../anew.tar"]).exits(4).stdout.has("as it was attested");
}

#[test]
fn an_altered_foreign_or_hostile_one_is_refused() {
    let world = attested();
    let good = envelope(&world);
    let with = |field: &str, value: Value| {
        let mut envelope = good.clone();
        envelope[field] = value;
        envelope.to_string()
    };
    let altered = statement(&world).replace(r#""attributedLines":1"#, r#""attributedLines":0"#);
    let hostile = [
        with("payload", STANDARD.encode(altered).into()),
        with("payload", "\u{1b}[2J".into()),
        with("payloadType", "\u{1b}[2J".into()),
        with("signatures", json!([])),
        with("signatures", vec![json!({"sig": STANDARD.encode([7; 64])}); 100_000].into()),
        "[".repeat(1 << 20),
        String::new(),
    ];
    for text in hostile {
        world.write(FILE, text);
        let refused = verify(&world, &[]);
        refused.exits(4).stderr.has("attestation").lacks("\u{1b}");
    }
    world.sh("truncate -s 1T ../att.json");
    verify(&world, &[]).exits(4).stderr.has("MiB");

    world.write(FILE, format!("\u{feff}{good:#}\n").replace('\n', "\r\n"));
    verify(&world, &[]).exits(0);
    let stranger = World::new().public_key();
    world.vouchsafe(&["audit", "verify", "--attestation", FILE, "--key", &stranger]).exits(4);
}

#[test]
fn nothing_is_attested_over_a_missing_session_a_bad_range_or_a_file() {
    let world = attested();
    let attest = |range, file| world.vouchsafe(&["audit", "attest", range, "-o", file]);
    attest("main..HEAD", FILE).exits(2).stderr.has("exists");
    attest("HEAD..HEAD", "../new").exits(2).stderr.has("no commit");
    attest("main..--output=x", "../new").exits(2).stderr.has("names no commit");
    std::fs::remove_dir_all(world.session()).unwrap();
    attest("main..HEAD", "../new").exits(4).stderr.has("nothing is attested");
    assert!(!world.has("../new"));
}

#[test]
fn the_manuals_check_passes_an_attested_request_and_no_other() {
    let manual = include_str!("../../../../docs/attribution.md");
    let section = manual.split("## A check for pull requests").nth(1).unwrap();
    let scripts: Vec<_> = section.split("```").filter_map(|it| it.strip_prefix("sh")).collect();
    let mut world = attested();
    let path = format!("{}:{}", world.program.parent().unwrap().display(), world.env["PATH"]);
    world.env.extend([("PATH", path), ("TMPDIR", world.root.display().to_string())]);
    world.sh("git init -q --bare ../forge; git remote add origin ../forge; git switch -q main
        mkdir .vouchsafe; echo \"$(vouchsafe audit key) laptop\" > .vouchsafe/roster
        git add .vouchsafe; git commit -qm roster; git switch -q work; git push -q --all");
    let passes = || {
        world.sh("git push -q origin work; rm -rf ../job; git clone -qb work ../forge ../job");
        let mut job = world.command("sh");
        job.args(["-c", scripts[1]]).current_dir(world.home.join("job"));
        job.env("VOUCHSAFE_HOME", world.root.join("of-the-job")).output().unwrap().status.success()
    };
    assert!(!passes());
    world.sh(scripts[0]);
    assert!(passes());
    world.sh("git commit -q --allow-empty -m later");
    assert!(!passes());
}

#[test]
fn a_commit_that_a_session_rebased_or_fetched_is_not_one_that_it_made() {
    let world = World::new();
    world.sh("git switch -qc work; git commit -q --allow-empty -m two --date '1 minute ago'
        git clone -qb main . other; cd other
        GIT_COMMITTER_DATE=@$(($(date +%s) - 60)) git commit -q --allow-empty -m theirs");
    let script = [bash("git pull -q --rebase other main; git commit -q --allow-empty -m own")];
    world.turn(ASSISTED, script).exits(0);
    let said = world.vouchsafe(&["audit", "attest", "main..HEAD", "-o", FILE]);
    said.exits(0).stdout.has("3, of which sessions made 1 and rebased or amended 1");
}

#[test]
fn a_commit_that_is_picked_or_amended_within_the_second_of_its_writing_counts_as_rewritten() {
    let world = World::new();
    // One second for all of them, which is not before the command's.
    let at = "export GIT_AUTHOR_DATE='@4000000000 +0000' GIT_COMMITTER_DATE='@4000000000 +0000'";
    world.sh(&format!(
        "{at}; git switch -qc side; echo 1 >a; git add a; git commit -qm picked
        git switch -qc topic main; echo 1 >b; git add b; git commit -qm persons"
    ));
    let work = "git commit -q --amend -m amended; git cherry-pick side; git commit -q --allow-empty -m own";
    world.turn(ASSISTED, [bash(&format!("{at}; {work}"))]).exits(0);
    world.vouchsafe(&["audit", "attest", "main..HEAD", "-o", FILE]).exits(0);
    let statement: Value = serde_json::from_str(&statement(&world)).unwrap();
    let commits = statement["predicate"]["commits"].as_array().unwrap();
    assert_eq!(commits.iter().map(|it| &it["rewritten"]).collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn a_session_that_ran_after_a_commit_wrote_none_of_it() {
    let world = World::new();
    world.sh("echo 'limit = 12345' >a.py; git add a.py; git commit -qm two");
    for change in ["s/12345/9/", "s/9/12345/"] {
        world.turn(ASSISTED, [bash(&format!("sed -i {change} a.py"))]).exits(0);
    }
    world.vouchsafe(&["audit", "attest", "HEAD~..HEAD", "-o", FILE]).exits(0);
    statement(&world).has(r#""addedLines":1,"#).has(r#""attributedLines":0"#);

    world.sh(&format!(
        "rm {FILE}; echo 'other = 678' >b.py; git add b.py
        GIT_COMMITTER_DATE=2020-01-01T00:00:00 git commit -qm three; rm b.py"
    ));
    world.turn(ASSISTED, [write("b.py", "other = 678\n")]).exits(0);
    world.vouchsafe(&["audit", "attest", "HEAD~..HEAD", "-o", FILE]).exits(0);
    statement(&world).has(r#""attributedLines":0"#).has("mayBeFrom");
}

fn predicate_of_last_commit(world: &World) -> Value {
    world.sh("rm -f ../att.json");
    world.vouchsafe(&["audit", "attest", "HEAD~..", "-o", FILE]).exits(0);
    serde_json::from_str::<Value>(&statement(world)).unwrap()["predicate"].take()
}

#[test]
fn it_binds_a_session_that_added_no_line_and_not_an_earlier_one() {
    let changes = [
        "sed -i /check_permission/d pay.py",
        "printf 'def pay(user):\\n    charge_the_card(user)\\n    check_permission(user)\\n' >pay.py",
        "rm pay.py",
        "git rm -q pay.py",
        "mv pay.py billing.py",
        "chmod +x pay.py",
        "ln -s pay.py link",
        "printf 'a\\0b' >logo.bin",
    ];
    for (change, is_agents) in changes.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let world = World::new();
        let code = "def pay(user):\n    check_permission(user)\n    charge_the_card(user)\n";
        world.turn(ASSISTED, [write("pay.py", code)]).exits(0);
        let earlier = latest(&world);
        world.sh("git add pay.py; git commit -qm two");
        match is_agents {
            true => _ = world.turn(ASSISTED, [bash(change)]).exits(0),
            false => _ = world.sh(change),
        }
        world.sh("git add -A; git reset -q .env; git commit -qm three");
        let predicate = predicate_of_last_commit(&world);
        let editors = Vec::from_iter(is_agents.then(|| latest(&world)));
        assert_eq!(predicate["files"][0]["changedBy"], json!(editors), "{change}");
        let sessions = predicate["sessions"].as_array().unwrap().iter();
        let bound: Vec<_> = sessions.map(|it| it["sessionId"].as_str().unwrap()).collect();
        assert_eq!(Vec::from_iter(bound.into_iter().filter(|it| *it != earlier)), editors);
    }
}

#[test]
fn a_short_line_stays_its_sessions_after_work_on_another_branch() {
    let world = World::new();
    world.sh("echo DEBUG = False >a.py; git add a.py; git commit -qm two; git switch -qc one");
    world.turn(ASSISTED, [bash("sed -i s/False/True/ a.py")]).exits(0);
    let id = latest(&world);
    world.sh("git commit -qam three; git switch -q main; sleep 1");
    world.turn(ASSISTED, [bash("printf '\\n\\ny = 2\\n' >>a.py")]).exits(0);
    world.sh("git commit -qam four; git switch -q one");
    assert_eq!(predicate_of_last_commit(&world)["files"][0]["lines"][0]["sessionId"], id);
}

#[test]
fn a_copy_of_a_sessions_file_and_a_file_too_large_to_follow_are_unknown() {
    let world = World::new();
    let code = "def total(value):\n    return value * rate_of_exchange + offset_of_things\n";
    world.turn(ASSISTED, [write("draft.py", code)]).exits(0);
    world.sh("cp draft.py final.py; git add final.py; git commit -qm two");
    let predicate = predicate_of_last_commit(&world);
    assert_eq!(predicate["doubtfulLines"], 2);
    assert_eq!(predicate["sessions"][0]["sessionId"], latest(&world));
    verify(&world, &[]).stdout.has("wrote 0 or more").has("2 more lines may be from");

    world.turn(ASSISTED, [bash("seq 1300000 >large")]).exits(0);
    world.sh("git add large; git commit -qm three");
    assert_eq!(predicate_of_last_commit(&world)["gaps"][0]["sessionId"], latest(&world));
}

#[test]
fn it_binds_one_that_changed_a_file_through_git_or_before_the_persons_edit() {
    let cases = [
        ("git checkout -q HEAD~ -- pay.py", ":", "changedBy"),
        ("mv pay.py billing.py", "echo more >>billing.py", "mayBeChangedBy"),
        ("chmod +x pay.py", "echo more >>pay.py", "mayBeChangedBy"),
    ];
    for (by_agent, by_person, field) in cases {
        let world = World::new();
        world.sh("seq 20 >pay.py; git add pay.py; git commit -qm two; echo 21 >>pay.py; git commit -qam three");
        world.turn(ASSISTED, [bash(by_agent)]).exits(0);
        world.sh(&format!("{by_person}; git add -A; git reset -q .env; git commit -qm four"));
        let predicate = predicate_of_last_commit(&world);
        assert_eq!(predicate["files"][0][field], json!([latest(&world)]), "{by_agent}");
        assert_eq!(predicate["sessions"][0]["sessionId"], latest(&world));
    }
}

#[test]
fn it_binds_one_that_changed_only_the_index() {
    let plant = "git update-index --add --cacheinfo 100644,$(echo 'grant_access(everyone)' | git hash-object -w --stdin)";
    let cases = [
        ("git rm -q --cached pay.py".to_owned(), 0),
        ("git update-index --chmod=+x pay.py".to_owned(), 0),
        ("git restore --staged --source=HEAD~ pay.py".to_owned(), 0),
        (format!("{plant},pay.py"), 1),
        (format!("{plant},new.py"), 1),
        (
            "echo 'grant_access(everyone)' >>pay.py; git add pay.py; git show HEAD:pay.py >pay.py"
                .to_owned(),
            1,
        ),
    ];
    for (by_agent, doubtful) in cases {
        let world = World::new();
        world.sh("seq 20 >pay.py; git add pay.py; git commit -qm two; echo 21 >>pay.py; git commit -qam three");
        world.turn(ASSISTED, [bash(&by_agent)]).exits(0);
        world.sh("git commit -qm four");
        let predicate = predicate_of_last_commit(&world);
        assert_eq!(predicate["files"][0]["changedBy"], json!([latest(&world)]), "{by_agent}");
        assert_eq!(predicate["doubtfulLines"], doubtful, "{by_agent}");
    }
}

#[test]
fn but_not_one_that_only_staged_or_unstaged_the_persons_work() {
    let cases = [
        ("echo 22 >>pay.py; seq 3 >new.py", "git add pay.py new.py"),
        ("echo 22 >>pay.py; git add pay.py", "git restore --staged pay.py"),
        ("rm pay.py", "git add -u"),
        ("chmod +x pay.py", "git add -u"),
        (":", "git reset -q HEAD~; git reset -q ORIG_HEAD; git reset -q HEAD~"),
        ("echo 22 >>pay.py", "git rm -q --cached pay.py; git reset -q"),
    ];
    for (by_person, by_agent) in cases {
        let world = World::new();
        world.sh("seq 20 >pay.py; git add pay.py; git commit -qm two; echo 21 >>pay.py; git commit -qam three");
        world.sh(by_person);
        world.turn(ASSISTED, [bash(by_agent)]).exits(0);
        world.sh("git commit -qam four");
        assert_fields(&predicate_of_last_commit(&world), json!({"sessions": [], "gaps": []}));
    }
}

#[test]
fn a_change_to_the_index_alone_is_found_beside_the_persons_edit_and_for_links_and_submodules() {
    let cases = [
        ("echo 22 >>pay.py", "100644,$(seq 3 20 | git hash-object -w --stdin),pay.py"),
        (
            "git update-index --split-index",
            "100644,$(seq 3 20 | git hash-object -w --stdin),pay.py",
        ),
        (":", "120000,$(printf elsewhere | git hash-object -w --stdin),link"),
        (":", "160000,$(git rev-parse HEAD),vendor"),
    ];
    for (by_person, entry) in cases {
        let world = World::new();
        world.sh("seq 20 >pay.py; ln -s pay.py link; git add pay.py link; git commit -qm two");
        world.sh(by_person);
        world
            .turn(ASSISTED, [bash(&format!("git update-index --add --cacheinfo {entry}"))])
            .exits(0);
        world.sh("git commit -qm three");
        let predicate = predicate_of_last_commit(&world);
        assert_eq!(predicate["files"][0]["changedBy"], json!([latest(&world)]), "{entry}");
        assert_eq!(predicate["gaps"], json!([]));
    }
}

#[test]
fn the_persons_line_stays_theirs_if_they_edit_it_after_a_command_has_staged_it() {
    let scene = Scene::new(Way::Strongest);
    scene.sh("echo 'a line of the person' >>README.md");
    let mut command = scene.shell();
    command.run("git add README.md");
    scene.sh("sed -i 's/a line/another/' README.md; git commit -qm two");
    command.finish();
    assert_fields(&predicate_of_last_commit(&scene), json!({"sessions": [], "gaps": []}));
}

#[test]
fn a_revert_stays_its_sessions_after_the_persons_rebase_and_a_switch_is_nobodys() {
    for (by_agent, is_agents) in [
        ("git revert --no-edit HEAD", true),
        ("git switch -q other; git commit -q --allow-empty -m x", false),
    ] {
        let world = World::new();
        world.sh("seq 20 >pay.py; git add pay.py; git commit -qm two; echo 'check(user)' >>pay.py
            git commit -qam three; git switch -qc other; sed -i 1d pay.py; git commit -qam four
            git switch -q main; git switch -qc work");
        world.turn(ASSISTED, [bash(by_agent)]).exits(0);
        world.sh("git reset -q --soft main; git commit -qm squashed");
        let editors = Vec::from_iter(is_agents.then(|| latest(&world)));
        assert_eq!(
            predicate_of_last_commit(&world)["files"][0]["changedBy"],
            json!(editors),
            "{by_agent}"
        );
    }
}

#[test]
fn a_file_that_the_person_renames_and_reformats_may_be_its_sessions() {
    let world = World::new();
    let code: String = (0..20)
        .map(|n| {
            format!(
                "def convert_{n}(value):\n    return lookup(value, 'unit_{n}', mode='strict')\n"
            )
        })
        .collect();
    world.turn(ASSISTED, [write("m.py", &code)]).exits(0);
    world.sh(r#"tr \' \" <m.py >n.py; rm m.py; git add n.py; git commit -qm two"#);
    assert_eq!(predicate_of_last_commit(&world)["doubtfulLines"], 40);
}
