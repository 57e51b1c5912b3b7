//! A step of a turn after a long compacted history, beside one after a short history.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::fixture::{Fixture, require};
use crate::model::Model;
use crate::samples::compare;

const CALLS: usize = 2_000;
/// How many calls each figure is taken from. They span several compactions.
const SAMPLE: usize = 100;
const WINDOW: u64 = 32_000;
/// About 1,000 tokens of output.
const COMMAND: &str = "seq 1000";

#[derive(Default)]
struct Steps {
    times: Vec<Duration>,
    request_bytes: Vec<usize>,
    memory_kib: Vec<u64>,
    summaries: usize,
}

pub fn run() -> Result<()> {
    require("bash", "bash")?;
    let (fixture, listener) = (Fixture::new(20)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    let address = listener.local_addr()?;
    let mut agent = fixture.vouchsafe();
    agent.args(["-p", "Go.", "--trust", "--profile", "assisted", "--model", "scripted"]);
    agent.args(["--provider", "openai-compatible", "--max-turns", &(2 * CALLS).to_string()]);
    agent.args(["--base-url", &format!("http://{address}/v1")]);
    let agent = agent.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let pid = agent.id();
    let script = thread::spawn(move || play(Model::new(listener), pid));
    let output = agent.wait_with_output()?;
    // Wakes a script that is still waiting for the agent.
    drop(TcpStream::connect(address));
    let steps = script.join().map_err(|_| anyhow!("the scripted model panicked"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Steps { times, request_bytes, memory_kib, summaries } = steps?;

    let (short, long) = (SAMPLE..2 * SAMPLE, CALLS - SAMPLE..CALLS);
    let title = format!("a call after {} others and {summaries} summary requests", long.start);
    let peer = format!("after {SAMPLE} calls");
    compare(&title, &times[long.clone()], &peer, &times[short.clone()]);
    for (name, calls) in [("long history", long), ("short history", short)] {
        let request = request_bytes[calls.clone()].iter().max().unwrap_or(&0) >> 10;
        let memory = memory_kib[calls].iter().max().unwrap_or(&0);
        println!("  {name:<20} largest request {request} KiB   most memory {memory} KiB");
    }
    Ok(())
}

fn play(mut model: Model, pid: u32) -> Result<Steps> {
    let mut steps = Steps::default();
    model.request()?;
    model.call_bash(CALLS, COMMAND)?;
    model.request()?;
    model.overflow(WINDOW)?;
    next_step(&mut model, &mut steps)?;
    for id in 0..CALLS {
        let started = Instant::now();
        model.call_bash(id, COMMAND)?;
        let request = next_step(&mut model, &mut steps)?;
        steps.times.push(started.elapsed());
        // Refusals would be quick too.
        ensure!(request.contains(r"999\n1000"), "the agent's commands did not run");
        steps.request_bytes.push(request.len());
        steps.memory_kib.push(anonymous_memory(pid)?);
    }
    model.finish()?;
    ensure!(steps.summaries > CALLS / SAMPLE, "the conversation was not compacted");
    Ok(steps)
}

/// The next request that is not for a summary.
fn next_step(model: &mut Model, steps: &mut Steps) -> Result<String> {
    loop {
        let request = String::from_utf8(model.request()?)?;
        if !request.contains("<conversation>") {
            return Ok(request);
        }
        steps.summaries += 1;
        model.finish()?;
    }
}

fn anonymous_memory(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:")).context("no RssAnon")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
