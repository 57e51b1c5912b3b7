//! What a developer and a strong model expect of any agent.

mod commands;
mod instructions;
mod interface;
mod review;
mod schema;
mod steering;
mod subdirectory;
mod tools;
mod worktree;

/// A command that runs until the test writes `go`.
const PAUSE: &str = "touch up; until [ -e go ]; do sleep 0.05; done; echo finished";
const CTRL_X: &str = "\x18";

use crate::harness::*;

/// An offer takes no key until typing has paused.
fn take_offer(terminal: &Terminal, offer: &str, taken: &str) {
    terminal.shows(offer);
    eventually(taken, || {
        if terminal.window().contains(offer) {
            terminal.keys(CTRL_X);
            std::thread::sleep(std::time::Duration::from_millis(700));
        }
        terminal.count(taken) > 0
    });
}

#[track_caller]
fn replays(world: &World) {
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}
