//! `audit verify` and `activity` on a million records, beside `openssl dgst` of their journal.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::fixture::{Fixture, require, time};
use crate::samples::compare;
use crate::sessions::Sample;

const RECORDS: usize = 1_000_000;
const ROUNDS: usize = 7;
const GNU_TIME: &str = "/usr/bin/time";
const VERIFY: [&str; 5] = ["audit", "verify", "--session", "long", "--json"];
const ACTIVITY: [&str; 4] = ["activity", "--session", "long", "--json"];

/// The aims are 3 times the peer in under 50 MiB for the one, and 100 ms for the other.
pub fn run() -> Result<()> {
    require(GNU_TIME, "time")?;
    let (fixture, started) = (Fixture::new(20)?, Instant::now());
    Sample::take(&fixture)?.write("long", RECORDS)?;
    let [journal, pack] =
        ["journal.jsonl", "content.pack"].map(|it| fixture.state().join("sessions/long").join(it));
    let (lines, content) = (journal.metadata()?.len() >> 20, pack.metadata()?.len() >> 20);
    println!("a journal of {lines} MiB and a pack of {content} MiB, in {:.0?}", started.elapsed());

    let (verdict, verify_kib) = once(&fixture, &VERIFY)?;
    ensure!(verdict["records"].as_u64() >= Some(RECORDS as u64), "not every record was verified");
    let (shown, activity_kib) = once(&fixture, &ACTIVITY)?;
    ensure!(shown["records"].as_array().map(Vec::len) == Some(200), "rows are missing");
    ensure!(shown["partial"]["verifiedTo"] == verdict["head"]["seq"], "they are not the latest");

    let quietly = |command: &mut Command| time(command.stdout(Stdio::null()));
    let openssl =
        |files: &[_]| quietly(fixture.command("openssl").args(["dgst", "-sha256"]).args(files));
    let [mut verified, mut listed, mut hashed, mut both]: [Vec<Duration>; 4] = Default::default();
    for _ in 0..ROUNDS {
        verified.push(quietly(fixture.vouchsafe().args(VERIFY))?);
        listed.push(quietly(fixture.vouchsafe().args(ACTIVITY))?);
        hashed.push(openssl(&[&journal])?);
        both.push(openssl(&[&journal, &pack])?);
    }
    let title = "verifying a million records and their content";
    compare(title, &verified, "openssl, journal", &hashed);
    compare(title, &verified, "openssl, with pack", &both);
    println!("  most memory {:.1} MiB", verify_kib / 1024.0);
    compare("activity on a million records", &listed, "openssl, journal", &hashed);
    println!("  most memory {:.1} MiB", activity_kib / 1024.0);
    Ok(())
}

/// What a command prints, and its peak resident memory in KiB.
fn once(fixture: &Fixture, args: &[&str]) -> Result<(Value, f64)> {
    let mut timed = fixture.command(GNU_TIME);
    timed.args(["-f", "%M", env!("CARGO_BIN_EXE_vouchsafe")]).args(args);
    let output = timed.env("VOUCHSAFE_HOME", fixture.state()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{args:?} failed: {said}");
    Ok((serde_json::from_slice(&output.stdout)?, said.trim().parse().context("no peak memory")?))
}
