//! The daemon: attaching to a live session, and holding many idle ones.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::fixture::Fixture;
use crate::interface::{Load, Terminal};
use crate::model::Model;
use crate::samples::compare;

const STARTS: usize = 20;
const SESSIONS: usize = 100;
const REST: Duration = Duration::from_secs(5);

/// Stops the daemon, however the benchmark ends.
struct Hosting(Fixture);

impl Drop for Hosting {
    fn drop(&mut self) {
        let _ =
            self.0.vouchsafe().args(["daemon", "stop", "--force"]).stdout(Stdio::null()).status();
    }
}

pub fn run() -> Result<()> {
    let hosting = Hosting(Fixture::new(20)?);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let mut model = Model::new(listener);
    thread::spawn(move || {
        loop {
            let _ = model.request().and_then(|_| model.finish());
            // Each session has a connection of its own, and this server takes one at a time.
            model.hang_up();
        }
    });
    let start = |flags: &[&str], sign: &str| {
        let mut command = hosting.0.vouchsafe();
        command.args(["--trust", "--profile", "manual", "--model", "scripted", "--base-url", &url]);
        command.args(flags);
        Terminal::start(command, sign)
    };
    let view = |name: &str| -> Result<Value> {
        let output = hosting.0.vouchsafe().args(["daemon", name, "--json"]).output()?;
        Ok(serde_json::from_slice(&output.stdout)?)
    };

    start(&["--attach", "Go."], "Done.")?;
    let (mut attached, mut alone) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        attached.push(start(&["--attach", "--continue"], "attached")?.1);
        alone.push(start(&[], "manual")?.1);
    }
    compare("attaching to a live session, to the first frame", &attached, "with no daemon", &alone);

    for _ in 1..SESSIONS {
        start(&["--attach", "Go."], "Done.")?;
    }
    thread::sleep(Duration::from_secs(1));
    let sessions = view("sessions")?;
    let idle = sessions["sessions"].as_array().into_iter().flatten();
    let idle = idle.filter(|it| it["state"] == "idle").count();
    ensure!(idle == SESSIONS, "{idle} sessions are loaded and idle, and not {SESSIONS}");
    let pid = view("status")?["pid"].as_u64().context("the daemon has no pid")? as u32;
    let before = Load::of(pid)?;
    thread::sleep(REST);
    let after = Load::of(pid)?;
    let (mib, busy) =
        (after.pss_kib as f64 / 1024.0, after.cpu_ns.saturating_sub(before.cpu_ns) as f64 / 1e6);
    println!(
        "{SESSIONS} loaded sessions at rest after one turn each, with their sandboxes' holders"
    );
    println!(
        "  {:<20} {mib:6.1} MiB (PSS)   {busy:.2} ms of processor time in {REST:?}",
        "vouchsafe"
    );
    Ok(())
}
