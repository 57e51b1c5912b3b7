//! What a command costs in a large workspace.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::fixture::{Fixture, time, time_in_rotation};
use crate::samples::compare;
use crate::turn::time_calls;

const FILES: usize = 100_000;
const ROUNDS: usize = 20;
const CALLS: usize = 50;
const CHANGE: &str = "echo more >> d0/f0.txt";

pub fn run() -> Result<()> {
    let small = Fixture::new(20)?;
    let large = Fixture::new(FILES)?;
    let packages = Fixture::new(20)?;
    fs::write(packages.work.join(".gitignore"), "node_modules\n")?;
    packages.fill("node_modules", FILES)?;
    let assets = Fixture::new(20)?;
    let make = "for n in $(seq 100); do head -c 7M /dev/urandom > asset$n; done; sync";
    time(assets.command("sh").args(["-ec", make]))?;

    let mut status = large.command("git");
    status.args(["status", "--short"]).stdout(Stdio::null());
    let run = |fixture: &Fixture| fixture.confined("full", &["true"]);
    let commands = [run(&small), run(&large), run(&packages), run(&assets), status];
    let [in_small, in_large, by_packages, by_assets, status] = time_in_rotation(commands, ROUNDS)?;
    compare("run -- true in 100,000 tracked files", &in_large, "git status", &status);
    compare(
        "run -- true beside 100,000 files in node_modules",
        &by_packages,
        "20 files",
        &in_small,
    );

    first_call("in 100,000 files", &large, &in_large)?;
    first_call("beside 700 MB of assets", &assets, &by_assets)?;
    for command in ["true", CHANGE] {
        let in_large = time_calls(&large, command, 1 + CALLS)?;
        let in_small = time_calls(&small, command, 1 + CALLS)?;
        let title = format!("bash {command}, after the first call, in 100,000 files");
        compare(&title, &in_large[1..], "20 files", &in_small[1..]);
    }
    Ok(())
}

fn first_call(place: &str, fixture: &Fixture, runs: &[Duration]) -> Result<()> {
    let before = stored(fixture)?;
    let mut calls = Vec::new();
    for _ in 0..ROUNDS {
        calls.extend(time_calls(fixture, CHANGE, 1)?);
    }
    compare(&format!("a turn's first command {place}"), &calls, "run -- true", runs);
    println!("  each turn stored {} KiB", (stored(fixture)? - before) / ROUNDS as u64);
    Ok(())
}

/// The size of vouchsafe's state, in KiB.
fn stored(fixture: &Fixture) -> Result<u64> {
    let output = fixture.command("du").arg("-sk").arg(fixture.state()).output()?;
    let text = String::from_utf8(output.stdout)?;
    Ok(text.split_whitespace().next().context("du printed nothing")?.parse()?)
}
