//! The write gate, through the built program, on each way that a call can reach it.

mod beside;
mod every_step;
mod git;
mod interruptions;
mod pairs;
mod protected;
mod races;
mod reflogs;
mod scarcity;
mod tidying;
mod undo;

use crate::harness::*;

impl Scene {
    #[track_caller]
    fn undo(&self, flags: &[&str]) -> Output {
        self.vouchsafe(&[&["undo"], flags].concat())
    }

    /// Every name, type, mode, link and content in the workspace, git's own aside.
    fn picture(&self) -> String {
        self.sh(
            "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort",
        )
    }
}

#[test]
fn beneath_another_listener_commands_are_traced_or_refused_with_the_cause() {
    let traced = Scene::new(Way::Traced);
    let tracer = "grep TracerPid /proc/self/status";
    if has_the_full_tier() {
        traced.passes(tracer).has("TracerPid:\t1");
        Scene::new(Way::Strongest).passes(tracer).has("TracerPid:\t0");
    }
    let weaker = Process::start(traced.runner().args(TIERS[1]).args(["--", "touch", "made"]));
    weaker.finish().exits(125).stderr.has("listener");
    assert!(!traced.has("made"));
}
