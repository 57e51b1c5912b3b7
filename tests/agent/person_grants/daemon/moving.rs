//! The commands that change session, model or conversation, in an attached terminal.

use super::*;

#[test]
fn resume_leaves_a_running_turn_behind_and_clear_and_fork_stay_in_the_daemon() {
    let world = World::new();
    let _daemon = world.daemon();
    let terminal = world.attach(ASSISTED, [say("In the first."), bash(GATED), say("Gate passed.")]);
    terminal.enter("One.").shows("In the first.").idles();
    let first = rows(&world)[0]["sessionId"].as_str().unwrap().to_owned();
    terminal.enter("/clear").shows("A new session.");
    assert_eq!(reaches(&world, "parked")["sessionId"], first);

    terminal.enter("Two.").shows("at the gate").enter(&format!("/resume {first}")).shows("Resumed");
    let second = reaches(&world, "streaming")["sessionId"].as_str().unwrap().to_owned();
    world.write("go", "");
    eventually("the turn ends", || rows(&world).iter().all(|row| row["state"] == "idle"));
    terminal.idles().text().lacks("Gate passed.");
    terminal.enter(&format!("/resume {second}")).shows("Gate passed.");
    terminal.idles().enter("/fork").shows("You are in the fork").enter("Three.").shows("Done.");
    world.model.requests().last().unwrap().body.has("Gate passed.").lacks("In the first.");
    assert_eq!(rows(&world).len(), 3);
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}

#[test]
fn the_model_side_conversations_jobs_and_rewinding_work_across_the_socket() {
    let world = World::new();
    let _daemon = world.daemon();
    let script = [background("echo from the job; sleep 600"), say("Started."), say("An aside.")];
    let terminal = world.attach(ASSISTED, script);
    terminal.enter("One.").shows("Started.").idles().enter("/jobs").shows("[running]");
    terminal.enter("/close").shows("a job is running").enter("/jobs stop");
    eventually("the job ends", || rows(&world)[0]["jobs"] == 0);
    let observer = join(&world, &["--observe"]);
    observer.shows("Started.");
    terminal.enter("/side Why?").shows("An aside.").idles();
    terminal.enter("/model another").shows("The model is another").enter("Two.").shows("Done.");
    assert_eq!(world.model.requests().last().unwrap().json()["model"], "another");
    observer.shows("An aside.").shows("another · build");
    terminal.idles().enter("/check").shows("all-verified");
    terminal.idles().enter("/rewind 2").shows("Rewind what?").keys("\r");
    eventually("the prompt is handed back", || terminal.window().contains("──\n> Two."));
}
