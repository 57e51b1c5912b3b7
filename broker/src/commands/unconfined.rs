//! Commands outside the sandbox: one that a person approved, or a line that they typed.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, kill_process_group};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::env::Env;
use vouchsafe_policy::{Action, Cause};
use vouchsafe_sandbox::Tier;

use super::run::shell_arguments;
use super::setting::without_editor_or_pager;
use super::watch::Tap;
use crate::gate::call::Call;
use crate::gate::finished::Finished;
use crate::gate::permit::{Permit, Showing};
use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::record::{CommandEnd, Label};
use crate::redact::Masker;
use crate::refusal::Refusal;
use crate::running::limit::Limit;
use crate::state::Broker;

/// How much of the end of its output is kept.
const MAX_KEPT: usize = 256 << 10;
/// For an interrupted command to remove its lock files.
const GRACE_MS: u16 = 1_000;

pub struct Unconfined<'a> {
    broker: &'a Broker,
    command: Command,
    cancel: &'a Cancel,
}

impl<'a> Call<'a> {
    pub fn outside_sandbox(&self, line: &str) -> Result<Permit<Unconfined<'a>>, Refusal> {
        let argv = shell_arguments(line)?;
        let broker = self.broker;
        let is_key = |name: &OsString| broker.masker.holds_provider_key(&name.to_string_lossy());
        let passed = broker.env.0.iter().filter(|(name, _)| !is_key(name));
        let mut command = broker.launcher(Env(passed.cloned().collect())).command("/bin/bash");
        let directory = self.directory.take();
        command.current_dir(directory.as_ref().unwrap_or(&broker.ground.workspace));
        command.args(&argv[1..]).stdin(Stdio::null());
        // The person's own list of git's settings must not be overwritten.
        let has_list = broker.env.get("GIT_CONFIG_COUNT").is_some();
        let is_listed = |name: &OsString| name.as_encoded_bytes().starts_with(b"GIT_CONFIG_");
        command.envs(without_editor_or_pager().filter(|(name, _)| !(has_list && is_listed(name))));
        let warning = "It can read, change and send anything that you can, and so can any file in the \
            workspace that it runs. What it does is not tracked, and cannot be undone.";
        let showing = |_: &_| Showing {
            detail: Detail::Command(line.to_owned()),
            notes: self
                .note_on_directory(directory.as_ref())
                .into_iter()
                .chain([warning.to_owned()])
                .collect(),
            ..Showing::default()
        };
        let effect = |command, _: &_, _: &_| Unconfined { broker, command, cancel: self.cancel };
        self.authorize(Action::OutsideSandbox(broker.classify(line)), command, showing, effect)
    }
}

impl Permit<Unconfined<'_>> {
    /// It could have read anything and asked any host, so its output is untrusted and may be secret.
    pub fn run(self, timeout: Duration, live: Tap<'_>) -> Result<Labelled<Finished>, Refusal> {
        let (Unconfined { broker, command, cancel }, started) = (self.redeem(), Instant::now());
        let label = Label { secret: true, ..Label::untrusted("a command outside the sandbox") };
        let span = broker.begin_span(Some(Cause::Unconfined))?;
        let captured = capture(command, cancel, Some(timeout), live, &broker.masker);
        broker.end_span(Some(span), None);
        let mut finished = Labelled::new(captured.map_err(Refusal::not_run)?, label);
        finished.evidence.facts.command = Some(CommandEnd {
            exit_code: finished.value.exit_code,
            tier: Tier::None,
            landlock_abi: None,
            duration_ms: started.elapsed().as_millis() as u64,
            files_changed: 0,
            withheld: 0,
            commits: Vec::new(),
            rewritten: Vec::new(),
            unconfined: true,
        });
        Ok(finished)
    }
}

/// Ends when the shell does, even if something that it left running still holds the pipe.
pub(crate) fn capture(
    mut command: Command,
    cancel: &Cancel,
    timeout: Option<Duration>,
    tap: Tap<'_>,
    masker: &Masker,
) -> io::Result<Finished> {
    let ((mut reader, writer), mut masked) = (io::pipe()?, masker.stream());
    rustix::io::ioctl_fionbio(&reader, true)?;
    // With no terminal, as in the daemon, no Ctrl-C reaches its children. And a script's `kill 0`
    // must not end every session there.
    let own_group = rustix::fs::open("/dev/tty", OFlags::CLOEXEC, Mode::empty()).is_err();
    if own_group {
        command.process_group(0);
    }
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let pid = rustix::process::Pid::from_child(&child);
    let exited = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())?;
    let mut finished = Finished::default();
    let started = Instant::now();
    let mut buffer = vec![0; 1 << 20];
    let mut dropped = 0;
    let mut open = true;
    let status = loop {
        let watched =
            [exited.as_fd(), cancel.as_fd()].into_iter().chain(open.then(|| reader.as_fd()));
        let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let left = timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
        let wait = left.map_or(PollTimeout::NONE, |it| it.try_into().unwrap_or(PollTimeout::MAX));
        // An interrupted wait is tried again.
        let _ = poll(&mut watched, wait);
        if cancel.is_cancelled() || left.is_some_and(|left| left.is_zero()) {
            let expired = timeout.filter(|_| !cancel.is_cancelled());
            finished.limit = Some(expired.map_or(Limit::Interrupted, Limit::Time));
            // It has not been waited for, so the id is still its own.
            if own_group && kill_process_group(pid, Signal::INT).is_ok() {
                let _ = poll(&mut [PollFd::new(exited.as_fd(), PollFlags::POLLIN)], GRACE_MS);
                let _ = kill_process_group(pid, Signal::KILL);
            }
            child.kill()?;
        }
        let status = child.try_wait()?;
        let output = &mut finished.output;
        if let Ok(read) = reader.read(&mut buffer) {
            open = read > 0;
            tap(&buffer[..read]);
            output.extend(masked.push(&buffer[..read]));
            dropped += output.drain(..output.len().saturating_sub(MAX_KEPT)).count();
        }
        if let Some(status) = status {
            break status;
        }
    };
    finished.output.extend(masked.finish());
    if dropped > 0 {
        let note = format!("[The first {dropped} bytes are left out]\n");
        finished.output.splice(0..0, note.into_bytes());
    }
    finished.exit_code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    Ok(finished)
}
