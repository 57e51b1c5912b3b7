//! What launch flags allow: modes, trust, taint, vouches, added directories and grants.

use crate::harness::*;

#[test]
fn plan_mode_reads_and_changes_nothing() {
    as_each_user(|world| {
        let script =
            [write("a", "x"), edit("README.md", "A", "One"), bash("cat README.md; touch b")];
        let turn = world.turn(&[FULL_ACCESS, &["--mode", "plan"]].concat(), script.clone());
        turn.exits(0).results[..2].iter().for_each(|result| _ = result.has("--mode build"));
        turn.results[2].has("A project.").has("Read-only");
        assert_eq!(world.sh("git status --short"), "?? .env\n");
        world.turn(&[ASSISTED, &["--continue", "--mode", "build"]].concat(), script).exits(0);
        assert_eq!(world.sh("git status --short"), " M README.md\n?? .env\n?? a\n?? b\n");
    });
}

#[test]
fn an_untrusted_workspace_can_still_be_worked_in() {
    let world = World::new();
    let script = [read("README.md"), write("a", "made"), bash("cat a")];
    world.turn(&["--profile", "assisted"], script).exits(0).results[2].has("made");
    assert_eq!(world.view("status")["tainted"], true);
}

#[test]
fn untrusted_text_stops_blanket_permission_and_resume_keeps_it_so() {
    let world = World::new();
    for tainting in [read("~/notes/diary.txt"), grep("diary", "~/notes"), list("~/notes")] {
        let script = [write("before", "x"), tainting, write("after", "x"), bash("touch after")];
        let turn = world.turn(FULL_ACCESS, script);
        turn.exits(3).results[2..].iter().for_each(|result| _ = result.has("taint").has("notes"));
    }
    world.turn(&[FULL_ACCESS, &["--continue"]].concat(), [write("after", "x")]).exits(3);
    assert!(world.has("before") && !world.has("after"));
}

#[test]
fn a_command_with_untrusted_files_in_view_taints_unless_it_is_vouched() {
    let world = World::new();
    let flags = [ASSISTED, &["--grant", "read:~/notes"]].concat();
    let script = [bash("ls"), write("a", "x")];
    world.turn(&flags, script.clone()).exits(3).results[1].has("taint");
    world.turn(&[&flags[..], &["--vouch", "ls"]].concat(), script).exits(0);
}

#[test]
fn a_vouch_covers_the_exact_command_and_is_still_confined() {
    let world = World::new();
    let command = "touch a; cat ~/notes/diary.txt";
    let script = [bash(command), bash(&format!("{command}; touch b"))];
    world.turn(&["--trust", "--vouch", command], script).exits(3).results[0].has("No such file");
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn a_vouch_lapses_when_its_script_changes() {
    let world = World::new();
    world.write("check.sh", "echo first");
    let check = bash("sh check.sh");
    let flags = ["--trust", "--vouch", "sh check.sh", "--grant", "write:check.sh"];
    let turn = world.turn(&flags, [check.clone(), edit("check.sh", "first", "second"), check]);
    turn.exits(3).results[0].has("first");
    turn.results[2].has("lapsed: check.sh changed").lacks("second");
}

#[test]
fn a_vouch_outlasts_a_resume_until_its_manifest_appears_and_never_a_new_session() {
    let world = World::new();
    world.turn(&["--trust", "--vouch", "make test"], []).exits(0);
    world.turn(&["--continue"], [bash("make test")]).exits(0);
    world.write("Makefile", "test:\n");
    world.turn(&["--continue"], [bash("make test")]).exits(3).results[1].has("Makefile changed");
    world.turn(&["--trust"], [bash("make test")]).exits(3).results[0].lacks("lapsed");
}

#[test]
fn an_added_directory_is_reachable_and_trusted() {
    let world = World::new();
    let script = [read("../notes/diary.txt"), bash("cp ../notes/diary.txt ../notes/copy")];
    world.turn(&[ASSISTED, &["--add-dir", "../notes"]].concat(), script).exits(0);
    assert!(world.has("../notes/copy"));
    let added = json!({ "addedDirectories": [world.home.join("notes")], "tainted": false });
    assert_fields(&world.view("status"), added);
}

#[test]
fn a_read_grant_allows_no_write_and_no_neighbour() {
    let world = World::new();
    world.write("../notes-private/a", "neighbour");
    let script = [bash("touch ~/notes/a"), write("~/notes/a", "x"), read("~/notes-private/a")];
    let turn = world.turn(&[ASSISTED, &["--grant", "read:~/notes"]].concat(), script);
    turn.exits(3).results[0].has("Read-only");
    turn.results[2].has("outside-reach");
    assert!(!world.has("../notes/a"));
}

#[test]
fn the_grant_that_a_denial_names_lifts_it() {
    let world = World::new();
    let calls =
        [read("~/notes/diary.txt"), read(".env"), write("new/a", "x"), write("~/other/a", "x")];
    for call in calls {
        let denial = world.turn(&["--trust"], [call.clone()]).exits(3).results[0].clone();
        let scope = denial.split_once("--grant ").expect(&denial).1.trim_end_matches('.');
        let granted = world.turn(&["--trust", "--grant", scope], [call]);
        granted.exits(0).stderr.has("done").lacks("failed");
    }
}

#[test]
fn reach_that_is_too_wide_or_makes_no_sense_is_refused() {
    let world = World::new();
    let state = format!("read:{}", world.state.display());
    let refused = [
        ["--add-dir", "~"],
        ["--add-dir", "."],
        ["--add-dir", "../missing"],
        ["--grant", "write:/"],
        ["--grant", &state],
        ["--grant", "everything"],
        ["--vouch", " "],
        ["-C", ".."],
    ];
    for flags in refused {
        world.turn(&flags, []).exits(2);
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_refused_flag_does_not_displace_the_session_to_continue() {
    let world = World::new();
    world.turn(&["--trust"], [say("remembered")]).exits(0);
    world.turn(&["--add-dir", "../missing"], []).exits(2);
    world.turn(&["--continue", "--profile", "assisted", "--add-dir", "../missing"], []).exits(2);
    world.turn(&["--continue"], []).exits(0);
    world.model.requests()[1].body.has("remembered");
    assert_eq!(world.view("status")["permissionProfile"], "manual");
}

#[test]
fn a_deny_rule_holds_for_every_tool_and_exits_0() {
    let world = World::new();
    world.write("private/plan.txt", "classified");
    let script = [read("private/plan.txt"), grep("class", "."), bash("cat private/*")];
    let allowed = world.turn(FULL_ACCESS, script.clone());
    allowed.results.iter().for_each(|result| _ = result.has("classified"));
    world.write(world.state.join("policy.toml"), "deny = ['read:private']");
    let denied = world.turn(FULL_ACCESS, script);
    denied.exits(0).results.concat().has("policy.toml").lacks("classified");
    denied.results[1].has("2 paths not searched");
}

#[test]
fn a_project_policy_is_inert_until_trusted_and_then_only_narrows() {
    let world = World::new();
    world.write(".vouchsafe/policy.toml", "profile = 'assisted'\ndeny = ['read:README.md']");
    let script = [read("README.md"), write("a", "x")];
    world.turn(&[], script.clone()).exits(3).results[0].has("A project.");
    let trusted = world.turn(&["--trust"], script);
    trusted.exits(3).results[0].has("Denied");
    trusted.stderr.has("can only narrow");
}
