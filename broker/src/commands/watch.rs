//! Looks after a command while it runs: its output and its limits.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_sandbox::{Exit, Running, SandboxError};

use super::free_space::Disks;
use crate::clock::now;
use crate::running::control::Control;
use crate::running::limit::{Limit, MAX_OUTPUT};

/// How often a command that is tidying up is checked for a reason to kill it at once.
const WHILE_INTERRUPTED: Duration = Duration::from_millis(10);

/// Receives a command's output as it comes.
pub type Tap<'a> = &'a mut dyn FnMut(&[u8]);

pub enum Streams<'a> {
    /// No input. Output and errors are kept together, and passed to `live` as they come.
    Captured { timeout: Duration, live: Tap<'a> },
    /// The same, with input.
    Fed { input: OwnedFd, timeout: Duration, live: Tap<'a> },
    /// A job's. Its output is only passed on, and it has no limit on that or on time.
    Background { input: OwnedFd, live: Tap<'a> },
    /// An extension process's. Its errors are only passed on.
    Apart { input: OwnedFd, output: OwnedFd, timeout: Option<Duration>, live: Tap<'a> },
    /// The person's own streams, in which a terminal must be a private one. Each byte read from
    /// `signals` is a signal to pass on.
    Inherited { stdio: [OwnedFd; 3], signals: BorrowedFd<'a> },
}

enum Source<'a> {
    Output { live: Tap<'a>, kept: bool },
    Signals,
}

pub(crate) struct Watch<'a> {
    cancel: &'a Cancel,
    control: &'a Control,
    /// `None` once it has closed.
    stream: Option<File>,
    source: Source<'a>,
    timeout: Option<Duration>,
    pub output: Vec<u8>,
    pub limit: Option<Limit>,
}

impl<'a> Watch<'a> {
    pub fn prepare<'b: 'a>(
        streams: Streams<'b>,
        cancel: &'a Cancel,
        control: &'a Control,
    ) -> io::Result<([OwnedFd; 3], Self)> {
        let piped = |input: OwnedFd| {
            let (reader, writer) = io::pipe()?;
            io::Result::Ok(([input, writer.try_clone()?.into(), writer.into()], reader.into()))
        };
        let ((stdio, stream), source, timeout) = match streams {
            // Not the host's /dev/null, whose mode a command that runs as root could change.
            Streams::Captured { timeout, live } => {
                (piped(io::pipe()?.0.into())?, Source::Output { live, kept: true }, Some(timeout))
            }
            Streams::Fed { input, timeout, live } => {
                (piped(input)?, Source::Output { live, kept: true }, Some(timeout))
            }
            Streams::Background { input, live } => {
                (piped(input)?, Source::Output { live, kept: false }, None)
            }
            Streams::Apart { input, output, timeout, live } => {
                let ([input, _, errors], stream) = piped(input)?;
                (([input, output, errors], stream), Source::Output { live, kept: false }, timeout)
            }
            Streams::Inherited { stdio, signals } => {
                ((stdio, signals.try_clone_to_owned()?), Source::Signals, None)
            }
        };
        rustix::io::ioctl_fionbio(&stream, true)?;
        let stream = Some(File::from(stream));
        let output = Vec::new();
        Ok((stdio, Self { cancel, control, stream, source, timeout, output, limit: None }))
    }

    /// `waited` is the time spent waiting for a person, which the time limit leaves out.
    pub fn until_end(
        &mut self,
        running: &Running,
        waited: &dyn Fn() -> Duration,
        withdraw_questions: &dyn Fn(),
        expires_at: Option<i64>,
        mut disks: Disks,
    ) -> Result<Exit, SandboxError> {
        let started = Instant::now();
        while self.limit.as_ref().is_none_or(Limit::can_wait) {
            let is_interrupted = self.limit.is_some();
            let timeout = self.timeout.filter(|_| !is_interrupted);
            let left = timeout.map(|it| (it + waited()).saturating_sub(started.elapsed()));
            let granted = expires_at.map(|at| Duration::from_millis((at - now()).max(0) as u64));
            // The wall clock runs on while the machine sleeps, so it is read every second.
            let deadlines =
                left.into_iter().chain(granted.map(|it| it.min(Duration::from_secs(1))));
            let deadlines = deadlines.chain(is_interrupted.then_some(WHILE_INTERRUPTED));
            let wait = deadlines.fold(disks.until_next_look(), Duration::min);
            // Rounded up, or the last millisecond would be spent spinning.
            let wait = (wait + Duration::from_millis(1)).try_into().unwrap_or(PollTimeout::MAX);
            // These stay readable once they have fired.
            let signs = [self.cancel.as_fd(), self.control.stop.as_fd()];
            let signs = signs.into_iter().filter(|_| !is_interrupted);
            let watched = [running.as_fd()].into_iter().chain(signs);
            let watched = watched.chain(self.stream.as_ref().map(File::as_fd));
            let mut watched: Vec<_> =
                watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            if poll(&mut watched, wait).is_err_and(|error| error != Errno::EINTR) {
                break;
            }
            if watched[0].any().unwrap_or(true) {
                break;
            }
            self.pump(running);
            let is_over = |time: Option<Duration>| time.is_some_and(|it| it.is_zero());
            let reasons = [
                self.limit.take(),
                self.control.why_stopped(),
                self.cancel.is_cancelled().then_some(Limit::Interrupted),
                is_over(granted).then_some(Limit::Narrowed),
                timeout.filter(|_| is_over(left)).map(Limit::Time),
                disks.look_if_due(),
            ];
            // The first that cannot wait, or else the first.
            self.limit = reasons.into_iter().flatten().min_by_key(Limit::can_wait);
            if !is_interrupted && self.limit.as_ref().is_some_and(Limit::can_wait) {
                running.interrupt();
                withdraw_questions();
            }
        }
        running.kill();
        // This withdraws any question about a write, which its end would wait for.
        let _ = running.gate().shutdown(Shutdown::Both);
        let exit = running.wait();
        // Every writer is dead by now, unless one passed the pipe to a job, so this is bounded.
        let _ = (0..MAX_OUTPUT >> 16).all(|_| self.output.len() < MAX_OUTPUT && self.pump(running));
        exit
    }

    /// The status as a shell reports it. An error means that nothing ran.
    pub fn exit_code(&mut self, ran: Result<Exit, SandboxError>) -> Result<i32, SandboxError> {
        let mut unstarted = |error: SandboxError, code| {
            self.output.extend(format!("{error}\n").bytes());
            code
        };
        Ok(match ran {
            Ok(Exit::Code(code)) => code,
            Ok(Exit::Signal(signal)) => 128 + signal,
            Ok(Exit::TooManyTasks) => {
                self.limit = Some(Limit::Tasks);
                128 + libc::SIGKILL
            }
            Err(error @ SandboxError::NotFound { .. }) => unstarted(error, 127),
            Err(error @ SandboxError::NotExecutable { .. }) => unstarted(error, 126),
            Err(error @ SandboxError::Lost { .. }) => {
                // It may have changed files by then, so it gets a command's record.
                self.limit = Some(Limit::Stopped(error.to_string()));
                128 + libc::SIGKILL
            }
            Err(error) => return Err(error),
        })
    }

    /// Takes what the stream has ready, and says whether there was anything.
    fn pump(&mut self, running: &Running) -> bool {
        let mut buffer = [0; 1 << 16];
        let bytes = match self.stream.as_mut().map(|stream| stream.read(&mut buffer)) {
            Some(Ok(0)) => {
                self.stream = None;
                return false;
            }
            Some(Ok(read)) => &buffer[..read],
            Some(Err(_)) | None => return false,
        };
        match &mut self.source {
            Source::Output { live, kept } => {
                live(bytes);
                self.output.extend_from_slice(if *kept { bytes } else { &[] });
            }
            Source::Signals => bytes.iter().for_each(|signal| running.signal(i32::from(*signal))),
        }
        if self.output.len() >= MAX_OUTPUT {
            self.limit = Some(Limit::Output);
        }
        true
    }
}
