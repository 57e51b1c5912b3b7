//! Why a command did not start, or was lost.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub(super) type Result<T> = std::result::Result<T, SandboxError>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SandboxError {
    /// No command can run on this machine. `problem` names the step that failed, and the fix.
    #[error("the sandbox is unavailable: {problem}")]
    Unavailable { problem: String },
    #[error("could not {step}: {cause}")]
    Setup { step: String, cause: String },
    #[error("{program}: not found in the sandbox")]
    NotFound { program: String },
    #[error("{program}: cannot be executed: {cause}")]
    NotExecutable { program: String, cause: String },
    #[error("lost contact with the sandbox, so the command's outcome is unknown: {cause}")]
    Lost { cause: String },
}

impl SandboxError {
    pub(super) fn setup(step: impl Display, cause: impl Display) -> Self {
        Self::Setup { step: step.to_string(), cause: cause.to_string() }
    }

    pub(super) fn lost(cause: io::Error) -> Self {
        Self::Lost { cause: cause.to_string() }
    }
}

/// Names the step that an error belongs to, in words that follow "could not".
pub(super) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| SandboxError::setup(step, cause))
    }
}
