//! One command outside the sandbox, on a person's yes.

use crate::harness::*;

const PUSH: &str = "git push -u origin main";

fn outside(command: &str) -> Reply {
    call("bash", json!({"command": command, "outside_sandbox": true}))
}

fn with_remote(world: &World) -> impl Fn() -> bool {
    world.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git");
    || !world.sh("git ls-remote origin").is_empty()
}

#[test]
fn an_approved_push_reaches_the_remote_and_is_recorded_as_unconfined() {
    as_each_user(|world| {
        let pushed = with_remote(&world);
        let terminal = world.terminal(ASSISTED, [bash(PUSH), outside(PUSH), outside(PUSH)]);
        terminal.enter("Push.").shows("OUTSIDE THE SANDBOX").shows("█ Press y n r");
        assert!(!pushed());
        terminal.answer(PUSH, "y").shows("✓ bash exit 0").shows_times("█ $ git push", 2);
        terminal.answer(PUSH, "n").shows("Done.");
        assert!(pushed());
        assert_eq!(world.sh("git config branch.main.remote"), "origin\n");
        assert_eq!(world.vouchsafe(&["activity"]).stdout.matches("[unconfined]").count(), 1);
        assert_eq!(world.view("status")["tainted"], true);
    });
}

#[test]
fn no_flag_vouch_or_profile_answers_for_the_person() {
    let world = World::new();
    let pushed = with_remote(&world);
    let vouched = [FULL_ACCESS, &["--vouch", PUSH]].concat();
    world.turn(&vouched, [outside(PUSH)]).exits(3).results[0].has("outside-sandbox");
    world.turn(&["--profile", "full-access"], [outside(PUSH)]).exits(0).results[0]
        .has("untrusted-workspace");
    let policy = world.write("../rules.toml", "deny = ['outside-sandbox']");
    let terminal =
        world.terminal(&["--trust", "--policy", policy.to_str().unwrap()], [outside(PUSH)]);
    terminal.enter("Push.").shows("denied bash").shows("Done.");
    assert!(!pushed());
}

#[test]
fn it_has_the_persons_terminal_and_environment_but_not_the_providers_key() {
    let world = World::new();
    let command = "echo asking-$((1+1)); read word </dev/tty; echo got-$word $DEPLOY_TOKEN $VOUCHSAFE_API_KEY";
    let terminal = world.terminal(ASSISTED, [outside(command)]);
    terminal.enter("Go.").answer("OUTSIDE", "y").shows("asking-2").enter("phrase").shows("Done.");
    world.model.heard().has("got-phrase").has(ENV_SECRET).lacks(KEY).lacks("secret:provider-key");
}

#[test]
fn a_program_that_the_agent_put_on_the_path_is_not_run_by_its_bare_name() {
    let mut world = World::new();
    world.write(".venv/bin/git", "#!/bin/sh\necho planted-$((1+1))\n");
    world.sh("chmod +x .venv/bin/git; ln -s work/.venv ~/venv");
    let (work, home) = (world.work.display(), world.home.display());
    world.env.insert("PATH", format!("{work}/.venv/bin:{home}/venv/bin:.venv/bin:/usr/bin:/bin"));
    world.sh("git --version").has("planted-2");
    let terminal = world.terminal(ASSISTED, [outside("git --version")]);
    terminal.enter("Go.").answer("OUTSIDE", "y").shows("Done.");
    world.model.heard().has("git version").lacks("planted-2");
}
