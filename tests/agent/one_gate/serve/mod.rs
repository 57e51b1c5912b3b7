//! `mcp serve` and `acp`, against the official SDKs and against raw lines.

mod acp;
mod editor_authority;
mod mcp;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// A process that speaks JSON-RPC: vouchsafe itself, or an SDK that relays to it.
struct Peer {
    child: Child,
    lines: Receiver<String>,
    /// Every message so far.
    heard: Vec<Value>,
    sent: u64,
}

impl Peer {
    fn raw(world: &World, args: &[&str]) -> Self {
        Self::start(world.command(&world.program).args(args))
    }

    fn through(script: &str, world: &World, args: &[&str]) -> Self {
        let program =
            json!({"command": world.program, "args": args, "cwd": world.work, "env": world.env});
        let mut node = Command::new("node");
        node.args(["--input-type=module", "--eval", script, &program.to_string()]);
        Self::start(node.current_dir(peers()))
    }

    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().try_for_each(|it| sender.send(it.unwrap())));
        Self { child, lines, heard: Vec::new(), sent: 0 }
    }

    fn write(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params});
        self.write(&request.to_string());
        self.sent
    }

    /// The first message of which this holds. Every line must be JSON.
    #[track_caller]
    fn hear(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(found) = self.heard.iter().find(|it| wanted(it)) {
                return found.clone();
            }
            let line = self.lines.recv_timeout(Duration::from_secs(120));
            let line = line.unwrap_or_else(|why| panic!("{why} after {:#?}", self.heard));
            self.heard.push(serde_json::from_str(&line).expect(&line));
        }
    }

    #[track_caller]
    fn response(&mut self, id: u64) -> Value {
        self.hear(|it| it["id"] == id && it["method"].is_null())
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    fn exits(&mut self, code: i32) {
        eventually("the peer ends", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
    }

    /// Ends its input, after which every journal must verify and replay.
    #[track_caller]
    fn finish(&mut self, world: &World) {
        self.child.stdin = None;
        self.exits(0);
        world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A `hooks.toml` that runs this before `write_file`.
fn hook(command: &str) -> String {
    let when = "event = 'before-tool'\ntools = ['write_file']";
    format!("[[hook]]\nname = 'gate'\ntrusted = true\n{when}\ncommand = {command:?}\n")
}

/// The latest session's row whose summary has this text.
#[track_caller]
fn row(world: &World, summary: &str) -> Value {
    let rows = world.view("activity")["records"].as_array().unwrap().clone();
    let found = rows.iter().find(|it| it["safeSummary"].as_str().unwrap().contains(summary));
    found.unwrap_or_else(|| panic!("no {summary:?} in {rows:#?}")).clone()
}
