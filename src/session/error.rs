//! Why a session could not be opened, or could not do what was asked.

use std::io;

use vouchsafe_broker::{GrantError, JournalError, Refusal};

use crate::config::UsageError;

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error(transparent)]
    Usage(#[from] UsageError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("cannot prepare the session's files: {0}")]
    Io(#[from] io::Error),
    #[error("the journal of this directory's latest session, {0}, is missing")]
    LatestMissing(String),
    #[error("{0}")]
    Refused(String),
    /// The daemon found a journal damaged or missing.
    #[error("{0}")]
    Unverified(String),
    /// The daemon cannot go on with the session, or cannot be reached.
    #[error("{0}")]
    Hosted(String),
    #[error("vouchsafe hit a bug; what was recorded is intact, and --continue resumes it")]
    Crashed,
}

impl SessionError {
    /// Once the journal cannot be written nothing more can happen, so there is nothing to stay for.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Journal(_) | Self::Crashed | Self::Hosted(_))
    }
}

impl From<Refusal> for SessionError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Journal(error) => Self::Journal(error),
            other => UsageError::from_cause(other).into(),
        }
    }
}

impl From<GrantError> for SessionError {
    fn from(error: GrantError) -> Self {
        match error {
            GrantError::Journal(error) => Self::Journal(error),
            refused => UsageError::from_cause(refused).into(),
        }
    }
}
