//! Looks after a command while it runs: its output, its limits and the tree around it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::cancel::Cancel;
use crate::sandbox::{Exit, Running, SandboxError};
use crate::workspace::{Guard, Patrol};

/// A command that prints more than this is stopped.
pub const MAX_OUTPUT: usize = 16 << 20;

/// Receives a command's output as it comes.
pub type Tap<'a> = &'a mut dyn FnMut(&[u8]);

pub enum Streams<'a> {
    /// No input. Output and errors are kept together, and passed to `live` as they come.
    Captured { timeout: Duration, live: Tap<'a> },
    /// The person's own streams. Each byte read from `signals` is a signal to pass on.
    Inherited { stdio: [OwnedFd; 3], signals: BorrowedFd<'a> },
}

#[derive(Debug, thiserror::Error)]
pub enum Limit {
    #[error("it reached its time limit of {} s", .0.as_secs())]
    Time(Duration),
    #[error("it printed more than {} MiB", MAX_OUTPUT >> 20)]
    Output,
    #[error("the person interrupted it")]
    Interrupted,
    #[error("{0}")]
    Tampering(String),
}

pub(super) struct Watch<'a> {
    cancel: &'a Cancel,
    /// The command's output, or the signals for it. `None` once it has closed.
    source: Option<File>,
    /// `None` when `source` carries signals.
    live: Option<Tap<'a>>,
    timeout: Option<Duration>,
    pub output: Vec<u8>,
    pub limit: Option<Limit>,
}

impl<'a> Watch<'a> {
    pub fn prepare<'b: 'a>(
        streams: Streams<'b>,
        cancel: &'a Cancel,
    ) -> io::Result<([OwnedFd; 3], Self)> {
        let (stdio, source, live, timeout) = match streams {
            Streams::Captured { timeout, live } => {
                let (reader, writer) = io::pipe()?;
                // Not the host's /dev/null, whose mode a command that runs as root could change.
                let (nothing, _) = io::pipe()?;
                let stdio = [nothing.into(), writer.try_clone()?.into(), writer.into()];
                let live: Tap<'a> = live;
                (stdio, OwnedFd::from(reader), Some(live), Some(timeout))
            }
            Streams::Inherited { stdio, signals } => {
                (stdio, signals.try_clone_to_owned()?, None, None)
            }
        };
        rustix::io::ioctl_fionbio(&source, true)?;
        let source = Some(File::from(source));
        Ok((stdio, Self { cancel, source, live, timeout, output: Vec::new(), limit: None }))
    }

    /// `waited` is the time spent waiting for a person, which the time limit leaves out.
    pub fn until_end(
        &mut self,
        running: &Running,
        guard: &mut Guard,
        waited: &dyn Fn() -> Duration,
    ) -> Result<Exit, SandboxError> {
        let started = Instant::now();
        while self.limit.is_none() {
            let left = self.timeout.map(|it| (it + waited()).saturating_sub(started.elapsed()));
            let wait =
                left.map_or(PollTimeout::NONE, |it| it.try_into().unwrap_or(PollTimeout::MAX));
            let watched = [running.as_fd(), guard.as_fd(), self.cancel.as_fd()].into_iter();
            let watched = watched.chain(self.source.as_ref().map(File::as_fd));
            let mut watched: Vec<_> =
                watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            if poll(&mut watched, wait).is_err_and(|error| error != Errno::EINTR) {
                break;
            }
            let [ended, tree_changed] = [0, 1].map(|n| watched[n].any().unwrap_or(true));
            if ended {
                break;
            }
            self.pump(running);
            if tree_changed && let Patrol::Stop(why) = guard.patrol() {
                self.limit = Some(Limit::Tampering(why));
            } else if self.cancel.is_cancelled() {
                self.limit = Some(Limit::Interrupted);
            } else if left.is_some_and(|left| left.is_zero()) {
                self.limit = self.timeout.map(Limit::Time);
            }
        }
        running.kill();
        let exit = running.wait();
        // Every writer is dead by now, so this drains what is left and cannot wait.
        while self.output.len() < MAX_OUTPUT && self.pump(running) {}
        exit
    }

    /// Takes what `source` has ready, and says whether there was anything.
    fn pump(&mut self, running: &Running) -> bool {
        let mut buffer = [0; 1 << 16];
        let bytes = match self.source.as_mut().map(|source| source.read(&mut buffer)) {
            Some(Ok(0)) => {
                self.source = None;
                return false;
            }
            Some(Ok(read)) => &buffer[..read],
            Some(Err(_)) | None => return false,
        };
        match &mut self.live {
            Some(live) => {
                live(bytes);
                self.output.extend_from_slice(bytes);
            }
            None => bytes.iter().for_each(|signal| running.signal(i32::from(*signal))),
        }
        if self.output.len() >= MAX_OUTPUT {
            self.limit = Some(Limit::Output);
        }
        true
    }
}
