//! What was decided about a request, and who answered its question.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_common::text::token;
use vouchsafe_policy::{Decision, Request};

/// Who granted, approved or refused something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "name", rename_all = "kebab-case")]
pub enum Who {
    Flag(String),
    /// The command or key that was typed.
    Keystroke(String),
    /// The option that was chosen in the editor that launched vouchsafe.
    Editor(String),
    /// A person kept it for this workspace in an earlier session.
    Kept,
    /// The policy files were read again.
    PolicyFile,
    /// Vouchsafe narrowed authority by a rule of its own.
    Rule(String),
}

impl fmt::Display for Who {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(to, "flag {flag}"),
            Self::Keystroke(typed) => write!(to, "keystroke {typed}"),
            Self::Editor(option) => write!(to, "editor {option}"),
            Self::Kept => write!(to, "kept for this workspace"),
            Self::PolicyFile => write!(to, "policy file"),
            Self::Rule(rule) => write!(to, "rule {rule}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ruling {
    pub operation: String,
    pub evaluator: u32,
    pub request: Request,
    pub decision: Decision,
    /// Present when the verdict is to ask, and whenever a person said no.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Resolution>,
}

/// How a question ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "by", rename_all = "kebab-case")]
pub enum Resolution {
    Yes(Who),
    No(Who),
    /// There was nobody to ask.
    Unanswered,
    /// The turn was interrupted first.
    Withdrawn,
}

impl Ruling {
    /// If this is about a connection or a write that a call made on its way, that call's operation.
    pub fn within(&self) -> Option<&str> {
        super::operation::enclosing_call(&self.operation)
    }

    /// Who said yes, if anyone was asked and did.
    pub fn approver(&self) -> Option<&Who> {
        if let Some(Resolution::Yes(by)) = &self.answer { Some(by) } else { None }
    }

    pub fn permits(&self) -> bool {
        use vouchsafe_policy::Verdict::{Allow, Ask};
        matches!(
            (self.decision.verdict, &self.answer),
            (Allow, None) | (Ask, Some(Resolution::Yes(_)))
        )
    }
}

/// A rule by which vouchsafe itself makes a change, with no act of a person's.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OwnRule {
    Checkout,
    Marks,
    Pin,
    Resume,
    Side,
    Vouch,
}

impl From<OwnRule> for Who {
    fn from(rule: OwnRule) -> Self {
        Self::Rule(token(&rule))
    }
}
