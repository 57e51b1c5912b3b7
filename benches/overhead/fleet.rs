//! `audit blame` and `audit check` over many real sessions, each of which changed the file.

use std::process::Stdio;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::fixture::{Fixture, time_in_rotation};
use crate::samples::compare;

const SESSIONS: usize = 2_000;
const LINES: usize = 200;
const ROUNDS: usize = 7;
/// No session had these rules, so every call is decided again.
const POLICY: &str = "max_profile = 'assisted'\nproviders = ['127.0.0.1']\nhosts = []
    deny = ['read:customers/', 'write:migrations/', 'command:git push']";

/// The aim is twice the time of `audit verify --all`.
pub fn run() -> Result<()> {
    let fixture = Fixture::new(20)?;
    std::fs::write(fixture.work.join("code.py"), "pass\n".repeat(LINES))?;
    std::fs::write(fixture.work.join("../policy.toml"), POLICY)?;
    for number in 0..SESSIONS {
        let line = number * 7 % LINES + 1;
        let edit = format!("sed -i '{line}c value_{number} = compute({number})' code.py");
        fixture.scripted(3, |model| {
            model.request()?;
            model.call_bash(0, &edit)?;
            model.request()?;
            model.finish()
        })?;
    }
    let blamed = fixture.vouchsafe().args(["audit", "blame", "code.py", "--json"]).output()?;
    let blamed: Value = serde_json::from_slice(&blamed.stdout)?;
    let lines = blamed["lines"].as_array().into_iter().flatten();
    let attributed = lines.filter(|it| it["sessionId"].is_string()).count();
    ensure!(attributed == LINES, "only {attributed} lines have a session");

    let audit = |words: &str| {
        let mut command = fixture.vouchsafe();
        command.arg("audit").args(words.split(' ')).stdout(Stdio::null());
        command
    };
    let commands = ["verify --all", "blame code.py", "check --all --policy ../policy.toml"];
    let [verify, blame, check] = time_in_rotation(commands.map(audit), ROUNDS)?;
    compare("audit blame over 2,000 sessions", &blame, "audit verify --all", &verify);
    compare("audit check over 2,000 sessions", &check, "audit verify --all", &verify);
    Ok(())
}
