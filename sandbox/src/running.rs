//! The agent's handle on one command.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::error::{Result, SandboxError};
use super::wire;

/// Any other byte on the channel is a signal to pass on.
pub(crate) const INTERRUPT: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The supervisor killed it, for having more processes and threads than are allowed.
    TooManyTasks,
}

impl Exit {
    /// As the program's own, or as a shell reports that of another.
    pub(crate) fn is_by_interrupt(self) -> bool {
        self == Self::Signal(libc::SIGINT) || self == Self::Code(128 + libc::SIGINT)
    }
}

/// A command that has started. Its descriptor becomes readable when it has finished, and dropping
/// it kills the command and takes its mounts apart.
#[derive(Debug)]
pub struct Running {
    channel: UnixStream,
    gate: UnixStream,
    exit: OnceLock<Result<Exit>>,
}

impl Running {
    pub(super) fn new(channel: UnixStream, gate: UnixStream) -> Running {
        Running { channel, gate, exit: OnceLock::new() }
    }

    /// Where its [write gate](crate::write_gate) appeals, and takes orders. The command waits for
    /// each answer, and cannot finish without them. Shutting this down answers every one with no.
    pub fn gate(&self) -> &UnixStream {
        &self.gate
    }

    /// Waits until the program has ended and every process that it left has been killed.
    pub fn wait(&self) -> Result<Exit> {
        self.exit.get_or_init(|| wire::receive(&self.channel).map_err(SandboxError::lost)).clone()
    }

    /// Signals the command's process group. Does nothing once the command has finished.
    pub fn signal(&self, signal: i32) {
        if let Ok(signal) = u8::try_from(signal) {
            let _ = wire::send_bytes(&self.channel, &[signal]);
        }
    }

    /// Ends the command as [`Self::kill`] does, but first gives a git hook some seconds to tidy up.
    pub fn interrupt(&self) {
        let _ = wire::send_bytes(&self.channel, &[INTERRUPT]);
    }

    /// Kills every process of the command, whatever group it is in.
    pub fn kill(&self) {
        let _ = self.channel.shutdown(Shutdown::Write);
    }
}

impl AsFd for Running {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
