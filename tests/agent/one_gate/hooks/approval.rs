//! A project's hook runs only as a person approved it.

use super::*;

const SCRIPT: &str = "echo ran >> log/runs\n";

fn definition(grants: &str) -> String {
    hook(
        "check",
        "before-tool",
        "sh check.sh",
        &format!("grants = ['read:.', 'write:log'{grants}]"),
    )
}

fn project() -> World {
    let world = World::new();
    world.write(".vouchsafe/hooks.toml", definition(""));
    world.write("check.sh", SCRIPT);
    world.write("log/runs", "");
    world
}

fn runs(world: &World) -> usize {
    world.read("log/runs").lines().count()
}

/// The value for `--approve`.
pub fn flag(world: &World) -> String {
    let listed = world.vouchsafe(&["hooks", "--trust", "--json"]).exits(0).json();
    listed["hooks"][0]["approveWith"].as_str().unwrap().replace("--approve ", "")
}

#[test]
fn with_nobody_to_ask_only_its_digest_lets_it_run() {
    let world = project();
    let approval = flag(&world);
    assert_eq!(approval, flag(&project()), "another checkout has another digest");
    let approved = ["--trust", "--approve", &approval];
    let turn = world.turn(FULL_ACCESS, [list("."), list(".")]);
    assert_eq!(turn.exits(0).stderr.matches(&approval).count(), 1, "{}", turn.stderr);
    world.turn(&["--no-trust", "--approve", &approval], [list(".")]).exits(0);
    assert_eq!(runs(&world), 0);
    world.turn(&approved, [list(".")]).exits(0);
    world.turn(&["--continue"], [list(".")]).exits(0);
    assert_eq!(runs(&world), 2);
    replays(&world);

    for (path, changed, same) in [
        ("check.sh", format!("{SCRIPT}true"), SCRIPT.to_owned()),
        (".vouchsafe/hooks.toml", definition(", 'env:HOME'"), definition("")),
        (".vouchsafe/hooks.toml", definition("") + "trusted = true", definition("")),
        (".vouchsafe/hooks.toml", definition("") + "env.BASH_ENV = 'x'", definition("")),
    ] {
        world.write(path, changed);
        world.turn(&approved, [list(".")]).results[0].has("The hook failed").lacks("README");
        world.write(path, same);
    }
    assert_eq!(runs(&world), 2);
    world.turn(&["--approve", "hook/check"], []).exits(2).stderr.has("NAME=DIGEST");
}

#[test]
fn a_yes_is_kept_until_something_changes_or_it_is_revoked() {
    let world = project();
    let mut terminal = world.terminal(&["--trust"], [list("."), list("."), say("First over.")]);
    terminal.enter("go").shows("Runs: sh check.sh").shows("Files that it runs: check.sh");
    terminal.shows("Grants: read:., write:log").answer("Let hook/check run", "Y");
    terminal.shows("First over.").idles();
    terminal.quit();
    world.turn(&["--trust"], [list(".")]).exits(0);
    assert_eq!(runs(&world), 3);
    replays(&world);

    world.write("check.sh", format!("{SCRIPT}true"));
    let mut terminal = world.terminal(&["--trust"], [list("."), say("Second over.")]);
    terminal.enter("go").shows("Its approval has lapsed: ./check.sh changed.");
    terminal.answer("Let hook/check run", "Y").shows("Second over.").idles();
    terminal.enter("/hooks revoke check").shows("revoked hook/check");
    terminal.enter("/hooks").shows("unapproved: before-tool");
    terminal.quit();
    replays(&world);
    world.turn(&["--trust"], [list(".")]).exits(0);
    assert_eq!(runs(&world), 4);
}

#[test]
fn a_change_while_the_question_is_open_does_not_run() {
    let world = project();
    let mut terminal = world.terminal(&["--trust"], [list("."), say("All over.")]);
    terminal.enter("go").shows("Let hook/check run");
    world.write("check.sh", format!("{SCRIPT}true"));
    terminal.answer("Let hook/check run", "y").shows("it changed while").shows("All over.");
    world.vouchsafe(&["activity"]).exits(0).stdout.has("hook/check").lacks("running");
    terminal.quit();
    assert_eq!(runs(&world), 0);
}

#[test]
fn an_approved_hook_is_not_lost_to_a_broken_file() {
    let world = project();
    let approval = flag(&world);
    world.write(".vouchsafe/hooks.toml", definition("") + "oops");
    world.turn(&["--trust", "--approve", &approval], []).exits(1).stderr.has("/hooks revoke check");
    assert!(world.model.requests().is_empty());
    world.turn(&["--trust"], []).exits(0).stderr.has("a hook is left out");
}

#[test]
fn a_side_conversation_does_not_decline_for_the_person() {
    let world = project();
    let script = [list("."), say("Side over."), list("."), say("Main over.")];
    let mut terminal = world.terminal(&["--trust"], script);
    terminal.enter("/side look").shows("Side over.").idles();
    terminal.enter("go").answer("Let hook/check run", "y").shows("Main over.").idles();
    terminal.quit();
    assert_eq!(runs(&world), 1);
}

#[test]
fn a_no_to_a_lapsed_hook_lasts_for_one_turn() {
    let world = project();
    let approval = flag(&world);
    world.write("check.sh", format!("{SCRIPT}true"));
    let script = [list("."), list("."), say("First over."), list("."), say("Second over.")];
    let mut terminal = world.terminal(&["--trust", "--approve", &approval], script);
    terminal.enter("go").answer("Let hook/check run", "n").shows("First over.").idles();
    terminal.enter("again").answer("Let hook/check run", "y").shows("Second over.").idles();
    terminal.enter("/hooks revoke Check").shows("revoked hook/check");
    terminal.quit();
    assert_eq!(runs(&world), 1);
}

#[test]
fn no_line_of_its_command_passes_for_a_line_of_the_question() {
    let world = World::new();
    let command = "true\nGrants: none";
    world.write(".vouchsafe/hooks.toml", hook("x", "before-turn", command, "grants = ['read:.']"));
    let mut terminal = world.terminal(&["--trust"], [say("All over.")]);
    terminal.enter("go").shows("│ Grants: none").shows("Grants: read:.");
    terminal.answer("Let hook/x run", "n").shows("All over.");
    terminal.quit();
}
