//! The `grep` tool over 100,000 files, timed from the model's reply to its next request.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::fixture::{Fixture, require, time};
use crate::samples::compare;

const PATTERN: &str = r"needle_\w+";
/// The first waits for the workspace's index, which is built once a session.
const ROUNDS: usize = 1 + 15;

pub fn run() -> Result<()> {
    require("rg", "ripgrep")?;
    let fixture = Fixture::new(100_000)?;
    fs::write(fixture.work.join("d500/f50000.txt"), "a needle_here\n")?;
    let mut ripgrep = fixture.command("rg");
    ripgrep.args(["--line-number", PATTERN, "."]).stdout(Stdio::piped());
    let (ours, theirs) = fixture.scripted(ROUNDS + 1, |model| {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        model.request()?;
        for id in 0..ROUNDS {
            let started = Instant::now();
            model.call(id, "grep", json!({ "pattern": PATTERN }))?;
            let request = model.request()?;
            ours.push(started.elapsed());
            let found = String::from_utf8_lossy(&request).matches("f50000.txt:1:a needle").count();
            ensure!(found == id + 1, "grep did not find the line");
            theirs.push(time(&mut ripgrep)?);
        }
        model.finish()?;
        Ok((ours, theirs))
    })?;
    compare("grep in 100,000 files", &ours[1..], "rg", &theirs[1..]);
    println!("  the first search: {:.0?} and {:.0?}", ours[0], theirs[0]);
    Ok(())
}
