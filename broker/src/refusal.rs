//! Why a call had no effect.

use std::fmt::Display;

use vouchsafe_common::own_files::UsageError;
use vouchsafe_policy::BuiltIn;

/// The journal could not be written, so nothing more may happen.
pub type JournalError = vouchsafe_journal::Error;

/// Why a call had no effect, in words for the model.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Denied(Denial),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("Interrupted by the person.")]
    Cancelled,
    #[error(transparent)]
    Journal(#[from] JournalError),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Denial {
    pub text: String,
    /// The built-in rule that `text` names, if it names one.
    pub rule: Option<BuiltIn>,
    /// A person could have said yes, and there was none to ask.
    pub is_unanswered: bool,
}

impl Denial {
    /// With one more sentence.
    pub(crate) fn adding(self, more: impl Display) -> Refusal {
        Refusal::Denied(Self { text: format!("{} {more}", self.text), ..self })
    }
}

impl Refusal {
    /// For a denial that no decision made.
    pub fn denied(text: impl Into<String>) -> Self {
        Self::Denied(Denial { text: text.into(), rule: None, is_unanswered: false })
    }

    pub(crate) fn rule(&self) -> Option<BuiltIn> {
        if let Self::Denied(denial) = self { denial.rule } else { None }
    }

    pub(crate) fn not_run(why: impl Display) -> Self {
        Self::Failed(format!("Not run: {why}."))
    }
}

impl From<UsageError> for Refusal {
    fn from(error: UsageError) -> Self {
        Self::Invalid(error.0)
    }
}
