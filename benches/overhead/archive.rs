//! A step of a turn after a long compacted history, beside one after a short history.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Output, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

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

struct Agent {
    model: Model,
    pid: u32,
    ended: JoinHandle<io::Result<Output>>,
    calls: usize,
    summaries: usize,
    _fixture: Fixture,
}

#[derive(Default)]
struct Sample {
    times: Vec<Duration>,
    request_bytes: usize,
    memory_kib: u64,
}

pub fn run() -> Result<()> {
    require("bash", "bash")?;
    let mut agents = [Agent::after(CALLS)?, Agent::after(SAMPLE)?];
    let (summaries, mut samples) = (agents[0].summaries, <[Sample; 2]>::default());
    ensure!(summaries > CALLS / SAMPLE, "the conversation was not compacted");
    // In turns, so that the machine's load is the same for both.
    for _ in 0..SAMPLE {
        for (agent, sample) in agents.iter_mut().zip(&mut samples) {
            let started = Instant::now();
            sample.request_bytes = sample.request_bytes.max(agent.call()?);
            sample.times.push(started.elapsed());
            sample.memory_kib = sample.memory_kib.max(anonymous_memory(agent.pid)?);
        }
    }
    agents.into_iter().try_for_each(Agent::finish)?;

    let [long, short] = samples;
    let title = format!("a call after {CALLS} others and {summaries} summary requests");
    compare(&title, &long.times, &format!("after {SAMPLE} calls"), &short.times);
    for (name, sample) in [("long history", long), ("short history", short)] {
        let (request, memory) = (sample.request_bytes >> 10, sample.memory_kib);
        println!("  {name:<20} largest request {request} KiB   most memory {memory} KiB");
    }
    Ok(())
}

impl Agent {
    /// In the middle of a turn that has made this many calls.
    fn after(calls: usize) -> Result<Self> {
        let (fixture, listener) = (Fixture::new(20)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let address = listener.local_addr()?;
        let mut command = fixture.vouchsafe();
        command.args(["-p", "Go.", "--trust", "--profile", "assisted", "--model", "scripted"]);
        command.args(["--provider", "openai-compatible", "--max-turns", &(2 * CALLS).to_string()]);
        command.args(["--base-url", &format!("http://{address}/v1")]);
        let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let (pid, model) = (child.id(), Model::new(listener));
        let ended = thread::spawn(move || {
            let output = child.wait_with_output();
            // Wakes a script that is still waiting for the agent.
            drop(TcpStream::connect(address));
            output
        });
        let mut agent = Self { model, pid, ended, calls: 0, summaries: 0, _fixture: fixture };
        agent.next_request()?;
        agent.call()?;
        agent.model.overflow(WINDOW)?;
        agent.next_request()?;
        while agent.calls < calls {
            agent.call()?;
        }
        Ok(agent)
    }

    /// Gives the size of the request that follows it.
    fn call(&mut self) -> Result<usize> {
        self.calls += 1;
        self.model.call_bash(self.calls, COMMAND)?;
        let request = self.next_request()?;
        // Refusals would be quick too.
        ensure!(request.contains(r"999\n1000"), "the agent's commands did not run");
        Ok(request.len())
    }

    /// The next that is not for a summary.
    fn next_request(&mut self) -> Result<String> {
        loop {
            let request = String::from_utf8(self.model.request()?)?;
            if !request.contains("<conversation>") {
                return Ok(request);
            }
            self.summaries += 1;
            self.model.finish()?;
        }
    }

    fn finish(mut self) -> Result<()> {
        self.model.finish()?;
        let output = self.ended.join().map_err(|_| anyhow!("waiting for the agent panicked"))??;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

fn anonymous_memory(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:")).context("no RssAnon")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
