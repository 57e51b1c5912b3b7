//! `audit verify` on a real session's journal, damaged in every place.

mod activity;
mod attest;
mod blame;
pub mod check;
mod erase;
mod export;
mod fleet;
mod lab;
mod links;
mod long;
mod paths;
mod provenance;
mod replay;
mod sending;
mod telemetry;
mod tunables;
mod witness;
mod worktrees;

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

struct Recorded {
    world: World,
    journal: PathBuf,
    lines: Vec<String>,
}

impl Recorded {
    fn new() -> Self {
        let world = World::new();
        world.turn(ASSISTED, [bash("echo remembered")]).exits(0);
        assert_eq!(
            world.vouchsafe(&["audit", "verify", "--json"]).exits(0).json()["verified"],
            true
        );
        let journal = world.session().join("journal.jsonl");
        let lines = world.read(&journal).split_inclusive('\n').map(str::to_owned).collect();
        Self { world, journal, lines }
    }

    fn first_bad(&self, damage: impl FnOnce(&mut Vec<String>)) -> usize {
        let mut lines = self.lines.clone();
        damage(&mut lines);
        fs::write(&self.journal, lines.concat()).unwrap();
        let verdict = self.world.vouchsafe(&["audit", "verify", "--json"]).exits(4).json();
        verdict["firstBadSequence"].as_u64().unwrap() as usize
    }

    /// `damage` is done at each record but the `spared` last ones, and must be found there.
    #[track_caller]
    fn finds_each(&self, spared: usize, damage: impl Fn(&mut Vec<String>, usize)) {
        let places: Vec<_> = (0..self.lines.len() - spared).collect();
        let found = places.iter().map(|&seq| self.first_bad(|lines| damage(lines, seq)));
        assert_eq!(found.collect::<Vec<_>>(), places);
    }
}

fn change(lines: &mut [String], seq: usize) {
    lines[seq] = lines[seq].replacen(r#""time":"2"#, r#""time":"1"#, 1);
}

#[test]
fn any_changed_record_is_named() {
    Recorded::new().finds_each(0, |lines, seq| change(lines, seq));
}

#[test]
fn any_dropped_record_is_named() {
    Recorded::new().finds_each(0, |lines, seq| _ = lines.remove(seq));
}

#[test]
fn any_reordered_record_is_named() {
    Recorded::new().finds_each(1, |lines, seq| lines.swap(seq, seq + 1));
}

#[test]
fn a_tail_cut_anywhere_is_named() {
    Recorded::new().finds_each(0, |lines, seq| lines.truncate(seq));
}

#[test]
fn an_appended_record_is_named_even_if_it_is_chained() {
    let recorded = Recorded::new();
    let (count, last) = (recorded.lines.len(), recorded.lines.last().unwrap());
    let mut forged: Value = serde_json::from_str(last).unwrap();
    forged["seq"] = count.into();
    forged["prev"] = vouchsafe_journal::Hash::of(last.trim_end().as_bytes()).to_string().into();
    for line in [last.clone(), format!("{forged}\n"), "{\"seq\":".to_owned()] {
        assert_eq!(recorded.first_bad(|lines| lines.push(line)), count);
    }
}

#[test]
fn damage_is_shown_by_activity_and_stops_a_resume() {
    let recorded = Recorded::new();
    recorded.first_bad(|lines| change(lines, 3));
    let world = recorded.world;
    world.vouchsafe(&["audit", "verify"]).exits(4).stdout.has("FAILED").has("record 3");
    let activity = world.vouchsafe(&["activity", "--json"]).exits(4).json();
    assert_fields(&activity, json!({ "complete": false, "corruptCount": 1 }));
    world.turn(&["--continue"], []).exits(4);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn changed_content_fails_and_is_never_replayed_to_the_model() {
    let Recorded { world, journal, .. } = Recorded::new();
    world.sh(&format!(
        "sed -i s/remembered/remodelled/ {:?}",
        journal.with_file_name("content.pack")
    ));
    world.vouchsafe(&["audit", "verify"]).exits(4);
    world.turn(&["--continue"], []).exits(4);
    world.model.heard().lacks("remodelled");
}

#[test]
fn an_older_session_does_not_stand_in_for_a_deleted_one() {
    let Recorded { world, .. } = Recorded::new();
    world.turn(&[], []).exits(0);
    fs::remove_dir_all(world.session()).unwrap();
    world.vouchsafe(&["audit", "verify"]).exits(4);
    world.turn(&["--continue"], []).exits(4);
}

#[test]
fn the_chain_itself_holds_no_prompt_command_or_output() {
    let Recorded { world, lines, .. } = Recorded::new();
    lines.concat().has("decision").lacks("remembered").lacks("Do the task");
    world.stored().has("remembered");
}
