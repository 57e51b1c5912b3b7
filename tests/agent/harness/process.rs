//! A process that a test started, and what it left behind.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// This only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for something to become true.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    streams: Vec<JoinHandle<String>>,
}

#[derive(Debug)]
#[must_use]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// After a turn, the tool results that the model was last sent.
    pub results: Vec<String>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (out, err) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, streams: vec![collect(out), collect(err)] }
    }

    pub fn start_with_input(command: &mut Command, input: impl Into<Vec<u8>>) -> Self {
        let (mut process, input) = (Self::start(command.stdin(Stdio::piped())), input.into());
        let mut stdin = process.child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&input));
        process
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        eventually("its streams close", || self.streams.iter().all(JoinHandle::is_finished));
        let mut stream = || self.streams.remove(0).join().unwrap();
        let (stdout, stderr) = (stream(), stream());
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Output { status: self.child.wait().unwrap(), stdout, stderr, results: Vec::new() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(mut stream: impl Read + Send + 'static) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

impl Output {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        let Self { status, stdout, stderr, .. } = self;
        assert_eq!(status.code(), Some(code), "\nstdout:\n{stdout}\nstderr:\n{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The lines of `--json`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}
