//! The terminal interface: its first frame, its cost at rest, and typing in a long conversation.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};

use crate::fixture::Fixture;
use crate::model::Model;
use crate::samples::compare;

static ANSWERED: AtomicUsize = AtomicUsize::new(0);

const STARTS: usize = 20;
const KEYS: usize = 200;
const PATIENCE: Duration = Duration::from_secs(30);
const REST: Duration = Duration::from_secs(5);
/// Questions that a program may put to its terminal as it starts, and the answers.
const QUERIES: [(&str, &str); 2] = [("\x1b[6n", "\x1b[1;1R"), ("\x1b[c", "\x1b[?62c")];

/// The address of a model that ends every turn at once.
pub fn answering_model() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let mut model = Model::new(listener);
    thread::spawn(move || {
        loop {
            // A request that breaks off only means that one start has ended.
            if model.request().is_ok_and(|body| !body.is_empty()) {
                ANSWERED.fetch_add(1, SeqCst);
            }
            let _ = model.finish();
        }
    });
    Ok(url)
}

pub fn run() -> Result<()> {
    let (fixture, url) = (Fixture::new(20)?, answering_model()?);
    let ours = || {
        let mut command = fixture.vouchsafe();
        command.args(["--trust", "--profile", "manual", "--model", "scripted", "--base-url", &url]);
        command
    };
    let named = |name: &str, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let (peer, peer_sign) = (named("PEER", "bash --norc"), named("PEER_SHOWS", "bash-"));
    let theirs = || {
        let mut command = fixture.command("sh");
        command.args(["-c", &format!("exec {peer}")]);
        command
    };

    let mut firsts = [Vec::new(), Vec::new()];
    for _ in 0..STARTS {
        firsts[0].push(Terminal::start(ours(), "manual")?.1);
        firsts[1].push(Terminal::start(theirs(), &peer_sign)?.1);
    }
    compare("first frame", &firsts[0], "peer", &firsts[1]);

    println!("at rest, with child processes");
    for (name, command, sign) in [("vouchsafe", ours(), "manual"), ("peer", theirs(), &*peer_sign)]
    {
        let (mut terminal, _) = Terminal::start(command, sign)?;
        terminal.drain(Duration::from_secs(1))?;
        let before = Load::of(terminal.child.id())?;
        terminal.drain(REST)?;
        let after = Load::of(terminal.child.id())?;
        let (mib, busy) =
            (after.pss_kib as f64 / 1024.0, (after.cpu_ns - before.cpu_ns) as f64 / 1e6);
        println!("  {name:<20} {mib:6.1} MiB (PSS)   {busy:.2} ms of processor time in {REST:?}");
    }

    let (mut terminal, _) = Terminal::start(ours(), "manual")?;
    let early = terminal.converse(10).and_then(|()| terminal.typing())?;
    let late = terminal.converse(9_990).and_then(|()| terminal.typing())?;
    compare("a key's echo after 10,000 messages", &late, "after 10 messages", &early);
    Ok(())
}

pub struct Terminal {
    child: Child,
    master: File,
}

impl Terminal {
    /// With the time until `sign` was drawn.
    pub fn start(mut command: Command, sign: &str) -> Result<(Self, Duration)> {
        let pty = openpty(&Winsize { ws_col: 120, ws_row: 40, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        command.env("TERM", "xterm-256color").stdin(pty.slave.try_clone()?);
        command.stdout(pty.slave.try_clone()?).stderr(pty.slave);
        rustix::io::fcntl_setfd(&pty.master, rustix::io::FdFlags::CLOEXEC)?;
        let started = Instant::now();
        let mut terminal = Self { child: command.spawn()?, master: pty.master.into() };
        terminal.until(sign)?;
        Ok((terminal, started.elapsed()))
    }

    /// Empty if nothing came in time.
    fn read(&mut self, wait: Duration) -> Result<Vec<u8>> {
        let wait = u16::try_from(wait.as_millis())?;
        let ready = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], wait)? > 0;
        let mut bytes = vec![0; 1 << 16];
        let length = if ready { self.master.read(&mut bytes)? } else { 0 };
        bytes.truncate(length);
        for (_, answer) in QUERIES.iter().filter(|(query, _)| bytes.contains_str(query)) {
            self.master.write_all(answer.as_bytes())?;
        }
        Ok(bytes)
    }

    fn until(&mut self, sign: &str) -> Result<()> {
        let mut seen = Vec::new();
        while !seen.contains_str(sign) {
            let bytes = self.read(PATIENCE)?;
            ensure!(!bytes.is_empty(), "`{sign}` never came after {:?}", seen.as_bstr());
            seen.extend(bytes);
        }
        Ok(())
    }

    fn drain(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.read(left)?;
        }
        Ok(())
    }

    /// A prompt and its answer are two messages. Prompts are queued five at a time.
    fn converse(&mut self, messages: usize) -> Result<()> {
        for _ in 0..messages / 10 {
            let (before, deadline) = (ANSWERED.load(SeqCst), Instant::now() + PATIENCE);
            self.master.write_all("Go.\r".repeat(5).as_bytes())?;
            while ANSWERED.load(SeqCst) < before + 5 {
                ensure!(Instant::now() < deadline, "the conversation has stopped");
                self.read(Duration::from_millis(1))?;
            }
        }
        self.drain(Duration::from_secs(2))
    }

    fn typing(&mut self) -> Result<Vec<Duration>> {
        let key = |_| {
            let started = Instant::now();
            self.master.write_all(b"Z")?;
            self.until("Z")?;
            let elapsed = started.elapsed();
            self.master.write_all(b"\x7f")?;
            self.drain(Duration::from_millis(20)).map(|()| elapsed)
        };
        (0..KEYS).map(key).collect()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        thread::sleep(Duration::from_millis(100));
    }
}

/// Of a process and its descendants.
pub struct Load {
    pub pss_kib: u64,
    pub cpu_ns: u64,
}

impl Load {
    pub fn of(pid: u32) -> Result<Self> {
        let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
        let memory = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
        let pss_kib =
            memory.split_once("\nPss:").and_then(|(_, it)| number(it)).context("no PSS")?;
        let mut load = Self { pss_kib, cpu_ns: 0 };
        for task in fs::read_dir(format!("/proc/{pid}/task"))? {
            let task = task?.path();
            load.cpu_ns +=
                number(&fs::read_to_string(task.join("schedstat"))?).context("no times")?;
            for child in fs::read_to_string(task.join("children"))?.split_whitespace() {
                let child = Self::of(child.parse()?)?;
                load = Self {
                    pss_kib: load.pss_kib + child.pss_kib,
                    cpu_ns: load.cpu_ns + child.cpu_ns,
                };
            }
        }
        Ok(load)
    }
}
