//! Exit codes, and the failures that lead to them.

use std::io;
use std::process::ExitCode;

use vouchsafe_broker::journal::Error as JournalError;

use crate::config::UsageError;
use crate::session::SessionError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    Failed,
    Usage,
    NeededApproval,
    Unverified,
    Interrupted,
    /// `run` itself failed, as opposed to its program.
    RunFailed,
    Program(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::NeededApproval => 3,
            Self::Unverified => 4,
            Self::RunFailed => 125,
            Self::Interrupted => 130,
            Self::Program(code) => code,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl From<UsageError> for Failure {
    fn from(error: UsageError) -> Self {
        Self { exit: Exit::Usage, message: error.0 }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { exit: Exit::Failed, message: error.to_string() }
    }
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        let (exit, message) = match &error {
            JournalError::Damaged(damage) => {
                (Exit::Unverified, format!("{error}. {}", damage.recovery()))
            }
            JournalError::Key(_) | JournalError::Envelope(_) => {
                (Exit::Unverified, error.to_string())
            }
            JournalError::InvalidId(_)
            | JournalError::NotFound(_)
            | JournalError::InvalidKey
            | JournalError::KeyExists(_) => (Exit::Usage, error.to_string()),
            JournalError::Io { .. } => {
                (Exit::Failed, format!("{error}. Nothing happens that cannot be recorded."))
            }
            _ => (Exit::Failed, error.to_string()),
        };
        Self { exit, message }
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Usage(error) => error.into(),
            SessionError::Journal(error) => error.into(),
            SessionError::LatestMissing(_) | SessionError::Unverified(_) => {
                Self { exit: Exit::Unverified, message: error.to_string() }
            }
            other => Self { exit: Exit::Failed, message: other.to_string() },
        }
    }
}
