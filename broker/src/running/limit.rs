//! Why vouchsafe stops a command.

use std::path::PathBuf;
use std::time::Duration;

/// A command that prints more than this is stopped.
pub const MAX_OUTPUT: usize = 16 << 20;

/// An extension process that runs to completion is stopped once it prints more than this.
pub const MAX_EXTENSION_OUTPUT: usize = 64 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Limit {
    #[error("it reached its time limit of {} s", .0.as_secs())]
    Time(Duration),
    #[error("it printed more than {} MiB", MAX_OUTPUT >> 20)]
    Output,
    #[error("it printed more than {} KiB", MAX_EXTENSION_OUTPUT >> 10)]
    Flood,
    #[error("the disk that holds {} has only {} MiB free", place.display(), free >> 20)]
    Disk { place: PathBuf, free: u64 },
    #[error("it passed the limit of {} processes and threads", vouchsafe_sandbox::MAX_TASKS)]
    Tasks,
    #[error("the person interrupted it")]
    Interrupted,
    #[error("a grant that it started with has ended, or a new rule restricts it")]
    Narrowed,
    /// A job or a server is no longer wanted.
    #[error("{0}")]
    Ended(String),
    #[error("{0}")]
    Stopped(String),
}

impl Limit {
    /// Whether nothing is at stake if the command has a few more seconds.
    pub fn can_wait(&self) -> bool {
        matches!(self, Self::Time(_) | Self::Interrupted | Self::Ended(_))
    }
}
