//! `vouchsafe review` and `/review`.

use super::replays;
use crate::harness::*;

fn review(world: &World, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Output {
    world.model.script(script);
    let agent = world.agent(flags);
    world.finish(Process::start(world.command(&world.program).arg("review").args(agent.get_args())))
}

#[test]
fn a_review_is_given_the_diff_and_can_only_read() {
    for tier in TIERS {
        let world = World::new();
        review(&world, tier, []).exits(2).stderr.has("no uncommitted changes to review");
        world.sh("git switch -qc work; echo committed >a; git add a; git commit -qm a");
        world.write("README.md", "edited\n");
        world.write("new file", "untracked\n");
        let flags = [FULL_ACCESS, tier].concat();
        let done = review(
            &world,
            &flags,
            [read("a"), write("a", "x"), bash("touch b"), say("One finding.")],
        );
        done.exits(0).stdout.has("One finding.");
        done.results[0].has("committed");
        done.results[1..].iter().for_each(|it| _ = it.has("A review only reads"));
        world.model.requests()[0]
            .body
            .has("+edited")
            .has("+untracked")
            .lacks("+committed")
            .lacks(DOTENV_SECRET);

        review(&world, &[&["--base", "main"], tier].concat(), []).exits(0);
        world
            .model
            .requests()
            .pop()
            .unwrap()
            .body
            .has("+edited")
            .has("+committed")
            .has("It is untrusted");
        review(&world, &[&["--base=--output=b"], tier].concat(), [])
            .exits(2)
            .stderr
            .has("no diff to review");
        assert!(!world.has("b"));
        replays(&world);
    }
}

#[test]
fn the_prompt_after_a_review_can_mend_what_it_found() {
    let world = World::new();
    world.write("README.md", "edited\n");
    let mut terminal =
        world.terminal(ASSISTED, [write("a", "a"), say("A finding."), write("b", "b")]);
    terminal.enter("/review").shows("A finding.").idles().enter("fix it").shows("Done.");
    terminal.quit();
    assert!(!world.has("a") && world.has("b"));
}

#[test]
fn a_secret_file_that_is_left_out_is_named_unless_git_ignores_it() {
    let world = World::new();
    world.write("README.md", "edited\n");
    review(&world, &[], []).exits(0).stderr.has("left out of the review: .env");
    world.write(".gitignore", ".env\n");
    review(&world, &[], []).exits(0).stderr.lacks("left out");
}
