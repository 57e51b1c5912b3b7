//! `vouchsafe run`.

use rustix::process::Signal;

use crate::harness::*;

fn run(world: &World, flags: &[&str], script: &str) -> Output {
    world.vouchsafe(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
}

#[test]
fn the_program_keeps_its_streams_and_status_and_is_journalled() {
    as_each_user(|world| {
        let mut command = world.command(&world.program);
        command.args(["run", "--", "sh", "-c", "tee made; echo oops >&2; exit 7"]);
        let output = Process::start_with_input(&mut command, "piped").finish();
        output.exits(7).stderr.has("oops");
        assert_eq!([output.stdout, world.read("made")], ["piped", "piped"]);
        world.vouchsafe(&["activity"]).exits(0).stdout.has("failed    run sh -c 'tee made");
        world.vouchsafe(&["audit", "verify"]).exits(0);
    });
}

#[test]
fn the_program_is_confined_until_it_is_granted_more() {
    as_each_user(|world| {
        let script = "echo $DEPLOY_TOKEN; cat .env ~/notes/diary.txt";
        let confined = run(&world, &[], script);
        confined.exits(1).stderr.has("--grant read:.env");
        let grants = ["--grant=read:.env", "--grant=read:~/notes", "--grant=env:DEPLOY_TOKEN"];
        let granted = run(&world, &grants, script);
        for secret in [HOME_SECRET, DOTENV_SECRET, ENV_SECRET] {
            confined.stdout.lacks(secret);
            granted.exits(0).stdout.has(secret);
        }
    });
}

#[test]
fn failures_to_start_have_the_shells_codes_and_its_own_is_125() {
    let world = World::new();
    world.vouchsafe(&["run", "--", "no-such-program"]).exits(127).stderr.has("no-such-program");
    world.vouchsafe(&["run", "--", "./README.md"]).exits(126);
    run(&world, &["--add-dir", "../missing"], "true").exits(125).stderr.has("not a directory");
    run(&world, &["--no-such-flag"], "true").exits(125).stderr.has("--no-such-flag");
    run(&world, &[], "kill -TERM $$").exits(143);
}

#[test]
fn a_signal_is_passed_on() {
    let world = World::new();
    let script = "trap 'exit 9' INT; touch started; sleep 300 & wait";
    let program = Process::start(world.command(&world.program).args(["run", "sh", "-c", script]));
    eventually("the program starts", || world.has("started"));
    program.signal(Signal::INT);
    program.finish().exits(9);
}

#[test]
fn a_run_is_not_a_conversation_to_continue() {
    let world = World::new();
    world.turn(&[], [say("Remember me.")]).exits(0);
    run(&world, &[], "true").exits(0);
    world.turn(&["--continue"], []).exits(0);
    world.model.requests()[1].body.has("Remember me.");
}
