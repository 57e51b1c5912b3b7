//! Runs one of the person's programs to its end, outside the sandbox, for what it prints.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use vouchsafe_common::cancel::Cancel;

/// Long enough to touch a security key, or to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_PRINTED: u64 = 4 << 20;

pub(crate) struct Printed {
    pub has_succeeded: bool,
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
}

/// A child in a process group of its own, which ends when this is dropped.
pub(crate) struct Started(pub Child);

impl Started {
    /// The terminal is the interface's, so the program must not ask there.
    pub fn new(command: &mut Command) -> io::Result<Self> {
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS_REQUIRE", "force")
            .process_group(0);
        let program = command.get_program().display().to_string();
        command
            .spawn()
            .map(Self)
            .map_err(|error| io::Error::other(format!("cannot start {program}: {error}")))
    }

    pub fn kill(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn run(command: &mut Command, input: &[u8], cancel: &Cancel) -> io::Result<Printed> {
    // In memory, since what it prints may be a secret. No pipe, which an agent that it starts would hold open.
    let in_memory = || {
        rustix::fs::memfd_create("stream", rustix::fs::MemfdFlags::CLOEXEC).map(std::fs::File::from)
    };
    let [mut stdin, stdout, stderr] = [in_memory()?, in_memory()?, in_memory()?];
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut child =
        Started::new(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    let started = Instant::now();
    let status = loop {
        match child.0.try_wait()? {
            Some(status) => break status,
            None if cancel.is_cancelled() => return Err(io::ErrorKind::Interrupted.into()),
            None if started.elapsed() > PATIENCE => return Err(io::ErrorKind::TimedOut.into()),
            None => std::thread::sleep(
                (started.elapsed() / 8)
                    .clamp(Duration::from_micros(200), Duration::from_millis(50)),
            ),
        }
    };
    let read = |mut stream: std::fs::File| {
        let mut bytes = Vec::new();
        stream.rewind()?;
        stream.take(MAX_PRINTED).read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(Printed { has_succeeded: status.success(), output: read(stdout)?, errors: read(stderr)? })
}
