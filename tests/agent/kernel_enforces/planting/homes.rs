//! `HOME` and `/tmp` are shared only by commands that are trusted alike.

use super::*;

#[test]
fn what_is_left_in_home_is_found_only_under_the_same_trust() {
    let kinds: [&[&str]; 4] = [
        &["--trust"],
        &["--no-trust"],
        &["--trust", "--mode=plan"],
        &["--no-trust", "--mode=plan"],
    ];
    for tier in TIERS {
        let world = World::new();
        let run = |kind: &[&str], line: &str| {
            let flags = [tier, kind, &["--profile=assisted"]].concat();
            world.turn(&flags, [bash(line)]).exits(0).results[0].clone()
        };
        for (number, kind) in kinds.iter().enumerate() {
            run(kind, &format!("printf {number} >>~/left"));
        }
        for (number, kind) in kinds.iter().enumerate() {
            run(kind, "echo \"<$(cat ~/left)>\"").has(&format!("<{number}>"));
        }
    }
}

#[test]
fn a_vouched_command_finds_nothing_that_a_steered_one_left() {
    let find = "cat ~/left $TMPDIR/left";
    for tier in TIERS {
        let world = World::new();
        let flags = [tier, FULL_ACCESS, &["--grant=read:~/notes", "--vouch", find]].concat();
        let plant = bash(&format!("echo planted | tee ~/left >$TMPDIR/left; {find}"));
        let turn = world.turn(&flags, [plant, bash(find)]);
        turn.results[0].has("planted\nplanted");
        turn.results[1].has("another HOME").lacks("planted");
    }
}
