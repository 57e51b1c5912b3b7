//! Where hooks meet attachments, undo and other questions.

use super::*;
use crate::kernel_enforces::network::behind_a_proxy;

#[test]
fn what_came_with_a_blocked_prompt_does_not_go_with_the_next() {
    let world = hooked("before-turn", &format!("if grep -q Friday; then {BLOCK}; fi"), "");
    world.write("plan.txt", "THE-PLAN");
    let mut terminal = world.terminal(&["--trust"], [say("First over."), say("Second over.")]);
    terminal.enter("Deploy @plan.txt on Friday").shows("was not sent").idles();
    terminal.enter("Say hello").shows("First over.").idles();
    world.model.heard().has("Say hello").lacks("THE-PLAN");
    terminal.enter("Deploy @plan.txt on Monday").shows("Second over.").idles();
    terminal.quit();
    world.model.heard().has("THE-PLAN");
    replays(&world);
}

#[test]
fn undo_takes_back_what_a_turns_hooks_changed() {
    let more = "grants = ['write:.']\ntrusted = true";
    let hooks = [
        hook("stamp", "before-turn", "echo turn >> stamps", more),
        hook("format", "after-tool", "sed -i s/Edited/Formatted/ README.md", more),
    ];
    for tier in TIERS {
        let world = with_hooks(World::new(), &hooks);
        let (readme, change) = (world.read("README.md"), edit("README.md", "A project", "Edited"));
        let script = [say("First over."), change, say("Second over.")];
        let mut terminal = world.terminal(&[ASSISTED, tier].concat(), script);
        terminal.enter("one").shows("First over.").idles();
        terminal.enter("two").shows("Second over.").idles();
        world.read("README.md").has("Formatted");
        terminal.enter("/undo").shows("Restored README.md").shows("Restored stamps").idles();
        terminal.text().lacks("job");
        terminal.quit();
        assert_eq!((world.read("README.md"), world.read("stamps")), (readme, "turn\n".into()));
        replays(&world);
    }
}

#[test]
fn a_hooks_question_joins_that_of_a_fetch() {
    let (world, server) = behind_a_proxy(hooked("before-tool", ASK, ""));
    let fetch = || call("fetch", json!({"url": "http://own.invalid/a"}));
    world.turn(FULL_ACCESS, [fetch()]).exits(3).results[0].has("hook/guard asks about it");
    server.heard().lacks("own.invalid");
    let mut terminal = world.terminal(&["--trust"], [fetch(), say("All over.")]);
    terminal.enter("go").shows("hook/guard says: look twice");
    terminal.answer("Fetch from own.invalid", "y").shows("All over.");
    terminal.quit();
    server.heard().has("own.invalid");
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}
