//! Resuming a long session, and listing many. Their journals repeat the records of one real turn.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use vouchsafe_journal::{Store, Writer};

use crate::fixture::{Fixture, time};
use crate::model::Model;
use crate::samples::compare;

const RECORDS: usize = 10_000;
const SESSIONS: usize = 1_000;
const ROUNDS: usize = 20;
const PROMPT: &str = "Count to two hundred.";

/// The aim is 200 ms, from the program's start to the end of its first request.
pub fn resume() -> Result<()> {
    let fixture = Fixture::new(20)?;
    let turns = Sample::take(&fixture)?.write("long", RECORDS)?;
    let files = ["journal.jsonl", "content.pack"];
    let files = files.map(|name| fixture.state().join("sessions/long").join(name));
    let (mut resumed, mut fresh, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (took, request) = turn(&fixture, &["--resume", "long"], None)?;
        ensure!(request.find_iter(PROMPT).count() > turns, "the conversation was not all sent");
        resumed.push(took);
        fresh.push(turn(&fixture, &[], None)?.0);
        hashed.push(time(fixture.command("sha256sum").args(&files).stdout(Stdio::null()))?);
    }
    let title = "resuming 10,000 records, up to the first request";
    compare(title, &resumed, "sha256sum of them", &hashed);
    compare(title, &resumed, "a new session", &fresh);
    Ok(())
}

/// The aim is 50 ms.
pub fn list() -> Result<()> {
    let fixture = Fixture::new(20)?;
    let sample = Sample::take(&fixture)?;
    (1..SESSIONS).try_for_each(|number| sample.write(&format!("s{number}"), 100).map(drop))?;
    let started = Instant::now();
    let listed = fixture.vouchsafe().arg("sessions").output()?.stdout;
    let first = started.elapsed();
    ensure!(listed.find_iter(PROMPT).count() == SESSIONS, "not every session was listed");
    let (mut ours, mut head) = (fixture.vouchsafe(), fixture.command("head"));
    ours.arg("sessions").stdout(Stdio::null());
    head.arg("-qn1").stdout(Stdio::null());
    for id in sample.store.sessions()? {
        head.arg(sample.store.journal_path(&id)?);
    }
    let rounds = (0..ROUNDS).map(|_| Ok((time(&mut ours)?, time(&mut head)?)));
    let (ours, theirs): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    compare("listing 1,000 sessions of 100 records", &ours, "head -n1 of each", &theirs);
    println!("  the first listing, with no summaries yet: {first:.0?}");
    Ok(())
}

/// One headless turn. Gives the time until the end of its first request, and that request.
fn turn(fixture: &Fixture, flags: &[&str], command: Option<&str>) -> Result<(Duration, Vec<u8>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let mut agent = fixture.vouchsafe();
    agent.args(["-p", PROMPT, "--trust", "--profile", "assisted", "--model", "scripted"]);
    agent.args(["--provider", "openai-compatible", "--base-url", &format!("http://{address}/v1")]);
    let started = Instant::now();
    thread::scope(|scope| {
        let script = scope.spawn(|| {
            let mut model = Model::new(listener);
            let request = model.request()?;
            let took = started.elapsed();
            if let Some(command) = command {
                model.call_bash(0, command).and_then(|()| model.request())?;
            }
            model.finish().map(|()| (took, request))
        });
        let output = agent.args(flags).output();
        // Wakes a script that is still waiting for the agent.
        drop(TcpStream::connect(address));
        let (first, output) = (script.join().map_err(|_| anyhow!("the model panicked"))?, output?);
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        first
    })
}

/// A real session of one turn, which has two requests and a command.
pub struct Sample {
    store: Store,
    id: String,
    entries: Vec<vouchsafe_journal::Entry>,
}

impl Sample {
    pub fn take(fixture: &Fixture) -> Result<Self> {
        turn(fixture, &[], Some("seq 200"))?;
        let store = Store::new(fixture.state());
        let id = store.sessions()?.pop().context("no session was recorded")?;
        Ok(Self { entries: store.read(&id)?.entries, store, id })
    }

    /// Writes a session of this many records, to the end of a turn, and counts its turns.
    pub fn write(&self, id: &str, records: usize) -> Result<usize> {
        let mut header: Map<String, Value> = self.entries[0].body()?;
        header.retain(|name, _| !["format", "session", "publicKey"].contains(&name.as_str()));
        let (mut writer, reader) =
            (Writer::create(&self.store, id, &header)?, self.store.content(&self.id)?);
        let repeated = ["prompt", "request", "reply", "decision", "outcome", "turn-end"];
        let (mut written, mut turns) = (1, 0);
        while written < records {
            for entry in
                self.entries[1..].iter().filter(|it| turns == 0 || repeated.contains(&&*it.kind))
            {
                let body = entry.body.get().replace("\"op2", &format!("\"op#{}", 2 * turns + 2));
                let body = body.replace("\"op1", &format!("\"op{}", 2 * turns + 1));
                let body = RawValue::from_string(body.replace("\"op#", "\"op"))?;
                let parts = entry.content.iter().map(|(name, at)| Ok((&**name, reader.get(at)?)));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                let parts: Vec<_> = parts.iter().map(|(name, bytes)| (*name, &**bytes)).collect();
                writer.append(&entry.kind, &body, &parts)?;
                written += 1;
            }
            turns += 1;
            if turns % 1_000 == 0 {
                writer.commit()?;
            }
        }
        writer.commit()?;
        Ok(turns)
    }
}
