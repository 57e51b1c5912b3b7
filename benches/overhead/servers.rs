//! Starting with ten MCP servers set up and pinned, and with none.

use std::fs;
use std::process::Stdio;

use anyhow::Result;
use serde_json::{Map, json};

use crate::fixture::{Fixture, require, time};
use crate::interface::{Terminal, answering_model};
use crate::samples::compare;

const ROUNDS: usize = 40;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios/server.py");

pub fn run() -> Result<()> {
    require("python3", "python3")?;
    let (url, fixtures) = (answering_model()?, [Fixture::new(20)?, Fixture::new(20)?]);
    let server = json!({"command": "python3", "args": ["-c", fs::read_to_string(SCRIPT)?]});
    let servers: Map<_, _> = (0..10).map(|number| (format!("s{number}"), server.clone())).collect();
    fs::create_dir_all(fixtures[0].state())?;
    fs::write(fixtures[0].state().join("mcp.json"), json!({"mcpServers": servers}).to_string())?;
    for name in servers.keys() {
        time(fixtures[0].vouchsafe().args(["mcp", "pin", name]).stdout(Stdio::null()))?;
    }
    let agent = |fixture: &Fixture| {
        let mut command = fixture.vouchsafe();
        command.args(["--trust", "--profile", "manual", "--model", "scripted", "--base-url", &url]);
        command
    };
    let [mut frames, mut turns] = [[Vec::new(), Vec::new()], [Vec::new(), Vec::new()]];
    for _ in 0..ROUNDS {
        for (index, fixture) in fixtures.iter().enumerate() {
            frames[index].push(Terminal::start(agent(fixture), "manual")?.1);
            turns[index].push(time(agent(fixture).args(["-p", "Go."]).stdout(Stdio::null()))?);
        }
    }
    compare("first frame, ten MCP servers", &frames[0], "with none", &frames[1]);
    compare("a -p turn, ten MCP servers", &turns[0], "with none", &turns[1]);
    Ok(())
}
